"""Tasks whose results are taken in order, each with an account of its memory."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from feedline._buffers import charged_to
from feedline._native.runtime import gil_wait
from feedline._threading import result_of, wait_until_done
from feedline.dataset._budget import ALWAYS_ALLOWED, Account, OverBudget, Share
from feedline.dataset._chunk import Chunk
from feedline.dataset._threads import ThreadPool

_W = TypeVar("_W")
# A task may take longer by this many waits for the GIL, which is several times as many as it meets.
_WAITS = 40
# A longer task would leave the consumer without batches for too long.
_LONGEST_SECONDS = 0.5


def allowed_seconds(usual: float) -> float:
    """Return how long a task may take, which is longer where threads wait long for the GIL."""
    return min(usual + _WAITS * gil_wait(), _LONGEST_SECONDS)


class Outcome(NamedTuple):
    made: Chunk | None  # None if the task needed too much memory, and gave up
    seconds: float
    peak: int


def attempt(make: Callable[[], Chunk], account: Account) -> Outcome:
    """Do the work of a task on the calling thread."""
    began = time.perf_counter()
    try:
        with charged_to(account):
            account.end_wait()
            account.check()
            made = make()
        account.settle(made.estimated_bytes())
    except OverBudget:
        made = None
    return Outcome(made, time.perf_counter() - began, account.peak)


class TaskQueue(Generic[_W]):
    """Runs `make(work)` on the pool, for each piece of work that is submitted."""

    def __init__(self, make: Callable[[_W], Chunk], pool: ThreadPool, share: Share) -> None:
        self._make, self._pool, self._share = make, pool, share
        self._tasks: deque[tuple[_W, Account, Future[Outcome]]] = deque()

    def __len__(self) -> int:
        return len(self._tasks)

    def has_room(self, expected: float) -> bool:
        """Two tasks are enough for any number of threads, which then share their loops."""
        if len(self._tasks) < ALWAYS_ALLOWED:
            return True
        fits = self._share.claimed + expected <= self._share.limit
        return fits and len(self._tasks) < 2 * self._pool.threads

    def submit(self, work: _W, rows: int, expected: float, given: int = 0) -> None:
        """Start a task. It is `given` these bytes, and is `expected` to take that many more."""
        account = Account(self._share, expected, rows, given)
        account.urgent = len(self._tasks) < ALWAYS_ALLOWED
        future = self._pool.submit(partial(attempt, partial(self._make, work), account))
        self._tasks.append((work, account, future))

    def first_is_done(self) -> bool:
        return self._tasks[0][2].done()

    def take(self) -> tuple[_W, Outcome]:
        """Wait for the first task, and give up its claim."""
        # A future in a variable would form a cycle with the traceback of its error.
        outcome = result_of(self._tasks[0][2])
        work, account, _ = self._tasks.popleft()
        account.release()
        if len(self._tasks) >= ALWAYS_ALLOWED:
            self._tasks[ALWAYS_ALLOWED - 1][1].urgent = True
        return work, outcome

    def take_stopped(self) -> list[_W]:
        """Take the first tasks for as long as they have given up, and return their work."""
        stopped = []
        while self._tasks:
            future = self._tasks[0][2]
            wait_until_done(future)
            if future.exception() is not None or future.result().made is not None:
                break
            stopped.append(self.take()[0])
        return stopped

    def close(self) -> None:
        """Tell the tasks that nobody will take their results. This takes no lock."""
        for _, account, _ in self._tasks:
            account.dismissed = True
        self._tasks.clear()  # A cycle through a task's error would keep the pass's arrays.
