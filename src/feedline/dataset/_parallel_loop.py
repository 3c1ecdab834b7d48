"""Cutting a loop into the slices that threads take."""

from __future__ import annotations

import threading
from collections.abc import Callable

from feedline._buffers import current_account
from feedline._native.runtime import gil_wait

# A slice cannot be interrupted, so its length is how long stopping takes.
_SLICE_SECONDS = 0.05
# A thread waits for the GIL after each slice. A slice should take this many such waits.
_WAITS_WANTED = 10
# Work of fewer waits than this is done before another thread could begin to help.
_WAITS_NEEDED = 2


class ParallelLoop:
    """One call of `parallel`, for which `threads` are free. The pool's lock guards it."""

    def __init__(
        self,
        count: int,
        body: Callable[[int, int], object],
        grain: int,
        row_seconds: float,
        threads: int,
    ) -> None:
        self.body, self.account = body, current_account()
        self.row_seconds = row_seconds  # 0 until it is known
        self.seconds = 0.0  # of all slices
        self.error: BaseException | None = None
        self._count, self._grain, self._even_share = count, grain, -(-count // threads)
        self._next = self._active = 0
        self._gil_wait = gil_wait()
        self._running = threading.Lock()
        self._running.acquire()
        self._ended = False

    def shortest(self) -> int:
        """Return the fewest rows that are worth a slice."""
        if not self.row_seconds:
            return self._grain
        rows = self._gil_wait / self.row_seconds
        wanted = max(_WAITS_NEEDED * rows, min(_WAITS_WANTED * rows, self._even_share))
        return max(self._grain, int(wanted))

    def claim(self, sharers: int, stop: bool) -> tuple[int, int] | None:
        """Return the bounds of the next slice, if any. Up to `sharers` threads take the rest."""
        if stop or self.error:
            self._next = self._count
        if not (left := self._count - self._next):
            if not self._active and not self._ended:
                self._ended = True
                self._running.release()
            return None
        longest = int(_SLICE_SECONDS / self.row_seconds) if self.row_seconds else 0
        # Slices shrink toward the end, so that all threads finish together.
        size = max(self._grain, min(longest, max(self.shortest(), left // sharers)))
        size = left if left < size + size // 4 else size
        self._next, self._active = self._next + size, self._active + 1
        return self._next - size, self._next

    def end_slice(self, rows: int, seconds: float) -> None:
        self._active -= 1
        self.seconds += seconds
        self.row_seconds = (seconds + 1e-9) / rows

    def is_claimed(self) -> bool:
        return self._next == self._count

    def wait(self, seconds: float) -> bool:
        """Wait this long at most for the last slice to end, without the pool's lock."""
        return self._ended or self._running.acquire(timeout=seconds)
