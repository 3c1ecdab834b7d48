"""The elements of a shuffle's window, from which any rows can be copied."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._native import gather
from feedline.dataset._chunk import Chunk, Chunks, column_type, join
from feedline.dataset._ragged import Indices, Spans

#: Rows are handed on in multiples of this, so that later steps hold little at a time.
PIECE = 256
_PIECE_BYTES = 8 << 20  # Small rows make larger pieces, for which Python has less to do.
_FEWEST_ROWS = 32  # of an average part. With fewer, preparing a native call costs what it saves.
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
    pieces, staying = _cut(given, window.piece_rows), _cut(kept, window.piece_rows)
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
    return window.take([np.array(range(sum(map(len, parts))), np.int64)])[0]


def _cut(rows: Indices, size: int) -> list[Indices]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class _Columns:
    """Chunks with the same columns, whose rows native code copies without joining them first."""

    def __init__(self, parts: list[Chunk], plain: dict[Any, list[Any]], row_bytes: int) -> None:
        self.piece_rows = max(_PIECE_BYTES // row_bytes // PIECE, 1) * PIECE
        first: Any = parts[0].data
        self._keys, self._models = tuple(first), {key: first[key] for key in plain}
        ids = [(8, [_flat(part.ids[row]) for part in parts]) for row in range(_ID_ROWS)]
        columns = [(_unit(values[0]), list(map(_flat, values))) for values in plain.values()]
        self._table = gather.Table(list(map(len, parts)), ids + columns)
        self._others = None  # the columns of Python objects
        if others := [key for key in first if key not in plain]:
            tables: list[Any] = [part.data for part in parts]
            self._others = join(
                [
                    Chunk(part.ids, {key: table[key] for key in others})
                    for part, table in zip(parts, tables, strict=True)
                ]
            )

    @classmethod
    def of(cls, parts: list[Chunk]) -> _Columns | None:
        """Return None for elements that are better joined."""
        tables = [part.data for part in parts if isinstance(part.data, dict)]
        rows = sum(map(len, parts))
        if len(tables) < len(parts) or rows < _FEWEST_ROWS * len(parts):
            return None
        if any(table.keys() != tables[0].keys() for table in tables):
            return None
        columns = {key: [table[key] for table in tables] for key in tables[0]}
        if any(len(set(map(column_type, values))) > 1 for values in columns.values()):
            return None
        plain = {key: values for key, values in columns.items() if _are_plain(values)}
        row_bytes = sum(part.estimated_bytes() for part in parts) // rows + 1
        return cls(parts, plain, row_bytes) if plain and row_bytes <= _LARGEST_ROW else None

    def take(self, selections: Sequence[Indices]) -> list[Chunk]:
        """Return a chunk with memory of its own for each selection of rows."""
        chunks, jobs = [], []
        for rows in selections:
            ids, totals = np.empty((_ID_ROWS, len(rows)), np.int64), self._table.measure(rows)
            columns = {
                key: _room(model, len(rows), total)
                for (key, model), total in zip(self._models.items(), totals[_ID_ROWS:], strict=True)
            }
            jobs.append((rows, list(map(_flat, (*ids, *columns.values())))))
            if self._others is not None:
                columns.update(self._others.take(rows).data)
            chunks.append(Chunk(ids, {key: columns[key] for key in self._keys}))
        self._table.copy(jobs)
        return chunks


def _are_plain(values: list[Any]) -> bool:
    """Whether the parts of a column are nothing but bytes, which all mean the same."""
    forms = set()
    for value in values:
        array = value.buffer if type(value) is Spans else value
        if type(array) is not np.ndarray or array.dtype.hasobject or not array.flags.c_contiguous:
            return False
        forms.add((array.dtype, array.shape[1:], getattr(value, "kind", None)))
    return len(forms) == 1 and _unit(values[0]) > 0


def _unit(column: Any) -> int:
    """Return the bytes of a row, or of one step along the buffer of `Spans`."""
    array = column.buffer if type(column) is Spans else column
    return int(array.itemsize * math.prod(array.shape[1:]))


def _flat(column: Any) -> Any:
    """Return a column as the native code takes it."""
    if type(column) is not Spans:
        return (_as_bytes(column),)
    places = (np.ascontiguousarray(array, np.int64) for array in (column.starts, column.ends))
    return _as_bytes(column.buffer), *places


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.ravel().view(np.uint8)


def _room(model: Any, rows: int, units: int) -> Any:
    if type(model) is not Spans:
        return allocate((rows, *model.shape[1:]), model.dtype)
    buffer = allocate((units, *model.buffer.shape[1:]), model.buffer.dtype)
    return Spans(buffer, np.empty(rows, np.int64), np.empty(rows, np.int64), model.kind)
