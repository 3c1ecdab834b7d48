"""The NUFFT on the processor, through SciPy's FFT and a sparse matrix."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.mri._backend import Array
from feedline.mri._kernel import choose_kernel


class CpuBackend:
    def __init__(
        self,
        om: Array,
        shape: tuple[int, ...],
        eps: float,
        dtype: np.dtype[Any],
        threads: int | None,
    ) -> None:
        import scipy.sparse

        kernel = choose_kernel(shape, len(om), eps, dtype)
        count, self._dtype, self._grid = len(om), dtype, kernel.grid
        cells, weights = np.zeros((count, 1), int), np.ones((count, 1))
        for axis, size in enumerate(kernel.grid):
            first, t = kernel.locate(om, axis)
            taps = (first[:, None] + np.arange(kernel.width)) % size
            flat = (count, kernel.width ** (axis + 1))
            cells = (cells[:, :, None] * size + taps[:, None]).reshape(flat)
            weights = (weights[:, :, None] * kernel.weights(t, axis)[:, None]).reshape(flat)
        self._matrix = scipy.sparse.csr_array(
            (weights.ravel(), cells.ravel(), np.arange(count + 1) * cells.shape[1]),
            (count, math.prod(kernel.grid)),
        )
        self._scale = functools.reduce(np.multiply.outer, kernel.apodisation)
        self._pixels = (slice(None), *np.ix_(*(np.arange(n) - n // 2 for n in shape)))
        self._axes = tuple(range(1, len(shape) + 1))

    def forward(self, images: Array) -> Array:
        grid = np.zeros((len(images), *self._grid), complex)
        grid[self._pixels] = images * self._scale
        grid = np.fft.fftn(grid, axes=self._axes).reshape(len(images), math.prod(self._grid))
        return np.ascontiguousarray((self._matrix @ grid.T).T, self._dtype)

    def adjoint(self, samples: Array) -> Array:
        grid = (self._matrix.T @ samples.T).T.reshape(len(samples), *self._grid)
        grid = np.fft.ifftn(grid, axes=self._axes, norm="forward")
        return np.ascontiguousarray(grid[self._pixels] * self._scale, self._dtype)

    def sense_forward(self, image: Array, maps: Array) -> Array:
        return self.forward(maps * image)

    def sense_adjoint(self, samples: Array, maps: Array) -> Array:
        return np.asarray((maps.conj() * self.adjoint(samples)).sum(axis=0))

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        scale = 1 if weights is None else weights
        if maps is None:
            return lambda images: self.adjoint(scale * self.forward(images))
        return lambda image: self.sense_adjoint(scale * self.sense_forward(image, maps), maps)

    def release(self) -> None:
        del self._matrix
