"""`shard`: one rank's share."""

from __future__ import annotations

import copy

import numpy as np

from feedline.dataset._chunk import SLOT, Chunk
from feedline.dataset._context import Execution
from feedline.dataset._loader_checks import warn_user
from feedline.dataset._ragged import Indices
from feedline.dataset._ranks import RankShare
from feedline.dataset._source import AccessPattern
from feedline.dataset._stages import with_valid
from feedline.dataset.indexed._node import Node, Progress, Range, Remainder, Request, Step
from feedline.dataset.indexed._runs import Stint, run_bounds, stints, stored

_BEFORE_SHARD = {
    "repeat": "data.shuffle(window=n).shard().repeat()",
    "concat": "fl.concat([a.shuffle(window=n).shard(), b.shuffle(window=n).shard()])",
    "mix": "fl.mix([a.shuffle(window=n).shard(), b.shuffle(window=n).shard()], weights)",
    "merge": "fl.merge([a, b]).shuffle(window=n).shard()",
    "filter": "data.shuffle(window=n).shard().filter(keep).repeat().take(count)",
}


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
        total = self.child.length
        self._real = self.length = None if total is None else self._count_real(total)
        if total is not None and self._share.even is not None:
            self.length = self._length_from(total)

    def _length_from(self, count: int) -> int:
        _, world_size, even = self._share
        return count // world_size if even == "drop" else -(-count // world_size)

    def lengths(self) -> tuple[int, int]:
        fewest, most = super().lengths()
        if self._share.even is None:
            fewest = self.child.lengths()[0] // self._share.world_size
        return fewest, most

    def _over(self, child: Node) -> RankShard:
        """Return the same share of another child."""
        other = copy.copy(self)
        other.child = child
        other._measure()
        return other

    def uncut(self) -> Node:
        # Later steps may need the column `valid`, so the shard stays, as that of the only rank.
        return type(self)(self.child.uncut(), self._share._replace(rank=0, world_size=1))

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

    def elastic_label(self, version: int) -> list[str]:
        return []

    def blocks(self) -> Indices:
        bounds = -((self._share.rank - self.child.blocks()) // self._share.world_size)
        return np.unique(np.append(np.clip(bounds, 0, self.length), self.length or 0))

    def span_of(self, count: int) -> int:
        return super().span_of(count * self._share.world_size)

    def progress(self, done: int) -> Progress:
        return self.child.progress(self._reach(done) * self._share.world_size)

    def resumed(self, progress: Progress) -> Node:
        return self._over(self.child.resumed(progress))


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

    def progress(self, done: int) -> Progress:
        earlier = self.child.stints if isinstance(self.child, Remainder) else []
        return [stored([*earlier, Stint(self._share.world_size, self._reach(done))])]

    def resumed(self, progress: Progress) -> Node:
        earlier, done = stints(progress[0]), 0
        if earlier and earlier[-1].ranks == self._share.world_size:
            done = earlier.pop().done
        return Range(self._over(Remainder(self.child, earlier)) if earlier else self, done)


def shard_of(node: Node, share: RankShare) -> Node:
    if node.info.in_runs:
        return ContiguousShard(node, share)
    if node.info.lost_runs and share.world_size > 1 and is_remote(node):
        warn_of_fetching_all(node.info.lost_runs)
    return StrideShard(node, share)


def is_remote(node: Node) -> bool:
    return any(source.fetches for _, source, _ in node.sources(AccessPattern()))


def warn_of_fetching_all(step: str) -> None:
    warn_user(
        f"shard() after {step}() deals out single elements, so every rank fetches all of the "
        f"remote data. To fetch only a rank's share, write {_BEFORE_SHARD[step]}."
    )
