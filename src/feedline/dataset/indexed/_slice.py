"""`take`, `skip` and `split`."""

from __future__ import annotations

import copy

import numpy as np

from feedline.dataset._checkpoint import count_in
from feedline.dataset._epochs import range_name
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.dataset.indexed._node import Node, Progress, Request, Step
from feedline.dataset.indexed._shuffle import Permutation


class Slice(Step):
    """The positions from `start` to `stop`."""

    def __init__(self, child: Node, start: int, stop: int | None) -> None:
        super().__init__(child)
        self._cut(start, stop)
        self.label = f"slice({self._start}, {self._stop})"
        if child.length is None and self._stop:
            # Only now is it known how many epochs a pass takes, and so where the next one starts.
            self.info = child.info.but(span=child.span_of(self._stop))

    def _cut(self, start: int, stop: int | None) -> None:
        self._asked = start, stop
        self._start = self.child._clamp(start)
        self._stop = self.child.length if stop is None else self.child._clamp(stop)
        self.length = None if self._stop is None else self._stop - self._start

    def _length_from(self, count: int) -> int:
        start, stop = self._asked
        return max((count if stop is None else min(count, stop)) - start, 0)

    def uncut(self) -> Node:
        return self if isinstance(self, Split) else self.child.uncut()

    def span_of(self, count: int) -> int:
        return super().span_of(count + self._start)

    def route(self, request: Request) -> Request:
        # A later `shard` must not reshape the windows below, or other steps would lie here.
        return request._replace(positions=request.positions + self._start, runs=1)

    def blocks(self) -> Indices:
        if self.child.length is None:
            return super().blocks()
        return np.unique(np.clip(self.child.blocks() - self._start, 0, self.length))


class Take(Slice):
    """The first steps of the current pass. A checkpoint counts them, so their number may change."""

    _done = 0  # before the checkpoint that this is the rest of

    def __init__(self, child: Node, count: int) -> None:
        super().__init__(child, 0, count)
        self._count = count
        self.info = self.info.laid_out(f"take({count})")

    def elastic_label(self, version: int) -> list[str] | None:
        return None if version == 1 else ["take"]

    def progress(self, done: int) -> Progress:
        done = self._reach(done)
        return [self._done + done, *self.child.progress(done)]

    def resumed(self, progress: Progress) -> Node:
        rest = copy.copy(self)
        rest.child, rest._done = self.child.resumed(progress[1:]), count_in(progress[0])
        rest._cut(0, max(self._count - rest._done, 0))
        return rest


class Split(Slice):
    """The examples that lie from `start` to `stop` in epoch 0, in every epoch.

    Splits with the same `name` share their count of epochs. By default the name is the range.
    """

    def __init__(self, child: Node, start: int, stop: int | None, name: str = "") -> None:
        super().__init__(child, start, stop)
        self.info = child.info.as_part(name or range_name(self._start, self._stop))
        self._order = None
        seed, window, length = child.info.shuffle_seed, child.info.window, self.length
        if seed is not None and length:
            blocks = None
            if window is not None:
                # The child's windows serve as blocks, which keeps reads close together.
                edges = np.arange(-self._start % window, length, window)
                blocks = np.unique(np.concatenate([[0], edges, [length]]))
            self._order = Permutation(length, int(fold(seed, self._start)[0]), window, blocks)

    def route(self, request: Request) -> Request:
        positions = request.positions
        if self._order is not None:
            positions = np.where(request.orders == 0, positions, self._order(request))
        orders = np.zeros_like(positions)
        return request._replace(positions=positions + self._start, orders=orders, runs=1)


def slice_of(node: Node, start: int, stop: int | None) -> Node:
    """Return what `take` or `skip` gives."""
    if node.info.stepwise and not start and stop is not None:
        return Take(node, stop)
    return part_of(node, start, stop)


def part_of(node: Node, start: int, stop: int | None) -> Node:
    return (Slice if node.info.stepwise else Split)(node, start, stop)
