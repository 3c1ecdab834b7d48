"""Taking records from several shards in turn, while each is read on a thread of its own."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import CorruptRecordError
from feedline._native import records as native
from feedline.dataset._ragged import Indices
from feedline.storage._background import BackgroundGenerator, CheckIn

SPARE = 4  # This many shards are opened before their turn.
RECORD_BITS = 32  # An example's index is its shard's number, followed by these bits for its own.
_LARGE_BLOCK = 3 << 20
_LOW_BYTES = 1 << 19


class RecordBlock(NamedTuple):
    """Whole records side by side, whose payloads have not been checked."""

    data: NDArray[np.uint8]
    bounds: Indices  # record i, with its framing, is data[bounds[i]:bounds[i + 1]]
    first: int  # the number of record 0 in its shard
    offset: int  # of data[0] in the shard's plain bytes

    @property
    def records(self) -> int:
        return len(self.bounds) - 1

    @property
    def size(self) -> int:
        return self.bounds.item(-1) - self.bounds.item(0)

    def part(self, start: int, stop: int) -> RecordBlock:
        return RecordBlock(
            self.data, self.bounds[start : stop + 1], self.first + start, self.offset
        )


RecordBlocks = Generator[RecordBlock | CorruptRecordError, None, None]


def _spaced(blocks: RecordBlocks) -> RecordBlocks:
    """Follow each large block with an empty one, so that fewer large ones are read ahead."""
    with closing(blocks):
        for block in blocks:
            yield block
            if isinstance(block, RecordBlock) and len(block.data) > _LARGE_BLOCK:
                yield block.part(block.records, block.records)._replace(data=np.empty(0, np.uint8))


class _Raised(NamedTuple):
    error: Exception


class ShardCursor:
    """A shard that is being read, on a thread of its own."""

    def __init__(self, shard: int, blocks: RecordBlocks) -> None:
        self.shard, self._ahead = shard, BackgroundGenerator(_spaced(blocks), 2)
        self.records = 0  # how many are at hand
        self._blocks: deque[RecordBlock] = deque()
        # Damage, an error or the end that came early, and waits until the blocks are used up.
        self._put_off: list[CorruptRecordError | _Raised | None] = []

    def next(self, check_in: CheckIn) -> RecordBlock | CorruptRecordError | None:
        """Wait for what follows the records at hand. None is the end."""
        if not self._put_off:
            return self._ahead.take(check_in)
        following = self._put_off.pop()
        if isinstance(following, _Raised):
            raise following.error
        return following

    def add(self, block: RecordBlock) -> None:
        if block.records:
            self._blocks.append(block)
            self.records += block.records

    def top_up(self) -> None:
        """Add the next block to a small rest, if it is here already.

        Blocks end at other rows in each shard, and each end would otherwise cut a round short.
        """
        while not self._put_off and self._ahead.is_ready() and self._is_low():
            try:
                following = self._ahead.take(bool)
            except Exception as error:
                self._put_off.append(_Raised(error))
                return
            if isinstance(following, RecordBlock):
                self.add(following)
            else:
                self._put_off.append(following)

    def _is_low(self) -> bool:
        return sum(block.size for block in self._blocks) < _LOW_BYTES

    def take(self, count: int) -> list[RecordBlock]:
        """Take this many of the records at hand."""
        taken, self.records = [], self.records - count
        while count:
            block = self._blocks.popleft()
            if block.records > count:
                self._blocks.appendleft(block.part(count, block.records))
                block = block.part(0, count)
            taken.append(block)
            count -= block.records
        return taken

    def close(self) -> None:
        self._ahead.close()


def interleave(
    cursors: Iterator[ShardCursor],
    width: int,
    next_block: Callable[[ShardCursor], RecordBlock | None],
    margins: tuple[int, int],
) -> Generator[InterleavedRecords, None, None]:
    """Equally many records from each of `width` shards. A shard that ends gives up its place.

    Taken one from each in turn, their order does not depend on the sizes of the blocks.
    """
    active: list[ShardCursor] = []
    spare: deque[ShardCursor] = deque()
    try:
        active += islice(cursors, width)
        while True:
            place = 0
            while place < len(active):
                spare += islice(cursors, SPARE - len(spare))
                cursor = active[place]
                if cursor.records:
                    place += 1
                elif (block := next_block(cursor)) is not None:
                    cursor.add(block)
                else:
                    active[place : place + 1] = [spare.popleft()] if spare else []
            if not active:
                return
            for cursor in active:
                cursor.top_up()
            count = min(cursor.records for cursor in active)
            yield InterleavedRecords([(one.shard, one.take(count)) for one in active], margins)
    finally:
        for cursor in (*active, *spare):
            cursor.close()


class InterleavedRecords:
    """Records in a buffer of their own, with their framing. Rows go through the shards in turn."""

    def __init__(
        self, runs: Sequence[tuple[int, list[RecordBlock]]], margins: tuple[int, int] = (0, 0)
    ) -> None:
        """The runs have equally many records, and each comes with the number of its shard.

        `starts` and `ends` leave out the `margins`: so many bytes at each end of a record.
        """
        # Only what tells the records' places is kept, so that the blocks can be freed.
        self._runs = [(shard, [(b.offset, b.bounds) for b in blocks]) for shard, blocks in runs]
        blocks = [(shard, block) for shard, run in runs for block in run]
        self.buffer = allocate((sum(block.size for _, block in blocks),), np.uint8)
        places: Indices = np.empty((3, sum(block.records for _, block in blocks)), np.int64)
        self.starts, self.ends, self.indices = places
        parts = [(b.data, b.bounds, (shard << RECORD_BITS) + b.first) for shard, b in blocks]
        native.interleave(
            parts, len(runs), margins, self.buffer, self.starts, self.ends, self.indices
        )

    def shard(self, row: int) -> int:
        return self._runs[row % len(self._runs)][0]

    def offset(self, row: int) -> int:
        """Where a record begins in its shard."""
        place, turn = divmod(row, len(self._runs))
        for offset, bounds in self._runs[turn][1]:
            if place < len(bounds) - 1:
                return offset + int(bounds[place])
            place -= len(bounds) - 1
        raise IndexError(row)
