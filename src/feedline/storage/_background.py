"""Threads that wait on storage. Their number has nothing to do with the number of cores."""

from __future__ import annotations

import atexit
import contextlib
import resource
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from feedline._progress import Progress
from feedline._threading import after_fork, result_of, running, start_thread

_T = TypeVar("_T")
_R = TypeVar("_R")
CheckIn = Callable[[], object]  # called now and then by long work, and raises to end it

LANES = 16
# Items that take less than this are Python's work, and more threads would only fight for the GIL.
_QUICK_SECONDS = 0.0004
_exiting = False
_thread = threading.local()


class AbandonedError(Exception):
    """Ends work whose result nobody will use."""


def check_exit() -> None:
    if _exiting:
        raise AbandonedError


def lineage() -> tuple[threading.Thread, ...]:
    """The calling thread, after those that it was started for."""
    return *getattr(_thread, "parents", ()), threading.current_thread()


def start(task: Callable[[], _R]) -> Future[_R]:
    """Run `task` on a thread of its own, which cannot keep the process from ending."""
    future: Future[_R] = Future()
    parents = lineage()

    def run() -> None:
        _thread.parents = parents
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    start_thread(run, "feedline-storage")
    return future


@contextlib.contextmanager
def waiting_for_threads(seconds: float) -> Iterator[None]:
    """Unless the block raises, give the threads that were started during it this long to end."""
    earlier = running.copy()
    yield
    deadline = time.monotonic() + seconds
    while running.copy() - earlier and time.monotonic() < deadline:
        time.sleep(0.001)


def in_order(tasks: Iterable[Callable[[], _R]], lanes: int) -> Generator[_R, None, None]:
    """The results of the tasks, with `lanes` of them under way at once."""
    pending: deque[Future[_R]] = deque()
    for task in tasks:
        pending.append(start(task))
        if len(pending) >= lanes:
            yield result_of(pending.popleft())
    while pending:
        yield result_of(pending.popleft())


def for_each(task: Callable[[_T, CheckIn], _R], items: Sequence[_T], title: str = "") -> list[_R]:
    """`task(item, check_in)` on several threads if slow. Raises the earliest item's error."""
    results: dict[int, _R] = {}
    errors: dict[int, BaseException] = {}
    pending, taking = enumerate(items), threading.Lock()

    def take() -> tuple[int, _T] | None:
        with taking:  # Without a GIL, a shared iterator repeats items and numbers them wrongly.
            return next(pending, None)

    def run(progress: Progress) -> None:
        for place, item in iter(take, None):

            def check_in(place: int = place) -> None:
                if errors and min(errors.copy()) < place:
                    raise AbandonedError

            try:
                check_in()
                results[place] = task(item, check_in)
            except Exception as error:
                errors[place] = error
                return
            progress.advance(bool(title))

    def recruit(progress: Progress) -> list[Future[None]]:
        while not all_taken.wait(0.002):
            if time.monotonic() - began > (len(results) + 1) * _QUICK_SECONDS:
                return [start(lambda: run(progress)) for _ in range(min(len(items), _lanes()) - 1)]
        return []

    began, all_taken = time.monotonic(), threading.Event()
    with Progress(title, len(items), delay=1.0 if title else float("inf")) as progress:
        try:
            helpers = start(lambda: recruit(progress)) if len(items) > 1 else None
            run(progress)
            all_taken.set()
            for helper in helpers.result() if helpers else ():
                result_of(helper)
        except BaseException as error:
            errors[-1] = error
            all_taken.set()
            raise
    if errors:
        raise errors[min(errors)]
    return [results.pop(place) for place in range(len(items))]


def _lanes() -> int:
    """Fewer under a low limit on open files, since a task may hold five."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return LANES if limit == resource.RLIM_INFINITY else min(LANES, limit // 16)


class BackgroundTasks:
    """Work that is done ahead, in order, and only saves time: the real read meets any error."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._active: set[Hashable] = set()
        self._workers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return BackgroundTasks, (self._lanes,)

    def add(self, key: Hashable, task: Callable[[], object]) -> None:
        """Queue a task, unless one with this key is waiting or under way."""
        with self._lock:
            if key in self._active:
                return
            self._waiting.setdefault(key, task)
            if self._workers < self._lanes:
                self._workers += 1
                start(self._work)

    def forget(self) -> None:
        """Drop the tasks that have not begun."""
        # Takes no lock, since the garbage collector may call it on a thread that holds ours.
        self._waiting = {}

    def _work(self) -> None:
        key: Hashable = None
        while True:
            with self._lock:
                self._active.discard(key)
                waiting = self._waiting
                if not waiting or _exiting:
                    self._workers -= 1
                    return
                task = waiting.pop(key := next(iter(waiting)))
                self._active.add(key)
            with contextlib.suppress(Exception):
                task()


class BackgroundGenerator(Generic[_T]):
    """Runs a generator on a thread of its own, up to `depth` items before whoever takes them."""

    def __init__(self, items: Generator[_T, None, None], depth: int) -> None:
        self._made: SimpleQueue[_T | None] = SimpleQueue()
        self._leave: SimpleQueue[None] = SimpleQueue()
        self._closed = False
        for _ in range(depth):
            self._leave.put(None)
        self._outcome = start(lambda: self._run(items))

    def take(self, check_in: CheckIn) -> _T | None:
        """The next item, or None at the end."""
        while True:
            try:
                item = self._made.get(timeout=0.1)
            except Empty:
                check_in()
                continue
            self._leave.put(None)
            return self._outcome.result() if item is None else item

    def is_ready(self) -> bool:
        """Whether `take` would return at once."""
        return not self._made.empty()

    def close(self) -> None:
        self._closed = True
        self._leave.put(None)

    def _run(self, items: Generator[_T, None, None]) -> None:
        try:
            with contextlib.closing(items):
                while True:
                    self._leave.get()
                    if self._closed or _exiting or (item := next(items, None)) is None:
                        return
                    self._made.put(item)
        finally:
            self._made.put(None)


@atexit.register
def _stop_all() -> None:
    global _exiting
    _exiting = True
