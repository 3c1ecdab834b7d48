"""HDF5 for the commands. h5py is imported only once a file has matched."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, cast

from feedline._arguments import OnError
from feedline._errors import FeedlineWarning
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.formats._format import (
    DataFiles,
    Format,
    OpenedDataset,
    StoredArray,
    VerifyReport,
    WriteOptions,
)
from feedline.formats.hdf5._detect import counts_as_hdf5
from feedline.storage._file import File
from feedline.storage._report import WriteReport
from feedline.transforms import Rename


class Hdf5Format(Format):
    name, title, suffixes = "hdf5", "HDF5", (".h5", ".hdf5")
    options, noun = ("column", "group", "per", "merge", "complex"), "HDF5 files"
    advice = ("`feedline inspect` says whether the chunks suit shuffled reading.",)

    def matches(self, file: File) -> bool:
        return counts_as_hdf5(file)

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.hdf5._opening import open_files

        return open_files(found, on_error)

    def describe(self, found: DataFiles) -> list[StoredArray]:
        from feedline.formats.hdf5._describe import describe

        return describe(found.files[0]).datasets

    def with_layout(self, found: DataFiles) -> DataFiles:
        from feedline.formats.hdf5._opening import with_layout

        return with_layout(found)

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        from feedline.formats.hdf5._verify import verify_file

        # What the readers warn of is among the problems, or is advice on shuffling.
        with warnings.catch_warnings(action="ignore", category=FeedlineWarning):
            verify_file(found, report, read_all)

    def write(self, examples: Dataset, source: OpenedDataset, options: WriteOptions) -> WriteReport:
        from feedline.formats.hdf5._writer import Compression, write_hdf5

        # HDF5 cannot hold a dataset `image` beside `image/filename`.
        keys = list(map(str, examples._info.keys or ()))
        groups = [key for key in keys if any(other.startswith(f"{key}/") for other in keys)]
        names = {key: f"{key}/value" for key in groups if f"{key}/value" not in keys}
        for old, new in names.items():
            source.notes.append(f"{old} is stored as {new}, since other keys make {old} a group.")
        examples = examples.map(Rename(dict(names.items()))) if names else examples
        with iter(examples.batch(1)) as first:
            ragged = [key for key, column in next(first, {}).items() if _varies(column)]
        return write_hdf5(
            examples,
            options.target,
            compression=cast(Compression | None, options.compression),
            overwrite=options.overwrite,
            ragged=ragged,
        )


def _varies(column: Any) -> bool:
    """Whether the schema lets arrays differ in shape, though the first of them may not."""
    return isinstance(column, Ragged) and not any(isinstance(v, bytes | str) for v in column)
