"""Giving back the memory that malloc keeps in each thread's own heap.

What one thread has freed is of no use to the others. So on many threads, a user's large arrays
leave far more memory behind than they take at any one time.
"""

import math
import time

from feedline._native import runtime

_FEW_THREADS = 4  # The heaps of this many keep too little to matter.
_KEPT_BYTES = 64 << 20  # by all threads, for their next calls
_GROWTH_BYTES = 32 << 20
_PAUSE_SECONDS = 0.01


class HeapTrimmer:
    """Trims a thread's heap when that has grown, and all heaps when the process has."""

    def __init__(self) -> None:
        self._due = 0.0
        self._lowest = math.inf

    def poll(self, threads: int) -> None:
        """Call this on each of the `threads` whenever it has let go of its memory."""
        if threads <= _FEW_THREADS:
            return
        if runtime.touched_bytes() > _KEPT_BYTES // threads:
            runtime.trim_own_heap()
        if (now := time.monotonic()) < self._due:
            return
        self._due, cost = math.inf, 0.0
        resident = runtime.resident_bytes()
        self._lowest = min(self._lowest, resident)
        if resident > self._lowest + _GROWTH_BYTES:
            began = time.thread_time()
            runtime.trim_heaps()
            cost, self._lowest = time.thread_time() - began, runtime.resident_bytes()
        # Trimming locks each heap in turn, so it must take only a small part of the time.
        self._due = now + max(_PAUSE_SECONDS, 5 * cost)
