"""Working ahead of the consumer, in order and within a budget of bytes."""

from __future__ import annotations

import time
from collections import deque
from concurrent.futures import CancelledError, Future
from contextlib import closing
from functools import partial

from feedline.dataset._chunk import INDEX, Chunk, Chunks, Failure, gather, join, make_ids
from feedline.dataset._context import Execution
from feedline.dataset._source import AccessPattern
from feedline.dataset.indexed._node import Node, Request

BYTES_IN_FLIGHT = 128 << 20
# Cheap elements are fetched in groups, so that Python's cost for a task is shared among them.
_TASK_SECONDS = 0.025
_TASK_BYTES = 8 << 20
_TASK_ROWS = 1 << 14


def prepare(node: Node) -> None:
    """Let the sources refuse a pass that they cannot serve."""
    visits = [(source, access) for _, source, access in node.sources(AccessPattern())]
    copied = {
        id(one): one.copied_bytes() for one, access in visits if access == AccessPattern(True)
    }
    total = sum(copied.values())
    for source, access in visits:
        source.prepare(access._replace(others=total - copied.get(id(source), 0)))


def tasks_in_flight(task_bytes: int, threads: int) -> int:
    """Two tasks are enough for any number of threads, which then share their loops."""
    return max(2, min(2 * threads, BYTES_IN_FLIGHT // max(task_bytes, 1)))


def prefetched(node: Node, start: int, epoch: int, execution: Execution) -> Chunks:
    """The elements of a pass from `start` on. The slots of the chunks are their positions."""
    ahead, pool = node.info.steps_ahead, execution.pool
    assert pool is not None
    read_ahead = _ReadAhead(node, start, epoch)
    pending: deque[Future[tuple[Chunk, int, float, int]]] = deque()
    group = limit = 1  # until the first task shows what an element costs

    def submit(limit: int) -> None:
        nonlocal start
        while len(pending) < limit and start != node.length:
            stop = node._clamp(start + group)
            read_ahead.announce(stop)
            pending.append(pool.submit(partial(_task, node, start, stop, epoch, execution)))
            start = stop

    with closing(read_ahead):
        while True:
            submit(1)
            if not pending:
                return
            chunk, count, seconds, size = pending.popleft().result()
            group = min(
                4 * count,
                int(count * _TASK_SECONDS / (seconds + 1e-9)),
                count * _TASK_BYTES // max(size, 1),
                _TASK_ROWS // node.info.rows,
            )
            if reach := read_ahead.reach():
                # Tasks that ran far apart would evict each other's copies from a tight cache.
                group = min(group, reach // (2 * pool.threads))
            if ahead is None:
                group = max(group, 1)
                limit = tasks_in_flight(size * group // count, pool.threads)
            else:
                group = max(min(group, ahead // (2 * pool.threads)), 1)
                limit = (ahead - count + 1) // group
            submit(limit)
            yield chunk
            del chunk


def _task(
    node: Node, start: int, stop: int, epoch: int, execution: Execution
) -> tuple[Chunk, int, float, int]:
    began = time.perf_counter()
    chunk = _fetch(node, start, stop, epoch, execution)
    seconds = time.perf_counter() - began
    # Batches are alike, so one stands for all.
    size = chunk.take(slice(1)).nbytes() * len(chunk) if chunk.members else chunk.nbytes()
    return chunk, stop - start, seconds, size


def _fetch(node: Node, start: int, stop: int, epoch: int, execution: Execution) -> Chunk:
    request = Request.of(start, stop, epoch)
    try:
        return gather([(request.positions, node.fetch(request, execution))])
    except CancelledError:
        raise
    except Exception as error:
        if stop - start == 1:
            return Chunk(make_ids(request.positions[:0], epoch), [], [Failure(start, error)])
    # The error belongs to one element, and those before it are still owed.
    middle = (start + stop) // 2
    return join(
        [_fetch(node, *half, epoch, execution) for half in ((start, middle), (middle, stop))]
    )


class _ReadAhead:
    """Tells slow sources which examples come next, so that they can fetch ahead."""

    def __init__(self, node: Node, start: int, epoch: int) -> None:
        self._node, self._told, self._epoch = node, start, epoch
        sources = node.sources(AccessPattern())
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
