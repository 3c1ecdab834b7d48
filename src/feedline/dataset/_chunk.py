"""`Chunk`: some elements of a pass, with the source index and epoch of each."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from feedline._buffers import allocate
from feedline._native.order import number_rows
from feedline.dataset._ragged import Indices, Ragged, estimated_bytes, join_ragged, nbytes
from feedline.dataset._random import as_input
from feedline.dataset._source import Column, Columns
from feedline.dataset._views import trimmed

# The rows of an array of ids. SLOT is the element's place in the request that asked for it,
# and DRAW tells apart the parts of a join, and the copies that `repeat_each` and `mix` make.
SLOT, INDEX, EPOCH, DRAW = range(4)

_POOLED_BYTES = 1 << 20
_SMALL_PART_BYTES = 4 << 10  # Copying this much twice is quicker than a call for each part.
_ELEMENT_BYTES = 400  # a dict with a small array or two

ColumnType = tuple[tuple[int, ...], np.dtype[Any]] | None


class Failure(NamedTuple):
    """The error that cost an element, or that cost a batch one of its examples."""

    slot: int
    error: BaseException
    skipped: bool = False


def make_ids(indices: Indices, epochs: Indices | int, draws: Indices | int = 0) -> Indices:
    ids = np.empty((4, len(indices)), np.int64)
    number_rows(0, (indices, as_input(epochs), as_input(draws)), ids)
    return ids


@dataclass(slots=True)
class Chunk:
    """Elements as columns (a dict), or as a list once they are batches or a user's values.

    How elements are grouped into chunks depends on timing, so no result may depend on it.
    """

    ids: Indices
    data: Columns | list[Any]
    failures: list[Failure] = field(default_factory=list)
    members: list[Indices] | None = None  # for batches: the ids of each one's examples
    ragged: list[frozenset[Any]] | None = None  # for a list: each one's keys of ragged values
    estimate: int | None = field(default=None, init=False)  # what `estimated_bytes` has found

    def __len__(self) -> int:
        return int(self.ids.shape[1])

    def nbytes(self) -> int:
        return nbytes(self.data)

    def estimated_bytes(self) -> int:
        """Like `nbytes`, but quicker for long lists, and with Python's cost for tiny elements."""
        if self.estimate is None:
            objects = _ELEMENT_BYTES * len(self.data) if isinstance(self.data, list) else 0
            ids = estimated_bytes(self.members or self.ids)
            self.estimate = estimated_bytes(self.data) + ids + objects
        return self.estimate

    def trimmed(self, given: Any = None) -> Chunk:
        """Copy the columns that are small views of large arrays, and return this chunk."""
        if isinstance(self.data, dict):
            self.data = trimmed(self.data, len(self), given)
        return self

    def items(self) -> list[Any]:
        """The elements one by one."""
        if isinstance(self.data, list):
            return self.data
        if not self.data:
            return [{} for _ in range(len(self))]
        rows = zip(*self.data.values(), strict=True)
        return list(map(dict, map(zip, repeat(tuple(self.data)), rows)))

    def as_items(self) -> Chunk:
        if isinstance(self.data, list):
            return self
        return replace(self, data=self.items(), ragged=self.ragged_by_row())

    def ragged_by_row(self) -> list[frozenset[Any]]:
        """For each element, the keys whose values come from a `Ragged` column."""
        if isinstance(self.data, dict):
            return [ragged_keys(self.data)] * len(self)
        return self.ragged or [frozenset()] * len(self)

    def take(self, rows: slice | Indices) -> Chunk:
        """Return some of the elements, without the failures.

        A slice makes no copy. Rows that are picked do not keep the memory of many others alive.
        """
        data = self.data
        if isinstance(data, list):
            data = _pick(data, rows)
        else:
            data = {key: _pick_column(column, rows) for key, column in data.items()}
        if not isinstance(rows, slice) and 2 * len(rows) <= len(self) + 1:
            data = trimmed(data, len(rows))
        return Chunk(
            self.ids[:, rows],
            data,
            [],
            None if self.members is None else _pick(self.members, rows),
            None if self.ragged is None else _pick(self.ragged, rows),
        )

    def without(self, failures: dict[int, Failure]) -> Chunk:
        """Return the chunk without the rows that failed, and with their failures."""
        if not failures:
            return self
        rest = self.take(np.delete(np.arange(len(self)), list(failures)))
        rest.failures = [*self.failures, *(failures[row] for row in sorted(failures))]
        return rest


Chunks = Generator[Chunk, None, None]


def ragged_keys(columns: dict[Any, Any]) -> frozenset[Any]:
    return frozenset(key for key, column in columns.items() if isinstance(column, Ragged))


def join(parts: Sequence[Chunk]) -> Chunk:
    """The elements of all parts, one after another."""
    return parts[0] if len(parts) == 1 else _merge(parts, None)


def gather(parts: Sequence[tuple[Indices, Chunk]]) -> Chunk:
    """Put together the answers to pieces of one request, each given with its slots there."""
    for slots, chunk in parts:
        chunk.ids[SLOT] = slots[chunk.ids[SLOT]]
        chunk.failures = [
            failure._replace(slot=int(slots[failure.slot])) for failure in chunk.failures
        ]
    return in_order([chunk for _, chunk in parts])


def in_order(chunks: Sequence[Chunk]) -> Chunk:
    """The elements of all chunks, each of which is in order, in the order of their slots."""
    if len(chunks) == 1:
        return chunks[0]
    return _merge(chunks, np.argsort(np.concatenate([chunk.ids[SLOT] for chunk in chunks])))


def _merge(parts: Sequence[Chunk], order: Indices | None) -> Chunk:
    failures = [failure for part in parts for failure in part.failures]
    parts = [part for part in parts if part.ids.size] or parts[:1]
    rows = slice(None) if order is None else order
    ids = np.concatenate([part.ids for part in parts], axis=1)[:, rows]
    tables = [part.data for part in parts if isinstance(part.data, dict)]
    if len(tables) == len(parts) and _alike(tables):
        columns = {key: _merge_column([t[key] for t in tables], order) for key in tables[0]}
        return Chunk(ids, columns, failures)
    parts = [part.as_items() for part in parts]
    members = None
    if parts[0].members is not None:
        members = _pick([ids for part in parts for ids in part.members or ()], rows)
    items = _pick([item for part in parts for item in part.items()], rows)
    ragged = _pick([keys for part in parts for keys in part.ragged_by_row()], rows)
    return Chunk(ids, items, failures, members, ragged)


def column_type(column: Column) -> ColumnType:
    """The shape and dtype of a column's values; None for a `Ragged`."""
    return None if isinstance(column, Ragged) else (column.shape[1:], column.dtype)


def _alike(tables: list[Columns]) -> bool:
    keys = tables[0].keys()
    return all(table.keys() == keys for table in tables) and all(
        len({column_type(table[key]) for table in tables}) == 1 for key in keys
    )


def _merge_column(parts: list[Any], order: Indices | None) -> Column:
    if isinstance(parts[0], Ragged):
        return join_ragged(parts)._select(slice(None) if order is None else order)
    out = allocate((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    if order is None:
        return np.concatenate(parts, out=out)
    if out.nbytes < len(parts) * _SMALL_PART_BYTES:
        return np.take(np.concatenate(parts), order, axis=0, out=out, mode="wrap")
    places, start = np.argsort(order), 0
    for part in parts:
        out[places[start : start + len(part)]] = part
        start += len(part)
    return out


def _pick(values: list[Any], rows: slice | Indices) -> list[Any]:
    return values[rows] if isinstance(rows, slice) else [values[row] for row in rows.tolist()]


def _pick_column(column: Any, rows: slice | Indices) -> Any:
    if isinstance(rows, slice) or type(column) is not np.ndarray or column.nbytes < _POOLED_BYTES:
        return column[rows]
    if not column.flags.c_contiguous:  # `take` would copy all of it first
        return column[rows]
    out = allocate((len(rows), *column.shape[1:]), column.dtype)
    return np.take(column, rows, axis=0, out=out, mode="wrap")
