"""`repeat` and `repeat_each`."""

from __future__ import annotations

import numpy as np

from feedline.dataset._checkpoint import count_in, damaged, unequal_ranks
from feedline.dataset._chunk import SLOT, Chunk, gather
from feedline.dataset._context import Execution
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.dataset.indexed._node import ENDLESS, Node, Progress, Range, Request, Step, finite


class Repeat(Step):
    """Successive epochs. After a checkpoint it starts with `head`, the rest of repeat `first`."""

    def __init__(
        self, child: Node, count: int | None, first: int = 0, head: Node | None = None
    ) -> None:
        super().__init__(child)
        self._child_length = finite(child, "repeat")
        self._count, self._first, self._head = count, first, head or child
        self._head_length = finite(self._head, "repeat")
        endless = count is None and self._child_length
        self.length = None if endless else self._total(self._head_length, self._child_length)
        self.label = f"repeat({count})"
        span = child.info.span * (count or 1)
        open_span = child.info.open_span or count is None
        self.info = child.info.without_runs("repeat").but(
            span=span, stepwise=True, open_span=open_span
        )

    def _total(self, head: int, child: int) -> int:
        if self._count is None:
            return ENDLESS if child else head
        later = self._count - self._first - 1
        return 0 if later < 0 else head + later * child

    def lengths(self) -> tuple[int, int]:
        fewest, most = map(self._total, self._head.lengths(), self.child.lengths())
        return fewest, most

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

    def elastic_label(self, version: int) -> list[str]:
        # Each repeat's epochs follow from the span.
        span = self.child.info.span
        return ["repeat" if version == 1 or span == 1 else f"repeat(of {span} epochs)"]

    def uncut(self) -> Node:
        return self.child.uncut()

    def span_of(self, count: int) -> int:
        if self.length is not None:
            return self.info.span
        return -(-count // self._child_length) * self.child.info.span

    def progress(self, done: int) -> Progress:
        done, head, child = self._reach(done), self._head.lengths(), self.child.lengths()
        if done <= head[0] or self._first + 1 == self._count or not child[1]:
            return [self._first, *self._head.progress(done)]
        if head[0] != head[1] or child[0] != child[1]:
            # The ranks have drifted apart, and only their count of elements is the same.
            entry = [self._first, done, list(self.child.info.layout)]
            return [entry, *self._head.progress(0)]
        # The end of a repeat counts within it, since another batch size may leave a remainder.
        repeat, within = divmod(done - self._head_length - 1, self._child_length)
        return [self._first + 1 + repeat, *self.child.progress(within + 1)]

    def resumed(self, progress: Progress) -> Node:
        match progress[0]:
            case [first, done, list(layout)]:
                if layout != list(self.child.info.layout):
                    raise unequal_ranks(layout, self.child.info.layout)
                return Range(self.resumed([count_in(first), *progress[1:]]), count_in(done))
            case int(first):
                head = self.child.resumed(progress[1:])
                return Repeat(self.child, self._count, count_in(first), head)
        raise damaged()


class RepeatEach(Step):
    def __init__(self, child: Node, count: int) -> None:
        super().__init__(child)
        self._count = count
        self.length = None if child.length is None else child.length * count
        self.label = f"repeat_each({count})"

    def _length_from(self, count: int) -> int:
        return count * self._count

    def route(self, request: Request) -> Request:
        positions, copies = np.divmod(request.positions, self._count)
        return request._replace(positions=positions, draws=fold(request.draws, copies))

    def span_of(self, count: int) -> int:
        return super().span_of(-(-count // self._count))

    def blocks(self) -> Indices:
        return self.child.blocks() * self._count
