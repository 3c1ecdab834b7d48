"""`sample`: weighted draws with replacement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.dataset._checkpoint import digest
from feedline.dataset._random import fold, uniform
from feedline.dataset._source import AccessPattern, BuiltinSource
from feedline.dataset.indexed._node import Node, Request, Step, count_examples

# This keeps the keys apart from those of a shuffle, a mix or a random map with the same seed.
_SALT = -3


class Sample(Step):
    """Each position draws its example from the seed, the epoch and the position alone."""

    def __init__(self, child: Node, weights: Any, count: int | None, seed: int) -> None:
        super().__init__(child)
        length = count_examples(child, "sample")
        totals = np.cumsum(_scaled(weights, length))
        # The last bound is exactly 1, so an example of weight 0 is never drawn, even at the end.
        self._bounds = totals / totals[-1]
        self._key = fold(seed, _SALT)
        self._count = count
        self.length = self._length_from(length)
        shares = digest([self._bounds.astype("<f8").tobytes()])
        self.label = f"sample(count={self.length}, seed={seed}, weights {shares})"
        self.info = child.info.with_epoch_counter(
            shuffle_seed=seed, window=None, in_runs=False, lost_runs=""
        )

    def _length_from(self, count: int) -> int:
        return count if self._count is None else self._count

    def route(self, request: Request) -> Request:
        draws = uniform(fold(self._key, request.orders), request.positions)
        return request._replace(
            positions=np.searchsorted(self._bounds, draws, "right"),
            # The weights belong to the order of epoch 0.
            orders=np.zeros_like(request.orders),
            # An example that is drawn twice gets other random numbers from a map each time.
            draws=fold(request.draws, request.positions),
            runs=1,
        )

    def sources(self, access: AccessPattern) -> Iterator[tuple[int, BuiltinSource, AccessPattern]]:
        return self.child.sources(AccessPattern(shuffled=True))


def _scaled(weights: Any, length: int) -> Any:
    """Check the weights, and return them with a largest value of 1, so that no sum overflows."""
    given = np.asarray(list(weights) if isinstance(weights, Iterator) else weights)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"weights must be numbers, not {given.dtype}")
    if given.shape != (length,):
        raise ValueError(
            f"weights needs one number for each of the {length} examples, "
            f"not the shape {given.shape}"
        )
    values = given.astype(np.float64)
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise ValueError(
            f"weights must be finite and not negative, but weight {bad[0]} is {given[bad[0]]}"
        )
    if not values.any():
        raise ValueError("the weights are all zero: at least one must be above 0")
    return values / values.max()
