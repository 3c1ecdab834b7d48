"""Decoded chunks, kept across epochs within a budget of bytes."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._threading import after_fork

DEFAULT_CACHE_BYTES = 512 << 20
ENTRY_BYTES = 500  # what Python spends on keeping one slab


class CachedSlabs:
    """The cached slabs of one dataset. A slab is all chunks that hold the same rows."""

    def __init__(self, slabs: int) -> None:
        self.held: dict[int, memoryview] = {}
        #: Readers set this for each slab that they use.
        self.used = np.zeros(slabs, np.bool_)


class ChunkCache:
    """Evicts the oldest slab, but gives one that was used a second chance. A hit takes no lock."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._empty()
        after_fork(self._after_fork)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkCache, (self.budget,)

    def fetch(
        self, cached: CachedSlabs, slab: int, decode: Callable[[], NDArray[np.uint8]], wait: bool
    ) -> memoryview | None:
        """The slab's bytes, decoded by one thread only; None if that is another and not `wait`."""
        key = id(cached), slab
        with self._lock:
            if (data := cached.held.get(slab)) is not None:
                return data
            theirs = self._decoding.get(key)
            if theirs is None:
                ours = self._decoding[key] = Future()
        if theirs is not None:
            if not wait:
                return None
            # If their attempt failed, ours will find out why.
            return theirs.result() or self.fetch(cached, slab, decode, wait)
        try:
            data = decode().data
            with self._lock:
                self._keep(cached, slab, data)
            return data
        finally:
            del self._decoding[key]
            ours.set_result(data)

    def _keep(self, cached: CachedSlabs, slab: int, data: memoryview) -> None:
        self._bytes += data.nbytes + ENTRY_BYTES
        reprieves = len(self._queue)
        while self._bytes > self.budget and self._queue:
            owner, oldest = entry = self._queue.popleft()
            if owner.used[oldest] and reprieves:
                owner.used[oldest] = False
                reprieves -= 1
                self._queue.append(entry)
            else:
                self._bytes -= owner.held.pop(oldest).nbytes + ENTRY_BYTES
        cached.held[slab] = data
        self._queue.append((cached, slab))

    def _empty(self) -> None:
        self._lock = threading.Lock()
        self._decoding: dict[tuple[int, int], Future[memoryview | None]] = {}
        self._queue: deque[tuple[CachedSlabs, int]] = deque()
        self._bytes = 0

    def _after_fork(self) -> None:
        # The child shares the parent's slabs, unless a thread was half way through changing them.
        queue, held = (deque(), 0) if self._lock.locked() else (self._queue, self._bytes)
        self._empty()
        self._queue, self._bytes = queue, held
