"""The errors that data can cause, and where in the data they lie."""

from __future__ import annotations

import logging
from typing import ClassVar, NamedTuple, Self


class Location(NamedTuple):
    """Where an example is stored."""

    path: str | None = None
    index_in_file: int | None = None
    offset: int | None = None
    name: str | None = None  # what the user knows it by, such as a stored file name
    noun: str = "record"

    def __str__(self) -> str:
        place = "" if self.index_in_file is None else f"{self.noun} {self.index_in_file}"
        if self.offset is not None:
            place += f" at byte {self.offset:,}"
        if self.name is not None:
            place += f" ({printable(self.name)})"
        return ": ".join(filter(None, [printable(self.path or ""), place.strip()]))


def printable(text: str) -> str:
    """The user's text with control characters escaped, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class FeedlineError(Exception):
    """Data that cannot be read or written. The message gives the place, cause and remedy."""

    # Whether on_error="skip" may pass over it: true of damage, not of the user's mistakes.
    _skippable: ClassVar[bool] = False

    def __init__(self, cause: str, remedy: str = "", _location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self._location = _location

    @property
    def path(self) -> str | None:
        """The file, if there is one."""
        return self._location.path if self._location else None

    @property
    def index(self) -> int | None:
        """The position of the record or row within its file."""
        return self._location.index_in_file if self._location else None

    @property
    def offset(self) -> int | None:
        """The record's byte offset; in a compressed shard, after inflating."""
        return self._location.offset if self._location else None

    def _at(self, location: Location) -> Self:
        """Give the error a place, unless it has one."""
        self._location = self._location or location
        return self

    def __str__(self) -> str:
        message = ": ".join(filter(None, [str(self._location or ""), self.cause]))
        return f"{message}\n{self.remedy}" if self.remedy else message


def log_skip(error: FeedlineError) -> None:
    logging.getLogger("feedline").warning("skipped %s", str(error).partition("\n")[0])


class CorruptRecordError(FeedlineError):
    """Stored bytes are damaged or cut short."""

    _skippable = True


class FeatureError(FeedlineError):
    """A key is missing, or a value has another type or shape than was asked for."""


class ImageError(FeedlineError):
    """An image cannot be decoded, or is past the limits."""

    _skippable = True


class StorageError(FeedlineError):
    """A file is missing, of another format, changed while in use, or cannot be read or written."""


class CheckpointError(FeedlineError, ValueError):
    """A state that is damaged, or belongs to another dataset."""


class FeedlineWarning(UserWarning):
    """The work goes on, but perhaps not as the user meant."""


# Tracebacks and pickles give the names that users import.
for _public in (FeedlineError, *FeedlineError.__subclasses__(), FeedlineWarning):
    _public.__module__ = "feedline"
