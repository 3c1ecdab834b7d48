"""Telling damage from a failure of storage, among the errors of a user's source or sequence."""

from __future__ import annotations

import errno
import functools
import os
import time
from typing import Any

from feedline._errors import FeedlineError, StorageError, is_machine_failure, printable

_CLOCK_TICK = 0.011  # The times of files come from a clock that may be this coarse.


class UserErrors:
    """Made when the data is opened, so that it can tell which files went missing afterwards."""

    def __init__(self, skips_errors: bool) -> None:
        self._skips_errors, self._opened = skips_errors, time.time_ns()
        # Either way, each change from here on has a later time than `_opened`.
        if skips_errors:
            time.sleep(_CLOCK_TICK)
        else:
            self._opened -= int(_CLOCK_TICK * 1e9)

    def judged(self, error: Exception) -> Exception:
        """Return a `StorageError` if storage or the machine is to blame, and else `error`."""
        failure = _system_error_behind(error)
        if failure is None or (isinstance(error, FeedlineError) and not error._skippable):
            return error
        if failure.errno in (errno.ENOENT, errno.ENOTDIR):
            if not self._has_vanished(failure.filename):
                return error
        elif not is_machine_failure(failure):
            return error
        # Code that catches the user's exception by its class must still catch it.
        if type(error).__module__ == "builtins" and error is failure:
            return _storage_error(type(error), error)
        return _storage_error(OSError, failure, error) if self._skips_errors else error

    def _has_vanished(self, filename: object) -> bool:
        """Whether a missing file may have been there on opening, judging by the folders above."""
        if not isinstance(filename, str | bytes | os.PathLike):
            return False
        folder = own = os.path.dirname(os.path.abspath(filename))
        while not os.path.isdir(folder) and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        try:
            if os.stat(folder).st_mtime_ns > self._opened:
                return True
            with os.scandir(folder) as entries:  # A lost mount leaves an empty folder.
                return folder != own and next(entries, None) is None
        except OSError:
            return True


def _system_error_behind(error: BaseException | None) -> OSError | None:
    """The error itself, or one that it was raised from, if that came from the system."""
    for _ in range(8):  # Causes can form a ring.
        if error is None or (
            isinstance(error, OSError) and (error.errno or is_machine_failure(error))
        ):
            return error
        error = error.__cause__
    return None


def _storage_error(kind: type, failure: Any, raised: Exception | None = None) -> Exception:
    raised = raised or failure
    text = raised.cause if isinstance(raised, FeedlineError) else str(raised)
    error = _rebuilt(kind, printable(f"{type(raised).__name__}: {text}"))
    for name in ("errno", "strerror", "filename"):
        setattr(error, name, getattr(failure, name))
    error.__cause__ = raised
    return error


def _rebuilt(kind: type, cause: str) -> Exception:
    return _class_for(kind)(cause)


@functools.cache
def _class_for(kind: type) -> type[Exception]:
    """A `StorageError` that is also a `kind` of `OSError`, and survives pickling."""

    def reduce(self: Any) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("errno", "strerror", "filename")}
        return _rebuilt, (kind, self.cause), state | vars(self)

    return type(
        "StorageError", (StorageError, kind), {"__reduce__": reduce, "__module__": "feedline"}
    )
