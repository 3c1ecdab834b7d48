"""The interpolation kernel: its width, the oversampled grid and the apodisation, from `eps`.

Along an axis of N pixels and K grid cells, the forward transform is

    grid = fft(z), where z[(n - N // 2) % K] = x[n] * apodisation[n], and zero elsewhere
    u = om * K / (2 pi);  first = ceil(u - width / 2);  t = 2 * (first - u) + width - 1
    y = sum(grid[(first + j) % K] * polyval(coefficients[:, j], t) for j in range(width))

with t in [-1, 1]. Kernels of several axes multiply. The adjoint is the same steps transposed.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

# By the bytes of a complex number. The native code is compiled for these widths.
WIDTHS = {8: range(2, 9), 16: range(2, 17)}
SMALLEST_EPS = {8: 1e-5, 16: 1e-12}
_OVERSAMPLING = (1.2, 3.0)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel for each axis of one shape. Its arrays are shared, and so read-only."""

    width: int
    grid: tuple[int, ...]  # products of 2, 3 and 5, none below the width
    coefficients: tuple[Reals, ...]  # (terms, width) for each axis, highest power first
    apodisation: tuple[Reals, ...]  # (N,) for each axis

    def locate(self, om: Reals, axis: int) -> tuple[NDArray[np.int64], Reals]:
        """Each point's first cell along `axis`, and its `t`."""
        angles = om[:, axis]
        angles = np.where(np.abs(angles) > np.pi, np.angle(np.exp(1j * angles)), angles)
        cells = angles * (self.grid[axis] / (2 * np.pi))
        first = np.ceil(cells - self.width / 2)
        return first.astype(np.int64) % self.grid[axis], 2 * (first - cells) + (self.width - 1)

    def weights(self, t: Reals, axis: int) -> Reals:
        """The weights of the cells from each point's first on: `(M, width)`."""
        table = self.coefficients[axis]
        return np.vander(t, len(table)) @ table


class _Fit(NamedTuple):
    coefficients: Reals
    error: float  # the largest, over pixels and positions between cells
    gain: float  # how much the apodisation magnifies rounding errors at the image's edge


def choose_kernel(shape: tuple[int, ...], points: int, eps: float, dtype: np.dtype[Any]) -> Kernel:
    """The cheapest kernel with which no entry of the transform's matrix is off by over 2 `eps`."""
    # Rounding the count lets trajectories of about one size share a cached choice.
    rounded = round(2 ** (round(2 * math.log2(max(points, 1))) / 2))
    return _choose(shape, rounded, eps, dtype.itemsize)


@functools.lru_cache(maxsize=32)
def _choose(shape: tuple[int, ...], points: int, eps: float, itemsize: int) -> Kernel:
    roundoff = 2.0**-24 if itemsize == 8 else 2.0**-53
    candidates = sorted(
        _candidates(shape, 2 * eps / len(shape), WIDTHS[itemsize]),
        key=lambda candidate: cost(shape, points, *candidate),
    )
    for width, grid in candidates:
        fits = [_fit(width, size / cells) for size, cells in zip(shape, grid, strict=True)]
        rounding = 2 * roundoff * math.prod(fit.gain for fit in fits)
        if rounding <= eps / 2 and sum(fit.error for fit in fits) + rounding <= 2 * eps:
            scales = tuple(
                _apodisation((np.arange(size) - size // 2) / cells, width, size / cells)
                for size, cells in zip(shape, grid, strict=True)
            )
            for scale in scales:
                scale.flags.writeable = False
            return Kernel(width, grid, tuple(fit.coefficients for fit in fits), scales)
    raise ValueError(f"no kernel reaches eps={eps:g} in this precision")


def cost(shape: tuple[int, ...], points: int, width: int, grid: tuple[int, ...]) -> float:
    """Roughly the processor cycles of a forward and an adjoint, for one vector of coils."""
    return float(points * (7 * width ** len(shape) + 100) + fft_cost(shape, grid))


def fft_cost(shape: tuple[int, ...], grid: tuple[int, ...]) -> float:
    """The FFTs' part of `cost`. They go from the last axis to the first and skip the padding."""
    return sum(
        math.prod(shape[:axis]) * math.prod(grid[axis:]) * 10 * math.log2(2 * grid[axis])
        for axis in range(len(shape))
    )


def fast_size(least: float) -> int:
    """The smallest product of 2, 3 and 5 that is at least `least`."""
    sizes = _smooth_numbers(max(12, math.ceil(least).bit_length()))
    return sizes[bisect.bisect_left(sizes, least)]


@functools.cache
def _smooth_numbers(bits: int) -> list[int]:
    numbers = [1]
    for prime in (2, 3, 5):
        for number in numbers:  # grows as it goes
            if number * prime <= 1 << bits:
                numbers.append(number * prime)
    return sorted(numbers)


def _candidates(
    shape: tuple[int, ...], error: float, widths: range
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Widths and grids that may keep each axis within `error`, by the kernel's rate of decay."""
    least, most = _OVERSAMPLING
    for width in widths:
        grids = {
            tuple(fast_size(max(size * ratio, width)) for size in shape)
            for ratio in np.geomspace(least, most, 24).tolist()
            if math.exp(-math.pi * width * math.sqrt(1 - 1 / ratio)) * 2 <= error
        }
        yield from ((width, grid) for grid in sorted(grids))


def _apodisation(frequencies: Reals, width: int, band: float) -> Reals:
    """The inverse of a Kaiser-Bessel window's spectrum. `band` is pixels over cells."""
    beta = math.pi * width * (1 - band / 2)
    root = np.sqrt(beta**2 - (math.pi * width * frequencies) ** 2)
    scale: Reals = root / np.sinh(root) * (math.sinh(beta) / beta)
    return scale


@functools.lru_cache(maxsize=256)
def _fit(width: int, band: float) -> _Fit:
    """The weights that best undo the apodisation, as polynomials.

    Least squares at Chebyshev nodes spreads the error evenly over the image, where the window
    itself would leave most of it at the edges.
    """

    def response(frequencies: Reals, t: Reals) -> tuple[NDArray[Any], NDArray[Any]]:
        """What each tap gives at each frequency, and what they should add up to at each t."""
        phases = -2j * np.pi * frequencies[:, None]
        taps = np.exp(phases * (np.arange(width) - (width - 1) / 2))
        return taps * _apodisation(frequencies, width, band)[:, None], np.exp(-phases * t / 2)

    nodes = _chebyshev(width + 1)
    taps, wanted = response(_chebyshev(48)[:24] * band / 2, nodes)
    weights = np.linalg.lstsq(
        np.vstack([taps.real, taps.imag]), np.vstack([wanted.real, wanted.imag]), rcond=None
    )[0]
    coefficients = np.linalg.solve(np.vander(nodes), weights.T)
    coefficients.flags.writeable = False

    t = np.linspace(-1, 1, 17)
    weights = np.vander(t, len(nodes)) @ coefficients
    taps, wanted = response(np.sin(np.linspace(0, np.pi / 2, 64)) * band / 2, t)
    error = np.abs(taps @ weights.T - wanted).max()
    gain = np.abs(taps).max() * np.linalg.norm(weights, axis=1).max()
    return _Fit(coefficients, float(error), float(gain))


def _chebyshev(count: int) -> Reals:
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)
