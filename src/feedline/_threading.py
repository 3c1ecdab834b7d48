"""Threads that cannot keep the process from ending, and state that a forked child must renew."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

#: The threads that `start_thread` has started, until they end.
running: set[threading.Thread] = set()
_renewals: weakref.WeakKeyDictionary[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()


def start_thread(target: Callable[[], object], name: str) -> threading.Thread:
    def run() -> None:
        try:
            target()
        finally:
            running.discard(thread)

    thread = threading.Thread(target=run, name=name, daemon=True)
    running.add(thread)
    thread.start()
    return thread


def join_threads(threads: Iterable[threading.Thread], seconds: float) -> None:
    """Wait for the threads to end, for this long at most."""
    deadline = time.monotonic() + seconds
    for thread in list(threads):
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(0.0, deadline - time.monotonic()))


def after_fork(method: Any) -> None:
    """Call an object's method in each forked child, where no thread is left to release a lock."""
    _renewals[method.__self__] = method.__func__


os.register_at_fork(after_in_child=lambda: [renew(of) for of, renew in list(_renewals.items())])
# A thread that returns from native code while Python shuts down would abort the process.
# The modules that start threads register later, so they have told theirs to stop by now.
atexit.register(join_threads, running, 1.0)
