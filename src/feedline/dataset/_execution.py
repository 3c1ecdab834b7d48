"""`Execution`: the threads, timings and skipped examples that the steps of one pass share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from feedline._errors import CorruptRecordError, FeedlineError, Location, printable
from feedline.dataset._chunk import INDEX, SLOT, Failure
from feedline.dataset._ragged import Indices
from feedline.dataset._threads import ThreadPool, helped_seconds


class Origin(Protocol):
    """The source that examples came from, or a join of several. It knows them by source index."""

    def locate(self, index: int) -> Location: ...

    def may_skip(self, index: int) -> bool:
        """Whether the example is passed over if it is damaged."""

    def lost(self) -> list[FeedlineError]:
        """Return the damage that was skipped while opening, which the length leaves out."""


class NoStorage(NamedTuple):
    """The origin of values that are stored nowhere. With a `noun`, errors give their number."""

    noun: str = ""

    def locate(self, index: int) -> Location:
        return Location(index_in_file=index if self.noun else None, noun=self.noun)

    def may_skip(self, index: int) -> bool:
        return False

    def lost(self) -> list[FeedlineError]:
        return []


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
            skipped = self.on_skip is not None and origin.may_skip(index)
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
