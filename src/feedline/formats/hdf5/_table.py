"""`read_hdf5`: an example is a row of datasets that share their first axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import h5py
import numpy as np

from feedline._buffers import allocate
from feedline._errors import (
    ONE_DATASET_EACH,
    FeatureError,
    Location,
    naming,
    printable,
    warn,
)
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import AccessPattern, Column, Columns
from feedline.formats.hdf5._absent import broken_links
from feedline.formats.hdf5._advice import access_advice
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES, ENTRY_BYTES
from feedline.formats.hdf5._column import ColumnFinder, StoredColumn
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import KIND_ATTRIBUTE, SIZES, has_values, members_of, not_found
from feedline.formats.hdf5._source import Hdf5Source
from feedline.storage._patterns import Paths, natural_key

_BLOCK_BYTES = 1 << 20  # what a windowed shuffle keeps together, where no chunk decides
_REMOTE_BLOCK_BYTES = 32 << 20


def read_hdf5(
    paths: Paths,
    columns: Mapping[str, str] | Iterable[str] | None = None,
    *,
    on_error: str = "raise",
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The rows of datasets that share their first axis, from one file or several.

    Args:
        columns: the datasets to read, or a dict from column names to them; by default all.
            `"table/field"` is one field of a compound dataset.
        on_error: "raise", or "skip" to pass over the rows of damaged chunks.
        cache_bytes: how much memory may hold inflated chunks and small rows, across epochs.
        storage_options: for the file system of paths that are URLs.
    """
    wanted = _column_paths(columns)
    return from_source(TableSource(paths, wanted, on_error, cache_bytes, storage_options))


def _column_paths(columns: Any) -> dict[str, str] | None:
    if columns is None:
        return None
    if not isinstance(columns, Mapping):
        names = (
            columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        )
        columns = {str(name).strip("/"): name for name in names}
    if not all(isinstance(text, str) for pair in columns.items() for text in pair):
        raise TypeError(f"columns must be names of datasets, or a dict of them, not {columns!r}")
    if not columns:
        raise ValueError("columns is empty")
    return dict(columns)


def default_columns(handle: h5py.File) -> list[str]:
    """Every dataset that has rows of values."""
    names, sizes = [], set()
    for name, found in members_of(handle):
        if isinstance(found, h5py.Dataset) and has_values(found) and found.shape:
            names.append(name)
            if KIND_ATTRIBUTE in found.attrs:
                sizes.add(name + SIZES)
    return sorted(set(names) - sizes, key=natural_key)


class TableSource(Hdf5Source):
    def __init__(
        self,
        paths: Paths,
        columns: dict[str, str] | None,
        on_error: str,
        cache_bytes: int,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(on_error, cache_bytes, options)
        self._paths, self._wants_all = columns, columns is None
        self._files = self._survey(paths, self._open)
        self.keys = tuple(self._files[0])
        self._bounds = np.cumsum([0, *(_first(f).rows.layout.rows for f in self._files)])
        self._read_keys: tuple[str, ...] = ()  # so that nothing unselected is fetched ahead
        self._early: Indices | None = None  # announced before any read had named the keys
        self._ragged = {key for key in self.keys if self._varies(key)}

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        if keys != self._read_keys:
            self._read_keys, early, self._early = keys, self._early, None
            if early is not None:
                self.anticipate(early)
        if len(self._files) == 1:
            return {key: self._files[0][key].read(indices, context, context.fail) for key in keys}
        owners = self._bounds.searchsorted(indices, "right") - 1
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []
        shares = [(int(owners[places[0]]), places) for places in groups]
        return {key: self._read_across(key, indices, shares, context) for key in keys}

    def locate(self, index: int) -> Location:
        owner, row = self._place(index)
        return Location(_first(self._files[owner]).rows.file.path, row, noun="row")

    def fingerprint(self) -> str:
        structure = (
            (column.rows.file.stored.size, column.rows.layout[:2], column.fields, column.type_name)
            for columns in self._files
            for column in columns.values()
        )
        return digest(map(ascii, [self._sample, *structure]))

    def blocks(self) -> Indices:
        starts = []
        for columns, start in zip(self._files, self._bounds, strict=False):
            layouts = [column.rows.layout for column in columns.values()]
            # The dataset that is dearest to decode decides.
            main = max(layouts, key=lambda layout: (layout.slab_rows > 1) * layout.row_bytes)
            row_bytes = max(1, sum(layout.row_bytes for layout in layouts))
            step = max(1, min(_BLOCK_BYTES // row_bytes, 1024))
            if copied := _first(columns).rows.file.stored.needs_copy:
                # The ends of a run are fetched twice.
                step = max(step, min(_REMOTE_BLOCK_BYTES // row_bytes, main.rows // 16))
            if main.slab_rows > 1 and 10 * main.row_bytes >= row_bytes:
                whole = step // main.slab_rows if copied else 1
                step = main.slab_rows * max(1, whole)
            starts.append(start + np.arange(0, main.rows, step))
        return np.concatenate([*starts, [len(self)]] if len(self) else [[0, 0]]).astype(np.int64)

    def prepare(self, access: AccessPattern) -> None:
        super().prepare(access)
        readers = {id(c.rows): c.rows for columns in self._files for c in columns.values()}
        layouts = [rows.layout for rows in readers.values()]
        if advice := access_advice(layouts, len(self), self._cache.budget, access):
            warn(advice, _first(self._files[0]).rows.file.path)
        small = [rows for rows in readers.values() if rows.worth_keeping]
        kept = [rows.layout for rows in small] + [one for one in layouts if one.slab_rows]
        size = sum(layout.rows * layout.row_bytes + ENTRY_BYTES for layout in kept)
        if access.shuffled and size <= 0.95 * self._cache.budget:  # the rest is for bookkeeping
            for rows in small:
                rows.keep()

    def anticipate(self, indices: Indices) -> None:
        if self._read_keys:
            super().anticipate(indices)
        else:
            self._early = indices

    def _announce(self, indices: Indices) -> None:
        owners = self._bounds.searchsorted(indices, "right") - 1
        for owner in dict.fromkeys(owners.tolist()):
            for key in self._read_keys:
                rows = self._files[owner][key].rows
                rows.prefetch(indices[owners == owner] - self._bounds[owner], self._tasks)

    def _open(self, file: Hdf5File, handle: h5py.File) -> dict[str, StoredColumn]:
        finder = ColumnFinder(file, handle, self._cache)
        if self._wants_all:
            for sentence in broken_links(handle):
                warn(sentence, file.path)
            names = default_columns(handle)
            self._paths = self._paths or {name: name for name in names}
            if extra := [name for name in names if name not in self._paths]:
                warn(f"left out {extra[:8]!r}, which the first file lacks.", file.path)
                self._wants_all = False  # one warning is enough for a thousand files
        if not self._paths:
            raise not_found(
                "there is no dataset with rows of values: scalars and references do not count.",
                handle,
            )
        columns = {key: finder.column(path) for key, path in self._paths.items()}
        by_length: dict[int, list[str]] = {}
        for key, column in columns.items():
            layout = column.rows.layout
            if not layout.shape:
                raise not_found(f"{layout.name!r} is a single value, and has no rows.", handle)
            by_length.setdefault(layout.rows, []).append(self._paths[key])
        if len(by_length) > 1:
            lengths = [f"{same[0]!r} has {rows:,} rows" for rows, same in by_length.items()]
            remedy = naming(
                "Name those that belong together, {}",
                "such as columns=",
                "with a --column for each, such as ",
            )
            raise FeatureError(
                f"the datasets differ in length: {', '.join(lengths[:8])}.",
                remedy + f"{max(by_length.values(), key=len)[:8]!r}. " + ONE_DATASET_EACH,
                Location(file.path),
            )
        return columns

    def _varies(self, key: str) -> bool:
        """Whether the column is a `Ragged`. Files may differ in shape, but not in type."""
        first, *others = columns = [file[key] for file in self._files]
        for other in others:
            if other.type_name != first.type_name:
                raise FeatureError(
                    f"{key!r} is {other.type_name} here, but {first.type_name} in "
                    f"{printable(first.rows.file.path)}.",
                    "Read the files apart, cast them, and join them with concat.",
                    Location(other.rows.file.path),
                )
        return first.is_ragged or len({column.row_shape for column in columns}) > 1

    def _read_across(
        self, key: str, indices: Indices, shares: list[tuple[int, Indices]], context: Context
    ) -> Column:
        first, ragged = self._files[0][key], key in self._ragged
        shape = (len(indices),) if ragged else (len(indices), *first.row_shape)
        if len(shares) == 1:
            owner = shares[0][0]
            part = self._files[owner][key].read(
                indices - self._bounds[owner], context, context.fail
            )
            return Ragged(part) if ragged else part
        out = allocate(shape, object if ragged else first.dtype)

        def fail(places: Indices, row: int, error: Exception) -> None:
            context.fail(places[row], error)

        def fill(start: int, stop: int) -> None:
            for owner, places in shares[start:stop]:
                rows = indices[places] - self._bounds[owner]
                part = self._files[owner][key].read(rows, Context(0), partial(fail, places))
                out[places] = np.fromiter(part, object, len(part)) if ragged else part

        context.parallel(len(shares), fill, max(1, _BLOCK_BYTES * len(shares) // (out.nbytes + 1)))
        return Ragged(out) if ragged else out


def _first(columns: dict[str, StoredColumn]) -> StoredColumn:
    return next(iter(columns.values()))
