"""The chain behind a `Stream`: chunks flow up, one pass at a time."""

from __future__ import annotations

import copy
import inspect
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeedlineError, Location
from feedline.dataset._chunk import SLOT, Chunk, make_ids
from feedline.dataset._elements import copied
from feedline.dataset._execution import Execution
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_function import Filter
from feedline.dataset._prefetch import Chunks, prefetched, prepare, tasks_in_flight
from feedline.dataset._ranks import Share
from feedline.dataset._stages import Stage
from feedline.dataset.indexed._node import Node, Request, Step

_USED_UP = (
    "the function of from_generator gave the same iterator again, which is used up: "
    "it must make a new one for each pass"
)
# A stage that takes less than this for a chunk is not worth the trip to another thread.
_TASK_SECONDS = 1e-4


class StreamEpoch(NamedTuple):
    epoch: int
    order: int  # the epoch that shuffles use: held at 0 below a split, to fix its members


class StreamNode(ABC):
    info: PipelineInfo

    @abstractmethod
    def chunks(self, lap: StreamEpoch, execution: Execution) -> Chunks:
        """One pass, as chunks that are not empty and have no faults (see `settle`)."""

    @abstractmethod
    def signature(self) -> list[str]:
        """What a checkpoint must agree on."""

    def dealt(self, share: Share) -> StreamNode | None:
        """One rank's share, if it can be had without making the other ranks' elements."""
        return None

    def shuffled(self, seed: int) -> StreamNode:
        """The same elements; from files, these in a new order each epoch."""
        return self

    def locate(self, index: int) -> Location:
        return Location(index_in_file=index, noun="element")

    def skips_errors(self, index: int) -> bool:
        return False

    def lost(self) -> list[FeedlineError]:
        return []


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


class Generate(StreamNode):
    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        self._function = function
        self.info = PipelineInfo()
        self._spent: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Generate, (self._function,)

    def chunks(self, lap: StreamEpoch, execution: Execution) -> Chunks:
        made = self._function()
        values = iter(made)
        # An `__iter__` written in Python may rewind an iterator, as PyTorch's loader does.
        again = values is self._spent
        if again and not inspect.isfunction(getattr(type(made), "__iter__", None)):
            raise ValueError(_USED_UP)
        index = 0
        try:
            while True:
                with execution.timed("generator"):
                    try:
                        # A generator may fill the same array again while we work ahead.
                        value = copied(next(values))
                    except StopIteration:
                        break
                    except Exception as error:
                        error.add_note(f"Raised by the generator, for element {index}.")
                        raise
                self._spent = values
                if execution.pool:
                    execution.pool.check()
                yield Chunk(make_ids(np.array([index]), lap.epoch), [value])
                index += 1
        finally:
            if hasattr(values, "gi_frame"):
                values.close()  # type: ignore[attr-defined]
        if again and not index:
            raise ValueError(_USED_UP)

    def signature(self) -> list[str]:
        return ["from_generator"]


class FromDataset(StreamNode):
    def __init__(self, node: Node) -> None:
        self._node = node
        self.info = node.info

    def chunks(self, lap: StreamEpoch, execution: Execution) -> Chunks:
        prepare(self._node)
        node = _Reordered(self._node, lap.order) if lap.order != lap.epoch else self._node
        for chunk in prefetched(node, 0, lap.epoch, execution):
            yield from without_failures(chunk, execution)

    def signature(self) -> list[str]:
        return self._node.signature()

    def locate(self, index: int) -> Location:
        return self._node.locate(index)

    def skips_errors(self, index: int) -> bool:
        return self._node.skips_errors(index)

    def lost(self) -> list[FeedlineError]:
        return self._node.lost()


class _Reordered(Step):
    """A dataset in the order of another epoch."""

    def __init__(self, child: Node, order: int) -> None:
        super().__init__(child)
        self._order = order

    def route(self, request: Request) -> Request:
        return request._replace(orders=np.full_like(request.orders, self._order))


class StreamStep(StreamNode):
    """A flow with one child."""

    label = ""  # for the signature
    see_through = False  # whether `shard` and `shuffle` may act on the files below this step

    def __init__(self, child: StreamNode) -> None:
        self.child = child
        self.info = child.info

    def signature(self) -> list[str]:
        return [*self.child.signature(), self.label]

    def dealt(self, share: Share) -> StreamNode | None:
        child = self.child.dealt(share) if self.see_through else None
        if child is None:
            return None
        derived = copy.copy(self)
        derived.child = child
        derived.info = share.info(self.info).but(uneven=child.info.uneven)
        return derived

    def shuffled(self, seed: int) -> StreamNode:
        if not self.see_through:
            return self
        derived = copy.copy(self)
        derived.child = self.child.shuffled(seed)
        return derived

    def locate(self, index: int) -> Location:
        return self.child.locate(index)

    def skips_errors(self, index: int) -> bool:
        return self.child.skips_errors(index)

    def lost(self) -> list[FeedlineError]:
        return self.child.lost()


class StreamApply(StreamStep):
    """Runs a stage on several chunks at once, and gives them in order."""

    see_through = True

    def __init__(self, child: StreamNode, stage: Stage) -> None:
        super().__init__(child)
        self.stage = stage
        self.info = stage.info

    def signature(self) -> list[str]:
        return [*self.child.signature(), *self.stage.signature()]

    def dealt(self, share: Share) -> StreamNode | None:
        # Equal shares would no longer be equal after a filter.
        return None if share.even and isinstance(self.stage, Filter) else super().dealt(share)

    def chunks(self, lap: StreamEpoch, execution: Execution) -> Chunks:
        if not self.stage.costly:
            for chunk in self.child.chunks(lap, execution):
                yield self.stage.apply(chunk, None, self.child, execution)
            return
        pool = execution.pool
        assert pool is not None
        pending: deque[Future[tuple[Chunk, float]]] = deque()
        limit, failure = 1, None
        typical = 2 * _TASK_SECONDS  # a slow average, so that a few costly elements count
        with closing(self.child.chunks(lap, execution)) as chunks:
            while True:
                try:
                    given = next(chunks, None)
                except CancelledError:
                    raise
                except Exception as error:  # raised once the elements before it are out
                    given, failure = None, error
                if given is not None:
                    given.ids[SLOT] = np.arange(len(given))
                    # Without working ahead this is the user's thread, whose state must not leak in.
                    if typical < _TASK_SECONDS and execution.works_ahead and not pending:
                        made, seconds = self._timed(given, execution)
                        typical += (seconds - typical) / 64
                        yield from without_failures(made, execution)
                        continue
                    pending.append(pool.submit(partial(self._timed, given, execution)))
                while pending and (given is None or len(pending) >= limit or pending[0].done()):
                    made, seconds = pending.popleft().result()
                    typical += (seconds - typical) / 64
                    if execution.works_ahead:
                        cheap = typical < _TASK_SECONDS
                        limit = 1 if cheap else tasks_in_flight(made.nbytes(), pool.threads)
                    yield from without_failures(made, execution)
                if failure is not None:
                    raise failure
                if given is None:
                    return

    def _timed(self, chunk: Chunk, execution: Execution) -> tuple[Chunk, float]:
        began = time.perf_counter()
        return self.stage.apply(chunk, None, self.child, execution), time.perf_counter() - began
