"""Giving back the memory that malloc keeps in each thread's own heap.

What one thread has freed is of no use to the others. So on many threads, a user's large arrays
leave far more memory behind than they take at any one time.
"""

import math
import time

from feedline._native import runtime

#: The heaps of this many threads keep too little to matter.
FEW_THREADS = 4
_GROWTH_BYTES = 32 << 20
_PAUSE_SECONDS = 0.01


class HeapTrimmer:
    """Trims the heaps when the process has grown since it last did so."""

    def __init__(self) -> None:
        self._due = 0.0
        self._lowest = math.inf

    def poll(self) -> None:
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
