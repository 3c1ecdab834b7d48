"""One shard: from its path to its index and a local file of its plain bytes.

This is all that knows where shards are kept and how they are wrapped.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from io import FileIO
from typing import NamedTuple

from feedline._errors import Location, StorageError
from feedline._native import records as native
from feedline.formats.tfrecord._detect import detect_compression, sniffed
from feedline.formats.tfrecord._index import VERSION, Damage, Index, build_index, unpack
from feedline.formats.tfrecord._inflate import inflate, limit_damage
from feedline.formats.tfrecord._spill import Spill
from feedline.storage._cache import Appender, Cache, entry_name
from feedline.storage._objects import File, Pieces, RemoteFile, changed_error

_WORTH_A_LOCK = 1 << 20  # smaller plain shards are indexed faster than ranks can take turns
_ALWAYS_INFLATED = 1 << 30  # however small the cache's budget is
_PIECE = 1 << 20


class Stamp(NamedTuple):
    """What tells one state of a file from the next."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Local(NamedTuple):
    """A shard's plain bytes on this machine."""

    lasting: native.File  # holds no space in the cache, so it may be evicted
    held: native.File  # can be read for as long as this object lives


class Shard(ABC):
    """A shard as it is now. Use it through `open_shard`."""

    path: str
    stamp: Stamp
    _identity: tuple[object, ...]
    _verb: str

    def __init__(self, cache: Cache, spill: Spill, check_in: Callable[[], object]) -> None:
        self._cache, self._spill, self._check_in = cache, spill, check_in

    @abstractmethod
    def index(self) -> Index:
        """From the cache, or else built and left there."""

    @abstractmethod
    def _write_plain(self, out: Appender) -> tuple[str, str]:
        """Write the plain bytes. Returns the compression, and why it ended early if it did."""

    def cached_index(self) -> Index | None:
        data = self._cache.load(self._index_name)
        return None if data is None else unpack(data)

    def plain(self) -> Local:
        """The file itself, for a local shard that is not compressed."""
        file = native.File(os.fsencode(self.path), *self.stamp, True)
        return Local(file, file)

    def copied(self, size: int, trusted: set[int], doubt: bool) -> Local:
        """A copy of the `size` plain bytes.

        With `doubt`, a copy is made again unless an earlier doubt made it. `trusted` has the
        times of those, and gains that of the new one.
        """
        name = entry_name("plain", *self._identity)

        def existing() -> Local | None:
            if spilled := self._spill.get(name):
                return Local(spilled, spilled)
            if (file := self._cache.open(name)) is None:
                return None
            with file:
                found = os.fstat(file.fileno())
                if found.st_size != size or (doubt and found.st_mtime_ns not in trusted):
                    return None
                return self._in_cache(name, file)

        if local := existing():
            return local
        with self._cache.lock(name):
            return existing() or self._copy(lambda *_: None, trusted if doubt else set(), size)

    @property
    def _index_name(self) -> str:
        return entry_name("index", VERSION, *self._identity)

    def _index_copy(self, least: int = 0) -> Index:
        """Index a copy of at least so many bytes, which is left for the reads that follow."""
        indexes = []

        def scan(file: native.Extent, compression: str, problem: str) -> None:
            limit = partial(limit_damage, self.path) if compression else bool
            index = build_index(file, self._check_in, limit)._replace(compression=compression)
            indexes.append(_ending_early(index, problem) if problem else index)

        self._copy(scan, set(), least)
        return indexes[-1]

    def _copy(
        self, then: Callable[[native.Extent, str, str], object], trusted: set[int], size: int
    ) -> Local:
        name = entry_name("plain", *self._identity)

        def fill(out: Appender) -> None:
            compression, problem = self._write_plain(out)
            then(native.Extent(out.fd, out.base, out.size), compression, problem)

        limit = max(self._cache.budget, _ALWAYS_INFLATED)
        try:
            if size <= self._cache.budget:
                try:
                    with self._cache.create(name, fill) as file:
                        trusted.add(os.fstat(file.fileno()).st_mtime_ns)
                        return self._in_cache(name, file)
                except OSError as error:
                    if error.errno == errno.EFBIG and limit == self._cache.budget:
                        raise
            spilled = self._spill.create(name, fill, limit)
        except OSError as error:
            raise StorageError(
                f"there is no room to {self._verb} this shard: {error.strerror}.",
                "Set FEEDLINE_CACHE to a folder with room, raise FEEDLINE_CACHE_SIZE, or "
                "read it with stream_tfrecord, which needs no copy.",
                Location(self.path),
            ) from error
        return Local(spilled, spilled)

    def _in_cache(self, name: str, file: FileIO) -> Local:
        size, modified, _ = Stamp.of(os.fstat(file.fileno()))
        return Local(
            native.File(os.fsencode(self._cache.path(name)), size, modified, -1, False),
            native.File(native.Descriptor(file.fileno()), 0, size),
        )


class _LocalShard(Shard):
    _verb = "inflate"

    def __init__(
        self, path: str, fd: int, cache: Cache, spill: Spill, check_in: Callable[[], object]
    ) -> None:
        super().__init__(cache, spill, check_in)
        self.path, self.stamp, self._fd = path, _stamp_of_file(path, fd), fd
        # The last bytes are a checksum, which tells apart files that a coarse clock does not.
        self._identity = (path, *self.stamp, os.pread(fd, 8, max(0, self.stamp.size - 8)))

    def index(self) -> Index:
        if index := self.cached_index():
            return index
        compression = detect_compression(self.path, self._fd, self.stamp.size)
        slow = compression or self.stamp.size >= _WORTH_A_LOCK
        with self._cache.lock(self._index_name) if slow else contextlib.nullcontext():
            if slow and (index := self.cached_index()):
                return index
            if compression:
                index = self._index_copy()
            else:
                index = build_index(native.Extent(self._fd, 0, self.stamp.size), self._check_in)
            _require_unchanged(self.path, self._fd, self.stamp)
            self._cache.store(self._index_name, index.pack())
        return index

    def _write_plain(self, out: Appender) -> tuple[str, str]:
        compression = detect_compression(self.path, self._fd, self.stamp.size)
        if not compression:
            raise changed_error(self.path)
        stored = partial(_local_pieces, self.path, self._fd)
        problem = inflate(self.path, stored, compression, out, self._check_in)
        _require_unchanged(self.path, self._fd, self.stamp)
        return compression, problem


class _RemoteShard(Shard):
    """It is inflated as it arrives, so only its plain bytes take room."""

    _verb = "keep"

    def __init__(
        self, file: RemoteFile, cache: Cache, spill: Spill, check_in: Callable[[], object]
    ) -> None:
        super().__init__(cache, spill, check_in)
        self.path, self.stamp, self._file = file.name, Stamp(file.size, 0, 0), file
        self._identity = file.identity

    def index(self) -> Index:
        if index := self.cached_index():
            return index
        with self._cache.lock(self._index_name):
            if not (index := self.cached_index()):
                index = self._index_copy(self._file.size)
                self._cache.store(self._index_name, index.pack())
        return index

    def _write_plain(self, out: Appender) -> tuple[str, str]:
        compression, stored = sniffed(self.path, self._file.pieces)
        if compression:
            return compression, inflate(self.path, stored, compression, out, self._check_in)
        for piece in stored():
            out.write(piece)
            self._check_in()
        return "", ""


@contextlib.contextmanager
def open_shard(
    file: File, cache: Cache, spill: Spill, check_in: Callable[[], object] = lambda: None
) -> Iterator[Shard]:
    """Opens a shard, and turns the system's errors into ours. `check_in` may raise to stop."""
    if isinstance(file, str):
        with _opened(file) as fd:
            yield _LocalShard(file, fd, cache, spill, check_in)
    else:
        yield _RemoteShard(file, cache, spill, check_in)


def stored_size(file: File) -> int:
    return stored_stamp(file).size


def stored_stamp(file: File) -> Stamp:
    try:
        return Stamp.of(os.stat(file)) if isinstance(file, str) else Stamp(file.size, 0, 0)
    except OSError as error:
        raise system_error(str(file), error.errno or errno.EIO) from error


def stored_pieces(file: File, lanes: int = 2, known: Stamp | None = None) -> Pieces:
    """A shard's bytes as they are stored, by no way of the cache.

    A local file must have the size and time of `known`, and keep them to the end.
    """
    if isinstance(file, str):
        with _opened(file) as fd:
            stamp = _stamp_of_file(file, fd)
            for piece in _local_pieces(file, fd):
                _require_unchanged(file, fd, known or stamp)
                yield piece
            _require_unchanged(file, fd, known or stamp)
    else:
        yield from file.pieces(lanes=lanes)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would wait for its writer
        try:
            yield fd
        finally:
            os.close(fd)
    except OSError as error:
        raise system_error(path, error.errno or errno.EIO) from error


def _stamp_of_file(path: str, fd: int) -> Stamp:
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode):
        remedy = "Shards are read by position: save the data to a file first."
        raise StorageError("this is not a regular file.", remedy, Location(path))
    return Stamp.of(status)


def _require_unchanged(path: str, fd: int, stamp: Stamp) -> None:
    if Stamp.of(os.fstat(fd))[:2] != stamp[:2]:
        raise changed_error(path)


def _local_pieces(path: str, fd: int) -> Pieces:
    offset = 0
    try:
        while piece := os.pread(fd, _PIECE, offset):
            offset += len(piece)
            yield piece
    except OSError as error:
        # To the caller, an OSError means that the output has failed.
        raise system_error(path, error.errno or errno.EIO) from error


def system_error(path: str, number: int) -> StorageError:
    """The error for an errno from reading a shard, where 0 means that it changed."""
    if number in (0, errno.ENODATA):
        return changed_error(path)
    remedy = "Raise the limit with `ulimit -n`." if number == errno.EMFILE else ""
    return StorageError(f"it cannot be read: {os.strerror(number)}.", remedy, Location(path))


def _ending_early(index: Index, problem: str) -> Index:
    """Notes a stream that broke off. A record that it cut short is the same damage."""
    damage = list(index.damage)
    if damage and damage[-1].offset + damage[-1].size == index.size:
        damage[-1] = damage[-1]._replace(cause=problem)
    else:
        damage.append(Damage(len(index.sizes), index.size, 0, problem))
    return index._replace(damage=tuple(damage))
