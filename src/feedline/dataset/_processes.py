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
        self._lock = threading.Lock()
        self._executors: dict[int, Any] = {}  # by process id: a forked child needs its own
        weakref.finalize(self, _stop, self._executors)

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
        try:
            future = self._submit(jobs)
            while not wait([future], timeout=0.05).done:
                if pool.closed:
                    future.cancel()
                    pool.check()
            outcomes, size = future.result()
            return outcomes, size
        except BrokenExecutor as error:
            with self._lock:
                _stop(self._executors)
            raise RuntimeError(
                "a worker process of map(processes=) died: it crashed, ran out of memory "
                "or could not load the function"
            ) from error

    def _submit(self, *arguments: Any) -> Any:
        with self._lock:
            if (executor := self._executors.get(os.getpid())) is not None:
                return executor.submit(_call_all, *arguments)
            executor = self._executors[os.getpid()] = loky.ProcessPoolExecutor(
                self._count, initializer=_start, initargs=(self._pickled, self._file, os.getpid())
            )
            future = executor.submit(_call_all, *arguments)
            # loky's exit hook waits for running jobs, which would hold up Ctrl-C. Its first job
            # has registered that hook, and later hooks run earlier.
            threading._register_atexit(_stop, self._executors)  # type: ignore[attr-defined]
            return future


def _stop(executors: dict[int, Any]) -> None:
    if (executor := executors.pop(os.getpid(), None)) is not None:
        executor.shutdown(wait=False, kill_workers=True)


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
