"""Errors and warnings: their classes, their place in the data, and pieces of their messages."""

from __future__ import annotations

import errno
import logging
import warnings
from collections.abc import Collection, Sequence
from typing import ClassVar, NamedTuple, Self

_CURES = ("verify", "skip")


class Location(NamedTuple):
    """Where an example is stored."""

    path: str | None = None
    index_in_file: int | None = None
    offset: int | None = None
    name: str | None = None  # what the user knows it by, such as a stored file name
    noun: str = "record"
    #: Which of `feedline verify` and `on_error="skip"` the user could turn to for this data.
    cures: tuple[str, ...] = _CURES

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
    """The base class of the errors that data can cause.

    Its message gives the place, the cause and the remedy. It survives pickling.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> try:
        ...     fl.read_tfrecord("absent.tfrecord")
        ... except fl.FeedlineError as error:
        ...     print(type(error).__name__, error.path.endswith("absent.tfrecord"))
        StorageError True
    """

    # Whether on_error="skip" may pass over it: true of damage, not of the user's mistakes.
    _skippable: ClassVar[bool] = False

    def __init__(self, cause: str, remedy: str = "", _location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        # Without a place the error is not a reader's, until a pass says so through `_offer`.
        self.remedy = _offering(remedy, _location.cures if _location else ())
        self._location = _location

    @property
    def path(self) -> str | None:
        """The path or URL of the file, or None if there is no file."""
        return self._location.path if self._location else None

    @property
    def index(self) -> int | None:
        """The position of the record or row within its file, or None."""
        return self._location.index_in_file if self._location else None

    @property
    def offset(self) -> int | None:
        """The record's byte offset, or None. In a compressed shard, it counts inflated bytes."""
        return self._location.offset if self._location else None

    def _at(self, location: Location) -> Self:
        """Give the error a place, unless it has one."""
        self._location = self._location or location
        return self

    def _offer(self, cures: Collection[str]) -> Self:
        """Keep the remedy to those of "verify" and "skip" that work where it will be read."""
        self.remedy = _offering(self.remedy, cures)
        return self

    def __str__(self) -> str:
        message = ": ".join(filter(None, [str(self._location or ""), self.cause]))
        return f"{message}\n{self.remedy}" if self.remedy else message


def log_skip(error: FeedlineError) -> None:
    logging.getLogger("feedline").warning("skipped %s", str(error).partition("\n")[0])


class CorruptRecordError(FeedlineError):
    """Stored bytes are damaged or cut short. `on_error="skip"` leaves such an example out.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> from pathlib import Path
        >>> (path,) = fl.write_tfrecord([{"x": b"one"}, {"x": b"two"}], "data", shards=1).paths
        >>> _ = Path(path).write_bytes(Path(path).read_bytes().replace(b"two", b"twx"))
        >>> try:
        ...     list(fl.read_records(path))
        ... except fl.CorruptRecordError as error:
        ...     print(error.index)
        1
    """

    _skippable = True


class FeatureError(FeedlineError):
    """A column is missing, or a value has another type or shape than was asked for.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> try:
        ...     fl.from_arrays({"label": [0, 1]}).select("lable")
        ... except fl.FeatureError as error:
        ...     print(error)
        select needs the key 'lable'.
        The keys present: 'label'. Did you mean 'label'?
    """


class IncompleteExampleError(FeatureError):
    """One example lacks a value that the others have, or has one that cannot be used."""

    _skippable = True


class ImageError(FeedlineError):
    """An image cannot be decoded, or is larger than the limits allow.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> data = fl.from_arrays({"image/encoded": [b"not an image"]})
        >>> try:
        ...     list(data.map(fl.image.Decode()))
        ... except fl.ImageError as error:
        ...     print(error.index)
        0
    """

    _skippable = True


class StorageError(FeedlineError):
    """A file is missing, is of another format, changed while in use, or cannot be read or written.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> try:
        ...     fl.read_tfrecord("absent.tfrecord")
        ... except fl.StorageError as error:
        ...     print(error.path.endswith("absent.tfrecord"))
        True
    """


class CheckpointError(FeedlineError, ValueError):
    """A saved state is damaged, or does not fit the pipeline that loads it.

    Args:
        cause: What went wrong.
        remedy: What the user can do about it.

    Example:
        >>> data = fl.from_arrays({"x": np.arange(6)})
        >>> state = iter(data.shuffle(seed=0)).state_dict()
        >>> try:
        ...     iter(data.shuffle(seed=1)).load_state_dict(state)
        ... except fl.CheckpointError as error:
        ...     print("seed" in error.cause)
        True
    """


class FeedlineWarning(UserWarning):
    """The work goes on, but perhaps not as you meant. The message says what to change.

    Example:
        >>> import warnings
        >>> _ = fl.write_tfrecord([{"x": n} for n in range(6)], "data", shards=3)
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     data = fl.read_tfrecord("data-0000[01]-*")  # the glob lacks the third shard
        >>> caught[0].category
        <class 'feedline.FeedlineWarning'>
    """


# Tracebacks and pickles give the names that users import.
for _public in (FeedlineError, *FeedlineError.__subclasses__(), FeedlineWarning):
    _public.__module__ = "feedline"


# What the system gives for a wrong name or offset, which damaged data can supply.
_OF_THE_DATA = (
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EINVAL, errno.EOVERFLOW),
)


def is_machine_failure(error: BaseException) -> bool:
    """Whether the system failed or refused, which says nothing of the data and may pass."""
    number = error.errno if isinstance(error, OSError) else None
    return isinstance(error, MemoryError | ConnectionError | TimeoutError) or (
        number in errno.errorcode and number not in _OF_THE_DATA
    )


def warn(text: str, path: str = "", stacklevel: int = 2) -> None:
    """Give a `FeedlineWarning`, about the file at `path` if there is one."""
    # A sum keeps the wording that a `Remedy` has for the command line.
    warnings.warn(f"{printable(path)}: " + text if path else text, FeedlineWarning, stacklevel + 1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def first_few(items: Sequence[object], most: int) -> str:
    """Up to `most` of the user's names, and an ellipsis if there are more."""
    return printable(", ".join(map(str, items[:most])) + ", ..." * (len(items) > most))


class _Advice(NamedTuple):
    """One piece of a remedy."""

    text: str
    with_options: str
    #: What takes its place where `feedline verify` cannot be run on the data.
    without_verify: str = ""
    #: What skipping would do, as in "read past it". With this, the piece is a whole sentence.
    skip_to: str = ""

    def worded(self, cures: Collection[str], as_options: bool) -> str:
        text = self.with_options if as_options else self.text
        if self.without_verify and "verify" not in cures:
            text = self.without_verify
        if not self.skip_to:
            return text
        skip = "--skip-damaged" if as_options else 'on_error="skip"'
        return f"{text}, or pass {skip} to {self.skip_to}." if "skip" in cures else f"{text}."


class Remedy(str):
    """Advice that names Python's arguments, and can be worded anew for another reader."""

    pieces: tuple[_Advice, ...]
    cures: Collection[str]

    def __new__(cls, text: str, with_options: str = "") -> Self:
        """`with_options` is the wording for the command line."""
        remedy = super().__new__(cls, text)
        remedy.pieces, remedy.cures = (_Advice(text, with_options or text),), _CURES
        return remedy

    @classmethod
    def of(cls, *pieces: _Advice, cures: Collection[str] = _CURES) -> Self:
        remedy = cls("".join(piece.worded(cures, as_options=False) for piece in pieces))
        remedy.pieces, remedy.cures = pieces, cures
        return remedy

    def __add__(self, more: str) -> Remedy:
        more = more if isinstance(more, Remedy) else Remedy(more)
        return Remedy.of(*self.pieces, *more.pieces, cures={*self.cures} & {*more.cures})

    def __radd__(self, before: str) -> Remedy:
        return Remedy(before) + self


def naming(template: str, argument: str, option: str) -> Remedy:
    """A remedy whose `{}` is `argument` in Python and `option` on the command line."""
    return Remedy(template.format(argument), template.format(option))


def or_skip(remedy: str, purpose: str = "read past it", *, without_verify: str = "") -> Remedy:
    """What to do about damage, and how to go on without doing it."""
    return Remedy.of(_Advice(remedy, remedy, without_verify, purpose))


def for_command_line(remedy: str, offers_skip: bool = False) -> str:
    """The remedy's wording for a command. With `offers_skip`, it could take --skip-damaged."""
    if not isinstance(remedy, Remedy):
        return remedy
    cures = [cure for cure in remedy.cures if offers_skip or cure != "skip"]
    return "".join(piece.worded(cures, as_options=True) for piece in remedy.pieces)


def _offering(remedy: str, cures: Collection[str]) -> str:
    return Remedy.of(*remedy.pieces, cures=cures) if isinstance(remedy, Remedy) else remedy


VERIFY_OR_SKIP = or_skip(
    "Run `feedline verify` to list all damage", without_verify="Restore the data"
)
RENAME_OR_OVERWRITE = naming("Choose another name, or pass {}.", "overwrite=True", "--overwrite")
WINDOW_OR_CACHE = naming("Pass {}, or raise FEEDLINE_CACHE_SIZE.", "window= to shuffle", "--window")
ADD_WINDOW_OR_CACHE = naming(
    "Pass {}, or raise FEEDLINE_CACHE_SIZE.",
    "window= to shuffle, as in shuffle(seed, window=10_000)",
    "--window 10000",
)
ONE_DATASET_EACH = naming("If each dataset is one example, use {}.", "read_hdf5_group", "--group")
