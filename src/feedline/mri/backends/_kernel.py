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
WIDTHS = {8: (*range(2, 9),), 16: (*range(2, 9), 10, 12, 14, 16)}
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


class _KernelFit(NamedTuple):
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
    # The axes' errors add in the worst case, but in quadrature on ordinary data. So with fewer
    # axes, it takes a tighter worst case to keep the ordinary error within eps.
    allowed = eps * (1.0, 1.9, 2.0)[len(shape) - 1]
    candidates = sorted(
        _candidates(shape, allowed, WIDTHS[itemsize]),
        key=lambda candidate: cost(shape, points, *candidate),
    )
    for width, grid in candidates:
        fits = [_fit(width, size / cells) for size, cells in zip(shape, grid, strict=True)]
        rounding = roundoff * math.prod(fit.gain for fit in fits)
        if rounding <= eps / 2 and sum(fit.error for fit in fits) + rounding <= allowed:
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
    return float(points * (4 * width ** len(shape) * (1 + 1 / width) + 60) + fft_cost(shape, grid))


def fft_cost(shape: tuple[int, ...], grid: tuple[int, ...]) -> float:
    """The FFTs' part of `cost`. They go from the last axis to the first and skip the padding."""
    return sum(
        math.prod(shape[:axis]) * math.prod(grid[axis:]) * _fft_cycles(grid[axis])
        for axis in range(len(shape))
    )


@functools.lru_cache(maxsize=1024)
def _fft_cycles(size: int) -> float:
    """For each element of an FFT and its inverse: loading and storing, and then each pass."""
    cycles = 16.0
    for radix, each in ((8, 13), (6, 11), (4, 10), (5, 13), (3, 10), (2, 8)):
        while size % radix == 0:
            size, cycles = size // radix, cycles + each
    return cycles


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
    shape: tuple[int, ...], error: float, widths: tuple[int, ...]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Widths and grids that may stay within `error`, by the kernel's rate of decay."""
    ratios = np.geomspace(*_OVERSAMPLING, 64).tolist()
    for sizes in sorted({tuple(fast_size(size * ratio) for size in shape) for ratio in ratios}):
        for width in widths:
            grid = tuple(cells if cells >= width else fast_size(width) for cells in sizes)
            decay = sum(
                math.exp(-math.pi * width * math.sqrt(1 - size / cells))
                for size, cells in zip(shape, grid, strict=True)
            )
            if 2 * decay <= error:
                yield width, grid


def _apodisation(frequencies: Reals, width: int, band: float) -> Reals:
    """The inverse of a Kaiser-Bessel window's spectrum. `band` is pixels over cells."""
    # The main lobe would end at the first alias. A search for the least error, with the fitted
    # weights, puts it this much earlier.
    beta = math.pi * (width * (1 - band / 2) - min(0.22, 1.15 / width))
    root = np.sqrt(beta**2 - (math.pi * width * frequencies) ** 2)
    scale: Reals = root / np.sinh(root) * (math.sinh(beta) / beta)
    return scale


@functools.lru_cache(maxsize=256)
def _fit(width: int, band: float) -> _KernelFit:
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
    # Exactly symmetric, so that a back end may work out two taps from one polynomial.
    signs = (-1.0) ** np.arange(width, -1, -1)[:, None]
    coefficients = (coefficients + signs * coefficients[:, ::-1]) / 2
    coefficients.flags.writeable = False

    t = np.linspace(-1, 1, 17)
    weights = np.vander(t, len(nodes)) @ coefficients
    taps, wanted = response(np.sin(np.linspace(0, np.pi / 2, 64)) * band / 2, t)
    error = np.abs(taps @ weights.T - wanted).max()
    gain = np.abs(taps).max() * np.linalg.norm(weights, axis=1).max()
    return _KernelFit(coefficients, float(error), float(gain))


def _chebyshev(count: int) -> Reals:
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)
