"""An HDF5 file, read by offset or through h5py, that must stay as it was when first opened."""

from __future__ import annotations

import errno
import itertools
import os
import threading
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from feedline._errors import Location, StorageError, printable
from feedline._native import chunks
from feedline.dataset._ragged import Indices
from feedline.storage._formats import HEAD, seems_to_be

#: What h5py raises for a structure that is damaged.
H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OPEN_FILES = 32
_OPEN_DATASETS = 64
_SPOTS, _SPOT_BYTES = 8, 4096  # each is a seek, for every file that is opened

# h5py runs one call at a time anyway. Holding our lock over a fork keeps our threads out of it.
_lock = threading.RLock()
os.register_at_fork(
    before=lambda: _lock.acquire(),
    after_in_parent=lambda: _lock.release(),
    after_in_child=lambda: globals().update(_lock=threading.RLock()),
)
_handles: OrderedDict[int, tuple[h5py.File, dict[str, h5py.Dataset]]] = OrderedDict()
_tokens = itertools.count()


class DamagedFile(StorageError):
    """The whole file is unreadable, through no mistake of the user's."""


def is_hdf5(path: str) -> bool:
    """Whether the file has HDF5's signature, at its start or after a user block."""
    try:
        with open(path, "rb", buffering=0) as file:
            for offset in (0, *(512 << n for n in range(24))):
                if (found := os.pread(file.fileno(), 8, offset)) in (SIGNATURE, b""):
                    return found == SIGNATURE
    except OSError:
        pass
    return False


def _sample(path: str, size: int) -> int:
    """A checksum of some spots, from the file's start to its end."""
    checksum, last = 0, max(0, size - _SPOT_BYTES)
    with open(path, "rb", buffering=0) as file:
        for start in sorted({last * n // (_SPOTS - 1) for n in range(_SPOTS)}):
            checksum = zlib.crc32(os.pread(file.fileno(), _SPOT_BYTES, start), checksum)
    return checksum


class File:
    """Holds no descriptor between reads by offset, so it survives fork and pickling."""

    remote = False

    def __init__(self, path: str) -> None:
        self.path = path
        self._stamp: tuple[int, int] | None = None
        self._inode: tuple[int, int] | None = None  # its number, and when it last changed
        self._content: int | None = None
        self._token: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_token": None}

    @contextmanager
    def opened(self) -> Iterator[h5py.File]:
        """The file in h5py, for a look at its structure. It is closed again afterwards."""
        with _lock, self._open() as handle:
            try:
                yield handle
            except H5PY_ERRORS as error:
                self.check()
                raise self._damage(f"its structure is damaged: {printable(str(error))}.") from error

    @contextmanager
    def dataset(self, name: str) -> Iterator[h5py.Dataset]:
        """A dataset in h5py, from a file that is kept open for the next read."""
        with _lock:
            self.check()
            if self._token is None:
                self._token = next(_tokens)
                weakref.finalize(self, _handles.pop, self._token, None)
            if self._token not in _handles:
                _handles[self._token] = self._open(), {}
                while len(_handles) > _OPEN_FILES:
                    _handles.popitem(last=False)  # h5py closes what nothing refers to
            _handles.move_to_end(self._token)
            handle, datasets = _handles[self._token]
            if name not in datasets:
                if len(datasets) >= _OPEN_DATASETS:
                    datasets.clear()
                datasets[name] = handle[name]
            try:
                yield datasets[name]
            finally:
                self.check()  # past the end of a file that shrank, HDF5 reads zeros

    def read(self, offsets: Indices, out: NDArray[np.uint8]) -> None:
        """Fill the equal rows of `out` from these offsets, outside any lock."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                status = chunks.read_rows(descriptor, offsets, out)
                self._compare(os.fstat(descriptor))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise self._unreadable(error.errno or errno.EIO) from error
        if status > 0:
            raise self._unreadable(status)
        if status < 0:
            raise self._damage("its structure is damaged: a dataset lies past the end of the file.")

    def peek(self, start: int, size: int) -> bytes:
        """A few bytes that will not be wanted again."""
        out = np.empty(min(size, self.size - start), np.uint8)
        self.read(np.array([start], np.int64), out)
        return out.tobytes()

    def anticipate(self, starts: Indices, sizes: Indices | int) -> None:
        """These ranges will be read soon."""

    def check(self) -> None:
        try:
            self._compare(os.stat(self.path))
        except OSError as error:
            raise self._unreadable(error.errno or errno.EIO) from error

    @property
    def size(self) -> int:
        return self._stamp[0] if self._stamp else 0

    def _compare(self, status: os.stat_result) -> None:
        stamp = status.st_size, status.st_mtime_ns
        self._stamp = self._stamp or stamp
        if stamp != self._stamp or not self._seems_the_same(status):
            raise self._error(
                "the file was changed or replaced while in use.", "Make the dataset again."
            )

    def _seems_the_same(self, status: os.stat_result) -> bool:
        """`cp -p` and `rsync -t` keep a file's time, but not its inode's.

        Nor do `chmod`, a new link or another machine, so then a sample of the bytes decides.
        """
        inode = status.st_ino, status.st_ctime_ns
        if inode != self._inode:
            content = _sample(self.path, status.st_size)
            if self._content not in (None, content):
                return False
            self._content, self._inode = content, inode
        return True

    def _open(self) -> h5py.File:
        try:
            try:
                handle = h5py.File(self.path, "r")
            except OSError as error:
                # Some mounts have no locks; and one process must open a file in one way.
                lockless = error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
                if not lockless and "locking" not in str(error):
                    raise
                handle = h5py.File(self.path, "r", locking=False)
        except OSError as error:
            if self._stamp:
                self.check()
            raise self._refusal(error) from error
        if handle.mode != "r":
            handle.flush()  # this process is writing it, and may hold rows back
        self.check()
        return handle

    def _refusal(self, error: OSError) -> StorageError:
        if error.errno == errno.EAGAIN or "already open for write" in str(error):
            return self._error(
                "it is open for writing, or its writer did not close it.",
                "Close the writer. If there is none, run `h5clear -s` on the file.",
            )
        if error.errno:
            return self._unreadable(error.errno)
        if self._has_signature():
            cut = "truncated" in str(error)
            return self._damage(
                "the file is truncated." if cut else f"it is damaged: {printable(str(error))}."
            )
        if not (start := self._start()):
            return self._damage("the file is empty.")
        if guess := seems_to_be(start):
            return self._error(f"this is not an HDF5 file: it seems to be {guess[0]}.", guess[1])
        return self._error("this is not an HDF5 file.")

    def _has_signature(self) -> bool:
        return is_hdf5(self.path)

    def _start(self) -> bytes:
        with suppress(OSError), open(self.path, "rb") as file:
            return file.read(HEAD)
        return b""

    def _damage(self, cause: str) -> StorageError:
        return DamagedFile(cause, "Copy or download it again.", Location(self.path))

    def _unreadable(self, code: int) -> StorageError:
        return self._error(f"cannot be read: {os.strerror(code)}.")

    def _error(self, cause: str, remedy: str = "") -> StorageError:
        return StorageError(cause, remedy, Location(self.path))
