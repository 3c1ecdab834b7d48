"""Priors, each a linear map L and a proximal step. They use only what every `Space` offers."""

import math
from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from feedline.mri.backends._space import Space, Taps, Vector

# The result of L, in as many vectors as suit the prior.
Parts: TypeAlias = list[Vector]

_ROOT = math.sqrt(3)
_DAUBECHIES_2 = np.array([1 + _ROOT, 3 + _ROOT, 3 - _ROOT, 1 - _ROOT]) / math.sqrt(32)
_LEVELS = 4


class Regulariser(ABC):
    """The penalty `f(L x)`, for images that peak at about 1.

    Attributes:
        strength: the factor in `f`.
        squared_norm: a bound on |L|^2. None says that L has orthonormal rows. The solver then
            applies the penalty's own proximal step, and L may change between iterations.
    """

    strength: float
    squared_norm: float | None

    @abstractmethod
    def forward(self, image: Vector, factor: float, onto: Parts | None) -> Parts:
        """`onto + factor * L image`, which may take the place of `onto`."""

    @abstractmethod
    def adjoint(self, parts: Parts, onto: Vector) -> None:
        """`onto += L^H parts`."""

    @abstractmethod
    def proximal_step(self, parts: Parts) -> None:
        """The proximal step of f's convex conjugate, in place. For a norm, that is a clipping."""


class TotalVariation(Regulariser):
    """The sum over pixels of the gradient's length, along 1 to 3 of the image's `axes`."""

    def __init__(self, space: Space, shape: tuple[int, ...], axes: range, strength: float) -> None:
        self.strength, self.squared_norm, self._space = strength, 4.0 * len(axes), space
        self._differences = [_AxisMatrix(space, _difference(shape[k]), shape, k) for k in axes]

    def forward(self, image: Vector, factor: float, onto: Parts | None) -> Parts:
        sums = onto or [None] * len(self._differences)
        return [
            each.forward(image, factor, to)
            for each, to in zip(self._differences, sums, strict=True)
        ]

    def adjoint(self, parts: Parts, onto: Vector) -> None:
        for each, part in zip(self._differences, parts, strict=True):
            each.adjoint(part, onto)

    def proximal_step(self, parts: Parts) -> None:
        self._space.clip(parts, self.strength)


class WaveletSparsity(Regulariser):
    """The sum of the sizes of the detail coefficients of Daubechies' wavelet of four taps.

    The wavelets wrap around, and an odd axis gets a zero at its end. Each `forward` shifts them
    anew, by a fixed sequence, so that no edges of blocks show in the image.
    """

    squared_norm = None

    def __init__(self, space: Space, shape: tuple[int, ...], axes: range, strength: float) -> None:
        self.strength, self._space = strength, space
        self._rng = np.random.default_rng(0)
        # For each halving of an axis: at either shift, its coarse half and its details.
        self._choices: list[list[_Split]] = []
        for _ in range(_LEVELS):
            halved = [axis for axis in axes if shape[axis] >= len(_DAUBECHIES_2)]
            for axis in halved:
                later = [k for k in halved if k > axis]
                self._choices.append([_Split(space, shape, axis, later, s) for s in (0, 1)])
                shape = _resized(shape, axis, (shape[axis] + 1) // 2)
        self._splits: list[_Split] = []

    def forward(self, image: Vector, factor: float, onto: Parts | None) -> Parts:
        shifts = self._rng.integers(2, size=len(self._choices))
        self._splits = [choice[shift] for choice, shift in zip(self._choices, shifts, strict=True)]
        parts = []
        for split in self._splits:
            details = image
            for number, matrix in enumerate(split.details):
                details = matrix.forward(details, factor if number == 0 else 1.0)
            parts.append(details)
            if split is not self._splits[-1]:
                image = split.coarse.forward(image, 1.0)
        return parts

    def adjoint(self, parts: Parts, onto: Vector) -> None:
        coarse = None
        for split, details in zip(self._splits[::-1], parts[::-1], strict=True):
            total = onto if split is self._splits[0] else None
            if coarse is not None:
                total = split.coarse.adjoint(coarse, total)
            for matrix in split.details[:0:-1]:
                details = matrix.adjoint(details)
            coarse = split.details[0].adjoint(details, total)

    def proximal_step(self, parts: Parts) -> None:
        for part in parts:
            self._space.clip([part], self.strength)


class _AxisMatrix:
    """A sparse matrix and its transpose, along one axis of arrays of `shape`."""

    def __init__(self, space: Space, taps: Taps, shape: tuple[int, ...], axis: int) -> None:
        self._space, self._inner = space, math.prod(shape[axis:][1:])
        self._taps, self._transposed = space.put_taps(taps), space.put_taps(_transposed(taps))
        self.shape = _resized(shape, axis, len(taps.columns))  # that of the result

    def forward(self, source: Vector, factor: float, onto: Vector | None = None) -> Vector:
        return self._space.along_axis(self._taps, self._inner, source, factor, onto)

    def adjoint(self, source: Vector, onto: Vector | None = None) -> Vector:
        return self._space.along_axis(self._transposed, self._inner, source, 1.0, onto)


class _Split:
    """One axis's halving. The details also go through both filters along the `later` axes."""

    def __init__(
        self, space: Space, shape: tuple[int, ...], axis: int, later: list[int], shift: int
    ) -> None:
        low, high = _DAUBECHIES_2, _DAUBECHIES_2[::-1] * [1, -1, 1, -1]
        self.coarse = _AxisMatrix(space, _filtering(shape[axis], [low], shift), shape, axis)
        self.details = [_AxisMatrix(space, _filtering(shape[axis], [high], shift), shape, axis)]
        for other in later:
            both = _filtering(shape[other], [low, high], shift)
            self.details.append(_AxisMatrix(space, both, self.details[-1].shape, other))


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis:][1:])


def _difference(length: int) -> Taps:
    """Forward differences, which are zero at the far edge."""
    columns = np.minimum(np.arange(length)[:, None] + [0, 1], length - 1)
    return Taps(columns, np.where(columns[:, :1] < length - 1, [-1.0, 1.0], 0.0), length)


def _filtering(length: int, filters: list[np.ndarray], shift: int) -> Taps:
    """Every second value of a circular convolution, for one filter after another."""
    period = length + length % 2
    columns = (np.arange(shift, period, 2)[:, None] + np.arange(len(filters[0]))) % period
    weights = np.concatenate([np.where(columns < length, each, 0.0) for each in filters])
    return Taps(np.tile(columns % length, (len(filters), 1)), weights, length)


def _transposed(taps: Taps) -> Taps:
    rows, places = np.nonzero(taps.weights)
    order = np.argsort(taps.columns[rows, places], kind="stable")
    rows, places = rows[order], places[order]
    targets = taps.columns[rows, places]
    slots = np.arange(len(targets)) - np.searchsorted(targets, targets)
    shape = taps.length, slots.max(initial=0) + 1
    columns, weights = np.zeros(shape, np.int64), np.zeros(shape)
    columns[targets, slots], weights[targets, slots] = rows, taps.weights[rows, places]
    return Taps(columns, weights, len(taps.columns))
