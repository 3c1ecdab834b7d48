"""The records of many shards, by index."""

from __future__ import annotations

import bisect
import hashlib
import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import (
    CorruptRecordError,
    FeedlineError,
    FeedlineWarning,
    Location,
    StorageError,
)
from feedline._machine import local_ranks
from feedline._native import records as native
from feedline._wording import VERIFY_OR_SKIP, counted, naming
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._source import Access
from feedline.formats.tfrecord._counts import REINDEX, Summary
from feedline.formats.tfrecord._index import Damage, Index
from feedline.formats.tfrecord._shard import Stamp, open_shard, stored_size, system_error
from feedline.formats.tfrecord._spill import Spill
from feedline.storage._background import BackgroundTasks, CheckIn, check_exit, for_each
from feedline.storage._cache import format_size, user_cache
from feedline.storage._objects import File, changed_error, name_of

_GRAIN_BYTES = 4 << 20  # about a millisecond of reading
_SHARDS_AHEAD = 8
_MOST_AHEAD = 1 << 20  # examples, whose places the engine has to work out


class _Known(NamedTuple):
    """What was found in a shard, or told of it, when it was first opened."""

    file: File
    stamp: Stamp
    records: int
    digest: int | None
    size: int
    compression: str
    damage: tuple[Damage, ...]

    @property
    def path(self) -> str:
        return name_of(self.file)

    @property
    def copied(self) -> bool:
        """Whether it is read from a copy in the cache."""
        return bool(self.compression) or not isinstance(self.file, str)


class Fetched(NamedTuple):
    payloads: Spans  # with an empty buffer unless they were kept
    status: NDArray[np.uint8]


class Records:
    """Shared by threads. A pickle holds no index: each is loaded when it is first needed."""

    def __init__(
        self,
        files: Sequence[File],
        skips_errors: bool,
        counts: Sequence[Summary | None] | None = None,
        announce: bool = True,
    ) -> None:
        """A shard that has an entry in `counts` is left alone until it is read."""
        self._cache, self._spill = user_cache(), Spill()
        self._skips_errors = skips_errors
        told = list(zip(files, counts or [None] * len(files), strict=True))
        once = iter([True] * announce)

        def examine(
            entry: tuple[File, Summary | None], check_in: CheckIn
        ) -> tuple[_Known, Index | None]:
            (file, summary), index = entry, None
            if summary is None:
                with open_shard(file, self._cache, self._spill, check_in) as shard:
                    index = shard.cached_index()
                    if index is None and not isinstance(file, str) and next(once, False):
                        _announce([file for file, summary in told if summary is None])
                    index = index or shard.index()
                known = _Known(file, shard.stamp, *Summary.of(index))
            else:
                known = _Known(file, Stamp(stored_size(file), 0, 0), *summary)
            if known.damage and not skips_errors:
                raise _damage_errors(known)[0]
            return known, index

        found = for_each(examine, told, "Indexing shards")
        self._begin([known for known, _ in found])
        while found:  # freeing each as the table takes it
            known, index = found.pop()
            if index is not None:
                self._set_index(len(found), index)
                if not known.copied:
                    file = native.File(os.fsencode(known.path), *known.stamp, True)
                    self._table.set_file(len(found), file)

    def _begin(self, shards: list[_Known]) -> None:
        self._shards = shards
        self.bounds: Indices = np.cumsum([0, *(shard.records for shard in shards)], dtype=np.int64)
        self.size = sum(shard.size for shard in shards)
        self.remote = any(not isinstance(shard.file, str) for shard in shards)
        self._copied = [number for number, shard in enumerate(shards) if shard.copied]
        self.copied_size = sum(shards[number].size for number in self._copied)
        self._largest = max(shard.size for shard in shards)
        self._grain = max(1, _GRAIN_BYTES * len(self) // max(1, self.size))
        self._table = native.Shards(self.bounds.tolist())
        self._unindexed = {number for number, shard in enumerate(shards) if shard.records}
        self._short: dict[int, int] = {}  # how many records damage has left of those counted
        self._trusted: dict[int, set[int]] = defaultdict(set)
        self._generation = self._spill.generation
        self._errands = BackgroundTasks(_SHARDS_AHEAD)
        self._anticipated: set[int] = set()

    def __getstate__(self) -> tuple[list[_Known], bool]:
        return self._shards, self._skips_errors

    def __setstate__(self, state: tuple[list[_Known], bool]) -> None:
        self._cache, self._spill = user_cache(), Spill()
        shards, self._skips_errors = state
        self._begin(shards)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def fits_cache(self) -> bool:
        """Whether every compressed or remote shard can have its copy at once."""
        return self.copied_size <= self._cache.budget

    def summaries(self) -> list[Summary]:
        return [Summary(*shard[2:]) for shard in self._shards]

    def fingerprint(self) -> str:
        contents = [
            (shard.records, shard.stamp.size if shard.digest is None else shard.digest)
            for shard in self._shards
        ]
        return hashlib.blake2b(repr(contents).encode(), digest_size=16).hexdigest()

    def lost(self) -> list[FeedlineError]:
        return [error for shard in self._shards for error in _damage_errors(shard)]

    def prepare(self, access: Access) -> None:
        if access.shuffled and not self.fits_cache:
            self._check_room(access.window)
        elif access.shuffled and access.window is None and self.copied_size:
            self._check_shared_room(self.copied_size + access.others)
        self._anticipated = set()
        # Reads go to the copies, so they would never notice that an original had changed.
        for number in self._copied:
            shard = self._shards[number]
            if not isinstance(shard.file, str):
                continue
            try:
                unchanged = Stamp.of(os.stat(shard.path)) == shard.stamp
            except OSError:
                unchanged = False
            if not unchanged:
                self._table.set_file(number, None)

    def _check_room(self, window: int | None) -> None:
        budget = format_size(self._cache.budget)
        if window is None:
            what = "shards fetched" if self.remote else "compressed shards inflated"
            raise StorageError(
                f"a full shuffle needs all {format_size(self.copied_size)} of the {what}, and "
                f"the cache holds {budget}.",
                naming(
                    "Pass {}, or raise FEEDLINE_CACHE_SIZE.",
                    "window= to shuffle, as in shuffle(seed, window=10_000)",
                    "--window 10000",
                ),
            )
        needed = min(window, len(self)) * self.size // max(1, len(self))
        if self.remote and needed > max(self._cache.budget - self._largest, self._largest):
            warnings.warn(
                f"a window of {window:,} examples spans {format_size(needed)} and the cache holds "
                f"{budget}, so shards will be fetched again and again. Pass a smaller window, or "
                "raise FEEDLINE_CACHE_SIZE.",
                FeedlineWarning,
                stacklevel=2,
            )

    def _check_shared_room(self, needed: int) -> None:
        # No error, since parts that are shuffled apart and read in turn do well enough.
        if needed > self._cache.budget:
            warnings.warn(
                f"the shuffled parts of this dataset need {format_size(needed)} together and the "
                f"cache holds {format_size(self._cache.budget)}, so shards may be fetched or "
                "inflated again and again. Pass window= to shuffle, or raise FEEDLINE_CACHE_SIZE.",
                FeedlineWarning,
                stacklevel=2,
            )

    def lookahead(self) -> int:
        if not (self.remote or self._unindexed):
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
                self._errands.add(number, partial(self._attach, number))

    def forget(self) -> None:
        self._errands.forget()

    def locate(self, index: int) -> Location:
        number = int(self._shards_of(index))
        shard, place = self._shards[number], index - int(self.bounds[number])
        place += bisect.bisect_right(shard.damage, place, key=lambda damage: damage.before)
        placed = number not in self._unindexed and number not in self._short
        offset = self._table.offset(index) if placed else None
        return Location(shard.path, place, offset)

    def payload(self, index: int) -> bytes:
        """One record. Raises if it cannot be read."""
        context = Context(1)
        payloads = self.fetch(np.array([index], np.int64), context).payloads
        if context._errors:
            raise context._errors[0]
        return bytes(payloads[0])

    def fetch(
        self,
        indices: Indices,
        context: Context,
        batch: native.Batch | None = None,
        keep: bool = True,
    ) -> Fetched:
        """Read and check records, and parse them into `batch`. Reports those that are unread."""
        if self._unindexed:
            numbers = sorted(self._unindexed.intersection(self._shards_of(indices).tolist()))
            for_each(lambda number, _: self._attach(number), numbers)
        starts, ends = np.empty((2, len(indices)), np.int64)
        size = self._table.lay_out(indices, starts, ends)
        buffer = allocate((size if keep else 0,), np.uint8)
        status = np.zeros(len(indices), np.uint8)

        def read(rows: Indices, file: native.File | None = None) -> int:
            kept = buffer if keep else None
            return self._table.read(indices, rows, kept, starts, status, batch, file)

        def read_slice(start: int, stop: int) -> None:
            rows = np.arange(start, stop, dtype=np.int64)
            if self._short:
                rows = self._without_lost(indices, rows, status, context)
            read(rows)
            if status[start:stop].any():
                self._recover(indices, rows, status, read, context)

        # On slow storage the native call has threads of its own, and wants all the reads at once.
        context.parallel(
            len(indices), read_slice, len(indices) if self._table.slow else self._grain
        )
        return Fetched(Spans(buffer, starts, ends, bytes), status)

    def _without_lost(
        self, indices: Indices, rows: Indices, status: NDArray[np.uint8], context: Context
    ) -> Indices:
        """Fail the rows of records that were counted, but that damage has taken."""
        for number, left in self._short.copy().items():
            start, stop = self.bounds[number] + left, self.bounds[number + 1]
            lost = (indices[rows] >= start) & (indices[rows] < stop)
            for row in rows[lost].tolist():
                status[row] = native.UNAVAILABLE
                context.fail(row, _damage_errors(self._shards[number])[-1])
            rows = rows[~lost]
        return rows

    def _recover(
        self,
        indices: Indices,
        rows: Indices,
        status: NDArray[np.uint8],
        read: Callable[[Indices, native.File], int],
        context: Context,
    ) -> None:
        """Read again what failed, shard by shard, from a file that cannot be evicted meanwhile."""

        def unread(rows: Indices) -> Indices:
            return rows[np.isin(status[rows], (native.UNAVAILABLE, native.BAD_CHECKSUM))]

        by_shard = defaultdict(list)
        rows = unread(rows)
        for number, row in zip(self._shards_of(indices[rows]).tolist(), rows.tolist(), strict=True):
            by_shard[number].append(row)
        for number, members in by_shard.items():
            rows, shard = np.array(members, np.int64), self._shards[number]
            try:
                code = read(rows, self._attach(number))
                if shard.copied and len(rows := unread(rows)):
                    code = read(rows, self._attach(number, doubt=True))
                failure = system_error(shard.path, code)
            except StorageError as error:
                status[rows], failure = native.UNAVAILABLE, error
            for row in unread(rows).tolist():
                lost = failure if status[row] == native.UNAVAILABLE else checksum_error()
                context.fail(row, lost._at(self.locate(int(indices[row]))))

    def _attach(self, number: int, doubt: bool = False) -> native.File:
        """Give the table a shard's offsets and a local plain file; return that file, held open."""
        known = self._shards[number]
        with open_shard(known.file, self._cache, self._spill, check_exit) as shard:
            if shard.stamp != known.stamp or number in self._unindexed:
                # A file that was only touched, or copied to another machine, is the same data.
                if shard.stamp.size != known.stamp.size:
                    raise changed_error(known.path)
                known = self._accept(number, shard.index(), shard.stamp)
            if known.copied:
                local = shard.copied(known.size, self._trusted[number], doubt)
            else:
                local = shard.plain()
        if self._generation != self._spill.generation:
            self._generation = self._spill.generation
            for other in self._copied:  # so that the spill's last file can go
                self._table.set_file(other, None)
        self._table.set_file(number, local.lasting)
        return local.held

    def _accept(self, number: int, index: Index, stamp: Stamp) -> _Known:
        """Take an index, if it agrees with what was known."""
        known, found = self._shards[number], len(index.sizes)
        if known.digest is not None and (index.digest, index.size) != (known.digest, known.size):
            if known.stamp.changed:  # it was seen here, and not just listed in an index file
                raise changed_error(known.path)
            cause = "its records are not those that were indexed."
            raise StorageError(cause, REINDEX, Location(known.path))
        known = _Known(known.file, stamp, known.records, known.digest, *Summary.of(index)[2:])
        if index.damage and not self._skips_errors:
            raise _damage_errors(known)[0]
        if found > known.records or (found < known.records and not index.damage):
            raise miscount_error(known.path, found, known.records)
        self._shards[number] = known
        if found < known.records:
            self._short[number] = found
            index = index._replace(sizes=np.pad(index.sizes, (0, known.records - found)))
        self._set_index(number, index)
        return known

    def _set_index(self, number: int, index: Index) -> None:
        self._table.set_index(number, index.starts(), index.sizes)
        self._unindexed.discard(number)

    def _shards_of(self, indices: Any) -> Any:
        return np.searchsorted(self.bounds, indices, "right") - 1


def _damage_errors(shard: _Known) -> list[FeedlineError]:
    errors: list[FeedlineError] = []
    for earlier, damage in enumerate(shard.damage):
        cause = damage.cause
        if damage.offset == 0 and damage.size == shard.size and "No record" in cause:
            cause += " This may not be a TFRecord file."
        location = Location(shard.path, damage.before + earlier, damage.offset)
        errors.append(CorruptRecordError(cause, VERIFY_OR_SKIP, location))
    return errors


def checksum_error() -> CorruptRecordError:
    return CorruptRecordError("the record fails its checksum.", VERIFY_OR_SKIP)


def miscount_error(path: str, found: int, told: int) -> StorageError:
    return StorageError(
        f"it has {found:,} records, where its index or dataset_info.json says {told:,}.",
        "Run `feedline index`, and pass the file that it writes as index=.",
        Location(path),
    )


def _announce(files: list[File]) -> None:
    logging.getLogger("feedline").warning(
        "Counting the records of %s, which fetches up to %s once. To start at once on "
        "other machines, run `feedline index` and pass index=, or use stream_tfrecord.",
        counted(len(files), "shard"),
        format_size(sum(map(stored_size, files))),
        extra={"announcement": True},
    )
