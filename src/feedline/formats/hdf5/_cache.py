"""Decoded chunks, kept across epochs within a budget of bytes."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._threading import after_fork, wait_in_steps
from feedline.formats._claim import Claim

DEFAULT_CACHE_BYTES = 512 << 20
ENTRY_BYTES = 500  # what Python spends on keeping one slab

#: The bytes of slabs, by their numbers.
Decoded = dict[int, memoryview]


class CachedSlabs:
    """The cached slabs of one dataset. A slab is all chunks that hold the same rows."""

    def __init__(self, slabs: int) -> None:
        self.held: Decoded = {}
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
        self, cached: CachedSlabs, slabs: list[int], decode: Callable[[list[int]], Decoded]
    ) -> tuple[Decoded, list[int]]:
        """Have `decode` make the slabs that no other thread has made or is making, and keep them.

        Gives the other slabs: those that are held, and the numbers of those still being made.
        """
        held, claim, owner = Decoded(), Claim(Decoded()), id(cached)
        ours: list[int] = []
        busy: list[int] = []
        with claim.wakes, claim.running:
            try:
                with self._lock:
                    for slab in slabs:
                        if (data := cached.held.get(slab)) is not None:
                            held[slab] = data
                        elif self._claim_on(owner, slab):
                            busy.append(slab)
                        else:
                            ours.append(slab)
                            self._decoding[owner, slab] = claim
                if ours:
                    claim.made = decode(ours)
                    with self._lock:
                        for slab, data in claim.made.items():
                            self._keep(cached, slab, data)
            finally:
                with self._lock:
                    for slab in ours:
                        self._decoding.pop((owner, slab), None)
        return held, busy

    def wait_for(self, cached: CachedSlabs, slab: int) -> memoryview | None:
        """The slab, if it is held, or once the thread that is making it has succeeded."""
        with self._lock:
            data, theirs = cached.held.get(slab), self._claim_on(id(cached), slab)
        if data is None and theirs:
            wait_in_steps(theirs.has_ended)
            return theirs.made.get(slab)
        return data

    def _claim_on(self, owner: int, slab: int) -> Claim[Decoded] | None:
        claim = self._decoding.get((owner, slab))
        return claim if claim and claim.running.locked() else None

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
        self._decoding: dict[tuple[int, int], Claim[Decoded]] = {}
        self._queue: deque[tuple[CachedSlabs, int]] = deque()
        self._bytes = 0

    def _after_fork(self) -> None:
        # The child shares the parent's slabs, unless a thread was half way through changing them.
        queue, held = (deque(), 0) if self._lock.locked() else (self._queue, self._bytes)
        self._empty()
        self._queue, self._bytes = queue, held
