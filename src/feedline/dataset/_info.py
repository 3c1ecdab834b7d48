"""A pipeline's keys, randomness and settings, worked out when it is built."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from feedline.dataset._epochs import EpochCounter


@dataclass(frozen=True)
class PipelineInfo:
    keys: tuple[str, ...] | None = None  # None once a user's function has made the elements
    counters: tuple[EpochCounter, ...] = ()
    random_maps: int = 0
    unnumbered_maps: int = 0  # further random maps, which leave the draws of later ones alone
    span: int = 1  # epochs in one pass
    rows: int = 1  # examples in one element
    stride: int = 1  # how far apart its examples lie in what a rank's share was taken from
    batched: bool = False
    full_batches: bool = False  # a batch that loses an example must keep its size
    mapped_batches: bool = False  # a user's function has made the batches, in a form of its own
    stepwise: bool = False  # after `batch` or `repeat`, where `take` counts steps
    padded: bool = False
    merged: bool = False  # a source index then tells only the first part of an example
    shuffle_seed: int | None = None  # None if the order is the same in every epoch
    window: int | None = None  # how far the shuffle mixes; None for all the way
    in_runs: bool = False  # `shard` should deal out runs of blocks
    uneven: str = ""  # a warning that ranks may differ in length, which an endless pass settles
    lost_runs: str = ""  # the step that keeps `shard` from dealing out runs of blocks
    ranks: tuple[tuple[int, int], ...] = ()  # the rank and the world size of each `shard`
    layout: tuple[str, ...] = ()  # the steps that decide how many elements a rank has
    skips: bool = False  # a source passes over damage
    open_span: bool = False  # after an endless `repeat`, only the elements tell a pass's epochs
    patch_size: tuple[int, ...] = ()  # of a source that cuts patches from volumes
    scaled: frozenset[Hashable] = frozenset()  # the keys whose values `Scale` has changed
    processes: int = 0
    steps_ahead: int | None = None
    threads: int | None = None

    def but(self, **changes: Any) -> PipelineInfo:
        return replace(self, **changes)

    def with_epoch_counter(self, **changes: Any) -> PipelineInfo:
        """Return the info after a step that differs from epoch to epoch."""
        return self.but(counters=(*self.counters, EpochCounter(leaders=self.counters)), **changes)

    def as_part(self, name: Hashable) -> PipelineInfo:
        """Return the info of a split or a shard, which counts its own epochs."""
        return self.but(counters=tuple(counter.part(name) for counter in self.counters))

    def laid_out(self, step: str) -> PipelineInfo:
        return self.but(layout=(*self.layout, step))

    def without_runs(self, step: str) -> PipelineInfo:
        """Return the info after a step whose elements `shard` can only deal out one by one."""
        # After a full shuffle, a rank needs all the files wherever `shard` stands.
        anywhere = self.shuffle_seed is not None and self.window is None
        return self.but(in_runs=False, lost_runs="" if anywhere else self.lost_runs or step)

    def in_batches(self, size: int, full: bool) -> PipelineInfo:
        rows = self.rows * size
        return self.laid_out(f"batch({size}, drop_remainder={full})").but(
            rows=rows, batched=True, full_batches=full, mapped_batches=False, stepwise=True
        )

    @property
    def is_random(self) -> bool:
        """Whether a step draws random numbers for each example."""
        return bool(self.random_maps or self.unnumbered_maps)

    @property
    def sharded(self) -> bool:
        """Whether other ranks have other elements."""
        return any(world_size > 1 for _, world_size in self.ranks)

    @property
    def has_gaps(self) -> bool:
        """Whether damage may cost an element. It only shortens a batch."""
        return self.skips and not self.batched

    @property
    def epoch(self) -> int:
        return max((counter.epoch for counter in self.counters), default=0)

    def set_epoch(self, epoch: int) -> None:
        for counter in self.counters:
            counter.set(epoch)
