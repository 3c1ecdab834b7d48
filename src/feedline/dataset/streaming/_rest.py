"""Which elements of a stream's pass are still owed after a checkpoint."""

from __future__ import annotations

from bisect import bisect_left
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._chunk import Chunks
from feedline.dataset._ragged import Indices

_NONE: Indices = np.zeros(0, np.int64)


class Rest(NamedTuple):
    """All elements from the number `start` on, and before it those that a later shuffle held."""

    start: int = 0
    held: Indices = _NONE  # in rising order

    @property
    def first(self) -> int:
        return int(self.held[0]) if len(self.held) else self.start

    def numbers(self, places: Indices) -> Indices:
        """Return the numbers of the elements at these places among the owed ones."""
        numbers, early = places + (self.start - len(self.held)), places < len(self.held)
        numbers[early] = self.held[places[early]]
        return numbers

    def below(self, stop: int) -> Indices:
        return self.numbers(np.arange(self.count_below(stop)))

    def has(self, numbers: Indices) -> NDArray[np.bool_]:
        places = np.searchsorted(self.held, numbers)
        return (numbers >= self.start) | (np.searchsorted(self.held, numbers, "right") > places)

    def count_below(self, stop: int) -> int:
        # NumPy's search would release the GIL.
        return bisect_left(self.held, stop) + max(stop - self.start, 0)

    def shifted(self, offset: int) -> Rest:
        return Rest(self.start + offset, self.held + offset)

    def within(self, begin: int, end: int | None = None) -> Rest:
        """Return what is owed of the elements from `begin` to `end`, numbered from 0."""
        start = self.start if end is None else min(self.start, end)
        held = self.held[(self.held >= begin) & (self.held < start)]
        return Rest(max(start - begin, 0), held - begin)

    def spread(self, size: int) -> Rest:
        """Return the members of the owed elements, if each is made of `size`."""
        return Rest(self.start * size, np.add.outer(self.held * size, np.arange(size)).ravel())


def only(rest: Rest, chunks: Chunks, made: Rest) -> Chunks:
    """Yield the elements of `rest`, from chunks that hold those of `made`."""
    seen, surplus = 0, made.count_below(rest.start)
    with closing(chunks):
        while seen < surplus and (chunk := next(chunks, None)) is not None:
            rows = np.flatnonzero(rest.has(made.numbers(np.arange(len(chunk)) + seen)))
            seen += len(chunk)
            if len(rows):
                yield chunk.take(rows)
        yield from chunks
