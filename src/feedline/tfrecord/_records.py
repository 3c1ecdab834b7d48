"""The records of many shards, by index."""

from __future__ import annotations

import bisect
import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import CorruptRecordError, FeedlineError, Location, StorageError
from feedline._machine import usable_cores
from feedline._native import records as native
from feedline._progress import Progress
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._source import Access
from feedline.dataset._work import Work
from feedline.storage._cache import format_size, user_cache
from feedline.tfrecord._index import Damage, Index
from feedline.tfrecord._shard import Stamp, changed_error, open_shard, system_error
from feedline.tfrecord._spill import Spill

_T = TypeVar("_T")

SKIP_REMEDY = 'Run `feedline verify` to list all damage, or pass on_error="skip" to read past it.'
_GRAIN_BYTES = 4 << 20  # about a millisecond of reading


class _Known(NamedTuple):
    """What was found in a shard when it was first opened."""

    path: str
    stamp: Stamp
    records: int
    digest: int
    size: int
    compression: str
    damage: tuple[Damage, ...]


class Fetched(NamedTuple):
    payloads: Spans  # with an empty buffer unless they were kept
    status: NDArray[np.uint8]


class Records:
    """Shared by threads. A pickle holds no index: each is loaded when it is first needed."""

    def __init__(self, paths: list[str], skips_errors: bool) -> None:
        self._cache, self._spill = user_cache(), Spill()

        def examine(path: str, check_in: Callable[[], object]) -> tuple[_Known, Index]:
            with open_shard(path, self._cache, self._spill, check_in) as shard:
                index = shard.index()
            known = _Known(
                path, shard.stamp, len(index.sizes), index.digest, index.size,
                index.compression, index.damage,
            )  # fmt: skip
            if index.damage and not skips_errors:
                raise _damage_errors(known)[0]
            return known, index

        found = _for_each(examine, paths)
        self._begin([known for known, _ in found])
        while found:  # freeing each as the table takes it
            known, index = found.pop()
            self._set_index(len(found), index)
            if not known.compression:
                file = native.File(os.fsencode(known.path), *known.stamp, True)
                self._table.set_file(len(found), file)

    def _begin(self, shards: list[_Known]) -> None:
        self._shards = shards
        self.bounds: Indices = np.cumsum([0, *(shard.records for shard in shards)], dtype=np.int64)
        self.size = sum(shard.size for shard in shards)
        self._compressed = [number for number, shard in enumerate(shards) if shard.compression]
        self._inflated_size = sum(shards[number].size for number in self._compressed)
        self._grain = max(1, _GRAIN_BYTES * len(self) // max(1, self.size))
        self._table = native.Shards(self.bounds.tolist())
        self._unindexed = {number for number, shard in enumerate(shards) if shard.records}
        self._trusted: dict[int, set[int]] = defaultdict(set)
        self._generation = self._spill.generation

    def __getstate__(self) -> list[_Known]:
        return self._shards

    def __setstate__(self, shards: list[_Known]) -> None:
        self._cache, self._spill = user_cache(), Spill()
        self._begin(shards)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def fits_cache(self) -> bool:
        """Whether every compressed shard can be kept inflated at once."""
        return self._inflated_size <= self._cache.budget

    def fingerprint(self) -> str:
        contents = [(shard.records, shard.digest) for shard in self._shards]
        return hashlib.blake2b(repr(contents).encode(), digest_size=16).hexdigest()

    def lost(self) -> list[FeedlineError]:
        return [error for shard in self._shards for error in _damage_errors(shard)]

    def prepare(self, access: Access) -> None:
        if access.shuffled and access.window is None and not self.fits_cache:
            raise StorageError(
                f"a full shuffle needs all {format_size(self._inflated_size)} of the compressed "
                f"shards inflated, and the cache holds {format_size(self._cache.budget)}.",
                "Pass window= to shuffle, as in shuffle(seed, window=10_000), or raise "
                "FEEDLINE_CACHE_SIZE.",
            )
        # Reads go to the copies, so they would never notice that an original had changed.
        for number in self._compressed:
            shard = self._shards[number]
            try:
                unchanged = Stamp.of(os.stat(shard.path)) == shard.stamp
            except OSError:
                unchanged = False
            if not unchanged:
                self._table.set_file(number, None)

    def locate(self, index: int) -> Location:
        number = int(self._shards_of(index))
        shard, place = self._shards[number], index - int(self.bounds[number])
        place += bisect.bisect_right(shard.damage, place, key=lambda damage: damage.before)
        offset = None if number in self._unindexed else self._table.offset(index)
        return Location(shard.path, place, offset)

    def payload(self, index: int) -> bytes:
        """One record. Raises if it cannot be read."""
        work = Work(1)
        payloads = self.fetch(np.array([index], np.int64), work).payloads
        if work.failures:
            raise work.failures[0]
        return bytes(payloads[0])

    def fetch(
        self, indices: Indices, work: Work, batch: native.Batch | None = None, keep: bool = True
    ) -> Fetched:
        """Read and check records, and parse them into `batch`. Reports those that are unread."""
        if self._unindexed:
            for number in self._unindexed.intersection(self._shards_of(indices).tolist()):
                self._attach(number)
        starts, ends = np.empty((2, len(indices)), np.int64)
        size = self._table.lay_out(indices, starts, ends)
        buffer = allocate((size if keep else 0,), np.uint8)
        status = np.zeros(len(indices), np.uint8)

        def read(rows: Indices, file: native.File | None = None) -> int:
            kept = buffer if keep else None
            return self._table.read(indices, rows, kept, starts, status, batch, file)

        def read_slice(start: int, stop: int) -> None:
            rows = np.arange(start, stop, dtype=np.int64)
            read(rows)
            if status[start:stop].any():
                self._recover(indices, rows, status, read, work)

        work.parallel(len(indices), read_slice, self._grain)
        return Fetched(Spans(buffer, starts, ends, bytes), status)

    def _recover(
        self,
        indices: Indices,
        rows: Indices,
        status: NDArray[np.uint8],
        read: Callable[[Indices, native.File], int],
        work: Work,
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
                if shard.compression and len(rows := unread(rows)):
                    code = read(rows, self._attach(number, doubt=True))
                failure = system_error(shard.path, code)
            except StorageError as error:
                status[rows], failure = native.UNAVAILABLE, error
            for row in unread(rows).tolist():
                damaged = CorruptRecordError("the record fails its checksum.", SKIP_REMEDY)
                lost = failure if status[row] == native.UNAVAILABLE else damaged
                work.fail(row, lost._at(self.locate(int(indices[row]))))

    def _attach(self, number: int, doubt: bool = False) -> native.File:
        """Give the table a shard's offsets and a local plain file; return that file, held open."""
        known = self._shards[number]
        with open_shard(known.path, self._cache, self._spill) as shard:
            if shard.stamp != known.stamp or number in self._unindexed:
                # A file that was only touched, or copied to another machine, is the same data.
                index = shard.index() if shard.stamp.size == known.stamp.size else None
                if index is None or (index.digest, index.size) != (known.digest, known.size):
                    raise changed_error(known.path)
                self._set_index(number, index)
                self._shards[number] = known._replace(stamp=shard.stamp, damage=index.damage)
            if known.compression:
                local = shard.inflated(known.compression, known.size, self._trusted[number], doubt)
            else:
                local = shard.plain()
        if self._generation != self._spill.generation:
            self._generation = self._spill.generation
            for other in self._compressed:  # so that the spill's last file can go
                self._table.set_file(other, None)
        self._table.set_file(number, local.lasting)
        return local.held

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
        errors.append(CorruptRecordError(cause, SKIP_REMEDY, location))
    return errors


class _Abandoned(Exception):
    """Ends work whose result nobody will use."""


def _for_each(task: Callable[[str, Callable[[], object]], _T], paths: list[str]) -> list[_T]:
    """`task(path, check_in)` on several threads. Raises the error of the earliest path."""
    results: dict[int, _T] = {}
    errors: dict[int, BaseException] = {}
    pending = enumerate(paths)

    def run(progress: Progress) -> None:
        for place, path in pending:

            def check_in(place: int = place) -> None:
                if errors and min(errors.copy()) < place:
                    raise _Abandoned

            try:
                check_in()
                results[place] = task(path, check_in)
            except Exception as error:
                errors[place] = error
                return
            progress.advance()

    # Indexing waits on storage more than it computes, so few cores still get several threads.
    count = min(len(paths), max(4, min(usable_cores(), 16))) - 1
    with Progress("Indexing shards", len(paths)) as progress:
        helpers = [threading.Thread(target=run, args=[progress], daemon=True) for _ in range(count)]
        try:
            for helper in helpers:
                helper.start()
            run(progress)
            for helper in helpers:
                helper.join()
        except BaseException as error:
            errors[-1] = error
            raise
    if errors:
        raise errors[min(errors)]
    return [results.pop(place) for place in range(len(paths))]
