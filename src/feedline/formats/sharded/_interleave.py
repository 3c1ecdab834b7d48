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
from feedline.dataset._ragged import Indices
from feedline.storage._background import BackgroundGenerator

SPARE = 4  # This many shards are opened before their turn.
RECORD_BITS = 32  # An example's index is its shard's number, followed by these bits for its own.
_LARGE_BLOCK = 3 << 20


class RecordBlock(NamedTuple):
    """Whole records side by side, whose payloads have not been checked."""

    data: NDArray[np.uint8]
    bounds: Indices  # record i, with its framing, is data[bounds[i]:bounds[i + 1]]
    first: int  # the number of record 0 in its shard
    offset: int  # of data[0] in the shard's plain bytes

    @property
    def records(self) -> int:
        return len(self.bounds) - 1

    def part(self, start: int, stop: int) -> RecordBlock:
        return self._replace(bounds=self.bounds[start : stop + 1], first=self.first + start)


RecordBlocks = Generator[RecordBlock | CorruptRecordError, None, None]


def _spaced(blocks: RecordBlocks) -> RecordBlocks:
    """Follow each large block with an empty one, so that fewer large ones are read ahead."""
    with closing(blocks):
        for block in blocks:
            yield block
            if isinstance(block, RecordBlock) and len(block.data) > _LARGE_BLOCK:
                yield block.part(block.records, block.records)._replace(data=np.empty(0, np.uint8))


class ShardCursor:
    """A shard that is being read, on a thread of its own."""

    def __init__(self, shard: int, blocks: RecordBlocks) -> None:
        self.shard, self.ahead = shard, BackgroundGenerator(_spaced(blocks), 2)
        self.block: RecordBlock | None = None


def interleave(
    cursors: Iterator[ShardCursor],
    width: int,
    next_block: Callable[[ShardCursor], RecordBlock | None],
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
                if cursor.block is None or not cursor.block.records:
                    cursor.block = next_block(cursor)
                if cursor.block is not None:
                    place += bool(cursor.block.records)
                else:
                    active[place : place + 1] = [spare.popleft()] if spare else []
            blocks = [(cursor.shard, cursor.block) for cursor in active if cursor.block]
            if not blocks:
                return
            count = min(block.records for _, block in blocks)
            for cursor, (_, block) in zip(active, blocks, strict=True):
                cursor.block = block.part(count, block.records)
            yield InterleavedRecords([(shard, block.part(0, count)) for shard, block in blocks])
    finally:
        for cursor in (*active, *spare):
            cursor.ahead.close()


class InterleavedRecords:
    """Records in a buffer of their own, with their framing. Rows go through the shards in turn."""

    def __init__(self, blocks: Sequence[tuple[int, RecordBlock]]) -> None:
        """`blocks` are equally long, and each comes with the number of its shard."""
        self._blocks = blocks
        parts = [block.data[block.bounds[0] : block.bounds[-1]] for _, block in blocks]
        self.buffer = np.concatenate(parts, out=allocate((sum(map(len, parts)),), np.uint8))
        bounds = np.stack([block.bounds for _, block in blocks], axis=1)
        bounds += np.cumsum([0, *map(len, parts[:-1])]) - bounds[0]
        self.starts, self.ends = bounds[:-1].ravel(), bounds[1:].ravel()
        firsts = [(shard << RECORD_BITS) + block.first for shard, block in blocks]
        self.indices: Indices = np.add.outer(np.arange(len(bounds) - 1), firsts).ravel()

    def shard(self, row: int) -> int:
        return self._blocks[row % len(self._blocks)][0]

    def offset(self, row: int) -> int:
        """Where a record begins in its shard."""
        place, turn = divmod(row, len(self._blocks))
        block = self._blocks[turn][1]
        return block.offset + int(block.bounds[place])
