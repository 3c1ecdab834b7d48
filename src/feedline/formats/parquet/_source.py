"""The rows of Parquet files by index.

A row group can only be decoded from its start. So rows that are read close together come from
decoded pieces in memory, and rows that are scattered or remote come from copies in the cache.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import (
    ADD_WINDOW_OR_CACHE,
    VERIFY_OR_SKIP,
    WINDOW_OR_CACHE,
    CorruptRecordError,
    FeedlineError,
    IncompleteExampleError,
    Location,
    StorageError,
    or_skip,
    warn,
)
from feedline._machine import local_ranks
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import AccessPattern, BuiltinSource, Column, Columns
from feedline.formats.parquet._copies import ColumnCopies
from feedline.formats.parquet._memory import Numbers, PieceCache
from feedline.formats.parquet._rows import DAMAGED, NULL, Rows, as_column, joined
from feedline.formats.parquet._table import Table
from feedline.formats.sharded._spill import SpillFile
from feedline.storage._background import BackgroundTasks, for_each
from feedline.storage._cache import format_size, user_cache

_LANES = 8
_BYTES_AHEAD = 256 << 20
_MOST_AHEAD = 1 << 18  # The engine has to work out the place of each example that is ahead.


class ParquetSource(BuiltinSource):
    def __init__(self, table: Table, skips_errors: bool, cache_bytes: int) -> None:
        self._table, self.skips_errors, self._budget = table, skips_errors, cache_bytes
        self.keys, self.class_names = table.keys, table.class_names
        self.fetches = table.fetches
        #: `verify` sets this, since a null is no damage. Its value is then empty or 0.
        self.allows_nulls = False
        self._is_scattered = False
        self._begin()

    def _begin(self) -> None:
        """Set up what a pickle leaves out."""
        table, spill, self._cache = self._table, SpillFile(), user_cache()
        single = [key for key, type in table.types.items() if not (type.axes or type.is_string)]
        self._numbers = {key: Numbers(table, key) for key in single}
        self._copies = {
            key: ColumnCopies(table, key, self._cache, spill)
            for key in table.types
            if key not in single and len(self)
        }
        self._size = int(sum(table.sizes[key].sum() for key in self._copies))
        self._pieces, self._tasks = PieceCache(table, self._budget), BackgroundTasks(_LANES)
        self._latest_keys: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        made = ("_cache", "_numbers", "_copies", "_pieces", "_tasks")
        return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()

    def __len__(self) -> int:
        return int(self._table.bounds[-1])

    def fingerprint(self) -> str:
        return hashlib.blake2b(" ".join(self._table.digests).encode(), digest_size=16).hexdigest()

    def blocks(self) -> Indices:
        return self._table.bounds if len(self) else super().blocks()

    def locate(self, index: int) -> Location:
        return self._table.locate(index)

    def lost(self) -> list[FeedlineError]:
        return list(self._table.lost)

    def copied_bytes(self) -> int:
        return self._size

    def prepare(self, access: AccessPattern) -> None:
        if not access.shuffled:
            return
        needed = self._size * min(access.window or len(self), len(self)) // max(1, len(self))
        budget, size = format_size(self._cache.budget), format_size(needed)
        if access.window is None and needed > self._cache.budget:
            raise StorageError(
                f"a full shuffle needs all {size} of the columns decoded, and the cache holds "
                f"{budget}.",
                ADD_WINDOW_OR_CACHE,
            )
        # Steps in flight span the end of one window and the start of the next.
        if access.window is None or 2 * needed > self._budget:
            self._is_scattered = True
            if (needed := needed + access.others) > max(self._cache.budget, self._budget):
                cause = f"the shuffle spans {format_size(needed)} and the cache holds {budget}"
                warn(f"{cause}, so row groups will be decoded again and again. " + WINDOW_OR_CACHE)

    def lookahead(self) -> int:
        room = min(_BYTES_AHEAD, self._cache.budget // (4 * local_ranks()))
        return min(room * len(self) // max(1, self._size), _MOST_AHEAD) * self.fetches

    def anticipate(self, indices: Indices) -> None:
        groups, firsts = np.unique(self._table.groups_of(indices), return_index=True)
        groups = groups[np.argsort(firsts)]
        # Only the reads tell which columns are wanted.
        for name, task in sorted(self._needed(self._latest_keys, groups).items()):
            self._tasks.add(name[1:], task)

    def forget(self) -> None:
        self._tasks.forget()

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        self._latest_keys, groups = keys, self._table.groups_of(indices)
        tasks = list(self._needed(keys, np.unique(groups)).values())
        if self.fetches:
            for_each(lambda task, _: task(), tasks)
        else:
            context.parallel(len(tasks), lambda a, b: [task() for task in tasks[a:b]])
        return {key: self._column(key, indices, groups, context) for key in keys}

    def _needed(
        self, keys: tuple[str, ...], groups: Indices
    ) -> dict[tuple[int, str, int], Callable[[], object]]:
        """What must be loaded or copied for these groups: by their place, the key and the group."""
        tasks: dict[tuple[int, str, int], Callable[[], object]] = {}
        for key in keys:
            load: Callable[[int], object]
            if numbers := self._numbers.get(key):
                lacking, load = ~numbers.loaded[groups], numbers.load
            elif copies := self._copies.get(key):
                lacking, load = ~copies.attached[groups] & self._to_copy(key, groups), copies.attach
            else:
                continue
            for place in np.flatnonzero(lacking).tolist():
                tasks[place, key, int(groups[place])] = partial(load, int(groups[place]))
        return tasks

    def _to_copy(self, key: str, groups: Indices) -> NDArray[np.bool_]:
        fits: NDArray[np.bool_] = self._table.sizes[key][groups] <= self._cache.budget
        if self._is_scattered or self.fetches:
            return fits
        # Access by index, as from PyTorch's sampler, is not announced, so it is told from
        # row groups that were decoded for only a few of their rows.
        return self._pieces.are_wasted(key, groups) & (self._size <= self._cache.budget)

    def _column(self, key: str, indices: Indices, groups: Indices, context: Context) -> Column:
        if partition := self._table.partitions.get(key):
            files = self._table.file_of[groups]
            for row in np.flatnonzero(partition.nulls[files]).tolist():
                self._fail(context, row, key, NULL, "is null.")
            return partition.take(files)
        if numbers := self._numbers.get(key):
            marks = numbers.marks[indices]
            for row in np.flatnonzero(marks).tolist():
                self._fail(context, row, key, *numbers.faults[int(marks[row])])
            return numbers.values[indices]
        rows = self._rows(key, indices, groups, context)
        for row in np.flatnonzero(rows.faults).tolist():
            self._fail(context, row, key, int(rows.faults[row]), rows.cause(row))
        return as_column(rows, self._table.types[key])

    def _rows(self, key: str, indices: Indices, groups: Indices, context: Context) -> Rows:
        if not len(indices):
            return Rows.failed(0, NULL, "")
        copied = self._copies[key].attached[groups]
        if copied.all():
            return self._copies[key].read(indices, context)
        parts = [self._copies[key].read(indices[copied], context)] if copied.any() else []
        others = np.flatnonzero(~copied)
        others = others[np.argsort(indices[others])]
        for rows in np.split(others, np.flatnonzero(np.diff(groups[others])) + 1):
            group = int(groups[rows[0]])
            parts += self._pieces.take(key, group, indices[rows] - self._table.bounds[group])
        return joined(parts, np.append(np.flatnonzero(copied), others))

    def _fail(self, context: Context, row: int, key: str, fault: int, cause: str) -> None:
        if fault == DAMAGED:
            context.fail(row, CorruptRecordError(f"{key!r} {cause}", VERIFY_OR_SKIP))
        elif fault != NULL or not self.allows_nulls:
            remedy = or_skip("Leave that column out", "pass over such rows")
            context.fail(row, IncompleteExampleError(f"{key!r} {cause}", remedy))
