"""Reading a stream's chunks by the element."""

from __future__ import annotations

from collections import deque

from feedline.dataset._chunk import Chunk, Chunks


class ChunkReader:
    """Takes exact numbers of elements from chunks of any size."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._held: deque[Chunk] = deque()

    def close(self) -> None:
        self._chunks.close()

    def read(self, count: int) -> list[Chunk]:
        """`count` elements, or fewer at the end."""
        parts = []
        while count:
            chunk = self._held.popleft() if self._held else next(self._chunks, None)
            if chunk is None:
                break
            if len(chunk) > count:
                self._held.append(chunk.take(slice(count, None)))
                chunk = chunk.take(slice(count))
            parts.append(chunk)
            count -= len(chunk)
        return parts

    def peek(self) -> Chunk | None:
        """Return the elements that come next, if they are here without reading."""
        return self._held[0] if self._held else None

    def held(self) -> int:
        return sum(map(len, self._held))
