"""Telling shards from other files, and compressed shards from plain ones."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

import numpy as np

from feedline._errors import Location, StorageError
from feedline._native import records as native
from feedline.formats.tfrecord._inflate import inflated_head
from feedline.storage._formats import HEAD, seems_to_be
from feedline.storage._objects import File, Pieces, name_of
from feedline.storage._patterns import shard_name

_SAMPLE = 128 << 10  # a gzip header can hold 64 kB of extras
_EXTENSION = r"\.(tfrecords?|tfrecs?|tfr|records?)"
_COMPRESSED = r"(\.(gz|gzip|zlib|zz?))?"
_SHARD = re.compile(f".*{_EXTENSION}{_COMPRESSED}", re.IGNORECASE | re.DOTALL)
_SHARD_SUFFIX = re.compile(f"({_EXTENSION})?{_COMPRESSED}", re.IGNORECASE)
# Unfinished downloads and backups hold records too, which must not be read twice.
_LEFTOVER = re.compile(
    r"(~|\.(bak|orig|old|te?mp|part|partial|incomplete\w*|crdownload|gstmp|tempstate\w*))$"
)


def is_shard(path: File) -> bool:
    """Whether a file found in a folder is meant to be read: by its name, or else its content."""
    name = os.path.basename(name_of(path))
    numbered = shard_name(name)
    if _SHARD.fullmatch(name) or (numbered and _SHARD_SUFFIX.fullmatch(numbered.suffix)):
        return True
    if _LEFTOVER.search(name) or (isinstance(path, str) and not os.path.isfile(path)):
        return False
    if isinstance(path, str):
        try:
            with open(path, "rb") as file:
                head = file.read(_SAMPLE)
                size = os.fstat(file.fileno()).st_size
                if _begins_with_record(head, native.Extent(file.fileno(), 0, size)):
                    return True
        except OSError:
            return True  # the reader will say why, where passing over it could lose data
    elif _begins_with_record(head := path.read(0, _SAMPLE), _in_memory(head)):
        return True
    compression = _compression(head)
    return bool(compression) and _sound_header(inflated_head(head, compression, 12))


def detect_compression(path: str, fd: int, size: int) -> str:
    """Gives "gzip", "zlib" or "". Raises if the file is plainly of another format."""
    if size == 0 or _sound_header(os.pread(fd, 12, 0)):
        return ""
    return _detect(path, os.pread(fd, _SAMPLE, 0), native.Extent(fd, 0, size))


def sniffed(path: str, stored: Callable[[], Pieces]) -> tuple[str, Callable[[], Pieces]]:
    """`detect_compression` from a file's first piece, and a `stored` that does not waste that."""
    pieces = stored()
    first = next(pieces, b"")

    def resumed(first: bytes) -> Pieces:
        yield first
        del first
        yield from pieces

    begun = [resumed(first)]
    compression = _detect(path, first[:_SAMPLE], _in_memory(first)) if first else ""
    return compression, lambda: begun.pop() if begun else stored()


def _in_memory(data: bytes) -> native.Extent:
    return native.Extent(np.frombuffer(data, np.uint8))


def _detect(path: str, head: bytes, file: native.Extent) -> str:
    if _begins_with_record(head, file):
        return ""
    if compression := _compression(head):
        head = inflated_head(head, compression, HEAD)
    if not _sound_header(head) and (guess := seems_to_be(head[:HEAD])):
        inside = f", compressed with {compression}" if compression else ""
        cause = f"this is not a TFRecord file: it seems to be {guess[0]}{inside}."
        raise StorageError(cause, guess[1], Location(path))
    return compression


def _sound_header(head: bytes) -> bool:
    return head[8:12] == native.masked_crc32c(head[:8]).to_bytes(4, "little")


def _begins_with_record(head: bytes, file: native.Extent) -> bool:
    return _sound_header(head) or file.end_of_damaged(0) is not None


def _compression(head: bytes) -> str:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if len(head) < 2 or head[0] & 0x8F != 8 or int.from_bytes(head[:2], "big") % 31:
        return ""
    # Two bytes are a weak signature, which text can have by chance.
    usual = head[0] == 0x78 and seems_to_be(head[:HEAD]) is None
    return "zlib" if usual or _sound_header(inflated_head(head, "zlib", 12)) else ""
