"""A file for h5py to write to, on which writing never fails."""

from __future__ import annotations

import io
import os
from typing import Any


class DeferredErrorFile(io.RawIOBase):
    """Keeps the first error until `check` is called, and keeps later writes in memory.

    HDF5 cannot close a file after a failed write, and may then crash the process at exit.
    """

    def __init__(self, path: str) -> None:
        self._file = open(path, "w+b", buffering=0)  # noqa: SIM115
        self._position = self._size = 0
        self._error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        super().close()
        if hasattr(self, "_file"):
            self._file.close()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def write(self, data: Any) -> int:
        view, start = memoryview(data).cast("B"), self._position
        try:
            done = 0
            while done < len(view) and self._error is None:
                done += os.pwrite(self._file.fileno(), view[done:], start + done)
        except OSError as error:
            self._error = error.with_traceback(None)
        if self._error is not None:
            self._unwritten.append((start, bytes(view)))
        self._position += len(view)
        self._size = max(self._size, self._position)
        return len(view)

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        view[:] = os.pread(self._file.fileno(), len(view), start).ljust(len(view), b"\0")
        for at, data in self._unwritten:
            low, high = max(at, start), min(at + len(data), start + len(view))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        self._position += len(view)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        try:
            self._file.truncate(self._size)
        except OSError as error:
            self._error = self._error or error
        return self._size
