"""An HDF5 file, read by offset or through h5py, that must stay as it was when first opened."""

from __future__ import annotations

import errno
import itertools
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from feedline._errors import Location, StorageError, is_machine_failure, printable
from feedline._native import chunks
from feedline._threading import FREE_THREADED
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._detect import is_hdf5
from feedline.storage._file import File, system_error
from feedline.storage._file_types import HEAD, seems_to_be

#: What h5py raises for damage, and for the failures that `failure_in` picks out.
H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)

#: A file's `st_size`, `st_ino`, `st_mtime_ns` and `st_ctime_ns` after a native read, modulo 2**64.
Stamp = list[int]

_ERRNO = re.compile(r"errno = ([0-9]+), error message")
_NOT_DAMAGE = re.compile(
    r"memory allocation failed|(can't|could not|unable to) allocate|external raw data file"
    r"|required filter|can't (open directory|find plugin)",
    re.IGNORECASE,
)
_OPEN_FILES = 32
_OPEN_DATASETS = 64

# h5py runs one call at a time anyway. Holding our lock over a fork keeps our threads out of it.
_lock = threading.RLock()
os.register_at_fork(
    before=lambda: _lock.acquire(),
    after_in_parent=lambda: _lock.release(),
    after_in_child=lambda: globals().update(_lock=threading.RLock()),
)
# In order of use. Finalisers remove entries without the lock, which an OrderedDict does not allow.
_handles: dict[int, tuple[h5py.File, dict[str, h5py.Dataset]]] = {}
_tokens = itertools.count()


class DamagedFile(StorageError):
    """The whole file is unreadable. Reports of skips give this class's name, so it must stay."""


class ForeignFile(StorageError):
    """The file is of another format."""


def failure_in(error: BaseException, path: str) -> StorageError | None:
    """The error to raise if h5py's comes of storage, memory or a missing filter, not of damage."""
    match = _ERRNO.search(text := str(error))
    number = int(match[1]) if match else getattr(error, "errno", None)
    if is_machine_failure(OSError(number, "")):
        return system_error(path, number)
    if _NOT_DAMAGE.search(text):
        return StorageError(f"it cannot be read: {printable(text)}.", "", Location(path))
    return None


class Hdf5File:
    """Reads a `File` as HDF5. Threads may share it, and it survives `fork` and pickling."""

    def __init__(self, file: File) -> None:
        self.stored = file.latest()
        self.path = self.stored.name
        #: What native code opens; None for a file that needs a copy.
        self.local_path = None if self.stored.needs_copy else os.fsencode(self.path)
        self._stamp: Stamp | None = None
        self._was_opened = False
        self._token: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_token": None}

    @contextmanager
    def opened(self) -> Iterator[h5py.File]:
        """The file in h5py, for a look at its structure. It is closed again afterwards."""
        with _lock, self._open() as handle:
            try:
                with self._noticing_failures():
                    yield handle
            except H5PY_ERRORS as error:
                self.check()
                raise self._damage(f"its structure is damaged: {printable(str(error))}.") from error

    @contextmanager
    def dataset(self, name: str, closes: Callable[[], bool] = bool) -> Iterator[h5py.Dataset]:
        """A dataset in h5py. It stays open for the next read, unless `closes` says so afterwards.

        What h5py raises in the block comes out as it is only if it means damage.
        """
        with _lock, self._noticing_failures():
            self.check()
            if self._token is None:
                self._token = next(_tokens)
                weakref.finalize(self, _handles.pop, self._token, None)
            opened = _handles.pop(self._token, None) or (self._open(), {})
            handle, datasets = _handles[self._token] = opened
            for oldest in list(_handles)[:-_OPEN_FILES]:
                # h5py closes what nothing refers to, but without a GIL only once its opener runs.
                if (evicted := _handles.pop(oldest, None)) and FREE_THREADED:
                    evicted[0].close()
            if name not in datasets:
                if len(datasets) >= _OPEN_DATASETS:
                    datasets.clear()
                datasets[name] = self._reopened(handle, name)
            try:
                yield datasets[name]
            finally:
                # HDF5 2.0 crashes on such a dataset once another handle that had it open is closed.
                if ((dtype := datasets[name].dtype).names and dtype.hasobject) or closes():
                    datasets.pop(name).id.close()
                self.check()  # past the end of a file that shrank, HDF5 reads zeros

    def read(self, offsets: Indices, out: NDArray[np.uint8]) -> None:
        """Fill the equal rows of `out` from these offsets, outside any lock."""
        # The native call releases the GIL once. If it fails, `read_rows` reads again to name the
        # cause.
        path = self.local_path
        if path and self.is_as_opened(chunks.read_rows_at(path, offsets, out)):
            return
        if not self.stored.read_rows(offsets, out):
            raise self._damage("its structure is damaged: a dataset lies past the end of the file.")

    def check(self) -> None:
        """Raise if the file has changed. A copy's blocks are checked as they are fetched."""
        if not self.stored.needs_copy:
            self.stored.require_unchanged()

    def is_as_opened(self, stamp: Stamp | None) -> bool:
        """Whether what native code has read came from this version of the file.

        It raises if the file has changed, and says no if that is not known.
        """
        if stamp is not None and stamp != self._stamp:
            try:
                now = os.stat(self.path)
            except OSError:
                return False
            self.check()
            fields = now.st_size, now.st_ino, now.st_mtime_ns, now.st_ctime_ns
            self._stamp = [field % (1 << 64) for field in fields]
        return stamp is not None and stamp == self._stamp

    @contextmanager
    def _noticing_failures(self) -> Iterator[None]:
        try:
            try:
                yield
            except H5PY_ERRORS as error:
                if failure := failure_in(error, self.path):
                    raise failure from error
                raise
        except StorageError as error:
            # HDF5 takes the buffer of a failed read for filled, and handles of one file share it.
            if not isinstance(error, DamagedFile | ForeignFile):
                _close_all()
            raise

    def _reopened(self, handle: h5py.File, name: str) -> h5py.Dataset:
        """A dataset that opened once is not damaged now: a linked file may have gone."""
        try:
            return handle[name]
        except H5PY_ERRORS as error:
            self.stored.read(0, 1)  # HDF5 does not say if it has run out of descriptors.
            cause = f"{name!r} can no longer be opened: {printable(str(error))}."
            raise failure_in(error, self.path) or self._error(cause) from error

    def _open(self) -> h5py.File:
        try:
            try:
                handle = h5py.File(self.stored.path_or_object(), "r")
            except OSError as error:
                # Some mounts have no locks; and one process must open a file in one way.
                lockless = error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
                if not lockless and "locking" not in str(error):
                    raise
                handle = h5py.File(self.stored.path_or_object(), "r", locking=False)
        except OSError as error:
            if self._was_opened:
                self.check()
            raise self._refusal(error) from error
        if handle.mode != "r":
            handle.flush()  # this process is writing it, and may hold rows back
        self.check()
        self._was_opened = True
        return handle

    def _refusal(self, error: OSError) -> StorageError:
        if error.errno == errno.EAGAIN or "already open for write" in str(error):
            return self._error(
                "it is open for writing, or its writer did not close it.",
                "Close the writer. If there is none, run `h5clear -s` on the file.",
            )
        if error.errno:
            return system_error(self.path, error.errno)
        if failure := failure_in(error, self.path):
            return failure
        start = self.stored.read(0, HEAD)
        if is_hdf5(self.stored):
            cut = "truncated" in str(error)
            return self._damage(
                "the file is truncated." if cut else f"it is damaged: {printable(str(error))}."
            )
        if not start:
            return self._damage("the file is empty.")
        if guess := seems_to_be(start):
            cause = f"this is not an HDF5 file: it seems to be {guess[0]}."
            return ForeignFile(cause, guess[1], Location(self.path))
        return ForeignFile("this is not an HDF5 file.", "", Location(self.path))

    def _damage(self, cause: str) -> StorageError:
        return DamagedFile(cause, "Copy or download it again.", Location(self.path))

    def _error(self, cause: str, remedy: str = "") -> StorageError:
        return StorageError(cause, remedy, Location(self.path))


def _close_all() -> None:
    with suppress(KeyError):
        while True:
            _handles.popitem()[1][0].close()
