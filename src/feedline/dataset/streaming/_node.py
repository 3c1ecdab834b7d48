"""The steps behind a `Stream`. Each makes a generator of chunks that reads the step before it."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeedlineError
from feedline.dataset._chunk import SLOT, Chunk, Chunks
from feedline.dataset._context import Execution, Origin
from feedline.dataset._damage import Losses
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ranks import RankShare
from feedline.dataset._stages import Stage
from feedline.dataset.streaming._rest import Rest
from feedline.dataset.streaming._tally import Tally


class StreamRequest(NamedTuple):
    """One pass over a step, or what a checkpoint has left of it."""

    epoch: int
    order: int  # the epoch that shuffles use: held at 0 below a split, to fix its members
    losses: defaultdict[StreamNode, Losses]  # shared by all rounds of the iterator's pass
    rest: Rest = Rest()
    # What the interrupted pass gave for `rest`. Without notes, a step finds its own way there.
    notes: Any = None
    counts_steps: bool = False  # whether `prefetch(steps)` limits the work ahead
    later_stages: tuple[Stage, ...] = ()  # the maps and filters on the way to the consumer

    def of(self, rest: Rest, notes: Any) -> StreamRequest:
        return self._replace(rest=rest, notes=notes)

    def split_notes(self) -> tuple[Any, Any]:
        """Return a step's own note, and the notes of the steps before it."""
        return (None, None) if self.notes is None else (self.notes[0], self.notes[1])


class StreamPass(NamedTuple):
    """A step's answer to a request. Other threads call its functions while the chunks flow."""

    #: The owed elements, in chunks that are not empty and have no failures.
    chunks: Chunks
    #: The notes, fit for JSON, for a rest that the consumer has reached. Each call is for the same
    #: rest as the last or a later one, so the step forgets what came before.
    notes: Callable[[Rest], Any]
    #: The number of elements in the whole pass, owed or not. It is None until the chunks end.
    total: Callable[[], int | None]


def no_notes(_: Rest) -> Any:
    """Return the notes of a source that needs none. None would say that there are none at all."""
    return 0


def source_pass(owed: Generator[Chunk, None, int]) -> StreamPass:
    """Return the pass of a source, whose generator returns the number of all its elements."""
    total = None

    def chunks() -> Chunks:
        nonlocal total
        total = yield from owed

    return StreamPass(chunks(), no_notes, lambda: total)


class StreamNode(ABC):
    info: PipelineInfo
    origin: Origin

    @abstractmethod
    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        """Set up a pass. No work is done before its first chunk is asked for."""

    @abstractmethod
    def signature(self, elastic: bool = False) -> list[str]:
        """Return what a checkpoint must agree on. With `elastic`, a last `take` may differ."""

    def is_repeatable(self) -> bool:
        """Whether a pass is sure to give the same elements when it is begun again."""
        return True

    def is_level(self) -> bool:
        """Whether every step has as many elements on each rank, so that all have the same notes."""
        return True

    def is_remote(self) -> bool:
        return False

    def calls_functions(self) -> bool:
        """Whether this step or an earlier one maps or filters with a function of the user's."""
        return False

    def dealt(self, share: RankShare) -> StreamNode | None:
        """Return one rank's share, if that is possible without making the others' elements."""
        return None

    def shuffled(self, seed: int) -> StreamNode:
        """Return the same elements. If they come from files, shuffle the files each epoch."""
        return self


def until_failure(chunk: Chunk, execution: Execution) -> tuple[Chunk, BaseException | None]:
    """Return the elements before the chunk's first error, and that error. Report the skips."""
    failures, chunk.failures = sorted(chunk.failures, key=lambda failure: failure.slot), []
    for failure in failures:
        if not (failure.skipped and execution.on_skip and isinstance(failure.error, FeedlineError)):
            before = int(np.searchsorted(chunk.ids[SLOT], failure.slot))
            return chunk.take(slice(before)), failure.error
        execution.on_skip(failure.error)
    return chunk, None


def without_failures(
    chunk: Chunk, execution: Execution, tally: Tally | None = None, given: int = 0
) -> Chunks:
    """Give the elements before the chunk's first error, report its skips, and raise the error.

    With a `tally`, the chunk was made of `given` inputs, and only its owed elements are given.
    """
    chunk, error = until_failure(chunk, execution)
    if tally is not None:
        chunk = tally.owed(given, chunk.ids[SLOT], chunk)
    if len(chunk):
        yield chunk
    if error is not None:
        raise error


class StreamStep(StreamNode):
    """A step that reads one other step, its child."""

    label = ""  # for the signature
    passes_to_files = False  # whether `shard` and `shuffle` may act on the files below this step
    is_tallied = False  # whether only the data tells how many elements an input gives

    def __init__(self, child: StreamNode) -> None:
        self.child, self.info, self.origin = child, child.info, child.origin

    def signature(self, elastic: bool = False) -> list[str]:
        return [*self.child.signature(), self.label]

    def is_repeatable(self) -> bool:
        return self.child.is_repeatable()

    def is_level(self) -> bool:
        return self.child.is_level() and not (self.is_tallied and self.info.sharded)

    def is_remote(self) -> bool:
        return self.child.is_remote()

    def calls_functions(self) -> bool:
        return self.child.calls_functions()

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

    def _begin_grouped(
        self,
        request: StreamRequest,
        execution: Execution,
        make: Callable[[Chunks], Chunks],
        size: int = 1,
        count: Callable[[int], int] = int,
    ) -> StreamPass:
        """Begin a step that makes each element of `size` inputs, and `count(n)` of all n."""
        below = self.child.begin(request._replace(rest=request.rest.spread(size)), execution)
        return StreamPass(
            make(below.chunks),
            lambda rest: below.notes(rest.spread(size)),
            lambda: None if (total := below.total()) is None else count(total),
        )

    def _begin_tallied(
        self, request: StreamRequest, execution: Execution, make: Callable[[Chunks, Tally], Chunks]
    ) -> StreamPass:
        """Begin a step that drops or splits its inputs, and tells the tally of each."""
        own, others = request.split_notes()
        tally = Tally(request.rest, own)
        below = self.child.begin(request.of(tally.asked, others), execution)

        def chunks() -> Chunks:
            yield from make(below.chunks, tally)
            tally.total = tally.count

        def notes(rest: Rest) -> Any:
            note, needed = tally.note(rest)
            return [note, below.notes(needed) if needed.start else None]

        return StreamPass(chunks(), notes, lambda: tally.total)
