"""Arrays in gzip files. A box is read from a copy, which is inflated once into the cache."""

from __future__ import annotations

import errno
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeedlineError, Location, StorageError
from feedline._threading import cached_property
from feedline.formats.sharded._index import BrokenStreamError
from feedline.formats.sharded._inflate import inflated
from feedline.formats.sharded._spill import PlainBytes, in_cache, make_copy
from feedline.formats.volumes._copies import CachedCopy
from feedline.formats.volumes._copy_layouts import OpenCopy, copy_layout
from feedline.formats.volumes._plain import PlainArray
from feedline.formats.volumes._stored import Block, Caches, Shape, boxes, damage
from feedline.storage._background import LANES, check_exit
from feedline.storage._cache import Appender, DiskCache, format_size, user_cache
from feedline.storage._file import File, Pieces, system_error

SIGNATURE = b"\x1f\x8b\x08"
_LARGEST_RATIO = 1032  # Deflate can do no better.
_SLAB_ITEMS = 1 << 20
_HEAD = 1 << 17  # A gzip header can hold 64 kB of extras.


def inflated_head(file: File, head: bytes, size: int) -> bytes:
    """The first `size` plain bytes, or fewer if there are no more. `head` is the file's start."""
    plain = _inflate_start(head, size, file)
    if len(plain) < size and len(head) < file.size:
        return _inflate_start(file.read(0, _HEAD), size, file)
    return plain


class _AlreadyCopied(Exception):
    def __init__(self, copy: PlainBytes) -> None:
        self.copy = copy


class GzipArray(PlainArray):
    is_compressed = True

    def __init__(
        self, file: File, offset: int, shape: Shape, dtype: np.dtype[Any], caches: Caches
    ) -> None:
        super().__init__(file, offset, shape, dtype, caches)
        self._layout = copy_layout(shape, dtype, is_reversed=True)
        #: What was wrong with the file when it was inflated, or "".
        self._damage = ""

    def read(self, start: Shape, out: NDArray[Any]) -> None:
        if not self._cached.read(start, out):
            copy = self._copy()
            assert copy.held is not None
            opened = OpenCopy(copy.held.fileno(), copy.base, copy.path or self.path)
            self._layout.read(opened, start, out)
        if not self.file.needs_copy:
            self.file.require_unchanged()

    def blocks(self, items: int) -> Iterator[Block]:
        return self._blocks(partial(self.file.shared_stream, LANES), boxes(self.shape, items))

    def copy_bytes(self) -> int:
        return self._layout.nbytes

    def _blocks(
        self, stream: Callable[[], Pieces], wanted: Iterator[tuple[Shape, Shape]]
    ) -> Iterator[Block]:
        """`wanted` are boxes that follow each other in the file."""
        pieces, piece = self._values(stream), memoryview(b"")
        for start, sizes in wanted:
            block = np.empty(sizes, self.dtype)
            rest = block.reshape(-1).view(np.uint8)
            while len(rest):
                piece = piece or next(pieces)
                count = min(len(piece), len(rest))
                rest[:count] = np.frombuffer(piece, np.uint8, count)
                rest, piece = rest[count:], piece[count:]
            yield start, block.astype(self.dtype.newbyteorder("="), copy=False)
        for _ in pieces:  # The checksum comes last.
            pass

    def fetch_ahead(self, whole: bool) -> None:
        if self.file.needs_copy:
            self._caches.tasks.add(self.path, self._download if whole else self._copy)

    def _require_room(self) -> None:
        if (needed := self._offset + self.nbytes) > _LARGEST_RATIO * self.file.size:
            raise damage(
                f"the file is truncated: its header declares {needed:,} bytes, which "
                f"{self.file.size:,} bytes of gzip cannot hold.",
                self.file,
            )

    def _download(self) -> None:
        if self.file.size * LANES <= user_cache().budget:  # Otherwise no copy is kept.
            for _ in self.file.shared_stream(LANES):
                check_exit()

    def _values(self, stream: Callable[[], Pieces]) -> Iterator[memoryview]:
        """The bytes of the values. It ends only if the whole file is sound."""
        done, end = 0, self._offset + self.nbytes
        try:
            for piece in inflated(stream(), stream, "gzip"):
                check_exit()
                yield memoryview(piece)[max(0, self._offset - done) : max(0, end - done)]
                done += len(piece)
        except BrokenStreamError as error:
            self.file.discard_copy()
            raise damage(str(error), self.file) from None
        if done < end:
            cause = f"its header declares {end:,} bytes, and it inflates to {done:,}."
            raise damage(f"the file is truncated: {cause}", self.file)

    @cached_property
    def _cached(self) -> CachedCopy:
        return CachedCopy(self._layout, self.identity())

    def _copy(self) -> PlainBytes:
        cache = user_cache()
        if copy := self._existing(cache):
            return copy
        with cache.lock(self._cached.name):
            return self._existing(cache) or self._inflate(cache)

    def _existing(self, cache: DiskCache) -> PlainBytes | None:
        if self._damage:  # Each patch of the case would otherwise inflate it again.
            raise damage(self._damage, self.file)
        if (file := cache.open(self._cached.name)) is None:
            return self._caches.spill.get(self._cached.name)
        with file:
            try:
                copy = in_cache(cache, self._cached.name, file)
            except RuntimeError as error:  # The descriptor could not be duplicated.
                raise system_error(self.path, errno.EMFILE) from error
        return copy if copy.size == self.copy_bytes() else self._caches.spill.get(self._cached.name)

    def _inflate(self, cache: DiskCache) -> PlainBytes:
        def fill(out: Appender) -> None:
            # A cache that cannot be written has no locks, so threads take turns only here.
            if copy := self._caches.spill.get(self._cached.name):
                raise _AlreadyCopied(copy)
            slabs = boxes(self.shape, _SLAB_ITEMS, self._layout.steps)
            blocks = self._blocks(partial(self.file.stream, strict=True), slabs)
            self._layout.write((block for _, block in blocks), out)

        try:
            return make_copy(cache, self._caches.spill, self._cached.name, fill, self.copy_bytes())
        except _AlreadyCopied as made:
            return made.copy
        except FeedlineError as error:
            self._damage = error.cause if error._skippable else ""
            raise
        except OSError as error:
            raise StorageError(
                f"its inflated copy of {format_size(self.copy_bytes())} cannot be written: "
                f"{error.strerror}.",
                "Raise FEEDLINE_CACHE_SIZE, point FEEDLINE_CACHE at a larger disk, or decompress "
                "the file.",
                Location(self.path),
            ) from error


def _inflate_start(data: bytes, size: int, file: File) -> bytes:
    plain = b""
    while data and len(plain) < size:
        inflater = zlib.decompressobj(31)
        try:
            plain += inflater.decompress(data, size - len(plain))
        except zlib.error as error:
            reason = str(error).rpartition(": ")[2]
            raise damage(f"the gzip stream is damaged ({reason}).", file) from None
        data = inflater.unused_data.lstrip(b"\0")
    return plain
