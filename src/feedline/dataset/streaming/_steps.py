"""The steps of a stream that cut, deal out or regroup its elements."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._budget import TASK_BYTES
from feedline.dataset._chunk import INDEX, SLOT, Chunk, Chunks, join, ragged_keys
from feedline.dataset._context import Execution
from feedline.dataset._elements import as_dict, count_rows, take_rows
from feedline.dataset._epochs import range_name
from feedline.dataset._map_transform import fit_ids
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import fold
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import with_valid
from feedline.dataset.indexed._batch import Batching, batch_ids, sliced
from feedline.dataset.indexed._shard import warn_of_fetching_all
from feedline.dataset.streaming._node import (
    StreamNode,
    StreamPass,
    StreamRequest,
    StreamStep,
    source_pass,
)
from feedline.dataset.streaming._reader import ChunkReader
from feedline.dataset.streaming._rest import only
from feedline.dataset.streaming._shuffle import Turns
from feedline.dataset.streaming._tally import Tally
from feedline.dataset.streaming._window import PIECE, joined

_MOST_BATCHES = 64  # in one chunk


class StreamSlice(StreamStep):
    """`take` or `skip`. As on a dataset, the members are epoch 0's unless steps are counted."""

    def __init__(self, child: StreamNode, start: int, stop: int | None) -> None:
        super().__init__(child)
        self._start, self._stop = start, stop
        self._limit = None if stop is None else stop - start
        self.label = f"slice({start}, {stop})"
        if not child.info.stepwise:
            self.info = child.info.as_part(range_name(start, stop))

    def signature(self, elastic: bool = False) -> list[str]:
        if elastic and self.info.stepwise and self._stop is not None:
            return [*self.child.signature(True), "take"]
        return super().signature()

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        if self.info.stepwise:
            return self._cut(request, execution)

        def members(asked: StreamRequest) -> StreamPass:
            return self._cut(asked._replace(order=0), execution)

        if self.info.shuffle_seed is None or request.order == 0:
            return members(request)
        key = int(fold(self.info.shuffle_seed, self._start, request.order)[0])
        return Turns(self.info.window or 4 * PIECE, key).begin(request, members)

    def _cut(self, request: StreamRequest, execution: Execution) -> StreamPass:
        limit, total = self._limit, None
        # Without notes, only the last element can show that the child reaches the limit.
        made = request.rest.within(0, limit - (request.notes is None) if limit else limit)
        if limit is not None and request.notes is not None and not made.count_below(limit):
            # The notes may be for a later step, of a longer `take`.
            return source_pass(_nothing(limit))._replace(notes=lambda _: request.notes)
        below = self.child.begin(request._replace(rest=made.shifted(self._start)), execution)

        def chunks() -> Chunks:
            nonlocal total
            left = None if limit is None else made.count_below(limit)
            with closing(below.chunks):
                while left != 0 and (chunk := next(below.chunks, None)) is not None:
                    if left is not None:
                        chunk = chunk.take(slice(left))
                        left -= len(chunk)
                    yield chunk
                    del chunk
            total = limit if left == 0 else max((below.total() or 0) - self._start, 0)

        return StreamPass(
            only(request.rest, chunks(), made),
            lambda rest: below.notes(rest.within(0, limit).shifted(self._start)),
            lambda: total,
        )


def _nothing(total: int) -> Generator[Chunk, None, int]:
    yield from ()
    return total


class StreamShard(StreamStep):
    def __init__(self, child: StreamNode, share: RankShare) -> None:
        super().__init__(child)
        self._share = share
        self.label = f"shard(world_size={share.world_size}, even={share.even!r})"
        self.info = share.info(child.info)

    def is_level(self) -> bool:
        return super().is_level() and (bool(self._share.even) or self._share.world_size == 1)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        size = self._share.world_size
        return self._begin_grouped(request, execution, self._own, size, self._count_own)

    def _count_own(self, total: int) -> int:
        rank, world_size, even = self._share
        return len(range({"drop": world_size - 1, "pad": 0, None: rank}[even], total, world_size))

    def _own(self, chunks: Chunks) -> Chunks:
        rank, world_size, even = self._share
        with closing(ChunkReader(chunks)) as reader:
            # Whole rounds only: what to do with a short one is known at the end alone.
            while parts := reader.read(max(reader.held() // world_size, 1) * world_size):
                group = join(parts)
                if len(group) < world_size and even == "drop":
                    return
                own = group.take(np.arange(rank, len(group), world_size))
                if even == "pad":
                    valid = np.full(max(len(own), 1), len(own) > 0)
                    yield with_valid(own if len(own) else group.take(slice(-1, None)), valid)
                elif len(own):
                    yield own


def shard_of(node: StreamNode, share: RankShare) -> StreamNode:
    """Return a rank's share: whole files where that is possible, and else every nth element."""
    dealt = None if share.even == "pad" else node.dealt(share)
    if dealt is None and node.info.lost_runs and share.world_size > 1 and node.is_remote():
        warn_of_fetching_all(node.info.lost_runs)
    return dealt or StreamShard(node, share)


class StreamBatch(StreamStep):
    def __init__(self, child: StreamNode, batching: Batching) -> None:
        super().__init__(child)
        self._batching = batching
        self.label = f"batch({batching.size}, drop_remainder={batching.drop_remainder})"
        self.info = child.info.in_batches(batching.size, batching.drop_remainder)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        size, drop_remainder, _ = self._batching

        def count(total: int) -> int:
            return total // size if drop_remainder else -(-total // size)

        # A chunk is one task for a map and one entry in the queue, however many batches it has.
        several = not (request.later_stages or request.counts_steps or self.calls_functions())
        make = partial(self._batches, execution, several)
        return self._begin_grouped(request, execution, make, size, count)

    def _batches(self, execution: Execution, several: bool, chunks: Chunks) -> Chunks:
        size, drop_remainder, _ = self._batching
        with closing(ChunkReader(chunks)) as reader:
            while parts := reader.read(size):
                examples = joined(parts)
                if len(examples) < size and drop_remainder:
                    return
                yield self._chunk(examples, reader if several else None, execution)

    def _chunk(self, first: Chunk, reader: ChunkReader | None, execution: Execution) -> Chunk:
        """Return a batch, and the reader's next few if they are views of columns that it holds."""
        size, held = self._batching.size, reader.peek() if reader else None
        batches, members = [self._batching.stack(first, self.origin, execution)], [first.ids]
        count = 0
        if held is not None and isinstance(held.data, dict) and len(held) >= size:
            batch_bytes = first.estimated_bytes()
            count = min(len(held) // size, TASK_BYTES // batch_bytes - 1, _MOST_BATCHES)
        if reader is None or count < 1:
            return Chunk(batch_ids(first.ids, np.zeros(1, np.int64)), batches, members=members)
        (examples,) = reader.read(count * size)
        cuts = [slice(start, start + size) for start in range(0, len(examples), size)]
        batches += sliced(self._batching.stack(examples, self.origin, execution), cuts)
        members += [examples.ids[:, cut] for cut in cuts]
        ids = np.empty((4, count + 1), np.int64)
        ids[:, :1] = batch_ids(first.ids, np.zeros(1, np.int64))
        ids[:, 1:] = batch_ids(examples.ids, np.array([cut.start for cut in cuts]))
        ids[SLOT, 1:] += 1
        chunk = Chunk(ids, batches, members=members)
        chunk.estimate = batch_bytes + examples.estimated_bytes()
        return chunk


class StreamUnbatch(StreamStep):
    label = "unbatch"
    is_tallied = True

    def __init__(self, child: StreamNode) -> None:
        super().__init__(child)
        self.info = child.info.but(rows=1, batched=False, full_batches=False)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        return self._begin_tallied(request, execution, self._examples)

    def _examples(self, chunks: Chunks, tally: Tally) -> Chunks:
        with closing(chunks):
            for chunk in chunks:
                for row, batch in enumerate(chunk.items()):
                    examples = self._split(chunk, row, batch)
                    if len(owed := tally.owed(1, np.zeros(len(examples), np.int64), examples)):
                        yield owed

    def _split(self, chunk: Chunk, row: int, batch: object) -> Chunk:
        own = chunk.ids[:, row]
        try:
            count = count_rows(batch)
        except FeatureError as error:
            raise error._at(self.origin.locate(int(own[INDEX]))) from None
        if not count:
            return Chunk(chunk.ids[:, :0], [])
        ids = fit_ids(chunk.members[row] if chunk.members else None, own, count)
        values = as_dict(batch)
        plain = all(isinstance(value, np.ndarray | Ragged) for value in values.values())
        if plain and isinstance(batch, Mapping):
            return Chunk(ids, values)
        examples = [take_rows(batch, example) for example in range(count)]
        return Chunk(ids, examples, ragged=[ragged_keys(values)] * count)
