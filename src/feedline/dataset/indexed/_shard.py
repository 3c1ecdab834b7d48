"""`shard`: one rank's share."""

from __future__ import annotations

import copy

import numpy as np

from feedline.dataset._chunk import SLOT, Chunk
from feedline.dataset._context import Execution
from feedline.dataset._ragged import Indices
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import with_valid
from feedline.dataset.indexed._node import Node, Request, Step
from feedline.dataset.indexed._shuffle import run_bounds


class RankShard(Step):
    """One rank's elements. With `even="pad"`, a copy of one may follow them."""

    _real: int | None

    def __init__(self, child: Node, share: RankShare) -> None:
        super().__init__(child)
        self._share = share
        self.info = share.info(child.info)
        self.label = f"shard(world_size={share.world_size}, even={share.even!r})"
        self._measure()

    def _measure(self) -> None:
        total, (_, world_size, even) = self.child.length, self._share
        self._real = self.length = None if total is None else self._count_real(total)
        if total is not None and even is not None:
            self.length = total // world_size if even == "drop" else -(-total // world_size)

    def _count_real(self, total: int) -> int:
        return len(range(self._share.rank, total, self._share.world_size))

    def _place(self, request: Request) -> Request:
        return request.at(request.positions * self._share.world_size + self._share.rank)

    def route(self, request: Request) -> Request:
        placed = self._place(request)
        if self._share.even == "pad" and self.child.length is not None:
            return placed.at(np.minimum(placed.positions, self.child.length - 1))
        return placed

    def fetch(self, request: Request, execution: Execution) -> Chunk:
        chunk = super().fetch(request, execution)
        if self._share.even != "pad":
            return chunk
        positions = request.positions[chunk.ids[SLOT]]
        return with_valid(chunk, positions < (np.inf if self._real is None else self._real))


class StrideShard(RankShard):
    """Every `world_size`-th element, which lets a checkpoint move to another world size."""

    def __init__(self, child: Node, share: RankShare) -> None:
        super().__init__(child, share)
        self.info = self.info.but(stride=child.info.stride * share.world_size)

    def signature(self, elastic: bool = False) -> list[str]:
        return self.child.signature(True) if elastic else super().signature()

    def blocks(self) -> Indices:
        bounds = -((self._share.rank - self.child.blocks()) // self._share.world_size)
        return np.unique(np.append(np.clip(bounds, 0, self.length), self.length or 0))

    def span_of(self, count: int) -> int:
        return super().span_of(count * self._share.world_size)

    def progress(self, done: int) -> list[int]:
        return self.child.progress(self._clamp(done) * self._share.world_size)

    def resumed(self, progress: list[int]) -> Node:
        rest = copy.copy(self)
        rest.child = self.child.resumed(progress)
        rest._measure()
        return rest


class ContiguousShard(RankShard):
    """A run of a windowed shuffle's blocks, so that a rank reads only its share of the files."""

    def _count_real(self, total: int) -> int:
        rank = self._share.rank
        self._start, stop = run_bounds(total, self._share.world_size)[rank : rank + 2].tolist()
        return int(stop - self._start)

    def _place(self, request: Request) -> Request:
        # Padding repeats the run's last element, which needs no further file.
        positions = np.minimum(request.positions, max((self._real or 0) - 1, 0)) + self._start
        return request._replace(positions=positions, runs=self._share.world_size)


def shard_of(node: Node, share: RankShare) -> Node:
    return (ContiguousShard if node.info.in_runs else StrideShard)(node, share)
