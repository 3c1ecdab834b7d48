"""Threads that cannot keep the process from ending, and state that a forked child must renew."""

import atexit
import contextvars
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from feedline._native.runtime import call_without_unwinding

_T = TypeVar("_T")
_WAKE_SECONDS = 0.1
FREE_THREADED = "t" in sys.abiflags
_SHORTEST_SLEEP_SECONDS = 0.002

#: The threads that `start_thread` has started, until they end.
running: set[threading.Thread] = set()
_renewals: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()


def start_thread(target: Callable[[], object], name: str) -> threading.Thread:
    def run() -> None:
        try:
            # Before 3.14, Python unwinds a daemon thread that asks for the GIL during shutdown.
            # That aborts the process if the thread is in a call to most C++ libraries.
            call_without_unwinding(target)
        finally:
            running.discard(thread)

    thread = threading.Thread(target=_new_context().run, args=(run,), name=name, daemon=True)
    running.add(thread)
    thread.start()
    return thread


def _new_context() -> contextvars.Context:
    """A context with nothing of the caller's but its filters for warnings.

    A free-threaded Python would give a new thread all of it, such as an `np.errstate` that happens
    to be in force. But there, `warnings.catch_warnings` reaches other threads in no other way.
    """
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        if variable.name == "_warnings_context":
            context.run(variable.set, value)
    return context


def join_threads(threads: Iterable[threading.Thread], seconds: float) -> None:
    """Wait for the threads to end, for this long at most."""
    deadline = time.monotonic() + seconds
    for thread in list(threads):
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(0.0, deadline - time.monotonic()))


def wait_in_steps(wait: Callable[[float], object]) -> None:
    """Call `wait(seconds)` until it returns a true value, so that Ctrl-C is never missed.

    A wait with no limit sleeps through a signal that came just before it, or to another thread.
    """
    while not wait(_WAKE_SECONDS):
        pass


def wait_idly(condition: threading.Condition, predicate: Callable[[], object]) -> None:
    """Like `condition.wait_for`, for a thread that has handed its results to others.

    A free-threaded Python often leaves it to the thread that made an object to free it, which that
    cannot do in its sleep. So there it wakes now and then, ever less often.
    """
    began, seconds = time.monotonic(), _SHORTEST_SLEEP_SECONDS
    while not condition.wait_for(predicate, seconds if FREE_THREADED else None):
        seconds = _SHORTEST_SLEEP_SECONDS + (time.monotonic() - began) / 4


def wait_until_done(future: Future[Any]) -> None:
    """Wait for a future, in steps as `wait_in_steps` does."""
    if future.done():
        return
    # A future's own wait would run far more Python in each step.
    pending = threading.Lock()
    pending.acquire()
    future.add_done_callback(lambda _: pending.release())
    while not pending.acquire(timeout=_WAKE_SECONDS) and not future.done():
        pass


def result_of(future: Future[_T]) -> _T:
    """Like `future.result()`, but Ctrl-C is never missed."""
    try:
        wait_until_done(future)
        return future.result()
    finally:
        del future  # A cycle through the traceback would keep the task's arrays.


if TYPE_CHECKING:
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        """Threads that ask at once may each compute the value, and all get the first.

        Python 3.11's own holds a lock for the whole class, which a forked child could inherit.
        """

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def after_fork(method: Any) -> None:
    """Call an object's method in each forked child, where no thread is left to release a lock."""
    _renewals[method.__self__] = method.__func__


os.register_at_fork(after_in_child=running.clear)
os.register_at_fork(after_in_child=lambda: [renew(of) for of, renew in list(_renewals.items())])


# The modules that start threads register later, so they have told theirs to stop by now.
@atexit.register
def _wait_at_exit() -> None:
    """Give the threads a moment to clean up. Those that take longer are left behind."""
    join_threads(running, 1.0)


class _AfterExitHooks:
    """Python lets go of the exit hooks' arguments once all hooks have run, the user's too."""

    def __del__(self) -> None:
        # Freeing any object of h5py takes its lock, so no thread may be left behind with that.
        if running and (h5py := sys.modules.get("h5py._objects")) is not None:
            h5py.phil.acquire()


atexit.register(id, _AfterExitHooks())
