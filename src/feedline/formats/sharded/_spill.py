"""Copies of shards: in the cache, or in a spill file when the cache has no room."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from collections.abc import Callable
from io import FileIO
from typing import NamedTuple

from feedline._machine import memory_limit
from feedline._native import records as native
from feedline._native.records import Descriptor
from feedline._threading import after_fork
from feedline.storage._cache import Appender, DiskCache

_ALWAYS_COPIED = 1 << 30  # A copy of this size is allowed however small the cache's budget is.


class PlainBytes(NamedTuple):
    """Where a shard's plain bytes lie on this machine: the shard itself, or a copy."""

    size: int
    #: The file, if it has a name, and its times in nanoseconds. -1 stands for any time.
    path: str = ""
    modified: int = -1
    changed: int = -1
    #: A copy stays readable through this, from `base` on, even after the cache has evicted it.
    held: Descriptor | None = None
    base: int = 0

    def by_name(self) -> native.File:
        """For later reads. Each opens a copy anew, so that evicting it frees its room."""
        if not self.path:
            return self.at_hand()
        path = os.fsencode(self.path)
        return native.File(path, self.size, self.modified, self.changed, self.held is None)

    def at_hand(self) -> native.File:
        """For a read that must not fail because the copy is evicted meanwhile."""
        return native.File(self.held, self.base, self.size) if self.held else self.by_name()


class SpillFile:
    """Copies laid end to end in one file with no name, which vanishes with its last user.

    When it is full, a new file takes its place and `generation` goes up.
    """

    def __init__(self) -> None:
        self.generation = 0
        self._copies: dict[str, PlainBytes] = {}
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        # After a fork the parent's copies can be read, but only the parent may add to its file.
        self._lock = threading.Lock()
        self._file: Descriptor | None = None
        self._end = self._room = 0

    def __reduce__(self) -> tuple[type[SpillFile], tuple[()]]:
        return SpillFile, ()

    def get(self, name: str) -> PlainBytes | None:
        return self._copies.get(name)

    def create(self, name: str, fill: Callable[[Appender], object], limit: int) -> PlainBytes:
        """Add a copy of at most `limit` bytes, on the temporary disk or else in memory."""
        import tempfile

        with self._lock:
            if self._file is not None:
                with contextlib.suppress(OSError):
                    return self._append(name, fill)
            try:
                with tempfile.TemporaryFile() as file:
                    return self._start(file.fileno(), limit, name, fill)
            except OSError as error:
                if error.errno == errno.EFBIG or not hasattr(os, "memfd_create"):
                    raise
            with open(os.memfd_create("feedline"), "rb") as memory:
                return self._start(memory.fileno(), min(limit, memory_limit() // 8), name, fill)

    def _start(
        self, fd: int, room: int, name: str, fill: Callable[[Appender], object]
    ) -> PlainBytes:
        self._file, self._room, self._end = Descriptor(fd), room, 0
        self._copies = {}
        self.generation += 1
        try:
            return self._append(name, fill)
        except BaseException:
            self._file = None
            raise

    def _append(self, name: str, fill: Callable[[Appender], object]) -> PlainBytes:
        assert self._file is not None
        out = Appender(self._file.fileno(), self._end, self._room - self._end)
        fill(out)
        self._end += out.size
        copy = self._copies[name] = PlainBytes(out.size, held=self._file, base=out.base)
        return copy


def make_copy(
    cache: DiskCache, spill: SpillFile, name: str, fill: Callable[[Appender], object], least: int
) -> PlainBytes:
    """Write at least so many bytes to the cache or else the spill file. Raises an `OSError`."""
    limit = max(cache.budget, _ALWAYS_COPIED)
    if least <= cache.budget:
        try:
            with cache.create(name, fill) as file:
                return in_cache(cache, name, file)
        except OSError as error:
            if error.errno == errno.EFBIG and limit == cache.budget:
                raise
    return spill.create(name, fill, limit)


def in_cache(cache: DiskCache, name: str, file: FileIO) -> PlainBytes:
    status, held = os.fstat(file.fileno()), Descriptor(file.fileno())
    return PlainBytes(status.st_size, cache.path(name), status.st_mtime_ns, held=held)
