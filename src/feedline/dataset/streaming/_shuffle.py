"""A stream's shuffle: permute a full window, give out half of it, and fill it again."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.dataset._chunk import Chunk, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, permute
from feedline.dataset.streaming._node import StreamNode, StreamPass, StreamRequest, StreamStep
from feedline.dataset.streaming._reader import ChunkReader
from feedline.dataset.streaming._rest import Rest, only
from feedline.dataset.streaming._window import PIECE, dealt


class StreamShuffle(StreamStep):
    passes_to_files = True

    def __init__(self, child: StreamNode, seed: int, window: int) -> None:
        super().__init__(child.shuffled(seed))
        self._seed, self._window = seed, window
        self.label = f"shuffle(seed={seed}, window={window})"
        self.info = child.info.with_epoch_counter(shuffle_seed=seed, window=window)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        turns = Turns(self._window, int(fold(self._seed, -1, request.order)[0]))
        return turns.begin(request, partial(self.child.begin, execution=execution))


class _Window(NamedTuple):
    """A shuffle in the middle of a pass. The arrays hold the numbers of inputs."""

    turn: int | None  # the next one; None after the last
    owed: Indices  # the outputs of earlier turns that are still owed, in their order
    kept: Indices  # what stays for the next turn
    taken: int  # how many inputs the earlier turns have had

    def needs(self) -> Rest:
        return Rest(self.taken, np.sort(np.append(self.owed, self.kept)))


class Turns:
    """The permutations of one pass. The last turn has less than a window, and gives it all."""

    def __init__(self, window: int, key: int) -> None:
        self._size, self._key = window, key
        self._kept, self._given = window // 2, window - window // 2

    def begin(
        self, request: StreamRequest, begin_child: Callable[[StreamRequest], StreamPass]
    ) -> StreamPass:
        (noted, others), made = request.split_notes(), request.rest
        if request.notes is None:
            # The last turn may be near, so begin where the turns are sure to be full ones.
            full = 0 if len(made.held) else max(made.start // self._given - 1, 0)
            made = Rest(full * self._given)
        window = self._window_at(made, noted)
        below = begin_child(request.of(window.needs(), others))

        def total() -> int | None:
            return below.total() if noted is None else int(noted)

        def notes(rest: Rest) -> Any:
            # The count is noted only in the last turn. Before that, timing decides if it is known.
            count = total()
            if count is not None and (rest.start - 1) // self._given < self._last_turn(count):
                count = None
            return [count, below.notes(self._window_at(rest, count).needs())]

        chunks = self._run(below.chunks, window)
        if not _wants_large_pieces(request):
            chunks = _in_small_pieces(chunks)
        return StreamPass(only(request.rest, chunks, made), notes, total)

    def _last_turn(self, total: int) -> int:
        return max((total - self._size) // self._given + 1, 0)

    def _window_at(self, rest: Rest, total: int | None) -> _Window:
        """Work out the window without reading. If `total` is None, the last turn is yet to come."""
        if not rest.start:
            return _Window(0, rest.held, rest.held, 0)
        turn = (rest.start - 1) // self._given
        last = turn + 1 if total is None else self._last_turn(total)
        if total is not None and turn >= last:
            outputs = rest.below(total)
            turns = np.minimum(outputs // self._given, last)
            inputs = self._inputs(turns, outputs - turns * self._given, last, total)
            return _Window(None, inputs, inputs[:0], total)
        outputs = rest.below((turn + 1) * self._given)
        turns = np.append(outputs // self._given, np.full(self._kept, turn))
        places = np.append(outputs % self._given, np.arange(self._given, self._size))
        inputs = self._inputs(turns, places, last, 0)
        owed, kept = np.split(inputs, [len(outputs)])
        return _Window(turn + 1, owed, kept, self._size + turn * self._given)

    def _inputs(self, turns: Indices, places: Indices, last: int, total: int) -> Indices:
        """Follow places in the permuted windows of `turns` back to the inputs that lie there."""
        inputs, rows = np.empty_like(places), np.arange(len(places))
        while len(rows):
            sizes = np.where(turns == last, total - last * self._given, self._size)
            places = permute(places, sizes, fold(self._key, turns))
            new = (places >= self._kept) | (turns == 0)
            inputs[rows[new]] = (turns * self._given + places)[new]
            rows, turns, places = rows[~new], turns[~new] - 1, places[~new] + self._given
        return inputs

    def _run(self, chunks: Chunks, window: _Window) -> Chunks:
        with closing(ChunkReader(chunks)) as reader:
            kept: list[Chunk] = []
            needed = window.needs().held
            if parts := reader.read(len(needed)):
                count = sum(map(len, parts))
                owed, staying = (needed.searchsorted(inputs) for inputs in window[1:3])
                # A source that has changed since the checkpoint may have ended early.
                yield from dealt(parts, owed[owed < count], staying[staying < count], kept)
            if window.turn is None:
                return
            places = None
            for turn in itertools.count(window.turn):
                parts = list(filter(len, kept))
                kept.clear()
                parts += reader.read(self._size - sum(map(len, parts)))
                if not (count := sum(map(len, parts))):
                    return
                if places is None or len(places) != count:
                    places = np.arange(count)
                order = permute(places, count, fold(self._key, turn))
                given = count if count < self._size else self._given
                yield from dealt(parts, order[:given], order[given:], kept)


def _wants_large_pieces(request: StreamRequest) -> bool:
    """Large pieces make long tasks, which run further ahead. Only transforms gain from those."""
    if request.counts_steps:
        return not request.later_stages
    return all(isinstance(stage, MapTransform) for stage in request.later_stages)


def _in_small_pieces(chunks: Chunks) -> Chunks:
    with closing(chunks):
        for chunk in chunks:
            for start in range(0, len(chunk), PIECE):
                yield chunk.take(slice(start, start + PIECE))
            del chunk
