"""Working ahead of the consumer, in order and within a budget of bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

from feedline._errors import StorageError
from feedline.dataset._budget import TASK_BYTES, RowBytes, Share
from feedline.dataset._chunk import INDEX, Chunk, Chunks, Failure, gather, join, make_ids
from feedline.dataset._context import Execution
from feedline.dataset._source import AccessPattern
from feedline.dataset._task_queue import TaskQueue, allowed_seconds
from feedline.dataset.indexed._node import Node, Request

# Cheap elements are fetched in groups, so that Python's cost for a task is shared among them.
_TASK_SECONDS = 0.05
_TASK_ROWS = 1 << 15
# A task takes this much longer for each source, since each costs a call however few rows it gives.
_SOURCE_SECONDS = 0.0005
# A task that takes longer than this gains little from more bytes.
_QUICK_SECONDS = 0.0125


def prepare(node: Node) -> None:
    """Let the sources refuse a pass that they cannot serve."""
    visits = [(source, access) for _, source, access in node.sources(AccessPattern())]
    copied = {
        id(one): one.copied_bytes() for one, access in visits if access == AccessPattern(True)
    }
    total = sum(copied.values())
    for source, access in visits:
        source.prepare(access._replace(others=total - copied.get(id(source), 0)))


def prefetched(node: Node, start: int, epoch: int, execution: Execution) -> Chunks:
    """The elements of a pass from `start` on. The slots of the chunks are their positions.

    A chunk may end at a `StorageError`, and leave out elements after it.
    """
    with closing(_ReadAhead(node, start, epoch)) as read_ahead:
        yield from _Prefetcher(node, epoch, execution, read_ahead).chunks(start, node.length)


class _Prefetcher:
    """Chooses how many elements a task makes, and how many tasks are under way."""

    def __init__(
        self, node: Node, epoch: int, execution: Execution, read_ahead: _ReadAhead
    ) -> None:
        assert execution.pool is not None
        self._node, self._epoch, self._execution = node, epoch, execution
        self._pool, self._read_ahead = execution.pool, read_ahead
        self._ahead = node.info.steps_ahead
        self._share = Share(self._pool.budget.for_tasks if self._ahead is None else math.inf)
        self._peak = RowBytes()  # of one element, with all that it is made from
        self._seconds = _TASK_SECONDS + _SOURCE_SECONDS * (read_ahead.all_sources - 1)
        self._group = 1  # until the first task shows what an element costs
        if self._ahead is not None:
            self._pool.budget.allow_steps(self._ahead)

    def chunks(self, start: int, end: int | None) -> Chunks:
        fetch = partial(_fetch, self._node, self._epoch, self._execution)
        tasks = TaskQueue(fetch, self._pool, self._share)

        def submit(has_room: Callable[[], bool]) -> None:
            nonlocal start
            while start != end and has_room():
                span = range(start, start + self._group)
                span = span if end is None else span[: end - start]
                self._read_ahead.announce(span.stop)
                tasks.submit(span, len(span), len(span) * self._peak.bytes)
                start = span.stop

        def has_room(taken: int) -> bool:
            if self._ahead is None:
                return tasks.has_room(self._group * self._peak.bytes)
            return len(tasks) < (self._ahead - taken + 1) // self._group

        with closing(tasks):
            while True:
                submit(lambda: not tasks)
                if not tasks:
                    return
                span, (chunk, seconds, peak) = tasks.take()
                if chunk is None:
                    self._peak.overran(peak, len(span))
                    self._group = 1
                    yield from self.chunks(span.start, [span, *tasks.take_stopped()][-1].stop)
                    continue
                self._learn(len(span), seconds, peak, chunk.estimated_bytes())
                submit(partial(has_room, len(span)))
                yield chunk
                del chunk

    def _learn(self, count: int, seconds: float, peak: int, size: int) -> None:
        threads, budget = self._pool.threads, self._pool.budget
        self._peak.observe(peak, count)
        # Large tasks leave room for few, which starves threads that cannot help with their loops.
        # So a task takes more than its threads' share of the budget only if it is quick.
        quick = size * allowed_seconds(_QUICK_SECONDS) / (seconds + 1e-9)
        most = int(min(TASK_BYTES, max(TASK_BYTES / 2, budget.for_tasks / (2 * threads), quick)))
        group = min(
            4 * count,
            int(count * allowed_seconds(self._seconds) / (seconds + 1e-9)),
            count * most // max(size, 1),
            self._peak.rows_in(most + TASK_BYTES // 2),
            _TASK_ROWS // self._node.info.rows,
        )
        if reach := self._read_ahead.reach():
            # Tasks that ran far apart would evict each other's copies from a tight cache.
            group = min(group, reach // (2 * threads))
        if self._ahead is None:
            budget.record(Node, peak * seconds)
            self._share.limit = budget.part_of(Node)
        else:
            group = min(group, self._ahead // (2 * threads))
        self._group = max(group, 1)


def _fetch(node: Node, epoch: int, execution: Execution, span: range) -> Chunk:
    """Make the elements at these positions, as far as the first that raises."""
    request = Request.of(span.start, span.stop, epoch)
    try:
        return gather([(request.positions, node.fetch(request, execution))])
    except CancelledError:
        raise
    except Exception as error:
        if len(span) == 1:
            return Chunk(make_ids(request.positions[:0], epoch), [], [Failure(span.start, error)])
        # The error belongs to one element, and those before it are still owed. A read that fails
        # may take minutes, so the search for that element repeats it only once.
        step = 1 if isinstance(error, StorageError) else -(-len(span) // 2)
    parts = []
    for start in range(0, len(span), step):
        parts.append(_fetch(node, epoch, execution, span[start : start + step]))
        if any(_is_from_storage(failure) for failure in parts[-1].failures):
            break
    return join(parts)


def _is_from_storage(failure: Failure) -> bool:
    return isinstance(failure.error, StorageError) and not failure.skipped


class _ReadAhead:
    """Tells slow sources which examples come next, so that they can fetch ahead."""

    def __init__(self, node: Node, start: int, epoch: int) -> None:
        self._node, self._told, self._epoch = node, start, epoch
        sources = list(node.sources(AccessPattern()))
        self.all_sources = len(sources)
        self._sources = [(first, source) for first, source, _ in sources if source.lookahead()]

    def reach(self) -> int:
        """How many elements ahead the sources want to be told of; 0 if none does."""
        examples = max((source.lookahead() for _, source in self._sources), default=0)
        return examples and examples // (self._node.info.rows * self._node.info.stride) + 1

    def announce(self, reached: int) -> None:
        if not (reach := self.reach()):
            return
        stop = self._node._clamp(reached + reach)
        if self._told >= min(stop, reached + reach * 3 // 4):
            return
        request = Request.of(self._told, stop, self._epoch)._replace(all_parts=True)
        indices = self._node.resolve(request)[INDEX]
        self._told = stop
        for first, source in self._sources:
            own = indices[(indices >= first) & (indices < first + len(source))]
            if len(own):
                source.anticipate(own - first)

    def close(self) -> None:
        for _, source in self._sources:
            source.forget()
