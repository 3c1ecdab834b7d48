"""Recognising a compressed shard, and inflating it as far as it is sound."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from feedline._errors import Location, StorageError
from feedline.formats.sharded._index import BrokenStreamError, ShardFormat
from feedline.formats.sharded._slow_codecs import decompressed, slow_codec_of
from feedline.formats.sharded._snappy import find_framing, plain_head, snappy_pieces
from feedline.storage._file import File, Pieces
from feedline.storage._file_types import HEAD, seems_to_be

_SAMPLE = 128 << 10  # A gzip header can hold 64 kB of extras.
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT = 256 << 10
_OUTPUT = 1 << 20
# Hadoop writes this for a part with no records. Only the file's name shows that it is no damage.
_EMPTY_SNAPPY = bytes(4)


def has_records(format: ShardFormat, file: File) -> bool:
    """Whether the content of a file is a shard's, plain or compressed."""
    head = file.peek(0, _SAMPLE)
    if not head:
        return False
    if format.begins_with_record(head):
        return True
    with file.opened() as opened:
        if format.begins_with_record(head, opened):
            return True
    compression, plain = _compression(format, head)
    return bool(compression) and format.begins_with_record(plain)


def detect_compression(format: ShardFormat, file: File, head: bytes | None = None) -> str:
    """Gives one of `COMPRESSIONS`. Raises if the file is plainly of another format."""
    if not file.size or (head is None and format.begins_with_record(file.read(0, HEAD))):
        return ""
    head = file.read(0, _SAMPLE) if head is None else head
    if format.begins_with_record(head):
        return ""
    # Snappy keeps some bytes as they are, so a plain reader could take it for a damaged shard.
    framing = find_framing(head[:_SAMPLE], format.begins_with_record, HEAD)
    if framing and format.begins_with_record(plain_head(head[:_SAMPLE], framing, HEAD)[0]):
        return "snappy"
    if format.begins_with_record(head, file):
        return ""
    if head == _EMPTY_SNAPPY and file.name.lower().endswith(".snappy"):
        return "snappy"
    if format.takes_slow_codecs and (codec := slow_codec_of(head)):
        return codec
    compression, head = _compression(format, head[:_SAMPLE])
    if not format.begins_with_record(head) and (
        guess := seems_to_be(head[:HEAD], inflated=bool(compression))
    ):
        inside = f", compressed with {compression}" if compression else ""
        cause = f"this is not a {format.name} file: it seems to be {guess[0]}{inside}."
        raise StorageError(cause, guess[1], Location(file.name))
    return compression


def plain_pieces(
    format: ShardFormat, file: File, stored: Callable[[], Pieces]
) -> tuple[str, Pieces]:
    """A shard's compression and its plain bytes. Each call of `stored` streams the file anew."""
    pieces = stored()
    first = next(pieces, b"")

    def resumed(first: bytes) -> Pieces:
        yield first
        del first
        yield from pieces

    if not (compression := detect_compression(format, file, first)):
        return "", resumed(first)
    if compression == "snappy":
        return compression, _inflated_snappy(format, first[:_SAMPLE], resumed(first))
    if compression not in _WINDOW_BITS:
        return compression, decompressed(resumed(first), compression)
    return compression, inflated(resumed(first), stored, compression)


def _compression(format: ShardFormat, head: bytes) -> tuple[str, bytes]:
    """The compression of a file that begins so, and its first plain bytes."""
    if compression := _deflate_wrapper(format, head):
        return compression, _inflated_head(head, compression)
    if framing := find_framing(head, format.begins_with_record, HEAD):
        return "snappy", plain_head(head, framing, HEAD)[0]
    return "", head


def _deflate_wrapper(format: ShardFormat, head: bytes) -> str:
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if len(head) < 2 or head[0] & 0x8F != 8 or int.from_bytes(head[:2], "big") % 31:
        return ""
    # Two bytes are a weak signature, which text can have by chance.
    usual = head[0] == 0x78 and seems_to_be(head[:HEAD]) is None
    return "zlib" if usual or format.begins_with_record(_inflated_head(head, "zlib")) else ""


def _inflated_snappy(format: ShardFormat, head: bytes, stored: Pieces) -> Pieces:
    # An empty part has no framing.
    if framing := find_framing(head, format.begins_with_record, HEAD):
        yield from snappy_pieces(stored, framing)


def inflated(stored: Pieces, again: Callable[[], Pieces], compression: str) -> Pieces:
    """What `stored` inflates to. Raises `BrokenStreamError` after the last byte that can be had."""
    from zlib_ng import zlib_ng

    fast: Any = zlib_ng
    given = 0
    with contextlib.suppress(fast.error, BrokenStreamError):
        for piece in _pieces(stored, compression, fast):
            given += len(piece)
            yield piece
        return
    # The fast library drops what it had inflated in the call that met the damage.
    try:
        for piece in _pieces(again(), compression, zlib):
            yield piece[given:]
            given = max(0, given - len(piece))
    except zlib.error as error:
        reason = str(error).rpartition(": ")[2]
        raise BrokenStreamError(f"the {compression} stream is damaged ({reason}).") from None


def _inflated_head(data: bytes, compression: str) -> bytes:
    """The first plain bytes, from the start of a compressed stream."""
    head = b""
    try:
        while data and len(head) < HEAD:
            inflater = zlib.decompressobj(_WINDOW_BITS[compression])
            head += inflater.decompress(data, HEAD - len(head))
            data = inflater.unused_data
    except zlib.error:
        pass
    return head


def _pieces(stored: Pieces, compression: str, library: Any) -> Iterator[bytes]:
    inflater = None
    # Inflaters copy the input that they leave over, so they get little at a time.
    for data in (p[at : at + _INPUT] for p in stored for at in range(0, len(p), _INPUT)):
        while data:
            if inflater is None:
                # Members may follow one another, and tapes and some tools pad with zeros.
                if not (data := data.lstrip(b"\0")):
                    break
                inflater = library.decompressobj(_WINDOW_BITS[compression])
            yield from _drain(inflater, data, salvage=library is zlib)
            data, inflater = (inflater.unused_data, None) if inflater.eof else (b"", inflater)
    if inflater is not None:
        raise BrokenStreamError(f"the file is truncated: its {compression} stream stops short.")


def _drain(inflater: Any, data: bytes, salvage: bool) -> Iterator[bytes]:
    """What `data` inflates to; with `salvage`, up to the very byte of an error."""
    while True:
        before: Any = inflater.copy() if salvage else None
        try:
            piece = inflater.decompress(data, _OUTPUT)
        except zlib.error:
            rest = bytearray()
            with contextlib.suppress(zlib.error):
                for at in range(len(data) if before else 0):
                    rest += before.decompress(data[at : at + 1])
            yield bytes(rest)
            raise
        yield piece
        data = inflater.unconsumed_tail
        if inflater.eof or not (data or piece):
            return
