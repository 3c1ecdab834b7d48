"""`Context`: what a source or a transform gets with each call."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer
from feedline._errors import FeedlineError
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, generator, key_of_batch, uniform

if TYPE_CHECKING:
    from feedline.dataset._threads import ThreadPool


class SingleRowsNeeded(BaseException):
    """Tells the engine to call again for each row alone. A user's `except Exception` misses it."""


class Context:
    """Threads, random numbers and a place for failures, for one call of a source or transform."""

    def __init__(
        self,
        rows: int,
        pool: ThreadPool | None = None,
        keys: Callable[[], Indices] | None = None,
        is_batch: bool = False,
    ) -> None:
        #: The number of examples in this call.
        self.rows = rows
        self._errors: dict[int, Exception] = {}
        self._pool, self._keys, self._is_batch = pool, keys, is_batch
        self._generator: np.random.Generator | None = None

    def uniform(self, name: str, shape: int | tuple[int, ...] = ()) -> NDArray[np.float64]:
        """Return numbers in [0, 1) of shape `(rows, *shape)`.

        A row's numbers depend only on `name`, the seed, the step, the epoch and the example.
        """
        if not isinstance(name, str):
            raise TypeError(f'a draw needs a name, as in uniform("level"), not {name!r}')
        sizes = [integer("shape", n) for n in (shape if np.iterable(shape) else [shape])]
        count = math.prod(sizes)
        salt = int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:8])
        keys = fold(self._declared_keys(), salt).repeat(count)
        return uniform(keys, np.tile(np.arange(count), self.rows)).reshape(self.rows, *sizes)

    def rng(self) -> np.random.Generator:
        """Return one NumPy generator for the batch of a transform with `scope = "batch"`.

        Anywhere else it is one example's, so the engine then makes a call for each example.
        """
        if self._generator is None:
            keys = self._declared_keys()
            if self.rows > 1 and not self._is_batch:
                raise SingleRowsNeeded
            self._generator = generator(key_of_batch(keys))
        return self._generator

    def parallel(self, count: int, body: Callable[[int, int], object], grain: int = 1) -> None:
        """Call `body(start, stop)` on slices that cover `range(count)`, with idle threads' help.

        `grain` is the smallest slice that is worth a call: a millisecond of work or so.
        """
        if self._pool is not None and count > grain:
            self._pool.parallel(count, body, grain)
        elif count:
            body(0, count)

    def fail(self, row: int, error: Exception) -> None:
        """Report that the example in `row` of this call is lost. It is raised or skipped later."""
        self._errors.setdefault(int(row), error)

    def _each_row(self, body: Callable[[int], object], grain: int = 1) -> None:
        """Call `body` for each row, in parallel. A `FeedlineError` loses that row alone."""

        def run(start: int, stop: int) -> None:
            for row in range(start, stop):
                try:
                    body(row)
                except FeedlineError as error:
                    self.fail(row, error)

        self.parallel(self.rows, run, grain)

    def _random_keys(self) -> Indices:
        """Return 64 random bits for each row, from the seed, step, epoch and source index."""
        return self._keys() if self._keys else fold(0, np.arange(self.rows))

    def _declared_keys(self) -> Indices:
        if self._keys is None:
            raise ValueError("to draw from the context, the class must set random = True")
        return self._keys()

    def _split_by_row(self) -> list[Context]:
        """Return a context for each row alone, with the same draws."""
        return [Context(1, self._pool, key.copy) for key in self._declared_keys()[:, None]]
