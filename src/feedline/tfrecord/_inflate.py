"""Inflating a gzip or zlib shard, as far as it is sound and no further than is sane."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from feedline._errors import Location, StorageError
from feedline._native import records as native
from feedline.storage._cache import Appender

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_INPUT = 256 << 10
_OUTPUT = 1 << 20
_LONGEST_GAP = 64 << 20  # of inflated bytes without a record
_MOST_RECORDS = 100_000_000  # bounds the index that a tiny file can ask for


class _Broken(Exception):
    """The stream cannot be followed any further."""


def inflate(
    path: str, fd: int, compression: str, out: Appender, check_in: Callable[[], object]
) -> str:
    """Write what `fd` inflates to. Returns why that ended early, or "" if it did not."""
    from isal import isal_zlib

    guard = _Guard(path, out)
    fast: Any = isal_zlib  # its stubs give `error` the wrong type

    def copy(pieces: Iterator[bytes]) -> None:
        done = 0
        for piece in pieces:
            done += len(piece)
            if done > out.size:
                out.write(piece[out.size - done :])
            guard.check()
            check_in()

    try:
        try:
            copy(_pieces(path, fd, compression, fast))
        except (fast.error, _Broken):
            # The fast library drops what it had inflated in the call that met the damage.
            copy(_pieces(path, fd, compression, zlib))
    except zlib.error as error:
        return f"the {compression} stream is damaged ({str(error).rpartition(': ')[2]})."
    except _Broken as error:
        return str(error)
    return ""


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


def _pieces(path: str, fd: int, compression: str, library: Any) -> Iterator[bytes]:
    inflater = None
    offset = 0
    while data := _read(path, fd, offset):
        offset += len(data)
        while data:
            if inflater is None:
                # Members may follow one another, and tapes and some tools pad with zeros.
                if not (data := data.lstrip(b"\0")):
                    break
                inflater = library.decompressobj(_WINDOW_BITS[compression])
            yield from _drain(inflater, data, salvage=library is zlib)
            data, inflater = (inflater.unused_data, None) if inflater.eof else (b"", inflater)
    if inflater is not None:
        raise _Broken(f"the file is truncated: its {compression} stream stops short.")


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


def _read(path: str, fd: int, offset: int) -> bytes:
    try:
        return os.pread(fd, _INPUT, offset)
    except OSError as error:
        # To the caller, an OSError means that the output has failed.
        raise StorageError(f"it cannot be read: {error.strerror}.", "", Location(path)) from error


class _Guard:
    """Follows the records as they are inflated, and stops a stream that holds something else."""

    def __init__(self, path: str, out: Appender) -> None:
        self._path, self._out = path, out
        self._position = self._records = self._checked = 0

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
                self._refuse(f"more than {_MOST_RECORDS:,} records")
            if found.stop in (native.Stop.BAD_HEADER, native.Stop.TOO_LARGE):
                header = file.find_header(self._position + 1, size)
                if header is None and size - self._position > _LONGEST_GAP:
                    self._refuse(f"more than {_LONGEST_GAP >> 20} MiB in a row without a record")
                if header is None:
                    return
                self._position = header
            elif found.stop is not native.Stop.PAUSE:
                return

    def _refuse(self, what: str) -> None:
        remedy = "If you trust the file, decompress it and read the result."
        raise StorageError(f"it inflates to {what}.", remedy, Location(self._path))
