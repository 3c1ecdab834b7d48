"""The bytes of a streamed shard that have come and have not been used."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline._native import records as native
from feedline.formats.sharded._index import BrokenStreamError
from feedline.storage._file import Pieces


class PendingBytes:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self.data = memoryview(b"")
        self.offset = 0
        self.ended = False
        self.problem = ""  # why a compressed stream broke off

    def fill(self, size: int) -> None:
        """Hold at least so many bytes, unless the shard ends first."""
        parts = self._parts(size)
        if len(parts) == 1:
            self.data = parts[0].data
        elif parts:
            native.join(parts, self._room(parts))

    def fill_and_scan(self, size: int) -> native.Scanned:
        """Like `fill`, and find the TFRecord records at the start, all in one native call."""
        parts = self._parts(size)
        if len(parts) > 1:
            return native.join_and_scan(parts, self._room(parts))
        self.data = parts[0].data if parts else self.data
        return self.extent().scan(0, 0)

    def _room(self, parts: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        room = np.empty(sum(map(len, parts)), np.uint8)
        self.data = room.data
        return room

    def _parts(self, size: int) -> list[NDArray[np.uint8]]:
        parts: list[bytes | memoryview] = [self.data] if self.data else []
        held = len(self.data)
        try:
            while held < size and not self.ended:
                parts.append(next(self._pieces))
                held += len(parts[-1])
        except StopIteration:
            self.ended = True
        except BrokenStreamError as error:
            self.ended, self.problem = True, str(error)
        return [np.frombuffer(part, np.uint8) for part in parts]

    def extent(self) -> native.Extent:
        return native.Extent(np.frombuffer(self.data, np.uint8))

    def drop(self, size: int) -> None:
        """Pass over so many bytes, which need not have come yet."""
        while size > len(self.data) and not self.ended:
            size -= len(self.data)
            self.drop(len(self.data))
            self.fill(1)
        size = min(size, len(self.data))
        self.data, self.offset = self.data[size:], self.offset + size
