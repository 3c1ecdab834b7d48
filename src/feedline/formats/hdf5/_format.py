"""HDF5 for the commands. h5py is imported only once a file has matched."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from feedline._errors import FeatureError, FeedlineWarning, Location
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.formats._format import (
    DataFiles,
    DataProblem,
    Format,
    OpenedDataset,
    StoredArray,
    VerifyReport,
    WriteOptions,
)
from feedline.formats.hdf5._detect import counts_as_hdf5
from feedline.storage._file import File
from feedline.storage._listing import as_paths
from feedline.storage._report import WriteReport
from feedline.transforms import Rename

_MOST_NOTES = 20  # This limits the notes of one kind on one file.


class Hdf5Format(Format):
    name, title, suffixes = "hdf5", "HDF5", (".h5", ".hdf5")
    options, noun = ("column", "group"), "HDF5 files"
    advice = ("`feedline inspect` says whether the chunks suit shuffled reading.",)

    def matches(self, file: File) -> bool:
        return counts_as_hdf5(file)

    def open(self, found: DataFiles, on_error: str) -> OpenedDataset:
        from feedline.formats.hdf5._describe import choose_examples
        from feedline.formats.hdf5._group import read_hdf5_group
        from feedline.formats.hdf5._table import read_hdf5

        group, paths = found.options.group, as_paths(found.files)
        notes: list[str] = []
        if found.options.column and group:
            raise ValueError("give --column for rows of datasets, or --group for one dataset each")
        columns: dict[str, str] | list[str] | None = _columns(found.options.column or ())
        if not group and not columns:
            group, columns, notes = choose_examples(found.files, on_error)
        if group:
            python = found.python("read_hdf5_group", group=group.strip("/"))
            return OpenedDataset(read_hdf5_group(paths, group, on_error=on_error), python, notes)
        python = found.python("read_hdf5", columns=columns)
        return OpenedDataset(read_hdf5(paths, columns, on_error=on_error), python, notes)

    def describe(self, found: DataFiles) -> list[StoredArray]:
        from feedline.formats.hdf5._describe import describe

        return describe(found.files[0]).datasets

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        # What the readers warn of is among the problems, or is advice on shuffling.
        with warnings.catch_warnings(action="ignore", category=FeedlineWarning):
            _verify(found.files[0], report, read_all)

    def write(self, examples: Dataset, source: OpenedDataset, options: WriteOptions) -> WriteReport:
        from feedline.formats.hdf5._writer import write_hdf5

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
            compression=options.compression,
            overwrite=options.overwrite,
            ragged=ragged,
        )


def _columns(arguments: Sequence[str]) -> dict[str, str]:
    """Parse the `--column` options, each of which is `DATASET` or `NAME=DATASET`."""
    parts = [text.partition("=") for text in arguments]
    columns = {name.strip("/"): dataset or name for name, _, dataset in parts}
    if len(columns) < len(parts):
        raise ValueError("two --column options give the same name")
    return columns


def _verify(file: File, report: VerifyReport, read_all: Callable[[OpenedDataset], int]) -> None:
    """Read every dataset by itself, whether or not it belongs to the examples."""
    from feedline.formats.hdf5._describe import describe
    from feedline.formats.hdf5._group import read_hdf5_group
    from feedline.formats.hdf5._table import read_hdf5

    info, path, paths = describe(file), file.name, as_paths([file])
    report.problems += [DataProblem(Location(path), cause) for cause in info.problems]
    unwritten = [each for each in info.datasets if each.unwritten][:_MOST_NOTES]
    report.notes += [f"{path}: {each.name!r}: {each.unwritten}" for each in unwritten]
    lengths = {each.shape[0]: each.name for each in info.datasets if each.name in info.columns}
    if len(lengths) > 1 and not info.group:
        listed = ", ".join(f"{name!r} has {rows:,} rows" for rows, name in lengths.items())
        report.notes.append(f"{path}: the datasets differ in length: {listed}.")
    for name in info.mostly_unwritten[:_MOST_NOTES]:
        report.notes.append(f"not checked: {path}: {name!r} is nearly all fill values.")
    if info.group:
        with report.catching(path):
            examples = read_hdf5_group(paths, info.group, on_error="skip")
            report.examples = read_all(OpenedDataset(examples))
    rows = []
    for name in (each.name for each in info.datasets):
        if f"/{name.rpartition('/')[0]}" == info.group or name in info.mostly_unwritten:
            continue
        with report.catching(path):
            try:
                dataset = read_hdf5(paths, [name], on_error="skip")
            except FeatureError as error:  # References, for one, are not values.
                report.notes.append(f"not checked: {error}".partition("\n")[0])
                continue
            rows += [read_all(OpenedDataset(dataset))] * (name in info.columns)
    report.examples = report.examples if info.group else min(rows, default=0)


def _varies(column: Any) -> bool:
    """Whether the schema lets arrays differ in shape, though the first of them may not."""
    return isinstance(column, Ragged) and not any(isinstance(v, bytes | str) for v in column)
