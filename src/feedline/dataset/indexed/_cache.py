"""`cache`: examples kept in memory."""

from __future__ import annotations

import logging
import threading
from typing import Any

import numpy as np

from feedline._buffers import allocate
from feedline._threading import after_fork
from feedline.dataset._chunk import INDEX, SLOT, Chunk, gather
from feedline.dataset._context import Execution
from feedline.dataset._elements import copied
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset.indexed._batch import batch_ids
from feedline.dataset.indexed._node import Node, Progress, Request, Step


class Cache(Step):
    """Keeps examples by source index, so that an earlier shuffle still reorders them."""

    def __init__(self, child: Node, budget: int) -> None:
        super().__init__(child)
        info = child.info
        if info.is_random:
            raise ValueError(
                "cache() after a random map would give the same draws in every epoch: "
                "cache first, and put the random map after it"
            )
        # Batches, padding and merged examples belong to positions, not to source indices.
        self._by_position = info.batched or info.padded or info.merged
        if self._by_position and (info.shuffle_seed is not None or child.length is None):
            raise ValueError(
                "after merge(), put cache() before shuffle(), sample(), mix() and repeat()"
                if info.merged
                else "batches and padding change from epoch to epoch after a shuffle or an endless "
                'repeat: put cache() before batch() and shard(even="pad")'
            )
        self._memory = _MemoryCache(
            (child.length or 0) if self._by_position else child.extent, budget
        )

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        request = request._replace(wanted=None)
        keys = request.positions if self._by_position else self.child.resolve(request)[INDEX]
        places = self._memory.places[keys]
        hits, misses = np.flatnonzero(places), np.flatnonzero(places == 0)
        parts = []
        if len(hits):
            with execution.timed("cache"):
                parts.append((hits, self._recall(request.take(hits), places[hits] - 1)))
        if len(misses):
            chunk = self.child.fetch(request.take(misses), execution)
            # A batch that lost an example must go on reporting the loss.
            if not (chunk.failures and self.info.batched):
                with execution.timed("cache"):
                    self._memory.keep(keys[misses][chunk.ids[SLOT]], chunk)
            parts.append((misses, chunk))
        return gather(parts)

    def _recall(self, request: Request, places: Indices) -> Chunk:
        data = self._memory.recall(places)
        if not self.info.batched:
            ragged = self._memory.ragged
            ragged_rows = [ragged[place] for place in places.tolist()] if ragged else None
            return Chunk(self.child.resolve(request), data, ragged=ragged_rows)
        members = [self.child.resolve(request.take(slice(i, i + 1))) for i in range(len(places))]
        starts = np.cumsum([0, *(ids.shape[1] for ids in members[:-1])])
        return Chunk(batch_ids(np.hstack(members), starts), data, members=members)

    def signature(self) -> list[str]:
        return self.child.signature()

    def elastic_label(self, version: int) -> list[str] | None:
        return None if self._by_position else []

    def uncut(self) -> Node:
        return self.child.uncut()

    def blocks(self) -> Indices:
        return self.child.blocks()

    def progress(self, done: int) -> Progress:
        return super().progress(done) if self._by_position else self.child.progress(done)

    def resumed(self, progress: Progress) -> Node:
        if self._by_position:
            return super().resumed(progress)
        rest = Cache(self.child.resumed(progress), self._memory.budget)
        rest._memory = self._memory
        return rest


class _MemoryCache:
    """Fills up to its budget and then stays as it is. Under a shuffle, evicting gains nothing."""

    def __init__(self, size: int, budget: int) -> None:
        self.places = np.zeros(size, np.int64)  # by key: 1 + the row here, or 0
        self.budget = budget
        self.ragged: list[frozenset[Any]] = []  # beside the items
        self.lock = threading.Lock()
        self._columns: dict[str, Any] = {}
        self._items: list[Any] = []
        self._rows = self._bytes = 0
        self._full = False
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _MemoryCache, (len(self.places), self.budget)

    def keep(self, keys: Indices, chunk: Chunk) -> None:
        with self.lock:
            keys, rows = np.unique(keys, return_index=True)
            new = self.places[keys] == 0
            if self._full or not new.any():
                return
            keys, chunk = keys[new], chunk.take(rows[new])
            while len(keys) and self._bytes + chunk.nbytes() > self.budget:
                keys, chunk = keys[: len(keys) // 2], chunk.take(slice(len(keys) // 2))
                self._full = True
            if len(keys):
                self._append(chunk)
                # Last, so that readers, who take no lock, see only whole rows.
                self.places[keys] = np.arange(self._rows - len(keys), self._rows) + 1
            if self._full:
                logging.getLogger("feedline").warning(
                    "cache() is full at %d elements, so the rest are made anew in each epoch; "
                    "its budget is cache_bytes=%d",
                    self._rows,
                    self.budget,
                )

    def _append(self, chunk: Chunk) -> None:
        stop, size = self._rows + len(chunk), chunk.nbytes()
        if isinstance(chunk.data, list):
            self._items[self._rows :] = copied(chunk.data)
            self.ragged[self._rows :] = chunk.ragged_by_row()
        else:
            for key, column in chunk.data.items():
                if key not in self._columns:
                    self._columns[key] = self._room_for(column)
                self._columns[key][self._rows : stop] = (
                    copied(column) if isinstance(column, Ragged) else column
                )
        self._rows, self._bytes = stop, self._bytes + size

    def _room_for(self, column: Any) -> Any:
        if isinstance(column, Ragged):
            return []
        # Pages that are never written cost nothing.
        rows = min(len(self.places), self.budget // (column[:1].nbytes or 1))
        return np.empty((rows, *column.shape[1:]), column.dtype)

    def recall(self, places: Indices) -> Any:
        if self._items:
            return [copied(self._items[place]) for place in places.tolist()]
        return {key: take_copies(column, places) for key, column in self._columns.items()}


def take_copies(column: Any, rows: Indices) -> Any:
    """Rows of an array or a list, as a column in new memory."""
    if not isinstance(column, np.ndarray):
        return Ragged([copied(column[row]) for row in rows.tolist()])
    if not column.flags.c_contiguous:  # `take` would copy all of it first
        return np.ascontiguousarray(column[rows])
    out = allocate((len(rows), *column.shape[1:]), column.dtype)
    return np.take(column, rows, axis=0, out=out, mode="clip")
