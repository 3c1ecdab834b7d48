"""`File`, through which formats read bytes wherever they are kept, and its local form."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from io import RawIOBase
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import Location, StorageError, is_machine_failure
from feedline._native import chunks
from feedline.storage._background import BackgroundTasks

Pieces = Generator[bytes, None, None]
Offsets = NDArray[np.int64]

_PIECE = 1 << 20
_SPOTS, _SPOT_BYTES = 8, 4096  # Each spot costs a seek in every file that is checked.


class File(ABC):
    """One version of a file. Reading raises a `StorageError` once the file has changed.

    Threads may share a `File`, and it survives `fork` and pickling.
    """

    #: The absolute path, or the URL without its credentials.
    name: str
    #: Whether the bytes must be copied to the cache before they can be read quickly.
    needs_copy: ClassVar[bool] = False
    #: The system's descriptor. It is set inside `opened`, unless the file needs a copy.
    descriptor: int | None = None

    def __repr__(self) -> str:
        return f"<File {self.name}>"

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def stored_size(self) -> int:
        """The size at the server, which differs for a file that is inflated as it arrives."""
        return self.size

    @property
    @abstractmethod
    def version(self) -> tuple[Any, ...]:
        """A value that differs after the file has been changed or touched."""

    @abstractmethod
    def cache_key(self) -> tuple[object, ...]:
        """What names this version's entries in the cache."""

    def latest(self) -> File:
        """The version that is there now. A remote file stays the one that was listed."""
        return self

    def opened(self) -> contextlib.AbstractContextManager[File]:
        """Like `latest`, and the result is held open for the length of the block."""
        return contextlib.nullcontext(self)

    @abstractmethod
    def sibling(self, name: str) -> File:
        """The file with this name in the same folder."""

    @abstractmethod
    def require_unchanged(self) -> None: ...

    @abstractmethod
    def read(self, start: int, stop: int) -> bytes:
        """These bytes, as far as the file goes. They bypass the cache, and are not checked."""

    def peek(self, start: int, stop: int) -> bytes:
        """Like `read`, for telling what a file is. A pipe gives nothing.

        So does a link that is broken, or that leads where the user may not go.
        """
        return self.read(start, stop)

    @abstractmethod
    def read_rows(self, offsets: Offsets, out: NDArray[np.uint8]) -> bool:
        """Fill the equal rows of `out` from these offsets. Says no if one is past the end."""

    def prefetch(self, starts: Offsets, sizes: Offsets | int, tasks: BackgroundTasks) -> None:  # noqa: B027
        """Have `tasks` fetch these ranges, which `read_rows` will soon be asked for."""

    @abstractmethod
    def path_or_object(self) -> str | RawIOBase:
        """What a library such as h5py can open: a path, or else a seekable file object."""

    @abstractmethod
    def stream(self, start: int = 0, lanes: int = 2, *, strict: bool = False) -> Pieces:
        """The bytes from `start` on, with up to `lanes` requests in flight.

        A change of the file raises at the end or earlier. With `strict`, it raises before the
        first piece of the new version, which may cost a request for each piece.
        """

    def shared_stream(self, at_once: int) -> Pieces:
        """A strict stream, through the cache if that helps and `at_once` such files fit there."""
        return self.stream(strict=True)

    def discard_copy(self) -> None:  # noqa: B027
        """Make the next `shared_stream` read the original, because the copy may be damaged."""


class LocalVersion(NamedTuple):
    """A local file's size, and the times of the last changes to its bytes and to its inode."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> LocalVersion:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class LocalFile(File):
    """A file on a mounted disk. Its version is fixed when it is first needed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self._version: LocalVersion | None = None
        self._inode: tuple[int, int] | None = None
        self._sample: int | None = None

    @property
    def size(self) -> int:
        return self.version.size

    @property
    def version(self) -> LocalVersion:
        if self._version is None:
            try:
                self._version = LocalVersion.of(os.stat(self.name))
            except OSError as error:
                raise system_error(self.name, error.errno) from error
        return self._version

    def cache_key(self) -> tuple[object, ...]:
        # The last bytes are often a checksum, which tells apart files that a coarse clock does not.
        size = (version := self.version).size
        return self.name, *version, self.read(max(0, size - 8), size)

    def latest(self) -> File:
        return LocalFile(self.name)

    @contextlib.contextmanager
    def opened(self) -> Iterator[File]:
        file = LocalFile(self.name)
        with file._open() as file.descriptor:
            try:
                yield file
            finally:
                file.descriptor = None

    def sibling(self, name: str) -> File:
        return LocalFile(os.path.join(os.path.dirname(self.name), name))

    def require_unchanged(self) -> None:
        try:
            if self.descriptor is None:
                self._compare_closely(os.stat(self.name))
            else:
                self._compare(os.fstat(self.descriptor))
        except OSError as error:
            raise system_error(self.name, error.errno) from error

    def read(self, start: int, stop: int) -> bytes:
        with self._open() as fd:
            return os.pread(fd, max(0, min(stop, self.size) - start), start)

    def peek(self, start: int, stop: int) -> bytes:
        try:
            return self.latest().read(start, stop) if is_file(self.name) else b""
        except StorageError as error:
            if isinstance(error.__cause__, PermissionError) and os.path.islink(self.name):
                return b""
            raise

    def read_rows(self, offsets: Offsets, out: NDArray[np.uint8]) -> bool:
        try:
            fd = os.open(self.name, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would wait for a writer.
            try:
                status = chunks.read_rows(fd, offsets, out)
                self._compare_closely(os.fstat(fd))
            finally:
                os.close(fd)
        except OSError as error:
            raise system_error(self.name, error.errno) from error
        if status > 0:
            raise system_error(self.name, status)
        return status == 0

    def path_or_object(self) -> str:
        if not is_file(self.name):  # A library would wait for ever on a pipe.
            self.read(0, 0)  # This raises, and names the cause.
        return self.name

    def stream(self, start: int = 0, lanes: int = 2, *, strict: bool = False) -> Pieces:
        with self._open() as fd:
            while True:
                piece = os.pread(fd, _PIECE, start)
                self._compare(os.fstat(fd))
                if not piece:
                    return
                start += len(piece)
                yield piece

    @contextlib.contextmanager
    def _open(self) -> Iterator[int]:
        try:
            if self.descriptor is not None:
                yield self.descriptor
                return
            fd = os.open(self.name, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would wait for a writer.
            try:
                if not stat.S_ISREG((status := os.fstat(fd)).st_mode):
                    remedy = "It is read by position: save the data to a file first."
                    raise StorageError("this is not a regular file.", remedy, Location(self.name))
                self._version = self._version or LocalVersion.of(status)
                yield fd
            finally:
                os.close(fd)
        except OSError as error:
            raise system_error(self.name, error.errno) from error

    def _compare(self, status: os.stat_result) -> None:
        known = self._version = self._version or LocalVersion.of(status)
        if status.st_size != known.size or status.st_mtime_ns != known.modified:
            raise changed_error(self.name)

    def _compare_closely(self, status: os.stat_result) -> None:
        """`cp -p` and `rsync -t` keep a file's time, but change its inode.

        So do `chmod`, a new link and another machine. A sample of the bytes then decides.
        """
        self._compare(status)
        if (inode := (status.st_ino, status.st_ctime_ns)) != self._inode:
            sample, last = 0, max(0, status.st_size - _SPOT_BYTES)
            with self._open() as fd:
                for start in sorted({last * n // (_SPOTS - 1) for n in range(_SPOTS)}):
                    sample = zlib.crc32(os.pread(fd, _SPOT_BYTES, start), sample)
            if self._sample not in (None, sample):
                raise changed_error(self.name)
            self._sample, self._inode = sample, inode


def is_file(path: str) -> bool:
    """Like `os.path.isfile`, but it raises if the system cannot say."""
    return stat.S_ISREG(mode_of(path))


def mode_of(path: str) -> int:
    """The type and rights of what a path leads to, or 0 for nothing. Raises if that is unknown."""
    try:
        return os.stat(path).st_mode
    except ValueError:  # No name holds a null character.
        return 0
    except OSError as error:
        if is_machine_failure(error):
            raise system_error(path, error.errno) from error
        return 0


def changed_error(path: str) -> StorageError:
    return StorageError(
        "something has changed or replaced the file since it was opened.",
        "Let whatever is writing it finish, then open the dataset again.",
        Location(path),
    )


def system_error(path: str, number: int | None) -> StorageError:
    """The error for an errno from reading a file. Native code gives 0 for a file that changed."""
    if number in (0, errno.ENODATA):
        return changed_error(path)
    number = number or errno.EIO
    remedy = "Raise the limit with `ulimit -n`." if number == errno.EMFILE else ""
    return StorageError(f"it cannot be read: {os.strerror(number)}.", remedy, Location(path))
