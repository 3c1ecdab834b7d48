"""Errors and warnings: their classes, their place in the data, and pieces of their messages."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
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


def warn(text: str, path: str = "", stacklevel: int = 2) -> None:
    """Give a `FeedlineWarning`, about the file at `path` if there is one."""
    warnings.warn(f"{printable(path)}: {text}" if path else text, FeedlineWarning, stacklevel + 1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def first_few(items: Sequence[object], most: int) -> str:
    """Up to `most` of the user's names, and an ellipsis if there are more."""
    return printable(", ".join(map(str, items[:most])) + ", ..." * (len(items) > most))


class Remedy(str):
    """Advice that names Python's arguments, with its wording for the command line beside it."""

    with_options: str

    def __new__(cls, text: str, with_options: str = "") -> Self:
        remedy = super().__new__(cls, text)
        remedy.with_options = with_options or text
        return remedy

    def __add__(self, more: str) -> Remedy:
        return Remedy(f"{self}{more}", self.with_options + for_command_line(more))

    def __radd__(self, before: str) -> Remedy:
        return Remedy(before) + self


def naming(template: str, argument: str, option: str) -> Remedy:
    """A remedy whose `{}` is `argument` in Python and `option` on the command line."""
    return Remedy(template.format(argument), template.format(option))


def or_skip(remedy: str, purpose: str = "read past it") -> Remedy:
    """What to do about damage, and how to go on without doing it."""
    return naming(f"{remedy}, or pass {{}} to {purpose}.", 'on_error="skip"', "--skip-damaged")


def for_command_line(remedy: str) -> str:
    return remedy.with_options if isinstance(remedy, Remedy) else remedy


VERIFY_OR_SKIP = or_skip("Run `feedline verify` to list all damage")
RENAME_OR_OVERWRITE = naming("Choose another name, or pass {}.", "overwrite=True", "--overwrite")
ONE_DATASET_EACH = naming("If each dataset is one example, use {}.", "read_hdf5_group", "--group")
