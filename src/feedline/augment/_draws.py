"""The random numbers of one operation, for many examples at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, uniform, uniforms


class Draws:
    """Each example's numbers depend only on its key, and on the number of the draw.

    Users' results depend on which number an operation gives to each choice, so that never changes.
    """

    def __init__(self, keys: Indices) -> None:
        self.keys = keys

    def part(self, number: int) -> Draws:
        """Independent draws, for one part of the operation."""
        return Draws(fold(self.keys, -1 - number))

    def select(self, rows: Indices) -> Draws:
        return Draws(self.keys[rows])

    def uniform(self, number: int) -> NDArray[np.float64]:
        """One number in [0, 1) for each example."""
        return uniform(self.keys, number)

    def several(self, number: int, count: int) -> NDArray[np.float64]:
        """`count` numbers in [0, 1) for each example, as `(examples, count)`."""
        return uniforms(fold(self.keys, number), count)

    def amount(self, number: int, amount: float | tuple[float, float]) -> NDArray[np.float64]:
        """A number as it is, or a draw from a range."""
        if not isinstance(amount, tuple):
            return np.full(len(self.keys), float(amount))
        return amount[0] + (amount[1] - amount[0]) * self.uniform(number)

    def seed(self, number: int) -> NDArray[np.float64]:
        """53 random bits for each example, which a step's value holds exactly."""
        return self.uniform(number) * 2.0**53
