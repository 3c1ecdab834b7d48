"""Running a stream's stage on several chunks at once."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import CancelledError, Future
from contextlib import closing
from functools import partial

import numpy as np

from feedline.dataset._chunk import SLOT, Chunk, Chunks
from feedline.dataset._context import Execution, Origin
from feedline.dataset._stages import Stage
from feedline.dataset.indexed._prefetch import tasks_in_flight

# A stage that takes less than this for a chunk is not worth the trip to another thread.
_TASK_SECONDS = 1e-4


def in_tasks(
    chunks: Chunks, stage: Stage, origin: Origin, execution: Execution
) -> Generator[tuple[int, Chunk], None, None]:
    """Yield, in order, how many elements the stage was given, and what it made of them.

    The slots of a result are the places of its elements among those that were given.
    """

    def timed(chunk: Chunk) -> tuple[int, Chunk, float]:
        began = time.perf_counter()
        made = stage.apply(chunk, None, origin, execution)
        return len(chunk), made, time.perf_counter() - began

    pool = execution.pool
    assert pool is not None
    pending: deque[Future[tuple[int, Chunk, float]]] = deque()
    limit, failure = 1, None
    typical = 2 * _TASK_SECONDS  # a slow average, so that a few costly elements count
    with closing(chunks):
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
                    count, made, seconds = timed(given)
                    typical += (seconds - typical) / 64
                    yield count, made
                    continue
                pending.append(pool.submit(partial(timed, given)))
            while pending and (given is None or len(pending) >= limit or pending[0].done()):
                count, made, seconds = pending.popleft().result()
                typical += (seconds - typical) / 64
                if execution.works_ahead:
                    cheap = typical < _TASK_SECONDS
                    limit = 1 if cheap else tasks_in_flight(made.nbytes(), pool.threads)
                yield count, made
            if failure is not None:
                raise failure
            if given is None:
                return
