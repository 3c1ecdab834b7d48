"""Copies of remote bytes in the cache, so that the processes of a machine fetch them once."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import SEEK_SET, FileIO, RawIOBase
from queue import SimpleQueue
from typing import Any

import numpy as np

from feedline._native.records import Descriptor
from feedline.storage._background import AbandonedError, BackgroundTasks, for_each, start
from feedline.storage._cache import Appender, DiskCache, checksum, entry_name, user_cache
from feedline.storage._file import File, Offsets, Pieces

BLOCK = 2 << 20
_PIECE = 1 << 20
_PAUSED_THRESHOLD = 9_999_991  # No user would choose this number.
_usual_threshold = gc.get_threshold()[0]


def copy_name(file: File) -> str:
    return entry_name("copy", *file.cache_key())


def through_cache(file: File, cache: DiskCache) -> Pieces:
    """A file's bytes in order, from a copy that is read while it grows.

    The download does not wait for the reader, since other processes may wait for the download.
    """
    name = copy_name(file)
    arrived: SimpleQueue[tuple[Descriptor, int] | None] = SimpleQueue()
    wanted = True

    def found() -> bool:
        if copy := _whole(cache, name, file.size):
            with copy:
                arrived.put((Descriptor(copy.fileno()), file.size))
        return copy is not None

    def fill(out: Appender) -> None:
        descriptor = Descriptor(out.fd)
        for piece in file.stream(strict=True) if wanted else [b""]:
            if not wanted:
                raise AbandonedError
            out.write(piece)
            arrived.put((descriptor, out.size))

    def download() -> None:
        try:
            if not found():
                with cache.lock(name):
                    if not found():
                        cache.create(name, fill).close()
        finally:
            arrived.put(None)

    outcome, done = start(download), 0
    try:
        for copy, size in iter(arrived.get, None):
            while done < size and (
                piece := os.pread(copy.fileno(), min(_PIECE, size - done), done)
            ):
                done += len(piece)
                yield piece
        outcome.result()
    except OSError:  # the cache is full, or cannot be written
        yield from file.stream(done, strict=True)
    finally:
        wanted = False


class BlockCache:
    """Reads any bytes of a file of any size, by fetching blocks and keeping them in the cache."""

    def __init__(self, file: File) -> None:
        self.file = file
        self._identity = entry_name("file", *file.cache_key())
        self._checked: dict[int, int] = {}  # the time of each copy whose checksum was right
        self._uncached: tuple[int, bytes] | None = None

    def prefetch(self, starts: Offsets, sizes: Offsets | int, tasks: BackgroundTasks) -> None:
        """Have these ranges fetched, in this order."""
        ends = np.minimum(starts + sizes, self.file.size)
        bounds = zip((starts // BLOCK).tolist(), ((ends - 1) // BLOCK).tolist(), strict=True)
        for first, last in dict.fromkeys(bounds):
            for number in range(max(first, 0), last + 1):
                tasks.add((self._identity, number), partial(self._copy, number, []))

    def read(self, starts: list[int], outs: list[memoryview]) -> None:
        """Fill each of `outs` from its start. All must lie within the file."""
        wanted: dict[int, list[tuple[int, memoryview]]] = {}
        for begin, out in zip(starts, outs, strict=True):
            for number, offset, part in _by_block(begin, out):
                wanted.setdefault(number, []).append((offset, part))
        cache = user_cache()
        missing = [n for n, parts in wanted.items() if not self._from_cache(cache, n, parts)]
        if missing:
            for_each(lambda number, _: self._copy(number, wanted[number]), missing)

    def _from_cache(
        self, cache: DiskCache, number: int, parts: list[tuple[int, memoryview]]
    ) -> bool:
        size = min(BLOCK, self.file.size - number * BLOCK)
        if (copy := _whole(cache, self._name(number), size + 4)) is None:
            return False
        try:
            with copy:
                # HDF5 seldom has checksums, and a crash can leave a copy that was never written.
                modified = os.fstat(copy.fileno()).st_mtime_ns
                if self._checked.get(number) != modified:
                    data = memoryview(copy.readall())
                    if data[size:] != checksum("", data[:size]):
                        return False
                    self._checked[number] = modified
                return all(os.preadv(copy.fileno(), [out], at) == len(out) for at, out in parts)
        except OSError:
            return False

    def _copy(self, number: int, parts: list[tuple[int, memoryview]]) -> None:
        cache, name, latest = user_cache(), self._name(number), self._uncached
        if latest and latest[0] == number:
            data = latest[1]
        else:
            with cache.lock(name):
                if self._from_cache(cache, number, parts):
                    return
                data = self.file.read(number * BLOCK, (number + 1) * BLOCK)
                # Blocks of two versions would read as one file, with no checksum to object.
                self.file.require_unchanged()
                try:
                    with cache.create(
                        name, lambda out: out.write(data + checksum("", data))
                    ) as copy:
                        self._checked[number] = os.fstat(copy.fileno()).st_mtime_ns
                except OSError:
                    self._uncached = number, data
        for offset, out in parts:
            out[:] = memoryview(data)[offset : offset + len(out)]

    def _name(self, number: int) -> str:
        return entry_name("block", self._identity, BLOCK, number)


class BlockReader(RawIOBase):
    """A seekable file object over a file's blocks."""

    def __init__(self, blocks: BlockCache) -> None:
        self._blocks, self._at = blocks, 0

    def __repr__(self) -> str:
        return self._blocks.file.name  # h5py takes this for the file's name.

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._blocks.file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")[: max(0, self._blocks.file.size - self._at)]
        # h5py holds its lock during this call, and needs it to free any object of its own. If the
        # collector met one on a thread that fetches for us, each would wait for the other.
        with _collector_paused():
            self._blocks.read([self._at], [out])
        self._at += len(out)
        return len(out)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Put off automatic garbage collection, by raising its threshold.

    Trainers call `gc.disable` themselves, and `gc.enable` at the end of the block would undo that.
    """
    global _usual_threshold
    # Another thread may have saved our threshold during an earlier pause, and put it back since.
    if (threshold := gc.get_threshold()[0]) != _PAUSED_THRESHOLD:
        _usual_threshold = threshold
    if threshold:  # At 0 the collector is off already.
        gc.set_threshold(_PAUSED_THRESHOLD)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _PAUSED_THRESHOLD:
            gc.set_threshold(_usual_threshold)


def _by_block(begin: int, out: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    while len(out):
        number, offset = divmod(begin, BLOCK)
        yield number, offset, out[: BLOCK - offset]
        begin, out = begin + BLOCK - offset, out[BLOCK - offset :]


def _whole(cache: DiskCache, name: str, size: int) -> FileIO | None:
    copy = cache.open(name)
    if copy is not None and os.fstat(copy.fileno()).st_size != size:
        copy.close()
        return None
    return copy
