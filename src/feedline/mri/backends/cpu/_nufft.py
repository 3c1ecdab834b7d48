"""The NUFFT on the processor: its plan, and the choice of method for the normal operator."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._buffers import allocate
from feedline._machine import memory_limit
from feedline._native import nufft as native
from feedline.mri._arrays import Array
from feedline.mri._checks import require_memory
from feedline.mri.backends._kernel import choose_kernel, cost, fast_size, fft_cost
from feedline.mri.backends.cpu._transform import CpuTransform

_SORTING_CYCLES = 15  # for each coordinate


class CpuNUFFT(CpuTransform):
    """See `Backend`."""

    def __init__(
        self,
        om: Array,
        shape: tuple[int, ...],
        eps: float,
        dtype: np.dtype[Any],
        threads: int | None,
    ) -> None:
        super().__init__(shape, len(om), dtype, threads)
        # An axis of one pixel has no phase, whatever the coordinate.
        axes = [axis for axis, size in enumerate(shape) if size > 1] or [0]
        self._om = om if len(axes) == len(shape) else np.ascontiguousarray(om[:, axes])
        self._sizes = tuple(shape[axis] for axis in axes)
        kernel = choose_kernel(self._sizes, len(om), eps, dtype)
        self._cycles = cost(self._sizes, len(om), kernel.width, kernel.grid)
        plan = native.Plan32 if dtype.itemsize == 8 else native.Plan64
        storage, scratch = plan.planning_bytes(len(om), len(axes))
        require_memory(om.nbytes + storage + scratch, f"planning {len(om):,} points", "Use fewer.")
        self._plan = plan(
            self._om,
            self._sizes,
            kernel.grid,
            kernel.width,
            kernel.coefficients,
            kernel.apodisation,
            allocate((storage,), np.uint8),
            allocate((scratch,), np.uint8),
            self._threads_for(_SORTING_CYCLES * self._om.size),
        )

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        grid = tuple(fast_size(2 * size - 1) for size in self._sizes)
        # Its set-up holds a few double-precision copies of the grid.
        fits = 64 * math.prod(grid) < memory_limit() // 2
        if fits and fft_cost(self._sizes, grid) < self._cycles:
            toeplitz = native.Toeplitz32 if self._dtype.itemsize == 8 else native.Toeplitz64
            plan = toeplitz(self._sizes, grid)
            spectrum = toeplitz_spectrum(
                self._om, self._sizes, grid, weights, self._dtype, self._threads
            )
            convolve = functools.partial(plan.apply, np.moveaxis(spectrum, -1, 0).copy())
            return lambda x: self._run(convolve, x, maps, x.shape, plan.workspace_bytes)

        def there_and_back(x: Array) -> Array:
            samples = self.forward(x, maps)
            if weights is not None:
                samples *= weights
            return self.adjoint(samples, maps)

        return there_and_back

    def _cycles_for(self, coils: int) -> float:
        return self._cycles * min(coils + 2, 8) / 16


def toeplitz_spectrum(
    om: Array,
    shape: tuple[int, ...],
    grid: tuple[int, ...],
    weights: Array | None,
    dtype: np.dtype[Any],
    threads: int | None = None,
) -> Array:
    """The real FFT of the point-spread function, which makes the normal operator a convolution."""
    # An error here makes the operator indefinite, which a long solve would find. So it is kept
    # near the rounding error of `dtype`. That takes double precision, which some devices lack.
    eps = 1e-7 if dtype.itemsize == 8 else 1e-12
    # Real weights make the function Hermitian, so the lags from 0 up along the last axis do.
    *others, last = shape
    lags = (*(2 * size - 1 for size in others), last)
    values = np.exp(1j * (last // 2) * om[:, -1]) * (1 if weights is None else weights)
    (spread,) = CpuNUFFT(om, lags, eps, values.dtype, threads).adjoint(values[None])
    half: Array = np.zeros((*grid[:-1], last), values.dtype)
    half[np.ix_(*(np.arange(1 - size, size) for size in others))] = spread
    for axis in range(len(others)):
        half = np.fft.fft(half, axis=axis, norm="forward")
    return np.fft.hfft(half, grid[-1], norm="forward").astype(np.finfo(dtype).dtype)
