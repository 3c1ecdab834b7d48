"""How long a job waits for a store, and how its threads give up together."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from feedline._errors import StorageError, printable
from feedline.storage._background import lineage

DEFAULT_LIMIT = 600.0
#: After a request is given up, others to its store get one short attempt for this long.
_IMPATIENT_SECONDS = 30.0
_thread = threading.local()


def time_limit() -> float:
    """The seconds within which a silent store gives its error."""
    text = os.environ.get("FEEDLINE_STORAGE_TIMEOUT", "").strip()
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or DEFAULT_LIMIT)) < math.inf:
            return seconds
    raise ValueError(
        f"FEEDLINE_STORAGE_TIMEOUT must be a number of seconds above 0, not '{printable(text)}'"
    )


def short_wait() -> float:
    """The silence that a request may meet after another has been given up."""
    limit = time_limit()
    return max(limit / 40, min(1.0, limit / 8))


def long_wait() -> float:
    """The silence that the first request may meet.

    That leaves time for the requests in flight, for aborting uploads, and for removing files.
    """
    return time_limit() - 4 * short_wait()


class Outage:
    """What the requests to one store know of each other's failures.

    Once one has been given up, the others get one short attempt each. Once that has cost time,
    the threads that were at work fail at once, since the engine may try each example of a failed
    task again. A later `next` starts new threads, which reach the store. Both effects soon end.
    """

    def __init__(self) -> None:
        self._impatient_until = self._failing_until = -math.inf
        self._wasted = 0.0
        self._failing: frozenset[threading.Thread] = frozenset()
        self._failure: StorageError | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Outage, ()

    def hurries(self, began: float) -> bool:
        """Whether a request that began at this time gets only a short attempt."""
        return began < self._impatient_until

    def hurry(self) -> None:
        self._impatient_until, self._wasted = time.monotonic() + _IMPATIENT_SECONDS, 0.0

    def note(self, failure: StorageError, cost: float, threads: Iterable[threading.Thread]) -> None:
        """A request has failed for good. A `cost` of 1 is enough to make `threads` fail too."""
        self._wasted += cost
        if self._wasted >= 1:
            earlier = self._failing if time.monotonic() < self._failing_until else frozenset()
            self._failure, self._failing = _copy(failure), earlier.union(threads)
            self._failing_until = time.monotonic() + _IMPATIENT_SECONDS

    def shared_failure(self) -> StorageError | None:
        """The error for the calling thread to raise in place of a request, if there is one."""
        if time.monotonic() >= self._failing_until or self._failing.isdisjoint(lineage()):
            return None
        return self._failure and _copy(self._failure)


_outages: dict[Hashable, Outage] = {}
os.register_at_fork(after_in_child=_outages.clear)


def outage_of(store: Hashable) -> Outage:
    """The one that all readers of a store share in this process."""
    return _outages.get(store) or _outages.setdefault(store, Outage())


def has_given_up() -> bool:
    """Whether the calling thread shares some store's failure, and so should wait for nothing."""
    return any(outage.shared_failure() for outage in list(_outages.values()))


@contextlib.contextmanager
def having_waited(seconds: float) -> Iterator[None]:
    """Count a wait for another's download toward the time of this thread's next request."""
    _thread.waited = seconds
    try:
        yield
    finally:
        _thread.waited = 0.0


def take_time_waited() -> float:
    waited, _thread.waited = getattr(_thread, "waited", 0.0), 0.0
    return float(waited)


def _copy(error: StorageError) -> StorageError:
    """An error that has been raised holds frames, and with them their data."""
    return type(error)(error.cause, error.remedy, error._location)
