"""The steps behind a `Stream`. Each is a generator of chunks that reads the step before it."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline._errors import FeedlineError
from feedline.dataset._chunk import SLOT, Chunk, Chunks
from feedline.dataset._context import Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_function import Filter
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import Stage
from feedline.dataset.streaming._tasks import in_tasks


class StreamEpoch(NamedTuple):
    """The epoch of one pass over a stream."""

    epoch: int
    order: int  # the epoch that shuffles use: held at 0 below a split, to fix its members


class StreamNode(ABC):
    info: PipelineInfo
    origin: Origin

    @abstractmethod
    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        """Yield one pass, as chunks that are not empty and have no failures."""

    @abstractmethod
    def signature(self) -> list[str]:
        """Return what a checkpoint must agree on."""

    def dealt(self, share: RankShare) -> StreamNode | None:
        """Return one rank's share, if that is possible without making the others' elements."""
        return None

    def shuffled(self, seed: int) -> StreamNode:
        """Return the same elements. If they come from files, shuffle the files each epoch."""
        return self


def without_failures(chunk: Chunk, execution: Execution) -> Chunks:
    """Give the elements before the chunk's first error, report its skips, and raise the error."""
    failures, chunk.failures = sorted(chunk.failures, key=lambda failure: failure.slot), []
    for failure in failures:
        if failure.skipped and execution.on_skip and isinstance(failure.error, FeedlineError):
            execution.on_skip(failure.error)
            continue
        if before := int(np.searchsorted(chunk.ids[SLOT], failure.slot)):
            yield chunk.take(slice(before))
        raise failure.error
    if len(chunk):
        yield chunk


class StreamStep(StreamNode):
    """A step that reads one other step, its child."""

    label = ""  # for the signature
    passes_to_files = False  # whether `shard` and `shuffle` may act on the files below this step

    def __init__(self, child: StreamNode) -> None:
        self.child, self.info, self.origin = child, child.info, child.origin

    def signature(self) -> list[str]:
        return [*self.child.signature(), self.label]

    def dealt(self, share: RankShare) -> StreamNode | None:
        child = self.child.dealt(share) if self.passes_to_files else None
        if child is None:
            return None
        derived = copy.copy(self)
        derived.child = child
        derived.info = share.info(self.info).but(uneven=child.info.uneven)
        return derived

    def shuffled(self, seed: int) -> StreamNode:
        if not self.passes_to_files:
            return self
        derived = copy.copy(self)
        derived.child = self.child.shuffled(seed)
        return derived


class StreamApply(StreamStep):
    """Runs a stage on several chunks at once, and gives them in order."""

    passes_to_files = True

    def __init__(self, child: StreamNode, stage: Stage) -> None:
        super().__init__(child)
        self.stage = stage
        self.info = stage.info

    def signature(self) -> list[str]:
        return [*self.child.signature(), *self.stage.signature()]

    def dealt(self, share: RankShare) -> StreamNode | None:
        # Equal shares would no longer be equal after a filter.
        return None if share.even and isinstance(self.stage, Filter) else super().dealt(share)

    def chunks(self, when: StreamEpoch, execution: Execution) -> Chunks:
        if not self.stage.costly:
            for chunk in self.child.chunks(when, execution):
                yield self.stage.apply(chunk, None, self.origin, execution)
            return
        chunks = self.child.chunks(when, execution)
        with closing(in_tasks(chunks, self.stage, self.origin, execution)) as results:
            for _, made in results:
                yield from without_failures(made, execution)
