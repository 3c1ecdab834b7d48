"""Shards as a stream: dealt to ranks, shuffled and interleaved whole, and parsed in chunks."""

from __future__ import annotations

import copy
import hashlib
import os
import posixpath
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from feedline._buffers import allocate
from feedline._errors import CorruptRecordError, FeedlineError, Location
from feedline._native import records as native
from feedline.dataset._chunk import Chunk, make_ids
from feedline.dataset._context import Context
from feedline.dataset._execution import Execution
from feedline.dataset._info import PipelineInfo
from feedline.dataset._prefetch import Chunks
from feedline.dataset._ragged import Indices, Spans
from feedline.dataset._random import fold, permute
from feedline.dataset._ranks import Share
from feedline.dataset.streaming._node import StreamEpoch, StreamNode, without_failures
from feedline.formats.tfrecord._index import FRAMING, HEADER
from feedline.formats.tfrecord._parsing import Parsing
from feedline.formats.tfrecord._records import Fetched, Records, checksum_error, miscount_error
from feedline.formats.tfrecord._sequential import Block, Blocks, read_blocks
from feedline.formats.tfrecord._shard import stored_pieces, stored_stamp
from feedline.storage._background import Ahead
from feedline.storage._cache import user_cache
from feedline.storage._copies import discard_copy, through_cache
from feedline.storage._objects import File, Pieces, name_of

_INTERLEAVED = 8
_SPARE = 4  # shards that are opened before their turn
_RECORD_BITS = 32  # an example's index is its shard's number, then its own
_QUICKLY_COUNTED = 256 << 20
_GRAIN_BYTES = 1 << 20
_SALT = -2
_UNEVEN = (
    "whole shards are dealt to the ranks without their counts, so ranks may get different numbers "
    "of steps, which hangs a job that synchronises. Pass index= to stream_tfrecord (see `feedline "
    "index`), or end the pipeline with .repeat().take(steps), or pass even=None to shard."
)


class _Part(NamedTuple):
    """Records of one shard."""

    shard: int
    start: int = 0
    stop: int | None = None  # None for all the rest


class ShardStream(StreamNode):
    """`_steps` has the shares and the seeds of the shuffles, in the order that they apply."""

    def __init__(
        self, files: list[File], counts: list[int] | None, parsing: Parsing, skips_errors: bool
    ) -> None:
        self._files, self._counts, self._parsing = files, counts, parsing
        self._stamps, self._host = list(map(stored_stamp, files)), os.uname().nodename
        self._sizes = [stamp.size for stamp in self._stamps]
        self._skips_errors = skips_errors
        self._steps: tuple[Share | int, ...] = ()
        self._fewest = len(files)  # shards that any rank has
        self.info = PipelineInfo(keys=parsing.keys)

    def shuffled(self, seed: int) -> StreamNode:
        derived = copy.copy(self)
        derived._steps += (seed,)
        return derived

    def dealt(self, share: Share) -> StreamNode | None:
        derived = copy.copy(self)
        derived._steps += (share,)
        derived._fewest //= share.world_size
        if share.even == "drop" and share.world_size > 1 and self._counts is None:
            local = all(isinstance(file, str) for file in self._files)
            if local and sum(self._sizes) <= _QUICKLY_COUNTED:
                derived._counts = np.diff(Records(self._files, True).bounds).tolist()
        exact = share.even == "drop" and derived._counts is not None
        if not exact and not derived._fewest:
            return None
        if not exact and share.even and share.world_size > 1:
            derived.info = self.info.but(uneven=_UNEVEN)
        derived.info = share.info(derived.info)
        return derived

    def signature(self) -> list[str]:
        names = [posixpath.basename(name_of(file)) for file in self._files]
        digest = hashlib.blake2b(ascii((names, self._sizes)).encode(), digest_size=16).hexdigest()
        steps = [
            f"shard(world_size={step.world_size}, even={step.even!r}, counts={bool(self._counts)})"
            if isinstance(step, Share)
            else f"shards in the order of seed {step}"
            for step in self._steps
        ]
        return [f"stream({len(names)} shards, fingerprint {digest})", *steps]

    def locate(self, index: int) -> Location:
        shard, record = divmod(index, 1 << _RECORD_BITS)
        return Location(name_of(self._files[shard]), record)

    def skips_errors(self, index: int) -> bool:
        return self._skips_errors

    def chunks(self, lap: StreamEpoch, execution: Execution) -> Chunks:
        width = 1 if all(isinstance(step, Share) for step in self._steps) else _INTERLEAVED
        parts = self._parts(lap.order)
        cursors = (_Cursor(part.shard, self._blocks(part, width)) for part in parts)
        with closing(_rounds(cursors, width, partial(self._next_block, execution))) as rounds:
            for blocks in rounds:
                yield from without_failures(
                    self._parse(_Round(blocks, self), lap.epoch, execution), execution
                )

    def _parts(self, epoch: int) -> list[_Part]:
        parts = [_Part(shard) for shard in range(len(self._files))]
        for step in self._steps:
            if not isinstance(step, Share):
                order = permute(np.arange(len(parts)), len(parts), fold(step, _SALT, epoch))
                parts = [parts[place] for place in order.tolist()]
            elif step.even and self._counts is not None:
                parts = _equal_run(parts, self._counts, step)
            else:
                parts = parts[step.rank :: step.world_size]
        return parts

    def _stored(self, shard: int, width: int) -> Pieces:
        file, known = self._files[shard], self._stamps[shard]
        if isinstance(file, str):
            if os.uname().nodename != self._host:  # whose own copy has a time of its own
                known = stored_stamp(file)._replace(size=known.size)
            return stored_pieces(file, known=known)
        # Copies that are open take room even after they are evicted.
        cache = user_cache()
        fits = file.size * min(width + _SPARE, len(self._files)) <= cache.budget
        return through_cache(file, cache) if fits else file.pieces(vouched=True)

    def _blocks(self, part: _Part, width: int) -> Blocks:
        file, seen, sound = self._files[part.shard], 0, True
        stored = partial(self._stored, part.shard, width)
        with closing(read_blocks(name_of(file), stored)) as blocks:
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
            raise miscount_error(name_of(file), seen, self._counts[part.shard])

    def _next_block(self, execution: Execution, cursor: _Cursor) -> Block | None:
        check_in = execution.pool.check if execution.pool else bool
        while True:
            with execution.timed("read"):
                block = cursor.ahead.take(check_in)
            if not isinstance(block, CorruptRecordError):
                return block
            self.doubt(cursor.shard)
            if not (self._skips_errors and execution.on_skip):
                raise block
            execution.on_skip(block)

    def doubt(self, shard: int) -> None:
        """Damage may lie in the cache's copy alone, and must not outlast this pass."""
        if not isinstance(file := self._files[shard], str):
            discard_copy(file, user_cache())

    def _parse(self, records: _Round, epoch: int, execution: Execution) -> Chunk:
        ids, context = (
            make_ids(records.indices, epoch),
            Context(len(records.indices), execution.pool),
        )
        with execution.timed("read"):
            columns = self._parsing.read(
                records, np.arange(context.rows), self._parsing.keys, context
            )
        for row, error in context._errors.items():
            if isinstance(error, FeedlineError):
                error._at(records.locate(row))
        return Chunk(ids, columns).without(execution.failures(context._errors, ids, self))


def _equal_run(parts: list[_Part], counts: list[int], share: Share) -> list[_Part]:
    """A rank's stretch of the parts laid end to end: whole shards, but for those at its ends."""
    stops = [counts[part.shard] if part.stop is None else part.stop for part in parts]
    length = (sum(stops) - sum(part.start for part in parts)) // share.world_size
    own, at = [], -share.rank * length
    for (shard, start, _), stop in zip(parts, stops, strict=True):
        first, last = start + max(-at, 0), min(stop, start + length - at)
        at += stop - start
        if first < last:
            own.append(_Part(shard, first, None if last == counts[shard] else last))
    return own


class _Cursor:
    """A shard that is being read, on a thread of its own."""

    def __init__(self, shard: int, blocks: Blocks) -> None:
        self.shard, self.ahead = shard, Ahead(blocks, 2)
        self.block: Block | None = None


def _rounds(
    cursors: Iterator[_Cursor], width: int, next_block: Callable[[_Cursor], Block | None]
) -> Generator[list[tuple[int, Block]], None, None]:
    """Equally many records from each of `width` shards. A shard that ends gives up its place.

    Taken one from each in turn, their order does not depend on the sizes of the blocks.
    """
    active: list[_Cursor] = []
    spare: deque[_Cursor] = deque()
    try:
        active += islice(cursors, width)
        while True:
            place = 0
            while place < len(active):
                spare += islice(cursors, _SPARE - len(spare))
                cursor = active[place]
                if cursor.block is None or not cursor.block.records:
                    cursor.block = next_block(cursor)
                if cursor.block is not None:
                    place += 1
                else:
                    active[place : place + 1] = [spare.popleft()] if spare else []
            blocks = [(cursor.shard, cursor.block) for cursor in active if cursor.block]
            if not blocks:
                return
            count = min(block.records for _, block in blocks)
            for cursor, (_, block) in zip(active, blocks, strict=True):
                cursor.block = block.part(count, block.records)
            yield [(shard, block.part(0, count)) for shard, block in blocks]
    finally:
        for cursor in (*active, *spare):
            cursor.ahead.close()


class _Round:
    """The records of one round in a buffer of their own, one from each shard in turn."""

    def __init__(self, blocks: Sequence[tuple[int, Block]], stream: ShardStream) -> None:
        self._blocks, self._stream = blocks, stream
        parts = [block.data[block.bounds[0] : block.bounds[-1]] for _, block in blocks]
        self._buffer = np.concatenate(parts, out=allocate((sum(map(len, parts)),), np.uint8))
        bounds = np.stack([block.bounds for _, block in blocks], axis=1)
        bounds += np.cumsum([0, *map(len, parts[:-1])]) - bounds[0]
        self._starts = bounds[:-1].ravel() + HEADER
        self._ends = bounds[1:].ravel() - (FRAMING - HEADER)
        firsts = [(shard << _RECORD_BITS) + block.first for shard, block in blocks]
        self.indices: Indices = np.add.outer(np.arange(len(bounds) - 1), firsts).ravel()

    def locate(self, row: int) -> Location:
        place, turn = divmod(row, len(self._blocks))
        block = self._blocks[turn][1]
        offset = block.offset + int(block.bounds[place])
        return self._stream.locate(int(self.indices[row]))._replace(offset=offset)

    def payload(self, index: int) -> bytes:
        return self._buffer[self._starts[index] : self._ends[index]].tobytes()

    def fetch(
        self,
        indices: Indices,
        context: Context,
        batch: native.Batch | None = None,
        keep: bool = True,
    ) -> Fetched:
        """Check and parse all the records, which `indices` must count."""
        status = np.zeros(len(indices), np.uint8)

        def check(start: int, stop: int) -> None:
            native.check(self._buffer, self._starts, self._ends, start, stop, status, batch)

        context.parallel(
            len(status), check, max(1, _GRAIN_BYTES * len(status) // len(self._buffer))
        )
        for row in np.flatnonzero(status == native.BAD_CHECKSUM).tolist():
            self._stream.doubt(int(self.indices[row]) >> _RECORD_BITS)
            context.fail(row, checksum_error())
        return Fetched(Spans(self._buffer, self._starts, self._ends, bytes), status)
