"""One shard: its cached index, and a local file of its plain bytes."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable
from io import FileIO

from feedline._errors import Location, StorageError, naming
from feedline._native.records import Descriptor
from feedline.formats.sharded._index import VERSION, ShardFormat, ShardIndex, unpack
from feedline.formats.sharded._inflate import BrokenStreamError, detect_compression, plain_pieces
from feedline.formats.sharded._spill import PlainBytes, SpillFile
from feedline.storage._background import CheckIn
from feedline.storage._cache import Appender, DiskCache, entry_name
from feedline.storage._file import File, changed_error, system_error

_WORTH_A_LOCK = 1 << 20  # Smaller plain shards are indexed faster than ranks can take turns.
_ALWAYS_INFLATED = 1 << 30  # A copy of this size is allowed however small the cache's budget is.


class OpenShard:
    """A shard's file inside `File.opened`. Long work calls `check_in`, which may raise."""

    def __init__(
        self, format: ShardFormat, file: File, cache: DiskCache, spill: SpillFile, check_in: CheckIn
    ) -> None:
        self._format, self._file, self._check_in = format, file, check_in
        self._cache, self._spill, self._key = cache, spill, file.cache_key()
        self._index_name = entry_name("index", format.name, VERSION, *self._key)

    def cached_index(self) -> ShardIndex | None:
        data = self._cache.load(self._index_name)
        return None if data is None else unpack(data, self._format.framing)

    def new_index(self) -> ShardIndex:
        """Build the index and leave it in the cache, unless another process does so first."""
        file, fd = self._file, self._file.descriptor
        if fd is not None and detect_compression(self._format, file):
            fd = None
        slow = fd is None or file.size >= _WORTH_A_LOCK
        with self._cache.lock(self._index_name) if slow else contextlib.nullcontext():
            if slow and (index := self.cached_index()):
                return index
            if fd is None:
                index = self._index_copy()
            else:
                index = self._format.build_index(file.name, fd, 0, file.size, self._check_in, False)
                file.require_unchanged()
            self._cache.store(self._index_name, index.pack())
        return index

    def copy(self, size: int, trusted: set[int], doubt: bool) -> PlainBytes:
        """A copy of the `size` plain bytes.

        With `doubt`, a copy is made again unless an earlier doubt made it. `trusted` has the
        times of those copies, and gains that of the new one.
        """
        name = entry_name("plain", *self._key)

        def existing() -> PlainBytes | None:
            if spilled := self._spill.get(name):
                return spilled
            if (file := self._cache.open(name)) is None:
                return None
            with file:
                found = self._in_cache(name, file)
            sound = found.size == size and (not doubt or found.modified in trusted)
            return found if sound else None

        if copy := existing():
            return copy
        with self._cache.lock(name):
            if copy := existing():
                return copy
            copy = self._make_copy(self._write_plain, size)
            if doubt:
                trusted.add(copy.modified)
            return copy

    def _index_copy(self) -> ShardIndex:
        """Index a new copy, which is left for the reads that follow."""
        indexes = []

        def fill(out: Appender) -> None:
            compression, problem = self._write_plain(out)
            index = self._format.build_index(
                self._file.name, out.fd, out.base, out.size, self._check_in, bool(compression)
            )._replace(compression=compression)
            indexes.append(index.ending_early(problem) if problem else index)

        self._make_copy(fill, self._file.size if self._file.needs_copy else 0)
        return indexes[-1]

    def _make_copy(self, fill: Callable[[Appender], object], least: int) -> PlainBytes:
        """Write at least so many bytes to the cache or, failing that, to the spill file."""
        name, limit = entry_name("plain", *self._key), max(self._cache.budget, _ALWAYS_INFLATED)
        try:
            if least <= self._cache.budget:
                try:
                    with self._cache.create(name, fill) as file:
                        return self._in_cache(name, file)
                except OSError as error:
                    if error.errno == errno.EFBIG and limit == self._cache.budget:
                        raise
            return self._spill.create(name, fill, limit)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise system_error(self._file.name, error.errno) from error
            verb = "keep" if self._file.needs_copy else "inflate"
            raise StorageError(
                f"there is no room to {verb} this shard: {error.strerror}.",
                naming(
                    "Set FEEDLINE_CACHE to a folder with room, or raise FEEDLINE_CACHE_SIZE.{}",
                    f" Or read it with {self._format.stream_function}, which needs no copy.",
                    "",
                ),
                Location(self._file.name),
            ) from error

    def _write_plain(self, out: Appender) -> tuple[str, str]:
        """Inflate the shard as it arrives. Returns the compression, and why it broke off if so."""
        file = self._file
        compression, pieces = plain_pieces(self._format, file, file.stream)
        if not (compression or file.needs_copy):
            raise changed_error(file.name)
        guard = self._format.inflation_guard(file.name, out) if compression else bool
        try:
            for piece in pieces:
                out.write(piece)
                guard()
                self._check_in()
        except BrokenStreamError as error:
            return compression, str(error)
        return compression, ""

    def _in_cache(self, name: str, file: FileIO) -> PlainBytes:
        status, held = os.fstat(file.fileno()), Descriptor(file.fileno())
        return PlainBytes(status.st_size, self._cache.path(name), status.st_mtime_ns, held=held)
