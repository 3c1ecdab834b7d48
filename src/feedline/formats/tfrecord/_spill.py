"""Room for inflated shards when the cache has none."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from collections.abc import Callable

from feedline._machine import memory_limit
from feedline._native import records as native
from feedline.storage._cache import Appender


class Spill:
    """Copies laid end to end in one file with no name, which vanishes with its last user.

    When it is full, a new file takes its place and `generation` goes up.
    """

    def __init__(self) -> None:
        self.generation = 0
        self._copies: dict[str, native.File] = {}
        self._adopt()

    def _adopt(self) -> None:
        # After a fork the parent's copies can be read, but only the parent may add to its file.
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._file: native.Descriptor | None = None
        self._end = self._room = 0

    def get(self, name: str) -> native.File | None:
        return self._copies.get(name)

    def create(self, name: str, fill: Callable[[Appender], object], limit: int) -> native.File:
        """Add a copy of at most `limit` bytes, on the temporary disk or else in memory."""
        if self._pid != os.getpid():
            self._adopt()
        with self._lock:
            if self._file is not None:
                with contextlib.suppress(OSError):
                    return self._append(name, fill)
            try:
                return self._start(_on_disk(), limit, name, fill)
            except OSError as error:
                if error.errno == errno.EFBIG or not hasattr(os, "memfd_create"):
                    raise
            return self._start(_in_memory(), min(limit, memory_limit() // 8), name, fill)

    def _start(
        self, file: native.Descriptor, room: int, name: str, fill: Callable[[Appender], object]
    ) -> native.File:
        self._file, self._room, self._end = file, room, 0
        self._copies = {}
        self.generation += 1
        try:
            return self._append(name, fill)
        except BaseException:
            self._file = None
            raise

    def _append(self, name: str, fill: Callable[[Appender], object]) -> native.File:
        assert self._file is not None
        out = Appender(self._file.fileno(), self._end, self._room - self._end)
        fill(out)
        self._end += out.size
        copy = self._copies[name] = native.File(self._file, out.base, out.size)
        return copy


def _on_disk() -> native.Descriptor:
    import tempfile

    with tempfile.TemporaryFile() as file:
        return native.Descriptor(file.fileno())


def _in_memory() -> native.Descriptor:
    with open(os.memfd_create("feedline"), "rb") as file:
        return native.Descriptor(file.fileno())
