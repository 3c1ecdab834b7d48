"""Runs a function over a stream of items: in parallel, in order, and in bounded memory."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import queue
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from feedline._errors import FeedlineError
from feedline._machine import mark_pipeline_thread
from feedline._threading import result_of
from feedline.dataset._ragged import nbytes
from feedline.dataset._worker_process import portable_error, prepare_worker

#: Takes an item's position in the input, and the item.
ItemFunction = Callable[[int, Any], list[Any]]

# Items travel in small groups, so that handing them over costs little beside the work.
_GROUP_ITEMS = 32
_GROUP_SECONDS = 0.01
_GROUP_BYTES = 1 << 20
_BYTES_IN_FLIGHT = 128 << 20


class _GroupResult(NamedTuple):
    results: list[list[Any]]
    seconds: float
    size: int


def _run_group(function: ItemFunction, start: int, items: list[Any]) -> _GroupResult:
    began = time.perf_counter()
    results = [function(position, item) for position, item in enumerate(items, start)]
    return _GroupResult(results, time.perf_counter() - began, nbytes(results))


class Workers(AbstractContextManager["Workers"]):
    """Threads, or processes with a thread to wait for each. With none, the caller does the work."""

    def __init__(self, function: ItemFunction, count: int, processes: bool) -> None:
        self._function = function
        self._count = count
        self._children: list[_WorkerProcess] = []
        self._idle: queue.SimpleQueue[_WorkerProcess] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(count or 1, "feedline-process", mark_pipeline_thread)
        try:
            # They start now, before this process has threads of ours to fork.
            sent = _sendable(function) if processes and count else function
            for _ in range(count if processes else 0):
                self._children.append(_WorkerProcess(sent))
                self._idle.put(self._children[-1])
        except BaseException:
            self.__exit__(BaseException)
            raise

    def map(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        """The function's result for each item."""
        numbered = enumerate(items)
        if not self._count:
            yield from (self._function(position, item) for position, item in numbered)
            return
        pending: deque[Future[_GroupResult]] = deque()
        group: list[Any] = []
        group_size, group_bytes, result_bytes, start = 1, 0, 0, 0
        for position, item in numbered:
            group.append(item)
            group_bytes += nbytes(item)
            if len(group) < group_size and group_bytes < _GROUP_BYTES:
                continue
            pending.append(self._threads.submit(self._work, start, group))
            fitting = _BYTES_IN_FLIGHT // max(group_bytes + result_bytes, 1)
            group, group_bytes, start = [], 0, position + 1
            while len(pending) > max(1, min(2 * self._count, fitting)):
                done = result_of(pending.popleft())
                load = max(done.seconds / _GROUP_SECONDS, done.size / _GROUP_BYTES, 0.5)
                group_size = max(1, min(int(len(done.results) / load), _GROUP_ITEMS))
                result_bytes = done.size
                yield from done.results
        if group:
            pending.append(self._threads.submit(self._work, start, group))
        while pending:
            yield from result_of(pending.popleft()).results

    def _work(self, start: int, items: list[Any]) -> _GroupResult:
        if not self._children:
            return _run_group(self._function, start, items)
        child = self._idle.get()
        try:
            return child.run(start, items)
        finally:
            self._idle.put(child)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A thread cannot be stopped, so after a failure it is left to finish by itself.
        self._threads.shutdown(wait=kind is None, cancel_futures=True)
        for child in self._children:
            child.stop(at_once=kind is not None)
        if self._children:
            self._threads.shutdown()
        for child in self._children:
            child.connection.close()


class _WorkerProcess:
    """A process with a pipe of its own, so that its death is noticed even in mid-message."""

    def __init__(self, function: ItemFunction | bytes) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.Process(
            target=_serve, args=(function, far_end, self.connection), daemon=True
        )
        with far_end:
            try:
                self._process.start()
            except BaseException:
                self.connection.close()
                raise

    def run(self, start: int, items: list[Any]) -> _GroupResult:
        try:
            self.connection.send((start, items))
            reply: _GroupResult | BaseException = self.connection.recv()
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
            fate = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            which = (
                f"item {start}" if len(items) == 1 else f"items {start} to {start + len(items) - 1}"
            )
            raise FeedlineError(
                f"a worker process died ({fate}) while on {which}. Nothing was published.",
                "If it ran out of memory, use fewer workers. workers=0 runs in this process.",
            ) from None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def stop(self, at_once: bool) -> None:
        if not at_once:
            with suppress(OSError):
                self.connection.send(None)
                self._process.join(5)  # lets it flush what it printed
        self._process.kill()
        self._process.join()


def _sendable(function: ItemFunction) -> ItemFunction | bytes:
    """A forked process inherits any function. Others need cloudpickle, which takes lambdas."""
    if multiprocessing.get_start_method() == "fork":
        return function
    import cloudpickle

    return bytes(cloudpickle.dumps(function))


def _serve(sent: ItemFunction | bytes, connection: Connection, parents_end: Connection) -> None:
    parents_end.close()  # or the pipe would stay open when the parent is killed
    prepare_worker(os.getppid())
    function = pickle.loads(sent) if isinstance(sent, bytes) else sent
    with suppress(EOFError, OSError):
        while (message := connection.recv()) is not None:
            try:
                reply = pickle.dumps(_run_group(function, *message))
            except Exception as error:
                reply = pickle.dumps(portable_error(error))
            connection.send_bytes(reply)
