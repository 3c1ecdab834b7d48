"""One shard: from its path to its index and a local file of its plain bytes.

This is all that knows where shards are kept and how they are wrapped.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from io import FileIO
from typing import NamedTuple

from feedline._errors import Location, StorageError
from feedline._native import records as native
from feedline.storage._cache import Appender, Cache, entry_name
from feedline.tfrecord._detect import detect_compression
from feedline.tfrecord._index import VERSION, Damage, Index, build_index, unpack
from feedline.tfrecord._inflate import inflate
from feedline.tfrecord._spill import Spill

_WORTH_A_LOCK = 1 << 20  # smaller plain shards are indexed faster than ranks can take turns
_ALWAYS_INFLATED = 1 << 30  # however small the cache's budget is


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


class Shard:
    """A shard as it is now. Use it through `open_shard`."""

    def __init__(
        self, path: str, fd: int, cache: Cache, spill: Spill, check_in: Callable[[], object]
    ) -> None:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            remedy = "Random access needs a file: save the data to one first."
            raise StorageError("this is not a regular file.", remedy, Location(path))
        self.path, self.stamp = path, Stamp.of(status)
        self._fd, self._cache, self._spill, self._check_in = fd, cache, spill, check_in
        # The last bytes are a checksum, which tells apart files that a coarse clock does not.
        self._identity = (path, *self.stamp, os.pread(fd, 8, max(0, status.st_size - 8)))

    def index(self) -> Index:
        """From the cache, or else built and left there."""
        name = entry_name("index", VERSION, *self._identity)
        if index := self._cached_index(name):
            return index
        compression = detect_compression(self.path, self._fd, self.stamp.size)
        slow = compression or self.stamp.size >= _WORTH_A_LOCK
        with self._cache.lock(name) if slow else contextlib.nullcontext():
            if slow and (index := self._cached_index(name)):
                return index
            if compression:
                index = self._index_compressed(compression)
            else:
                index = build_index(native.Extent(self._fd, 0, self.stamp.size), self._check_in)
            self._require_unchanged()
            self._cache.store(name, index.pack())
        return index

    def plain(self) -> Local:
        """The file itself, for a shard that is not compressed."""
        file = native.File(os.fsencode(self.path), *self.stamp, True)
        return Local(file, file)

    def inflated(self, compression: str, size: int, trusted: set[int], doubt: bool) -> Local:
        """A copy of the `size` plain bytes.

        `trusted` has the times of the copies that this process made, and gains that of a new
        one. With `doubt`, any other copy is made again.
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
            return existing() or self._inflate(compression, lambda *_: None, trusted, size)

    def _cached_index(self, name: str) -> Index | None:
        data = self._cache.load(name)
        return None if data is None else unpack(data)

    def _index_compressed(self, compression: str) -> Index:
        indexes = []

        def scan(file: native.Extent, problem: str) -> None:
            index = build_index(file, self._check_in)._replace(compression=compression)
            indexes.append(_ending_early(index, problem) if problem else index)

        self._inflate(compression, scan, set(), 0)
        return indexes[-1]

    def _inflate(
        self,
        compression: str,
        then: Callable[[native.Extent, str], object],
        trusted: set[int],
        size: int,
    ) -> Local:
        name = entry_name("plain", *self._identity)

        def fill(out: Appender) -> None:
            problem = inflate(self.path, self._fd, compression, out, self._check_in)
            self._require_unchanged()
            then(native.Extent(out.fd, out.base, out.size), problem)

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
                f"there is no room to inflate this shard: {error.strerror}.",
                "Set FEEDLINE_CACHE to a folder with room, raise FEEDLINE_CACHE_SIZE, or "
                "decompress the shard.",
                Location(self.path),
            ) from error
        return Local(spilled, spilled)

    def _in_cache(self, name: str, file: FileIO) -> Local:
        size, modified, _ = Stamp.of(os.fstat(file.fileno()))
        return Local(
            native.File(os.fsencode(self._cache.path(name)), size, modified, -1, False),
            native.File(native.Descriptor(file.fileno()), 0, size),
        )

    def _require_unchanged(self) -> None:
        if Stamp.of(os.fstat(self._fd))[:2] != self.stamp[:2]:
            raise changed_error(self.path)


@contextlib.contextmanager
def open_shard(
    path: str, cache: Cache, spill: Spill, check_in: Callable[[], object] = lambda: None
) -> Iterator[Shard]:
    """Opens a shard, and turns the system's errors into ours. `check_in` may raise to stop."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would wait for its writer
        try:
            yield Shard(path, fd, cache, spill, check_in)
        finally:
            os.close(fd)
    except OSError as error:
        raise system_error(path, error.errno or errno.EIO) from error


def changed_error(path: str) -> StorageError:
    return StorageError(
        "the file has changed since it was opened.",
        "Let whatever is writing it finish, then open the dataset again.",
        Location(path),
    )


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
