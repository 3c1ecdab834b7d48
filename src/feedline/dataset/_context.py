"""What the engine lends to a source or a transform for one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold

if TYPE_CHECKING:
    from feedline.dataset._threads import ThreadPool


class Context:
    """Threads, randomness and a place for failures. `Context(rows)` runs on the calling thread."""

    def __init__(
        self, rows: int, pool: ThreadPool | None = None, keys: Callable[[], Indices] | None = None
    ) -> None:
        self.rows = rows
        self._errors: dict[int, Exception] = {}
        self._pool = pool
        self._keys = keys

    def parallel(self, count: int, body: Callable[[int, int], object], grain: int = 1) -> None:
        """Call `body(start, stop)` on slices that cover `range(count)`, with idle threads' help.

        `grain` is the least that is worth a call of its own: a millisecond of work or so.
        """
        if self._pool is not None and count > grain:
            self._pool.parallel(count, body, grain)
        elif count:
            body(0, count)

    def fail(self, row: int, error: Exception) -> None:
        """Report that one row is lost. The engine adds where it is stored, and raises or skips."""
        self._errors.setdefault(int(row), error)

    def _random_keys(self) -> Indices:
        """64 random bits for each row, a pure function of seed, stage, epoch and source index."""
        return self._keys() if self._keys else fold(0, np.arange(self.rows))
