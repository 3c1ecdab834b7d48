"""A stage as a step of a stream."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from feedline.dataset._chunk import EPOCH, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._damage import Losses
from feedline.dataset._map_function import Filter
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import Stage
from feedline.dataset.streaming._node import (
    StreamNode,
    StreamPass,
    StreamRequest,
    StreamStep,
    without_failures,
)
from feedline.dataset.streaming._tally import Tally
from feedline.dataset.streaming._tasks import in_tasks


class StreamApply(StreamStep):
    """Runs a stage on several chunks at once, and gives them in order."""

    passes_to_files = True

    def __init__(self, child: StreamNode, stage: Stage) -> None:
        super().__init__(child)
        self.stage = stage
        self.info = stage.info
        self._skips = isinstance(stage, MapTransform) and child.info.skips
        self.is_tallied = isinstance(stage, Filter) or (self._skips and child.info.has_gaps)
        if isinstance(stage, Filter):
            self.info = self.info.without_runs("filter")

    def signature(self, elastic: bool = False) -> list[str]:
        return [*self.child.signature(elastic), *self.stage.signature()]

    def calls_functions(self) -> bool:
        own = self.stage.costly and not isinstance(self.stage, MapTransform)
        return own or super().calls_functions()

    def dealt(self, share: RankShare) -> StreamNode | None:
        # Equal shares would no longer be equal after a filter.
        return None if share.even and isinstance(self.stage, Filter) else super().dealt(share)

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        make = partial(self._applied, execution, request.losses[self])
        if self.stage.costly:
            request = request._replace(later_stages=(self.stage, *request.later_stages))
        if self.is_tallied:
            return self._begin_tallied(request, execution, make)
        return self._begin_grouped(request, execution, make)

    def _applied(
        self, execution: Execution, losses: Losses, chunks: Chunks, tally: Tally | None = None
    ) -> Chunks:
        if not self.stage.costly:
            with closing(chunks):
                for chunk in chunks:
                    yield self.stage.apply(chunk, None, self.origin, execution)
            return
        epoch = 0

        def watched() -> Chunks:
            nonlocal epoch
            with closing(chunks):
                for chunk in chunks:
                    epoch = int(chunk.ids[EPOCH, 0])
                    yield chunk
                    del chunk

        inputs = watched() if self._skips else chunks
        with closing(in_tasks(inputs, self.stage, self.origin, execution)) as results:
            for given, made in results:
                if self._skips:
                    losses.add(made)
                    if losses.fill_an_epoch(epoch):
                        raise losses.error()
                yield from without_failures(made, execution, tally, given)
                del made
        losses.end_epoch()
