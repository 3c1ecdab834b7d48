"""The masked FFT on the processor."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._native import nufft as native
from feedline.mri._arrays import Array
from feedline.mri._checks import require_memory
from feedline.mri.backends.cpu._transform import CpuTransform

_CYCLES = 5  # for each pixel of each coil, in single precision


class CpuCartesian(CpuTransform):
    """A `Backend` whose samples are the cells of a centred grid where `mask` is true."""

    _plan: "native._Cartesian"

    def __init__(self, mask: Array, dtype: np.dtype[Any], threads: int | None) -> None:
        super().__init__(mask.shape, int(np.count_nonzero(mask)), dtype, threads)
        # Two copies of the mask, a list of its samples, and tables for each axis.
        needed = 2 * mask.size + 12 * self._points + 40 * sum(mask.shape)
        require_memory(needed, f"planning a grid of shape {mask.shape}", "Check the shape.")
        # An axis of one pixel would leave vector lanes empty.
        self._mask = np.ascontiguousarray(mask.squeeze(), np.uint8)
        self._kind = native.Cartesian32 if dtype.itemsize == 8 else native.Cartesian64
        self._plan = self._kind(self._mask, [])

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        real = np.finfo(self._dtype).dtype
        factors = np.ones(self._points, real) if weights is None else weights.astype(real)
        spectrum = np.zeros(self._mask.shape, real)
        spectrum[self._mask.view(bool)] = factors
        # Along an axis where nothing changes, the FFT and its inverse only multiply by its size.
        skipped = [
            axis
            for axis in range(spectrum.ndim)
            if _is_constant(self._mask, axis) and _is_constant(spectrum, axis)
        ]
        factors *= math.prod(spectrum.shape[axis] for axis in skipped)
        plan = self._kind(self._mask, skipped) if skipped else self._plan
        apply = functools.partial(plan.normal, factors)
        return lambda x: self._run(apply, x, maps, x.shape, plan.workspace_bytes)

    def _cycles_for(self, coils: int) -> float:
        return _CYCLES * coils * self._mask.size * self._dtype.itemsize / 8


def _is_constant(values: Array, axis: int) -> bool:
    return bool((values == values.take([0], axis)).all())
