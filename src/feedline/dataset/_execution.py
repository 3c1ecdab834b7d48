"""`Execution`: the threads, timings and skipped examples that the steps of one pass share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from feedline._errors import CorruptRecordError, FeedlineError, Location, printable
from feedline.dataset._chunk import INDEX, SLOT, Failure
from feedline.dataset._ragged import Indices
from feedline.dataset._threads import ThreadPool, helped_seconds


class Origin(Protocol):
    """The steps that examples came from. They can tell where a source index is stored."""

    def locate(self, index: int) -> Location: ...

    def skips_errors(self, index: int) -> bool: ...


class Execution:
    """The running state of one pass. Without a pool, all work happens on the calling thread."""

    def __init__(
        self,
        pool: ThreadPool | None = None,
        seconds: dict[str, float] | None = None,
        on_skip: Callable[[FeedlineError], None] | None = None,
        works_ahead: bool = True,
    ) -> None:
        self.pool = pool
        self.works_ahead = works_ahead
        self.on_skip = on_skip  # None when nothing may be skipped
        self._seconds = {} if seconds is None else seconds
        self._lock = threading.Lock()

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add the block's time, with that of the threads that help it, to a stage's total."""
        began = time.perf_counter() + helped_seconds()
        try:
            yield
        finally:
            taken = time.perf_counter() + helped_seconds() - began
            with self._lock:
                self._seconds[stage] = self._seconds.get(stage, 0.0) + taken

    def failures(
        self, errors: dict[int, Exception], ids: Indices, origin: Origin
    ) -> dict[int, Failure]:
        """Say where each lost row is stored, and decide whether it is skipped or raised."""
        failures = {}
        for row, error in errors.items():
            index = int(ids[INDEX, row])
            skipped = self.on_skip is not None and origin.skips_errors(index)
            if skipped and not isinstance(error, FeedlineError):
                # A user's source or transform may report damage with an exception of any type.
                cause, error = (
                    error,
                    CorruptRecordError(printable(f"{type(error).__name__}: {error}")),
                )
                error.__cause__ = cause
            if not isinstance(error, FeedlineError):
                error.add_note(f"Raised for example {index}{described(origin.locate(index))}.")
            else:
                skipped = skipped and error._skippable
                if error._location is None:
                    error._at(origin.locate(index))
            failures[row] = Failure(int(ids[SLOT, row]), error, skipped)
        return failures


def described(location: Location) -> str:
    """Return a file's place in brackets, to follow an example's index in a note."""
    return f" ({location})" if location.path else ""


def listed(indices: Indices) -> str:
    """Return the first few indices of a call's examples, for a note."""
    more = f" and {len(indices) - 16} more" if len(indices) > 16 else ""
    return f"{indices[:16].tolist()}{more}"
