"""The steps of a stream that regroup or reorder its elements."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._chunk import EPOCH, INDEX, Chunk, Chunks, join, ragged_keys
from feedline.dataset._context import Execution
from feedline.dataset._elements import as_dict, count_rows, take_rows
from feedline.dataset._epochs import range_name
from feedline.dataset._map_transform import fit_ids
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import fold, permute
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import with_valid
from feedline.dataset.indexed._batch import Batching, batch_ids
from feedline.dataset.streaming._node import StreamEpoch, StreamNode, StreamStep

# A shuffle hands on its window in pieces, so that later steps hold little at a time.
_PIECE = 256


class _ChunkReader:
    """Takes exact numbers of elements from chunks of any size."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._held: deque[Chunk] = deque()

    def close(self) -> None:
        self._chunks.close()

    def read(self, count: int) -> list[Chunk]:
        """`count` elements, or fewer at the end."""
        parts = []
        while count:
            chunk = self._held.popleft() if self._held else next(self._chunks, None)
            if chunk is None:
                break
            if len(chunk) > count:
                self._held.append(chunk.take(slice(count, None)))
                chunk = chunk.take(slice(count))
            parts.append(chunk)
            count -= len(chunk)
        return parts

    def held(self) -> int:
        return sum(map(len, self._held))


def _shuffled(chunks: Chunks, window: int, key: int) -> Chunks:
    """Permute a full window, give out half and refill, so that elements cross any boundary."""
    with closing(_ChunkReader(chunks)) as reader:
        kept: list[Chunk] = []
        for turn in itertools.count():
            parts = kept + reader.read(window - sum(map(len, kept)))
            if not parts:
                return
            held = join(parts)
            del parts
            order = permute(np.arange(len(held)), len(held), fold(key, turn))
            out = len(held) if len(held) < window else window - window // 2
            for start in range(0, out, _PIECE):
                yield held.take(order[start : min(start + _PIECE, out)])
            kept = [held.take(order[out:])] if out < len(held) else []


class StreamShuffle(StreamStep):
    passes_to_files = True

    def __init__(self, child: StreamNode, seed: int, window: int) -> None:
        super().__init__(child.shuffled(seed))
        self._seed, self._window = seed, window
        self.label = f"shuffle(seed={seed}, window={window})"
        self.info = child.info.with_epoch_counter(shuffle_seed=seed, window=window)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        key = int(fold(self._seed, -1, when.order)[0])
        return _shuffled(self.child.chunks(when, execution), self._window, key)


class StreamSlice(StreamStep):
    """As on a dataset, the members are those of epoch 0 unless steps are counted."""

    def __init__(self, child: StreamNode, start: int, stop: int | None) -> None:
        super().__init__(child)
        self._start, self._stop = start, stop
        self.label = f"slice({start}, {stop})"
        if not child.info.stepwise:
            self.info = child.info.as_part(range_name(start, stop))

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        if self.info.stepwise:
            return sliced(self.child.chunks(when, execution), self._start, self._stop)
        members = sliced(
            self.child.chunks(when._replace(order=0), execution), self._start, self._stop
        )
        if self.info.shuffle_seed is None or when.order == 0:
            return members
        key = int(fold(self.info.shuffle_seed, self._start, when.order)[0])
        return _shuffled(members, self.info.window or 4 * _PIECE, key)


def sliced(chunks: Chunks, start: int, stop: int | None) -> Chunks:
    with closing(chunks):
        seen = 0
        while (stop is None or seen < stop) and (chunk := next(chunks, None)) is not None:
            part = chunk.take(slice(max(start - seen, 0), None if stop is None else stop - seen))
            seen += len(chunk)
            if len(part):
                yield part


class StreamShard(StreamStep):
    def __init__(self, child: StreamNode, share: RankShare) -> None:
        super().__init__(child)
        self._share = share
        self.label = f"shard(world_size={share.world_size}, even={share.even!r})"
        self.info = share.info(child.info)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        rank, world_size, even = self._share
        with closing(_ChunkReader(self.child.chunks(when, execution))) as reader:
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
    return dealt or StreamShard(node, share)


class StreamRepeat(StreamStep):
    passes_to_files = True

    def __init__(self, child: StreamNode, count: int | None) -> None:
        super().__init__(child)
        self._count = count
        self.label = "repeat"
        self.info = child.info.but(span=child.info.span * (count or 1), stepwise=True)
        if count is None:
            self.info = self.info.but(uneven="")

    def dealt(self, share: RankShare) -> StreamNode | None:
        derived = super().dealt(share)
        if derived is not None and self._count is None:
            derived.info = derived.info.but(uneven="")
        return derived

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        ahead = 0
        for _ in itertools.count() if self._count is None else range(self._count):
            following, empty = ahead + self.child.info.span, True
            with closing(
                self.child.chunks(StreamEpoch(when.epoch + ahead, when.order + ahead), execution)
            ) as more:
                for chunk in more:
                    empty = False
                    # Steps taken from an endless repeat span epochs that nobody could count before.
                    following = max(following, int(chunk.ids[EPOCH].max()) + 1 - when.epoch)
                    yield chunk
            ahead = following
            if empty and self._count is None:
                return  # or else it would spin for ever


class StreamBatch(StreamStep):
    def __init__(self, child: StreamNode, batching: Batching) -> None:
        super().__init__(child)
        self._batching = batching
        self.label = f"batch({batching.size}, drop_remainder={batching.drop_remainder})"
        self.info = child.info.in_batches(batching.size, batching.drop_remainder)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        size, drop_remainder, _ = self._batching
        with closing(_ChunkReader(self.child.chunks(when, execution))) as reader:
            while parts := reader.read(size):
                examples = join(parts)
                if len(examples) < size and drop_remainder:
                    return
                batch = self._batching.stack(examples, self.origin, execution)
                ids = batch_ids(examples.ids, np.zeros(1, np.int64))
                yield Chunk(ids, [batch], members=[examples.ids])


class StreamUnbatch(StreamStep):
    label = "unbatch"

    def __init__(self, child: StreamNode) -> None:
        super().__init__(child)
        self.info = child.info.but(rows=1, batched=False, full_batches=False)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        with closing(self.child.chunks(when, execution)) as chunks:
            for chunk in chunks:
                for row, batch in enumerate(chunk.items()):
                    own = chunk.ids[:, row]
                    try:
                        count = count_rows(batch)
                    except FeatureError as error:
                        raise error._at(self.origin.locate(int(own[INDEX]))) from None
                    if not count:
                        continue
                    ids = fit_ids(chunk.members[row] if chunk.members else None, own, count)
                    values = as_dict(batch)
                    plain = all(isinstance(v, np.ndarray | Ragged) for v in values.values())
                    if plain and isinstance(batch, Mapping):
                        yield Chunk(ids, values)
                    else:
                        examples = [take_rows(batch, example) for example in range(count)]
                        yield Chunk(ids, examples, ragged=[ragged_keys(values)] * count)
