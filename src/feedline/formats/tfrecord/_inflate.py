"""Inflating a gzip or zlib shard, as far as it is sound and no further than is sane."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from feedline._errors import Location, StorageError
from feedline._native import records as native
from feedline.storage._cache import Appender
from feedline.storage._objects import Pieces

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT = 256 << 10
_OUTPUT = 1 << 20
_LONGEST_GAP = 64 << 20  # of inflated bytes without a record
_MOST_RECORDS = 100_000_000  # bounds the index that a tiny file can ask for
_MOST_DAMAGE = 1000  # stretches, each of which costs a search and an error


class Broken(Exception):
    """The stream cannot be followed any further."""


def inflate(
    path: str,
    stored: Callable[[], Pieces],
    compression: str,
    out: Appender,
    check_in: Callable[[], object],
) -> str:
    """Write what `stored()` inflates to. Returns why that ended early, or "" if it did not."""
    guard = _Guard(path, out)
    try:
        for piece in inflated(stored, compression):
            out.write(piece)
            guard.check()
            check_in()
    except Broken as error:
        return str(error)
    return ""


def inflated(stored: Callable[[], Pieces], compression: str) -> Pieces:
    """What `stored()` inflates to. Raises `Broken` after the last byte that can be had."""
    from zlib_ng import zlib_ng

    fast: Any = zlib_ng
    given = 0
    with contextlib.suppress(fast.error, Broken):
        for piece in _pieces(stored(), compression, fast):
            given += len(piece)
            yield piece
        return
    # The fast library drops what it had inflated in the call that met the damage.
    try:
        for piece in _pieces(stored(), compression, zlib):
            yield piece[given:]
            given = max(0, given - len(piece))
    except zlib.error as error:
        reason = str(error).rpartition(": ")[2]
        raise Broken(f"the {compression} stream is damaged ({reason}).") from None


def inflated_head(data: bytes, compression: str, size: int) -> bytes:
    """Up to `size` bytes of what the start of a stream inflates to."""
    head = b""
    try:
        while data and len(head) < size:
            inflater = zlib.decompressobj(_WINDOW_BITS[compression])
            head += inflater.decompress(data, size - len(head))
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
        raise Broken(f"the file is truncated: its {compression} stream stops short.")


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


class _Guard:
    """Follows the records as they are inflated, and stops a stream that holds something else."""

    def __init__(self, path: str, out: Appender) -> None:
        self._path, self._out = path, out
        self._position = self._records = self._checked = self._damage = 0

    def check(self) -> None:
        size = self._out.size
        if size - self._checked < _LONGEST_GAP // 4:
            return
        self._checked = size
        file = native.Extent(self._out.fd, self._out.base, size)
        while True:
            found = file.scan(self._position, 0)
            self._position = found.position
            self._records += len(found.sizes) // 4
            if self._records > _MOST_RECORDS:
                _refuse(self._path, f"more than {_MOST_RECORDS:,} records")
            if found.stop in (native.Stop.BAD_HEADER, native.Stop.TOO_LARGE):
                header = file.find_header(self._position + 1, size)
                if header is None and size - self._position > _LONGEST_GAP:
                    gap = f"more than {_LONGEST_GAP >> 20} MiB in a row without a record"
                    _refuse(self._path, gap)
                if header is None:
                    return
                self._position, self._damage = header, self._damage + 1
                limit_damage(self._path, self._damage)
            elif found.stop is not native.Stop.PAUSE:
                return


def limit_damage(path: str, stretches: int) -> None:
    """Refuse a compressed shard in which so many have been found."""
    if stretches > _MOST_DAMAGE:
        _refuse(path, f"more than {_MOST_DAMAGE:,} damaged stretches")


def _refuse(path: str, what: str) -> None:
    remedy = "If you trust the file, decompress it and read the result."
    raise StorageError(f"it inflates to {what}.", remedy, Location(path))
