"""A small dict that a process shares with its children."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import reduction
from typing import Any

_SIZE_BYTES = 8


class SharedDict:
    """JSON in a file with no name, so that a killed process leaves no lock held and no litter.

    Children get it through `fork`, or pickled among the arguments of a new process.
    """

    def __init__(self, handle: Any = None) -> None:
        if handle is None:
            with tempfile.TemporaryFile() as file:
                self._descriptor = os.dup(file.fileno())
        else:
            self._descriptor = handle.detach()
        # The file's lock keeps out other processes only. A child may inherit a held thread lock.
        self._thread_locks: dict[int, threading.Lock] = {}
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedDict, (reduction.DupFd(self._descriptor),)

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """The dict, empty at first, which nobody else can see until the block ends."""
        with self._thread_locks.setdefault(os.getpid(), threading.Lock()):
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                size = int.from_bytes(os.pread(self._descriptor, _SIZE_BYTES, 0))
                before = os.pread(self._descriptor, size, _SIZE_BYTES) or b"{}"
                yield (record := json.loads(before))
                if (after := json.dumps(record).encode()) != before:
                    os.pwrite(self._descriptor, len(after).to_bytes(_SIZE_BYTES) + after, 0)
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
