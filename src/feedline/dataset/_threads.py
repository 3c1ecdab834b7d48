"""The threads of one pass."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from feedline._buffers import charged_to
from feedline._machine import mark_pipeline_thread
from feedline._threading import join_threads, start_thread, wait_idly, wait_in_steps
from feedline.dataset._budget import Budget
from feedline.dataset._heaps import HeapTrimmer
from feedline.dataset._parallel_loop import ParallelLoop

_T = TypeVar("_T")
_open: set[ThreadPool] = set()
_thread = threading.local()


def helped_seconds() -> float:
    """Return the time that other threads worked for this one, less the time it waited for them."""
    return float(getattr(_thread, "helped", 0.0))


class ThreadPool:
    """Runs tasks in order of arrival. A thread with no task helps with another's loop."""

    # These are not globals, since finalisers may call us after Python has cleared the module.
    _getpid = staticmethod(os.getpid)
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.budget = Budget()
        self.closed = False
        self._pid = os.getpid()
        self._lock = threading.RLock()  # A finaliser may call `close` on a thread that holds it.
        self._wake = threading.Condition(self._lock)
        self._tasks: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._loops: deque[ParallelLoop] = deque()
        # For each kind of loop, how long a grain has taken. It rises at once, and falls slowly.
        self._grain_seconds: dict[object, float] = {}
        self._started: list[threading.Thread] = []
        self._workers = 0
        self._idle = 0
        self._called = 0  # how many more of the waiting threads should wake
        self._heaps = HeapTrimmer()
        _open.add(self)

    @property
    def inherited(self) -> bool:
        """Whether the threads are gone, as in a forked child or while Python shuts down.

        They may have taken a lock with them.
        """
        return self._pid != self._getpid() or self._is_finalizing()

    def submit(self, task: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        with self._lock:
            self.check()
            self._tasks.append((future, task))
            self._wake_workers(1)
        return future

    def spawn(self, target: Callable[[], None]) -> None:
        """Run `target` on a thread of its own, which `close` waits for."""
        self._started.append(start_thread(target, "feedline"))

    def parallel(
        self, count: int, body: Callable[[int, int], object], grain: int, kind: object = None
    ) -> None:
        """Share a loop among idle threads. In loops of one `kind`, a grain takes about as long."""
        began, grain = time.perf_counter(), max(1, grain)
        known = self._grain_seconds.get(kind, 0.0)
        with self._lock:
            free = max(self._idle + self.threads - self._workers - len(self._tasks), 0)
            loop = ParallelLoop(count, body, grain, known / grain, min(1 + free, self.threads))
            self._loops.append(loop)
            self._wake_workers(min(self.threads - 1, count // loop.shortest()))
        self._help(loop)
        wait_in_steps(loop.wait)
        _thread.helped = helped_seconds() + loop.seconds - (time.perf_counter() - began)
        if kind is not None:
            self._grain_seconds[kind] = max(loop.row_seconds * grain, 0.75 * known)
        if loop.error is not None:
            try:
                raise loop.error
            finally:
                loop.error = None  # A cycle through the traceback would keep the task's arrays.
        self.check()

    def trim_heaps(self) -> None:
        """Give back memory that the calling thread has freed, if many threads would keep much."""
        self._heaps.poll(self._workers)

    def check(self) -> None:
        """Abandon the calling task if the pass is over."""
        if self.closed:
            raise CancelledError

    def close(self, patience: float = 0.5) -> None:
        """Stop the threads. One that is stuck in a user's function ends when that returns."""
        if self._is_finalizing():
            return
        _open.discard(self)
        if self.inherited:
            return
        with self._lock:
            self.closed = True
            while self._tasks:
                self._tasks.pop()[0].cancel()
            self._wake.notify_all()
        join_threads(self._started, patience)

    def _wake_workers(self, wanted: int) -> None:
        woken = min(wanted, self._idle)
        if woken:
            self._idle -= woken
            self._called += woken
            self._wake.notify(woken)
        for _ in range(0 if self.closed else min(wanted - woken, self.threads - self._workers)):
            self._workers += 1
            self.spawn(self._work)

    def _work(self) -> None:
        mark_pipeline_thread()
        while self._work_once():
            self.trim_heaps()

    def _work_once(self) -> bool:
        with self._lock:
            while not (self.closed or self._tasks or self._loops):
                self._idle += 1
                wait_idly(self._wake, lambda: self._called or self.closed)
                self._called -= 1
            if self.closed:
                return False
            # Tasks come first: a thread with a task of its own never waits for another's slice.
            job = self._tasks.popleft() if self._tasks else self._loops[0]
        if isinstance(job, ParallelLoop):
            self._help(job)
        elif job[0].set_running_or_notify_cancel():
            try:
                job[0].set_result(job[1]())
            except BaseException as error:
                job[0].set_exception(error)
                del job  # A cycle through the traceback would keep the task's arrays.
        return True

    def _help(self, loop: ParallelLoop) -> None:
        with self._lock:
            bounds = self._claim(loop)
        while bounds is not None:
            began = time.perf_counter()
            try:
                with charged_to(loop.account):
                    loop.body(*bounds)
            except BaseException as error:
                loop.error = loop.error or error
            seconds = time.perf_counter() - began
            self.trim_heaps()
            with self._lock:
                loop.end_slice(bounds[1] - bounds[0], seconds)
                bounds = self._claim(loop)

    def _claim(self, loop: ParallelLoop) -> tuple[int, int] | None:
        # A thread that ends its task takes the next one, if there is one, before it helps.
        sharers = max(self.threads - len(self._tasks), 1)
        bounds = loop.claim(sharers, stop=self.closed)
        if loop.is_claimed() and loop in self._loops:
            self._loops.remove(loop)
        return bounds


@atexit.register
def _close_all() -> None:
    for pool in list(_open):
        pool.close(patience=0)
