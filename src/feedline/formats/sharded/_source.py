"""Records by index across many shards: their indexes, local copies and read-ahead."""

from __future__ import annotations

import bisect
import hashlib
import resource
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from feedline._errors import (
    ADD_WINDOW_OR_CACHE,
    FeedlineError,
    Location,
    StorageError,
    warn,
)
from feedline._machine import local_ranks, memory_limit
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.formats.sharded._counts import REINDEX, KnownShard, count_records, miscount_error
from feedline.formats.sharded._index import ShardFormat, ShardIndex, ShardSummary
from feedline.formats.sharded._shard import OpenShard
from feedline.formats.sharded._spill import PlainBytes, SpillFile
from feedline.storage._background import BackgroundTasks, check_exit, for_each
from feedline.storage._cache import format_size, user_cache
from feedline.storage._file import File, changed_error

#: The least that a thread is given to read, which takes about a millisecond.
GRAIN_BYTES = 4 << 20
_SHARDS_AHEAD = 8
_LARGEST_MAPPED = 8 << 10  # For larger records, a system call for each costs little.
_MAPPED_SHARE = 16  # The ranks on a machine map no more than one part in so many of its memory.
_MOST_AHEAD = 1 << 20  # The engine has to work out the place of each example that is ahead.


class ShardedSource(BuiltinSource):
    """Tells a subclass where each shard's records and plain bytes are, so that it can read them.

    A pickle holds no index: each is loaded when it is first needed.
    """

    format: ClassVar[ShardFormat]
    #: Those of `Location.cures` that the reader's caller has.
    cures: tuple[str, ...] = ("verify", "skip")
    _PICKLED: ClassVar[tuple[str, ...]] = ("_shards", "skips_errors", "cures")

    def __init__(
        self, files: Sequence[File], skips_errors: bool, told: Sequence[ShardSummary | None]
    ) -> None:
        """A shard that has an entry in `told` is left alone until it is read."""
        self._spill, self.skips_errors = SpillFile(), skips_errors
        found = count_records(self.format, files, skips_errors, told, self._spill, announce=True)
        self._shards = [known for known, _ in found]
        self._begin()
        if not len(self) and (lost := self.lost()):
            lost[0].remedy = "No record is sound. `feedline verify` lists every fault."
            raise lost[0]
        while found:  # Each index is freed as the subclass takes it.
            known, index = found.pop()
            if index is not None:
                self._set_index(len(found), index)
                self._unindexed.discard(len(found))
                if not known.copied:
                    self._set_bytes(len(found), _in_place(known.file))

    @abstractmethod
    def _set_index(self, number: int, index: ShardIndex) -> None:
        """Take the index of a shard."""

    @abstractmethod
    def _set_bytes(self, number: int, plain: PlainBytes | None) -> None:
        """Read a shard from here on. If that is None or a read fails, call `_attach`."""

    @abstractmethod
    def _offset(self, index: int) -> int:
        """Where a record begins in its shard, whose index has been set."""

    def _begin(self) -> None:
        """Set up what a pickle leaves out."""
        shards, self._cache = self._shards, user_cache()
        self.bounds: Indices = np.cumsum([0, *(shard.records for shard in shards)], dtype=np.int64)
        self.size = sum(shard.size for shard in shards)
        self.fetches = any(shard.file.needs_copy for shard in shards)
        self._copied = [number for number, shard in enumerate(shards) if shard.copied]
        self._copied_size = sum(shards[number].size for number in self._copied)
        self._largest = max(shard.size for shard in shards)
        self._unindexed = {number for number, shard in enumerate(shards) if shard.records}
        self._short: dict[int, int] = {}  # how many records damage has left of those counted
        self._trusted: dict[int, set[int]] = defaultdict(set)
        self._generation = self._spill.generation
        self._tasks = BackgroundTasks(_SHARDS_AHEAD)
        self._anticipated: set[int] = set()

    def _mapping_limit(self) -> int:
        """The bytes that the process may have mapped, or 0 if these shards are only to be read."""
        limit = memory_limit() // (_MAPPED_SHARE * local_ranks())
        # Under `ulimit -v`, a mapping would take room from the program.
        unlimited = resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
        return limit if unlimited and self.size <= min(limit, _LARGEST_MAPPED * len(self)) else 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._PICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _spill=SpillFile())
        self._begin()

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def fits_cache(self) -> bool:
        """Whether every compressed or remote shard can have its copy at once."""
        return self._copied_size <= self._cache.budget

    def fingerprint(self) -> str:
        contents = [
            (shard.records, shard.file.size if shard.digest is None else shard.digest)
            for shard in self._shards
        ]
        return hashlib.blake2b(repr(contents).encode(), digest_size=16).hexdigest()

    def lost(self) -> list[FeedlineError]:
        return [error for shard in self._shards for error in shard.errors(self.format)]

    def blocks(self) -> Indices:
        return np.unique(self.bounds) if len(self) else super().blocks()

    def copied_bytes(self) -> int:
        return self._copied_size

    def prepare(self, access: AccessPattern) -> None:
        if access.shuffled and not self.fits_cache:
            self._check_room(access.window)
        elif access.shuffled and access.window is None and self._copied_size:
            self._check_shared_room(self._copied_size + access.others)
        self._anticipated = set()
        # Reads go to the copies, so they would never notice that an original had changed.
        for number in self._copied:
            file = self._shards[number].file
            try:
                unchanged = file.latest().version == file.version
            except StorageError:
                unchanged = False
            if not unchanged:
                self._set_bytes(number, None)

    def _check_room(self, window: int | None) -> None:
        budget = format_size(self._cache.budget)
        if window is None:
            what = "shards fetched" if self.fetches else "compressed shards inflated"
            raise StorageError(
                f"a full shuffle needs all {format_size(self._copied_size)} of the {what}, and "
                f"the cache holds {budget}.",
                ADD_WINDOW_OR_CACHE,
            )
        needed = min(window, len(self)) * self.size // max(1, len(self))
        if self.fetches and needed > max(self._cache.budget - self._largest, self._largest):
            warn(
                f"a window of {window:,} examples spans {format_size(needed)} and the cache holds "
                f"{budget}, so shards will be fetched again and again. Pass a smaller window, or "
                "raise FEEDLINE_CACHE_SIZE."
            )

    def _check_shared_room(self, needed: int) -> None:
        # No error, since parts that are shuffled apart and read in turn do well enough.
        if needed > self._cache.budget:
            warn(
                f"the shuffled parts of this dataset need {format_size(needed)} together and the "
                f"cache holds {format_size(self._cache.budget)}, so shards may be fetched or "
                "inflated again and again. Pass window= to shuffle, or raise FEEDLINE_CACHE_SIZE."
            )

    def lookahead(self) -> int:
        if not (self.fetches or self._unindexed):
            return 0
        size = _SHARDS_AHEAD * self._largest
        if not self.fits_cache:  # what is fetched ahead must not evict what is being read
            size = min(size, (self._cache.budget // local_ranks() - self._largest) // 4)
        return min(max(0, size) * len(self) // max(1, self.size), _MOST_AHEAD)

    def anticipate(self, indices: Indices) -> None:
        numbers, firsts = np.unique(self._shards_of(indices), return_index=True)
        for number in numbers[np.argsort(firsts)].tolist():
            # In a tight cache, attaching a shard again is what marks its copy as wanted.
            if number not in self._anticipated or not self.fits_cache:
                self._anticipated.add(number)
                self._tasks.add(number, partial(self._attach, number))

    def forget(self) -> None:
        self._tasks.forget()

    def locate(self, index: int) -> Location:
        number = int(self._shards_of(index))
        shard, place = self._shards[number], index - int(self.bounds[number])
        place += bisect.bisect_right(shard.damage, place, key=lambda damage: damage.before)
        placed = number not in self._unindexed and number not in self._short
        offset = self._offset(index) if placed else None
        return Location(shard.file.name, place, offset, noun=self.format.noun, cures=self.cures)

    def _load_indexes(self, indices: Indices) -> None:
        """Call this before reading these records."""
        if self._unindexed:
            numbers = sorted(self._unindexed.intersection(self._shards_of(indices).tolist()))
            for_each(lambda number, _: self._attach(number), numbers)

    def _lost_rows(self, indices: Indices, rows: Indices, context: Context) -> Indices:
        """Fail and return the rows of records that were counted, but that damage has taken."""
        lost = [rows[:0]]
        for number, left in self._short.copy().items():
            start, stop = self.bounds[number] + left, self.bounds[number + 1]
            lost.append(rows[(indices[rows] >= start) & (indices[rows] < stop)])
            for row in lost[-1].tolist():
                context.fail(row, self._shards[number].errors(self.format)[-1])
        return np.concatenate(lost)

    def _attach(self, number: int, doubt: bool = False) -> PlainBytes:
        """Set a shard's index and plain bytes. With `doubt`, its copy may be damaged."""
        known = self._shards[number]
        with known.file.opened() as file:
            shard = OpenShard(self.format, file, self._cache, self._spill, check_exit)
            if number in self._unindexed or file.version != known.file.version:
                # A file that was only touched, or copied to another machine, is the same data.
                if file.size != known.file.size:
                    raise changed_error(file.name)
                known = self._accept(number, shard.cached_index() or shard.new_index(), file)
            trusted = self._trusted[number]
            plain = shard.copy(known.size, trusted, doubt) if known.copied else _in_place(file)
        if self._generation != self._spill.generation:
            self._generation = self._spill.generation
            for other in self._copied:  # This lets the earlier spill file go.
                self._set_bytes(other, None)
        self._set_bytes(number, plain)
        return plain

    def _accept(self, number: int, index: ShardIndex, file: File) -> KnownShard:
        """Take an index, if it agrees with what was known."""
        known, found = self._shards[number], len(index.sizes)
        if known.digest is not None and (index.digest, index.size) != (known.digest, known.size):
            if known.seen:
                raise changed_error(file.name)
            cause = "its records are not those that were indexed."
            raise StorageError(cause, REINDEX, Location(file.name))
        known = KnownShard(file, True, known.records, known.digest, *ShardSummary.of(index)[2:])
        if index.damage and not self.skips_errors:
            raise known.errors(self.format)[0]
        if found > known.records or (found < known.records and not index.damage):
            raise miscount_error(file.name, found, known.records)
        self._shards[number] = known
        if found < known.records:
            self._short[number] = found
            index = index._replace(sizes=np.pad(index.sizes, (0, known.records - found)))
        self._set_index(number, index)
        self._unindexed.discard(number)
        return known

    def _shards_of(self, indices: Any) -> Any:
        return np.searchsorted(self.bounds, indices, "right") - 1


def _in_place(file: File) -> PlainBytes:
    size, modified, changed = file.version
    return PlainBytes(size, file.name, modified, changed)
