"""`read_hdf5_group`: each dataset of a group is an example."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from feedline._arguments import OnError
from feedline._errors import Location
from feedline._progress import tracked
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Columns
from feedline.formats._reader_names import shown_as
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._column import ColumnFinder, StoredColumn
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import not_found, unopened
from feedline.formats.hdf5._links import member
from feedline.formats.hdf5._source import Hdf5Source, find_hdf5_files
from feedline.formats.hdf5._whole import WholeColumn
from feedline.storage._patterns import Paths, natural_key

_BLOCK_EXAMPLES = 64


def read_hdf5_group(
    paths: Paths,
    group: str = "/",
    column: str = "image",
    *,
    complex: bool = False,
    on_error: OnError = "raise",
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read each dataset in an HDF5 group as one example.

    Only the datasets directly in the group count. They come in natural order (2 before 10).

    Args:
        paths: A file, a folder, a glob, or a list of these. Each may be a URL, which needs the
            extra `remote`.
        group: The group's path within each file.
        column: The name of the column that gets each dataset's values.
        complex: Whether a compound of two numbers named `real` and `imag`, `re` and `im`, or `r`
            and `i` gives complex numbers. They are complex64, or complex128 for doubles and for
            integers of over 16 bits. Floats named `r` and `i` are always complex, as in h5py.
        on_error: With "raise", a damaged dataset or a truncated file is an error. With "skip", it
            is left out.
        cache_bytes: How much memory, in each process, may keep decompressed chunks from one epoch
            to the next. The default is 512 MiB.
        storage_options: Options that fsspec gets for paths that are URLs, such as credentials.

    Returns:
        A `Dataset` with the values under `column`, and each dataset's name under `name`. If the
        datasets differ in shape or type, they form a `Ragged` in a batch.

    Example:
        >>> import h5py
        >>> with h5py.File("scans.h5", "w") as file:
        ...     for name in "scan10", "scan2":
        ...         file[name] = np.zeros((64, 48), np.float32)
        >>> [(scan["name"], scan["image"].shape) for scan in fl.read_hdf5_group("scans.h5")]
        [('scan2', (64, 48)), ('scan10', (64, 48))]
    """
    if not isinstance(group, str) or not isinstance(column, str):
        raise TypeError(f"group and column must be strings, not {group!r} and {column!r}")
    if column == "name":
        raise ValueError("column cannot be 'name', which holds each dataset's name")
    source = GroupSource(paths, group, column, complex, on_error, cache_bytes, storage_options)
    return shown_as(from_source(source), "read_hdf5_group", paths, group)


class GroupSource(Hdf5Source):
    def __init__(
        self,
        paths: Paths,
        group: str,
        column: str,
        complex: bool,
        on_error: OnError,
        cache_bytes: int,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(on_error, cache_bytes, options)
        self.keys = (column, "name")
        self._group, self._complex = "/" + group.strip("/"), complex
        files = self._survey(find_hdf5_files(paths, options), self._open)
        self._examples = [example for file in files for example in file]
        self._bounds = np.cumsum([0, *map(len, files)])
        self._values = WholeColumn(self._examples)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        names = (_name(self._examples[index]) for index in indices.tolist())
        return {
            key: Ragged(names) if key == "name" else self._values.read(indices, context)
            for key in keys
        }

    def locate(self, index: int) -> Location:
        example, (_, number) = self._examples[index], self._place(index)
        return Location(example.rows.file.path, number, name=_name(example), noun="dataset")

    def fingerprint(self) -> str:
        structure = ((e.rows.file.stored.size, e.rows.layout[:2]) for e in self._examples)
        joined = ["complex"] * any(example.parts for example in self._examples)
        return digest(map(ascii, [self._sample, *structure, *joined]))

    def blocks(self) -> Indices:
        return np.union1d(self._bounds, np.arange(0, len(self), _BLOCK_EXAMPLES)).astype(np.int64)

    def _announce(self, indices: Indices) -> None:
        self._values.prefetch(indices, self._tasks)

    def _open(self, file: Hdf5File, handle: h5py.File) -> list[StoredColumn]:
        group = member(handle, self._group)
        if not isinstance(group, h5py.Group):
            cause = f"there is no group {self._group!r}."
            raise not_found(cause, handle, self._group, is_group=True)
        if odd := [key for key in group if isinstance(key, bytes)]:
            raise not_found(unopened(odd[0]), handle)
        finder = ColumnFinder(file, handle, self._cache, whole=True, complex=self._complex)
        examples = []
        for key in tracked("Listing datasets", sorted(group, key=natural_key)):
            if (item := member(group, key)) is None:
                raise not_found(unopened(key), handle)
            if isinstance(item, h5py.Dataset):
                examples.append(finder.of(item, f"{self._group}/{key}".lstrip("/")))
        if not examples:
            raise not_found(f"there is no dataset directly in the group {self._group!r}.", handle)
        return examples


def _name(example: StoredColumn) -> str:
    return example.rows.layout.name.rpartition("/")[2]
