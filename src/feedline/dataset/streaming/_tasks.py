"""Running a stream's stage on several chunks at once."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from itertools import groupby

import numpy as np

from feedline.dataset._budget import Account, OverBudget, Share
from feedline.dataset._chunk import SLOT, Chunk, Chunks
from feedline.dataset._context import Execution, Origin
from feedline.dataset._stages import Stage
from feedline.dataset._task_queue import Outcome, TaskQueue, allowed_seconds, attempt
from feedline.dataset.streaming._window import PIECE, counting

Results = Generator[tuple[int, Chunk], None, None]

# A stage that takes less than this for a chunk is not worth the trip to another thread.
_TASK_SECONDS = 1e-4
# A task of more than a piece takes about this long.
_LONG_TASK_SECONDS = 0.05
_FEWEST_TASKS = 4  # Chunks are cut so that this many fit in the stage's part of the budget.


def in_tasks(chunks: Chunks, stage: Stage, origin: Origin, execution: Execution) -> Results:
    """Yield, in order, how many elements the stage was given, and what it made of them.

    The slots of a result are the places of its elements among those that were given.
    """
    with closing(chunks):
        yield from _StageRunner(stage, origin, execution).results(chunks)


class _StageRunner:
    def __init__(self, stage: Stage, origin: Origin, execution: Execution) -> None:
        assert execution.pool is not None
        self._stage, self._origin, self._execution = stage, origin, execution
        self._pool, self._budget = execution.pool, execution.pool.budget
        self._share = Share(self._budget.part_of(stage))
        self._peak = self._budget.row_bytes[stage]
        self._typical = 2 * _TASK_SECONDS  # a slow average, so that a few costly elements count
        self._timely_rows = 0

    def results(self, chunks: Iterable[Chunk]) -> Results:
        pieces, failure = self._pieces(chunks), None
        works_ahead = self._execution.works_ahead
        with closing(TaskQueue(self._apply, self._pool, self._share)) as tasks:
            while True:
                try:
                    given = next(pieces, None)
                except CancelledError:
                    raise
                except Exception as error:  # raised once the elements before it are out
                    given, failure = None, error
                claim = 0.0
                # Without working ahead this is the user's thread, whose state must not leak in.
                here = self._is_cheap() and works_ahead and not tasks
                if given and here and len(given) == 1:  # as from a generator: nothing to split
                    began = time.perf_counter()
                    made = self._stage.apply(given, None, self._origin, self._execution)
                    self._typical += (time.perf_counter() - began - self._typical) / 64
                    yield 1, made
                    del made
                    continue
                if given and here:
                    yield from self._finished(given, self._on_this_thread(given), tasks)
                elif given:
                    size, expected = given.estimated_bytes(), len(given) * self._peak.bytes
                    tasks.submit(given, len(given), expected, size)
                    claim = size + expected
                ended = given is None
                del given
                while tasks and (ended or tasks.first_is_done() or not self._goes_on(tasks, claim)):
                    yield from self._finished(*tasks.take(), tasks)
                if failure is not None:
                    raise failure
                if ended:
                    return

    def _is_cheap(self) -> bool:
        return self._typical < _TASK_SECONDS

    def _goes_on(self, tasks: TaskQueue[Chunk], claim: float) -> bool:
        """Whether to start another task like the last before waiting for the first."""
        worth_it = self._execution.works_ahead and self._peak.bytes and not self._is_cheap()
        return bool(worth_it) and tasks.has_room(claim)

    def _pieces(self, chunks: Iterable[Chunk]) -> Chunks:
        for chunk in chunks:
            if len(chunk) == 1:
                chunk.ids[SLOT] = 0
                yield chunk
                continue
            start = 0
            while start < len(chunk):
                fitting = self._peak.rows_in(int(self._share.limit) // _FEWEST_TASKS)
                fitting = min(fitting, max(self._timely_rows, PIECE // self._stage.info.rows, 1))
                # A power of two often holds whole batches, which then need no copy.
                stop = start + (1 << fitting.bit_length() - 1)
                piece = chunk.take(slice(start, stop)) if start or stop < len(chunk) else chunk
                piece.ids[SLOT] = counting(len(piece))
                yield piece
                start = stop

    def _apply(self, given: Chunk) -> Chunk:
        began = time.perf_counter()
        made = self._stage.apply(given, None, self._origin, self._execution)
        seconds = time.perf_counter() - began + 1e-9
        self._timely_rows = int(len(given) * allowed_seconds(_LONG_TASK_SECONDS) / seconds)
        return made.trimmed(given.data)

    def _on_this_thread(self, given: Chunk) -> Outcome:
        account = Account(self._share, len(given) * self._peak.bytes, len(given))
        account.urgent = True
        outcome = attempt(partial(self._apply, given), account)
        account.release()
        return outcome

    def _finished(self, given: Chunk, outcome: Outcome, tasks: TaskQueue[Chunk]) -> Results:
        """Yield what a task has made, and do again what it left undone."""
        made, seconds, peak = outcome
        if made is None:
            self._peak.overran(peak, len(given))
            yield from self.results([given, *tasks.take_stopped()])
            return
        undone = {one.slot for one in made.failures if isinstance(one.error, OverBudget)}
        if undone:
            self._peak.overran(peak, max(len(given) - len(undone), 1))
        else:
            self._peak.observe(peak, len(given))
        self._typical += (seconds - self._typical) / 64
        self._budget.record(self._stage, peak * seconds)
        self._share.limit = self._budget.part_of(self._stage)
        if not undone:
            count = len(given)
            del given
            yield count, made
            return
        start = 0
        for is_undone, slots in groupby(range(len(given)), undone.__contains__):
            stop = start + len(list(slots))
            if is_undone:
                yield from self.results([given.take(slice(start, stop))])
            else:
                yield stop - start, _between(made, start, stop)
            start = stop


def _between(made: Chunk, start: int, stop: int) -> Chunk:
    """Return the elements and failures of these slots, which then count from 0."""
    part = made.take(slice(*np.searchsorted(made.ids[SLOT], [start, stop]).tolist()))
    part.ids = part.ids.copy()
    part.ids[SLOT] -= start
    own = (one for one in made.failures if start <= one.slot < stop)
    part.failures = [one._replace(slot=one.slot - start) for one in own]
    return part
