"""Worker processes for `map(function, processes=n)`."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, wait
from typing import Any

import cloudpickle
import loky

from feedline.dataset._budget import Account, RowBytes
from feedline.dataset._map_function import CallArguments, CallResult, call
from feedline.dataset._ragged import nbytes
from feedline.dataset._threads import ThreadPool
from feedline.dataset._worker_process import portable_error, prepare_worker

_POLL_SECONDS = 0.05
_ANSWER_BYTES = 1 << 20  # A worker answers once its results are this large.
_function: Callable[..., Any]  # in a worker


class ProcessPool:
    """Started on first use and kept across epochs, for as long as the dataset lives.

    loky starts them clean, where `fork` would copy locks that other threads hold; it needs no
    `__main__` guard in the user's script, and it can send lambdas and closures.
    """

    def __init__(self, function: Callable[..., Any], count: int) -> None:
        try:
            self._pickled = cloudpickle.dumps(function)
        except Exception as error:
            message = f"with processes=, the function must survive pickling: {error}"
            raise TypeError(message) from error
        self._function, self._count = function, count
        self._file = function.__code__.co_filename if inspect.isfunction(function) else None
        self._result_bytes = RowBytes()
        self._workers: dict[int, _Workers] = {}  # by process id: a forked child needs its own
        weakref.finalize(self, _end, self._workers)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessPool, (self._function, self._count)

    @staticmethod
    def allowed() -> bool:
        """A daemon, such as a worker of PyTorch's loader, may not have children."""
        return not multiprocessing.current_process().daemon

    def call(
        self, jobs: list[CallArguments], pool: ThreadPool, account: Account | None
    ) -> list[CallResult]:
        """Return the results of the jobs, or of the first few if the task is stopped."""
        outcomes: list[CallResult] = []
        while len(outcomes) < len(jobs) and not (account and account.stopped):
            stop = len(outcomes) + self._result_bytes.rows_in(_ANSWER_BYTES)
            done, size = self._answer(jobs[len(outcomes) : stop], pool)
            self._result_bytes.observe(size, len(done))
            outcomes += done
            if account:
                account.add(size)
        return outcomes

    def _answer(self, jobs: list[CallArguments], pool: ThreadPool) -> tuple[list[CallResult], int]:
        workers = self._workers.get(os.getpid()) or self._workers.setdefault(
            os.getpid(), _Workers(self._count, self._pickled, self._file)
        )
        try:
            future = workers.submit(jobs, pool)
            while not wait([future], timeout=_POLL_SECONDS).done:
                pool.check()
            outcomes, size = future.result()
            return outcomes, size
        except BrokenExecutor as error:
            workers.stop()
            raise RuntimeError(
                "a worker process of map(processes=) died: it crashed, ran out of memory "
                "or could not load the function"
            ) from error


class _Workers:
    """The workers of one process. After `stop`, the next job starts new ones."""

    def __init__(self, count: int, pickled: bytes, file: str | None) -> None:
        self._count, self._parent = count, os.getpid()
        self._arguments: tuple[object, ...] = (pickled, file, self._parent)
        self._lock = threading.Lock()
        self._executor: Any = None
        self._ended = False
        # Further jobs wait here, since loky fails to shut down if it holds a cancelled one.
        self._places = threading.Semaphore(2 * count + 1)

    def submit(self, jobs: list[CallArguments], pool: ThreadPool) -> Any:
        while not self._places.acquire(timeout=_POLL_SECONDS):
            pool.check()
        try:
            pool.check()
            future = self._submit(jobs)
        except BaseException:
            self._places.release()
            raise
        future.add_done_callback(lambda _: self._places.release())
        return future

    def _submit(self, jobs: list[CallArguments]) -> Any:
        with self._lock:
            if self._ended:
                raise RuntimeError("map(processes=) has no workers, since the program is ending")
            if self._executor is not None:
                return self._executor.submit(_call_all, jobs)
            self._executor = loky.ProcessPoolExecutor(
                self._count, initializer=_start, initargs=self._arguments
            )
            future = self._executor.submit(_call_all, jobs)
            # loky's exit hook waits for running jobs, which would hold up Ctrl-C. Its first job
            # has registered that hook, and later hooks run earlier.
            threading._register_atexit(self.end)  # type: ignore[attr-defined]
            return future

    def stop(self) -> None:
        with self._lock:
            executor, self._executor = self._executor, None
            if executor is not None:
                executor.shutdown(wait=False, kill_workers=True)

    def end(self) -> None:
        """Stop for good, so that no thread is left behind at exit with one of loky's locks."""
        if os.getpid() == self._parent:
            self._ended, self._arguments = True, ()  # The exit hook keeps this object.
            self.stop()


def _end(workers: dict[int, _Workers]) -> None:
    for own in list(workers.values()):
        own.end()


def _start(pickled: bytes, file: str | None, parent: int) -> None:
    global _function
    prepare_worker(parent)
    _function = pickle.loads(pickled)
    if file is not None:  # cloudpickle drops it, and tracebacks would have no source lines
        _function.__code__ = _function.__code__.replace(co_filename=file)


def _call_all(jobs: list[CallArguments]) -> tuple[list[CallResult], int]:
    """Return the results of as many jobs as fit in an answer, and their size."""
    outcomes, size = [], 0
    for job in jobs:
        outcome = call(_function, *job)
        if outcome.error is not None:
            outcome = CallResult(error=portable_error(outcome.error, cloudpickle.dumps))
        outcomes.append(outcome)
        if (size := size + nbytes(outcome.value)) >= _ANSWER_BYTES:
            break
    return outcomes, size
