"""The elements of a shuffle's window, from which any rows can be copied."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._buffers import allocate
from feedline._native import gather
from feedline._native.order import number_rows
from feedline.dataset._chunk import Chunk, Chunks, column_type, join
from feedline.dataset._ragged import Indices, Spans, estimated_bytes
from feedline.dataset._source import Column, Columns

#: The rows in the smallest piece that a shuffle hands on, except the last of a turn.
PIECE = 256
# Columns of small rows are copied in multiples of `PIECE` up to these limits, to make fewer calls.
# Batches are views of a piece, so one that the user keeps holds the memory of the whole piece.
_PIECE_BYTES, _PIECE_ROWS = 4 << 20, 1 << 14
# For parts with fewer rows and bytes, preparing a native call costs what it saves.
_FEWEST_ROWS, _FEWEST_BYTES = 64, 64 << 10
_LARGEST_ROW = 256 << 10  # A piece of larger ones would keep a native call busy for too long.
_ID_ROWS = 4


def dealt(parts: list[Chunk], given: Indices, kept: Indices, into: list[Chunk]) -> Chunks:
    """Yield the `given` rows of the parts in pieces, and put the `kept` ones `into` a list.

    This empties `parts`, so that their memory is freed as early as it can be.
    """
    window = _Columns.of(parts)
    if window is None:
        whole = join(parts)
        parts.clear()
        yield from map(whole.take, _cut(given, PIECE))
        into.append(whole.take(kept))
        return
    parts.clear()
    size = max(min(_PIECE_BYTES // window.row_bytes, _PIECE_ROWS) // PIECE, 1) * PIECE
    pieces, staying = _cut(given, size), _cut(kept, size)
    for rows in pieces[:-1]:
        yield window.take([rows])[0]
    # The last piece shares a call with the first that stays, so a small window takes one call.
    made = window.take(pieces[-1:] + staying[:1])
    into += made[len(pieces[-1:]) :]
    into += (window.take([rows])[0] for rows in staying[1:])
    del window, made[len(pieces[-1:]) :]
    while made:
        yield made.pop()


def joined(parts: list[Chunk]) -> Chunk:
    """Like `join`, for a stream's chunks. It makes no Python object for a value of `Spans`."""
    window = _Columns.of(parts) if len(parts) > 1 else None
    if window is None:
        return join(parts)
    return window.take([counting(sum(map(len, parts)))])[0]


def counting(count: int) -> Indices:
    """Like `np.arange`, which always gives up the GIL."""
    table = np.empty((_ID_ROWS, count), np.int64)
    number_rows(0, (0, 0, 0), table)
    return table[0, :]


def _cut(rows: Indices, size: int) -> list[Indices]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class _Columns:
    """Chunks with the same columns, whose rows native code copies without joining them first."""

    def __init__(self, parts: list[Chunk], tables: list[Columns], plain: dict[Any, _Form]) -> None:
        self._keys, self._forms = tuple(tables[0]), plain
        all_ids = [
            np.ascontiguousarray(one.ids) if one.ids.strides[1] != 8 else one.ids for one in parts
        ]
        columns = [(8, [ids[row] for ids in all_ids]) for row in range(_ID_ROWS)]
        columns += [(form.unit, [_flat(t[key]) for t in tables]) for key, form in plain.items()]
        counts = list(map(len, parts))
        self._table = gather.Table(counts, columns)
        size = self._table.size()
        self._others = None  # the columns of Python objects
        if len(plain) < len(self._keys):
            others = ({key: t[key] for key in t if key not in plain} for t in tables)
            self._others = join(list(map(Chunk, all_ids, others)))
            size += estimated_bytes(self._others.data)
        self.row_bytes = size // sum(counts)

    @classmethod
    def of(cls, parts: list[Chunk]) -> _Columns | None:
        """Return None for elements that are better joined."""
        tables = [part.data for part in parts if isinstance(part.data, dict)]
        if len(tables) < len(parts):
            return None
        few = sum(map(len, parts)) < _FEWEST_ROWS * len(parts)
        if few and parts[len(parts) // 2].estimated_bytes() < _FEWEST_BYTES:
            return None
        if any(table.keys() != tables[0].keys() for table in tables):
            return None
        plain = {}
        for key in tables[0]:
            form, *others = {_form_of(table[key]) for table in tables}
            if form and not others:
                plain[key] = form
            elif len({column_type(table[key]) for table in tables}) > 1:
                return None
        if not plain:
            return None
        columns = cls(parts, tables, plain)
        return columns if columns.row_bytes <= _LARGEST_ROW else None

    def take(self, selections: Sequence[Indices]) -> list[Chunk]:
        """Return a chunk with memory of its own for each selection of rows."""
        chunks, jobs = [], []
        for rows in selections:
            ids, totals = np.empty((_ID_ROWS, len(rows)), np.int64), self._table.measure(rows)
            columns = {} if self._others is None else self._others.take(rows).data
            assert isinstance(columns, dict)
            outputs = [ids[row] for row in range(_ID_ROWS)]
            for (key, form), units in zip(self._forms.items(), totals[_ID_ROWS:], strict=True):
                columns[key] = form.room(len(rows), units)
                outputs.append(_flat(columns[key]))
            jobs.append((rows, outputs))
            chunks.append(Chunk(ids, {key: columns[key] for key in self._keys}))
        self._table.copy(jobs)
        return chunks


class _Form(NamedTuple):
    """A column that is nothing but bytes: an array, or `Spans`."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # of the array or the buffer, but for its first axis
    ragged: bool
    kind: type | None

    @property
    def unit(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def room(self, rows: int, units: int) -> Column:
        array = allocate((units, *self.shape), self.dtype)
        if not self.ragged:
            return array
        return Spans(array, np.empty(rows, np.int64), np.empty(rows, np.int64), self.kind)


def _form_of(column: Any) -> _Form | None:
    ragged = type(column) is Spans
    array = column.buffer if ragged else column
    if type(array) is not np.ndarray or array.dtype.hasobject or not array.flags.c_contiguous:
        return None
    if 0 in (shape := array.shape[1:]) or not array.itemsize:
        return None
    return _Form(array.dtype, shape, ragged, column.kind if ragged else None)


def _flat(column: Any) -> Any:
    """Return a column as the native code takes it."""
    if type(column) is not Spans:
        return column
    starts, ends = column.starts, column.ends
    return (
        column.buffer,
        np.ascontiguousarray(starts, np.int64),
        np.ascontiguousarray(ends, np.int64),
    )
