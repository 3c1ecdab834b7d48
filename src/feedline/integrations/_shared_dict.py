"""A small dict that a process shares with its children."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import reduction
from typing import Any

from feedline._errors import StorageError

_SIZE_BYTES = 8


class SharedDict:
    """JSON in a file with no name, so that a killed process leaves no lock held and no litter.

    Children get it through `fork`, or pickled among the arguments of a new process. Where no such
    file can be made, the dict works in its own process only.
    """

    def __init__(self, handle: Any = None, problem: str = "") -> None:
        self._descriptor: int | None = None if handle is None else handle.detach()
        self._problem = problem  # why there is no file
        self._unshared: dict[int, bytes] = {}  # the JSON, by the process that may use it
        if handle is None and not problem:
            try:
                self._descriptor = _lockable_file()
            except OSError as error:
                self._problem, self._unshared = str(error), {os.getpid(): b"{}"}
        # The file's lock keeps out other processes only. A child may inherit a held thread lock.
        self._thread_locks: dict[int, threading.Lock] = {}
        if self._descriptor is not None:
            weakref.finalize(self, os.close, self._descriptor).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        handle = None if self._descriptor is None else reduction.DupFd(self._descriptor)
        return SharedDict, (handle, self._problem)

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """The dict, empty at first, which nobody else can see until the block ends."""
        process, file = os.getpid(), self._descriptor
        with self._thread_locks.setdefault(process, threading.Lock()):
            if file is None:
                if process not in self._unshared:
                    raise _no_file(self._problem)
                yield (record := json.loads(self._unshared[process]))
                self._unshared[process] = json.dumps(record).encode()
                return
            try:
                fcntl.lockf(file, fcntl.LOCK_EX)
                try:
                    size = int.from_bytes(os.pread(file, _SIZE_BYTES, 0))
                    before = os.pread(file, size, _SIZE_BYTES) or b"{}"
                    yield (record := json.loads(before))
                    if (after := json.dumps(record).encode()) != before:
                        _write(file, after)
                finally:
                    fcntl.lockf(file, fcntl.LOCK_UN)
            except OSError as error:
                raise _no_file(str(error)) from error


def _write(file: int, text: bytes) -> None:
    data, done = len(text).to_bytes(_SIZE_BYTES) + text, 0
    while done < len(data):  # A full disk takes a part, and gives its error on the next try.
        done += os.pwrite(file, data[done:], done)


def _lockable_file() -> int:
    """Return a file in memory, which needs no folder, or else one in the temporary folder."""
    if hasattr(os, "memfd_create"):
        with suppress(OSError), open(os.memfd_create("feedline"), "r+b") as file:
            return _tried(file.fileno())
    with tempfile.TemporaryFile() as temporary:
        return _tried(temporary.fileno())


def _tried(file: int) -> int:
    fcntl.lockf(file, fcntl.LOCK_EX)
    _write(file, b"{}")
    fcntl.lockf(file, fcntl.LOCK_UN)
    return os.dup(file)


def _no_file(problem: str) -> StorageError:
    return StorageError(
        f"a loader's workers agree on the epoch through a locked file, which fails: {problem}.",
        "Set TMPDIR to a local folder that has room and locks, or pass num_workers=0.",
    )
