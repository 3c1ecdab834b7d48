"""Shards as a stream: dealt to ranks, shuffled and interleaved whole, and parsed in chunks."""

from __future__ import annotations

import copy
import hashlib
import os
import posixpath
from abc import abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from feedline._errors import CorruptRecordError, FeedlineError, Location
from feedline.dataset._chunk import Chunk, make_ids
from feedline.dataset._context import Context, Execution, Origin
from feedline.dataset._damage import Losses
from feedline.dataset._info import PipelineInfo
from feedline.dataset._random import fold, permute
from feedline.dataset._ranks import RankShare
from feedline.dataset._source import Columns
from feedline.dataset.streaming._node import (
    StreamNode,
    StreamPass,
    StreamRequest,
    source_pass,
    without_failures,
)
from feedline.dataset.streaming._rest import Rest, only
from feedline.formats.sharded._counts import count_streamed, miscount_error
from feedline.formats.sharded._index import ShardFormat
from feedline.formats.sharded._interleave import (
    RECORD_BITS,
    SPARE,
    InterleavedRecords,
    RecordBlock,
    RecordBlocks,
    ShardCursor,
    interleave,
)
from feedline.storage._file import File, Pieces, changed_error

_INTERLEAVED = 8
_QUICKLY_COUNTED = 256 << 20
_SALT = -2
_UNEVEN = (
    "whole shards are dealt to the ranks without their counts, so ranks may get different numbers "
    "of steps, which hangs a job that synchronises. Pass index= to {} (see `feedline index`), or "
    "end the pipeline with .repeat().take(steps), or pass even=None to shard."
)


class _ShardRange(NamedTuple):
    """A run of records in one shard."""

    shard: int
    start: int = 0
    stop: int | None = None  # None stands for all the rest.


class ShardStream(StreamNode):
    """Decides which records come in which order. A subclass reads and parses them."""

    format: ClassVar[ShardFormat]
    #: The bytes at the start and at the end of a record that `_columns` wants outside its bounds.
    margins: ClassVar[tuple[int, int]] = (0, 0)

    def __init__(
        self, files: list[File], counts: list[int] | None, keys: tuple[str, ...], skips_errors: bool
    ) -> None:
        self._files, self._counts, self._skips_errors = files, counts, skips_errors
        self._sizes, self._host = [file.size for file in files], os.uname().nodename
        # The ranks' shares and the seeds of the shuffles, in the order that they apply.
        self._steps: tuple[RankShare | int, ...] = ()
        self._found: dict[int, int] = {}  # the counts of the shards that were read to their end
        self._fewest = len(files)  # No rank has fewer shards than this.
        self.info = PipelineInfo(keys=keys, skips=skips_errors)

    @property
    def origin(self) -> Origin:  # type: ignore[override]
        return self

    @abstractmethod
    def _read_blocks(self, file: File, stored: Callable[[], Pieces]) -> RecordBlocks:
        """A shard's records and the damage between them. `stored()` streams the file."""

    @abstractmethod
    def _columns(self, records: InterleavedRecords, context: Context) -> Columns:
        """Check and parse records. Call `discard_copy` for the shard of one that is damaged."""

    def shuffled(self, seed: int) -> StreamNode:
        derived = copy.copy(self)
        derived._steps += (seed,)
        return derived

    def dealt(self, share: RankShare) -> StreamNode | None:
        derived = copy.copy(self)
        derived._steps += (share,)
        derived._fewest //= share.world_size
        if share.even == "drop" and share.world_size > 1 and self._counts is None:
            local = not any(file.needs_copy for file in self._files)
            if local and sum(self._sizes) <= _QUICKLY_COUNTED:
                derived._counts = count_streamed(self.format, self._files, self._read_blocks)
        exact = share.even == "drop" and derived._counts is not None
        if not exact and not derived._fewest:
            return None
        if not exact and share.even and share.world_size > 1:
            derived.info = self.info.but(uneven=_UNEVEN.format(self.format.stream_function))
        derived.info = share.info(derived.info)
        return derived

    def signature(self, elastic: bool = False) -> list[str]:
        names = [posixpath.basename(file.name) for file in self._files]
        digest = hashlib.blake2b(ascii((names, self._sizes)).encode(), digest_size=16).hexdigest()
        steps = [
            f"shard(world_size={step.world_size}, even={step.even!r}, counts={bool(self._counts)})"
            if isinstance(step, RankShare)
            else f"shards in the order of seed {step}"
            for step in self._steps
        ]
        return [f"stream({len(names)} shards, fingerprint {digest})", *steps]

    def is_level(self) -> bool:
        shares = [step for step in self._steps if isinstance(step, RankShare)]
        counted = self._counts is not None and not self._skips_errors
        return all(share.world_size == 1 or (share.even and counted) for share in shares)

    def is_remote(self) -> bool:
        return any(file.needs_copy for file in self._files)

    def locate(self, index: int) -> Location:
        shard, record = divmod(index, 1 << RECORD_BITS)
        return Location(self._files[shard].name, record, noun=self.format.noun)

    def may_skip(self, index: int) -> bool:
        return self._skips_errors

    def lost(self) -> list[FeedlineError]:
        return []

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        return source_pass(self._chunks(request, execution))

    def _chunks(self, request: StreamRequest, execution: Execution) -> Generator[Chunk, None, int]:
        parts, rest, seen = self._parts(request.order), request.rest, 0
        losses = request.losses[self]
        if (passed := self._count_if_passed(parts, rest, execution)) is not None:
            return passed
        with closing(self._records(parts, execution, losses)) as rounds:
            for records in rounds:
                count = len(records.indices)
                # Only parsing tells how many records are skipped.
                if self._skips_errors or rest.count_below(seen + count) > rest.count_below(seen):
                    chunk = self._parse(records, request.epoch, execution)
                    losses.add(chunk)
                    count, sound = len(chunk), without_failures(chunk, execution)
                    del chunk
                    yield from only(rest.within(seen), sound, Rest())
                seen += count
        losses.end_epoch()
        # A rank's share may be one damaged shard among many that are sound.
        if losses.are_all() and self.info.sharded and self._has_sound(execution):
            losses.met_sound = True
        return seen

    def _records(
        self, parts: list[_ShardRange], execution: Execution, losses: Losses
    ) -> Generator[InterleavedRecords, None, None]:
        width = 1 if all(isinstance(step, RankShare) for step in self._steps) else _INTERLEAVED
        cursors = (ShardCursor(part.shard, self._blocks(part, width)) for part in parts)
        next_block = partial(self._next_block, execution, losses)
        return interleave(cursors, width, next_block, self.margins)

    def _has_sound(self, execution: Execution) -> bool:
        parts = list(map(_ShardRange, range(len(self._files))))
        with closing(self._records(parts, execution, Losses())) as rounds:
            return any(len(self._parse(records, 0, execution)) for records in rounds)

    def _count_if_passed(
        self, parts: list[_ShardRange], rest: Rest, execution: Execution
    ) -> int | None:
        """Return the length of an epoch that a resumed pass needs nothing of, or else None.

        Going through many such epochs thus reads each shard once at most.
        """
        if self._skips_errors or not rest.first or not (self._counts or self._found):
            return None
        counts, total = dict(enumerate(self._counts or ())) or self._found, 0
        for part in sorted(parts, key=lambda part: part.shard not in counts):
            if part.shard not in counts:
                for _ in self._records([part], execution, Losses()):
                    pass
            total += (counts[part.shard] if part.stop is None else part.stop) - part.start
            if total > rest.first:
                return None
        return total

    def _parts(self, epoch: int) -> list[_ShardRange]:
        parts = [_ShardRange(shard) for shard in range(len(self._files))]
        for step in self._steps:
            if not isinstance(step, RankShare):
                order = permute(np.arange(len(parts)), len(parts), fold(step, _SALT, epoch))
                parts = [parts[place] for place in order.tolist()]
            elif step.even and self._counts is not None:
                parts = _equal_run(parts, self._counts, step)
            else:
                parts = parts[step.rank :: step.world_size]
        return parts

    def _stored(self, shard: int, width: int) -> Pieces:
        file = self._files[shard]
        if os.uname().nodename != self._host:  # This machine's copy has a time of its own.
            file = file.latest()
            if file.size != self._sizes[shard]:
                raise changed_error(file.name)
        return file.shared_stream(min(width + SPARE, len(self._files)))

    def _blocks(self, part: _ShardRange, width: int) -> RecordBlocks:
        file, seen, sound = self._files[part.shard], 0, True
        stored = partial(self._stored, part.shard, width)
        with closing(self._read_blocks(file, stored)) as blocks:
            for block in blocks:
                if isinstance(block, CorruptRecordError):
                    sound = False
                    yield block
                    continue
                start = max(part.start - seen, 0)
                stop = block.records if part.stop is None else min(part.stop - seen, block.records)
                seen += block.records
                if start < stop:
                    yield block.part(start, stop)
                if part.stop is not None and seen >= part.stop:
                    return
        if sound and self._counts is not None and seen != self._counts[part.shard]:
            raise miscount_error(file.name, seen, self._counts[part.shard])
        self._found[part.shard] = seen

    def _next_block(
        self, execution: Execution, losses: Losses, cursor: ShardCursor
    ) -> RecordBlock | None:
        check_in = execution.pool.check if execution.pool else bool
        while True:
            with execution.timed("read"):
                block = cursor.next(check_in)
            if not isinstance(block, CorruptRecordError):
                return block
            self.discard_copy(cursor.shard)
            if not (self._skips_errors and execution.on_skip):
                raise block
            execution.on_skip(block)
            losses.add_error(block)

    def discard_copy(self, shard: int) -> None:
        """Damage may lie in the cache's copy alone, and must not outlast this pass."""
        self._files[shard].discard_copy()

    def _parse(self, records: InterleavedRecords, epoch: int, execution: Execution) -> Chunk:
        ids = make_ids(records.indices, epoch)
        context = Context(len(records.indices), execution.pool)
        with execution.timed("read"):
            columns = self._columns(records, context)
        for row, error in context._errors.items():
            if isinstance(error, FeedlineError):
                place = self.locate(int(records.indices[row]))
                error._at(place._replace(offset=records.offset(row)))
        return Chunk(ids, columns).without(execution.failures(context._errors, ids, self))


def _equal_run(parts: list[_ShardRange], counts: list[int], share: RankShare) -> list[_ShardRange]:
    """A rank's stretch of the parts laid end to end: whole shards, but for those at its ends."""
    stops = [counts[part.shard] if part.stop is None else part.stop for part in parts]
    length = (sum(stops) - sum(part.start for part in parts)) // share.world_size
    own, at = [], -share.rank * length
    for (shard, start, _), stop in zip(parts, stops, strict=True):
        first, last = start + max(-at, 0), min(stop, start + length - at)
        at += stop - start
        if first < last:
            own.append(_ShardRange(shard, first, None if last == counts[shard] else last))
    return own
