"""The bytes of numbered image files: on a disk, in a zip or behind URLs."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from feedline._buffers import hold
from feedline._errors import FeedlineError, ImageError, Location, StorageError, or_skip
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.formats.images._batch_reader import LARGEST_FILE, BatchReader
from feedline.formats.images._names import Names
from feedline.storage._background import BackgroundTasks, for_each
from feedline.storage._connection import Connection
from feedline.storage._file import File, changed_error, mode_of, system_error
from feedline.storage._remote import MissingError, Options, is_url, redact
from feedline.storage._zip import Members, read_member

_T = TypeVar("_T")
#: A file's size, and a function that fetches it.
_Request = tuple[int, Callable[[], bytes]]

_RESTORE = or_skip("Restore it")


def read_image_file(path: str) -> bytes:
    """Give all of a file's bytes. A failure to read is a `StorageError`, which is never skipped."""
    try:
        with open(path, "rb", buffering=0) as file:
            hold(_within_limit(os.fstat(file.fileno()).st_size))
            return file.read()
    except OSError as error:
        raise system_error(path, error.errno) from error


class ImageFiles(ABC):
    """Threads may share them, and they survive `fork` and pickling."""

    #: Whether they are remote, and the room that they take in the cache.
    fetches, copied_bytes = False, 0

    @abstractmethod
    def path(self, index: int) -> str:
        """What an error calls this file."""

    @abstractmethod
    def reader(self, indices: list[int]) -> Callable[[int], bytes]:
        """A function that takes a place in `indices`, and gives that file's bytes."""

    def read_at_once(self, indices: Indices, context: Context) -> tuple[Ragged, Sequence[int]]:
        """A column of these files, and the rows of it that are left for `reader`.

        Every file with a fault is among those, and so is a negative index.
        """
        return Ragged([b""] * len(indices)), range(len(indices))

    def prefetch(self, indices: Indices, tasks: BackgroundTasks) -> None:  # noqa: B027
        """Have `tasks` fetch these files into the cache, if that helps."""


class DiskFiles(ImageFiles):
    def __init__(self, root: str, names: Sequence[str], absent: Collection[str], why: str) -> None:
        """`absent` are the names that led to no file on opening, and `why` is their cause."""
        self._root, self._names, self._absent, self._why = root, Names(names), absent, why
        self._batches = BatchReader(root, self._names)

    def path(self, index: int) -> str:
        return os.path.join(self._root, self._names[index])

    def reader(self, indices: list[int]) -> Callable[[int], bytes]:
        return lambda row: self._read(indices[row])

    def read_at_once(self, indices: Indices, context: Context) -> tuple[Ragged, Sequence[int]]:
        return self._batches.read(indices, context)

    def _read(self, index: int) -> bytes:
        path = self.path(index)
        mode = mode_of(path)
        if self._names[index] in self._absent and not stat.S_ISREG(mode):
            raise ImageError(f"the file cannot be read: {self._why}.", _RESTORE)
        if stat.S_ISFIFO(mode):  # Opening it would wait for a writer.
            raise StorageError("this is not a regular file.", "", Location(path))
        return read_image_file(path)


class ZipFiles(ImageFiles):
    def __init__(self, file: File, names: Sequence[str], members: Members) -> None:
        self._file, self._names, self._members = file, Names(names), members
        self.fetches = file.needs_copy
        self.copied_bytes = int(members["span"].sum()) * file.needs_copy

    def path(self, index: int) -> str:
        return f"{self._file.name}/{self._names[index]}"

    def reader(self, indices: list[int]) -> Callable[[int], bytes]:
        def read(row: int) -> bytes:
            member = self._members[indices[row]]
            _within_limit(max(member["size"], member["packed"]))
            return read_member(self._file, member)

        return read

    def prefetch(self, indices: Indices, tasks: BackgroundTasks) -> None:
        members = self._members[indices]
        self._file.prefetch(members["offset"], members["span"], tasks)


class _FetchedFiles(ImageFiles):
    """Each file costs a request, so those of a batch are fetched on many threads."""

    fetches = True

    @abstractmethod
    def _request(self, index: int) -> _Request: ...

    def reader(self, indices: list[int]) -> Callable[[int], bytes]:
        def prepare(index: int) -> _Request:
            size, fetch = self._request(index)
            return _within_limit(size), fetch

        requests = for_each(lambda index, _: _outcome(partial(prepare, index)), indices)
        hold(sum(each[0] for each in requests if isinstance(each, tuple)))
        results = for_each(
            lambda each, _: _outcome(each[1]) if isinstance(each, tuple) else each, requests
        )

        def read(row: int) -> bytes:
            if isinstance(result := results[row], FeedlineError):
                raise result
            return result

        return read


class UrlFolderFiles(_FetchedFiles):
    def __init__(self, connection: Connection, paths: Sequence[str], sizes: Sequence[int]) -> None:
        """A size of -1 is one that the listing did not tell."""
        self._connection, self._paths, self._sizes = connection, Names(paths), np.array(sizes)

    def path(self, index: int) -> str:
        return self._connection.name(self._paths[index])

    def _request(self, index: int) -> _Request:
        return _whole_object(self._connection, self._paths[index], int(self._sizes[index]))


class UrlListFiles(_FetchedFiles):
    """They are not looked for on opening, so one that is not there is damage."""

    def __init__(self, urls: Sequence[str], options: Options) -> None:
        self._urls, self._options = Names(urls), options

    def path(self, index: int) -> str:
        return redact(self._urls[index])

    def _request(self, index: int) -> _Request:
        url = self._urls[index]
        connection = (
            Connection(url, self._options) if is_url(url) else Connection(f"file://{url}", {})
        )
        try:
            return _whole_object(connection, connection.path, -1)
        except MissingError:
            raise ImageError("the file cannot be read: there is no such file.", _RESTORE) from None


class FoundFiles(_FetchedFiles):
    """The remote files that a pattern matches."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files = files

    def path(self, index: int) -> str:
        return self._files[index].name

    def _request(self, index: int) -> _Request:
        file = self._files[index]
        return file.size, lambda: b"".join(file.stream())


def _whole_object(connection: Connection, path: str, listed: int) -> _Request:
    size = listed if listed >= 0 else connection.info(path).get("size")

    def request(system: Any) -> bytes:
        data = bytes(system.cat_file(path))
        if size in (None, len(data)) or (info := connection.info(path)).get("contentEncoding"):
            return data
        if info.get("size") != size:
            raise changed_error(connection.name(path))
        raise ConnectionError(f"{len(data):,} bytes came of {size:,}")

    return size or 0, partial(connection.ask, path, request)


def _outcome(task: Callable[[], _T]) -> _T | FeedlineError:
    try:
        return task()
    except FeedlineError as error:
        return error


def _within_limit(size: int) -> int:
    if size > LARGEST_FILE:
        raise ImageError("the file is past the limit of 2 GiB")
    return size
