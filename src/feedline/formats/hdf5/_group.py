"""`read_hdf5_group`: each dataset of a group is an example."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from feedline._buffers import allocate, hold
from feedline._errors import Location
from feedline._progress import tracked
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged, nbytes
from feedline.dataset._source import Column, Columns
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._column import ColumnFinder, StoredColumn
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import not_found, unopened
from feedline.formats.hdf5._links import member
from feedline.formats.hdf5._source import Hdf5Source
from feedline.storage._patterns import Paths, natural_key

_BLOCK_EXAMPLES = 64
_SMALL_BYTES = 128 << 10
_GRAIN_BYTES = 1 << 20


def read_hdf5_group(
    paths: Paths,
    group: str = "/",
    column: str = "image",
    *,
    on_error: str = "raise",
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """One example for each dataset directly in `group`, in natural order (2 before 10).

    Its values are in `column` and its name is in `"name"`. Datasets that differ in shape or type
    form a `Ragged`. The other arguments are as in `read_hdf5`.
    """
    if not isinstance(group, str) or not isinstance(column, str):
        raise TypeError(f"group and column must be strings, not {group!r} and {column!r}")
    if column == "name":
        raise ValueError("column cannot be 'name', which holds each dataset's name")
    return from_source(GroupSource(paths, group, column, on_error, cache_bytes, storage_options))


class GroupSource(Hdf5Source):
    def __init__(
        self,
        paths: Paths,
        group: str,
        column: str,
        on_error: str,
        cache_bytes: int,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(on_error, cache_bytes, options)
        self.keys = (column, "name")
        self._group = "/" + group.strip("/")
        files = self._survey(paths, self._open)
        self._examples = [example for file in files for example in file]
        self._bounds = np.cumsum([0, *map(len, files)])
        forms = {(_shape(example), example.dtype, example.is_ragged) for example in self._examples}
        self._ragged = len(forms) > 1 or self._examples[0].is_ragged

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        examples = [self._examples[index] for index in indices.tolist()]
        return {
            key: Ragged(map(_name, examples)) if key == "name" else self._values(examples, context)
            for key in keys
        }

    def locate(self, index: int) -> Location:
        example, (_, number) = self._examples[index], self._place(index)
        return Location(example.rows.file.path, number, name=_name(example), noun="dataset")

    def fingerprint(self) -> str:
        structure = ((e.rows.file.stored.size, e.rows.layout[:2]) for e in self._examples)
        return digest(map(ascii, [self._sample, *structure]))

    def blocks(self) -> Indices:
        return np.union1d(self._bounds, np.arange(0, len(self), _BLOCK_EXAMPLES)).astype(np.int64)

    def _announce(self, indices: Indices) -> None:
        for index in indices.tolist():
            rows = self._examples[index].rows
            rows.prefetch(np.arange(rows.layout.rows), self._tasks)

    def _open(self, file: Hdf5File, handle: h5py.File) -> list[StoredColumn]:
        group = member(handle, self._group)
        if not isinstance(group, h5py.Group):
            raise not_found(f"there is no group {self._group!r}.", handle)
        if odd := [key for key in group if isinstance(key, bytes)]:
            raise not_found(unopened(odd[0]), handle)
        finder, examples = ColumnFinder(file, handle, self._cache, whole=True), []
        for key in tracked("Listing datasets", sorted(group, key=natural_key)):
            if (item := member(group, key)) is None:
                raise not_found(unopened(key), handle)
            if isinstance(item, h5py.Dataset):
                examples.append(finder.of(item, f"{self._group}/{key}".lstrip("/")))
        if not examples:
            raise not_found(f"there is no dataset directly in the group {self._group!r}.", handle)
        return examples

    def _values(self, examples: list[StoredColumn], context: Context) -> Column:
        first = self._examples[0]
        out: Any = [None] * len(examples)
        if not self._ragged:
            out = allocate((len(examples), *_shape(first)), first.dtype)

        def fill(start: int, stop: int) -> None:
            for place in range(start, stop):
                if self._ragged or not examples[place].rows.read_all(out[place : place + 1]):
                    out[place] = _whole(examples[place], place, context)
                if self._ragged:  # `allocate` has counted only the large ones.
                    hold(min(nbytes(out[place]), _SMALL_BYTES))

        layout = first.rows.layout
        grain = max(1, _GRAIN_BYTES // (layout.rows * layout.row_bytes + 16384))
        context.parallel(len(examples), fill, grain)
        return Ragged(out) if self._ragged else out


def _whole(example: StoredColumn, place: int, context: Context) -> Any:
    layout = example.rows.layout
    rows = example.read(
        np.arange(layout.rows), Context(0), lambda _, error: context.fail(place, error)
    )
    if not layout.shape:
        return rows[0]
    if isinstance(rows, Ragged):
        return np.array(rows.tolist(), object) if example.row_shape else np.fromiter(rows, object)
    return rows


def _shape(example: StoredColumn) -> tuple[int, ...]:
    return example.rows.layout.shape[:1] + example.row_shape


def _name(example: StoredColumn) -> str:
    return example.rows.layout.name.rpartition("/")[2]
