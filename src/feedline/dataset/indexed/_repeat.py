"""`repeat` and `repeat_each`."""

from __future__ import annotations

import numpy as np

from feedline.dataset._chunk import SLOT, Chunk, gather
from feedline.dataset._context import Execution
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.dataset.indexed._node import Node, Request, Step, finite


class Repeat(Step):
    """Successive epochs. After a checkpoint it starts with `head`, the rest of repeat `first`."""

    def __init__(
        self, child: Node, count: int | None, first: int = 0, head: Node | None = None
    ) -> None:
        super().__init__(child)
        self._child_length = finite(child, "repeat")
        self._count, self._first, self._head = count, first, head or child
        self._head_length = finite(self._head, "repeat")
        if count is None:
            self.length = None if self._child_length else self._head_length
        else:
            later = count - first - 1
            self.length = 0 if later < 0 else self._head_length + later * self._child_length
        self.label = f"repeat({count})"
        span = child.info.span * (count or 1)
        self.info = child.info.but(span=span, stepwise=True, in_runs=False)

    def route(self, request: Request) -> Request:
        beyond = request.positions - self._head_length
        repeats, positions = np.divmod(beyond, max(self._child_length, 1))
        if self._head is not self.child:
            repeats = np.maximum(repeats, -1)
            positions = np.where(beyond < 0, request.positions, positions)
        ahead = (repeats + (1 + self._first)) * self.child.info.span
        return request._replace(
            positions=positions, epochs=request.epochs + ahead, orders=request.orders + ahead
        )

    def _pieces(self, request: Request) -> list[tuple[Indices, Node, Request]]:
        routed, early = self.route(request), request.positions < self._head_length
        pieces = (np.flatnonzero(early), self._head), (np.flatnonzero(~early), self.child)
        return [(rows, node, routed.take(rows)) for rows, node in pieces if len(rows)]

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        if self._head is self.child:
            return super().fetch(request, execution)
        return gather(
            [(rows, node.fetch(part, execution)) for rows, node, part in self._pieces(request)]
        )

    def resolve(self, request: Request) -> Indices:
        if self._head is self.child:
            return super().resolve(request)
        # Only requests in rising order reach a resumed node, so the head's piece is the first.
        ids = np.hstack([node.resolve(part) for _, node, part in self._pieces(request)])
        ids[SLOT] = np.arange(ids.shape[1])
        return ids

    def signature(self, elastic: bool = False) -> list[str]:
        return [*self.child.signature(True), "repeat"] if elastic else super().signature()

    def span_of(self, count: int) -> int:
        if self.length is not None:
            return self.info.span
        return -(-count // self._child_length) * self.child.info.span

    def progress(self, done: int) -> list[int]:
        done = self._clamp(done)
        if done <= self._head_length:
            return [self._first, *self._head.progress(done)]
        # The end of a repeat counts within it, since another batch size may leave a remainder.
        repeat, within = divmod(done - self._head_length - 1, self._child_length)
        return [self._first + 1 + repeat, *self.child.progress(within + 1)]

    def resumed(self, progress: list[int]) -> Node:
        return Repeat(self.child, self._count, progress[0], self.child.resumed(progress[1:]))


class RepeatEach(Step):
    def __init__(self, child: Node, count: int) -> None:
        super().__init__(child)
        self._count = count
        self.length = None if child.length is None else child.length * count
        self.label = f"repeat_each({count})"

    def route(self, request: Request) -> Request:
        positions, copies = np.divmod(request.positions, self._count)
        return request._replace(positions=positions, draws=fold(request.draws, copies))

    def span_of(self, count: int) -> int:
        return super().span_of(-(-count // self._count))

    def blocks(self) -> Indices:
        return self.child.blocks() * self._count
