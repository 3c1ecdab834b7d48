"""`read_hdf5`: an example is a row of datasets that share their first axis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from feedline._arguments import OnError, one_of
from feedline._buffers import allocate
from feedline._errors import (
    Location,
    warn,
)
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import AccessPattern, Column, Columns
from feedline.formats._reader_names import shown_as
from feedline.formats.hdf5._advice import access_advice
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES, ENTRY_BYTES
from feedline.formats.hdf5._column import StoredColumn
from feedline.formats.hdf5._per_file import FileSource
from feedline.formats.hdf5._selection import Selection, require_one_type
from feedline.formats.hdf5._source import ColumnSource
from feedline.storage._file import File
from feedline.storage._patterns import Paths

Per = Literal["row", "file"]

_BLOCK_BYTES = 1 << 20  # what a windowed shuffle keeps together, where no chunk decides
_REMOTE_BLOCK_BYTES = 32 << 20


def read_hdf5(
    paths: Paths,
    columns: Mapping[str, str] | Iterable[str] | None = None,
    *,
    per: Per = "row",
    complex: bool = False,
    on_error: OnError = "raise",
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read the rows of HDF5 datasets as examples.

    Example `i` holds row `i` of each chosen dataset, so the datasets must be equally long. The rows
    of several files follow one another. Filters such as Blosc need the extra `hdf5-filters`.

    Args:
        paths: A file, a folder, a glob, or a list of these. Each may be a URL, which needs the
            extra `remote`.
        columns: The datasets to read, as a list or as a dict from column names to datasets.
            `"table/field"` is one field of a compound dataset. A `*`, as in `"data/*/actions"`,
            joins the rows of all datasets that match, in natural order (2 before 10). None reads
            every dataset of the first file, except scalars, references and MATLAB's `#refs#`, and
            warns if later files have others.
        per: With "row", each row is one example. With "file", each file is one example, which holds
            its datasets whole, scalars too.
        complex: Whether a compound of two numbers named `real` and `imag`, `re` and `im`, or `r`
            and `i` gives complex numbers. They are complex64, or complex128 for doubles and for
            integers of over 16 bits. Floats named `r` and `i` are always complex, as in h5py.
        on_error: With "raise", a damaged chunk or a truncated file is an error. With "skip", its
            rows are left out.
        cache_bytes: How much memory, in each process, may keep decompressed chunks and small rows
            from one epoch to the next. The default is 512 MiB.
        storage_options: Options that fsspec gets for paths that are URLs, such as credentials.

    Returns:
        A `Dataset` with a column for each HDF5 dataset. Numbers keep their dtype, in native byte
        order. Strings, and rows whose shape varies, form a `Ragged` in a batch.

    Example:
        >>> import h5py
        >>> with h5py.File("digits.h5", "w") as file:
        ...     file["train/x"] = np.zeros((100, 28, 28), np.uint8)
        ...     file["train/y"] = np.arange(100) % 10
        >>> digits = fl.read_hdf5("digits.h5", {"image": "train/x", "label": "train/y"})
        >>> len(digits), digits[13]["image"].shape, int(digits[13]["label"])
        (100, (28, 28), 3)
    """
    wanted = _column_paths(columns)
    source = FileSource if one_of("per", per, get_args(Per)) == "file" else TableSource
    dataset = from_source(source(paths, wanted, complex, on_error, cache_bytes, storage_options))
    return shown_as(dataset, "read_hdf5", paths)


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


class TableSource(ColumnSource):
    """The rows of one table after another. A table is a file's columns, or one match of `*`."""

    _whole = False

    def _find_examples(self, files: list[File], selection: Selection) -> None:
        self._tables = [table for file in self._survey(files, selection.tables) for table in file]
        self._names_groups = selection.has_patterns
        if self._names_groups:  # An empty group's datasets often have no proper type or shape.
            self._tables = [t for t in self._tables if _first(t).rows.layout.rows] or self._tables
        self.keys = tuple(self._tables[0])
        self._bounds = np.cumsum([0, *(_first(t).rows.layout.rows for t in self._tables)])
        self._ragged = {key for key in self.keys if self._varies(key)}

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        self._note_keys(keys)
        if len(self._tables) == 1:
            return {key: self._tables[0][key].read(indices, context, context.fail) for key in keys}
        owners = self._bounds.searchsorted(indices, "right") - 1
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []
        shares = [(int(owners[places[0]]), places) for places in groups]
        return {key: self._read_across(key, indices, shares, context) for key in keys}

    def locate(self, index: int) -> Location:
        owner, row = self._place(index)
        rows = _first(self._tables[owner]).rows
        name = rows.layout.name if self._names_groups else None
        return Location(rows.file.path, row, name=name, noun="row")

    def fingerprint(self) -> str:
        structure = (
            (column.rows.file.stored.size, column.rows.layout[:2], column.fields, column.type_name)
            for columns in self._tables
            for column in columns.values()
        )
        return digest(map(ascii, [self._sample, *structure]))

    def blocks(self) -> Indices:
        starts = []
        for columns, start in zip(self._tables, self._bounds, strict=False):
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
        readers = {id(c.rows): c.rows for columns in self._tables for c in columns.values()}
        layouts = [rows.layout for rows in readers.values()]
        if advice := access_advice(layouts, len(self), self._cache.budget, access):
            warn(advice, _first(self._tables[0]).rows.file.path)
        small = [rows for rows in readers.values() if rows.worth_keeping]
        kept = [rows.layout for rows in small] + [one for one in layouts if one.slab_rows]
        size = sum(layout.rows * layout.row_bytes + ENTRY_BYTES for layout in kept)
        if access.shuffled and size <= 0.95 * self._cache.budget:  # the rest is for bookkeeping
            for rows in small:
                rows.keep()

    def _announce(self, indices: Indices) -> None:
        owners = self._bounds.searchsorted(indices, "right") - 1
        for owner in dict.fromkeys(owners.tolist()):
            for key in self._read_keys:
                rows = self._tables[owner][key].rows
                rows.prefetch(indices[owners == owner] - self._bounds[owner], self._tasks)

    def _varies(self, key: str) -> bool:
        """Whether the column is a `Ragged`. Tables may differ in shape, but not in type."""
        columns = [table[key] for table in self._tables]
        require_one_type(key, columns)
        return columns[0].is_ragged or len({column.row_shape for column in columns}) > 1

    def _read_across(
        self, key: str, indices: Indices, shares: list[tuple[int, Indices]], context: Context
    ) -> Column:
        first, ragged = self._tables[0][key], key in self._ragged
        shape = (len(indices),) if ragged else (len(indices), *first.row_shape)
        if len(shares) == 1:
            owner = shares[0][0]
            part = self._tables[owner][key].read(
                indices - self._bounds[owner], context, context.fail
            )
            return Ragged(part) if ragged else part
        out = allocate(shape, object if ragged else first.dtype)

        def fail(places: Indices, row: int, error: Exception) -> None:
            context.fail(places[row], error)

        def fill(start: int, stop: int) -> None:
            for owner, places in shares[start:stop]:
                rows = indices[places] - self._bounds[owner]
                part = self._tables[owner][key].read(rows, Context(0), partial(fail, places))
                out[places] = np.fromiter(part, object, len(part)) if ragged else part

        context.parallel(len(shares), fill, max(1, _BLOCK_BYTES * len(shares) // (out.nbytes + 1)))
        return Ragged(out) if ragged else out


def _first(columns: dict[str, StoredColumn]) -> StoredColumn:
    return next(iter(columns.values()))
