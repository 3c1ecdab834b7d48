"""Interpolation and spreading: the tables that the kernels in gridding.cl read."""

import math

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._kernel import Kernel
from feedline.mri.backends.opencl._runtime import RUN, OpenClArray, Runtime

_INDEX = np.dtype(np.uint32)
# Weights are worked out in double precision, for this many samples at a time.
_CHUNK = 1 << 15


class Gridding:
    """Between grids `(*grid, lanes)` and samples `(M, lanes)`, which are in `order`."""

    def __init__(self, runtime: Runtime, om: Array, kernel: Kernel) -> None:
        self._runtime, self._points = runtime, len(om)
        missing = 3 - len(kernel.grid)
        self._sizes = (1,) * missing + kernel.grid
        self._widths = (1,) * missing + (kernel.width,) * len(kernel.grid)

        corners, offsets = np.zeros((3, len(om)), np.int64), np.zeros((3, len(om)))
        for axis in range(len(kernel.grid)):
            corners[missing + axis], offsets[missing + axis] = kernel.locate(om, axis)
        cells = np.ravel_multi_index(tuple(corners), self._sizes)
        self.order: Array = np.argsort(cells, kind="stable")
        ranks = np.empty(len(om), _INDEX)
        ranks[self.order] = np.arange(len(om))
        self.ranks = runtime.put(ranks, _INDEX)
        counts = np.bincount(cells + 1, minlength=math.prod(self._sizes) + 1)
        self._firsts = runtime.put(np.cumsum(counts, dtype=_INDEX), _INDEX)

        self._tables = [runtime.put(corners.T[self.order], _INDEX)]
        for axis, width in enumerate(self._widths):
            gap = RUN - 1 if axis == 2 else 0
            # The row after the last sample's supplies the zeros that follow its weights.
            taps = np.zeros((len(om) + 1, gap + width), runtime.real)
            for start in range(0, len(om), _CHUNK):
                t = offsets[axis, self.order[start : start + _CHUNK]]
                weights = 1 if axis < missing else kernel.weights(t, axis - missing)
                taps[start : start + len(t), gap:] = weights
            self._tables.append(runtime.put(taps))

    def interpolate(self, grid: OpenClArray, samples: OpenClArray, lanes: int, pack: int) -> None:
        packs = lanes // pack
        arguments = (grid, samples, *self._tables, *self._sizes, *self._widths, packs)
        self._runtime.run("interpolate", self._points * packs, *arguments, pack=pack)

    def spread(self, samples: OpenClArray, grid: OpenClArray, lanes: int, pack: int) -> None:
        packs = lanes // pack
        runs = self._sizes[0] * self._sizes[1] * math.ceil(self._sizes[2] / RUN)
        arguments = (samples, grid, self._firsts, *self._tables, *self._sizes, *self._widths, packs)
        self._runtime.run("spread", runs * packs, *arguments, pack=pack)
