"""Interpolation and spreading: the tables that the kernels in gridding.cl read."""

import math
from collections.abc import Iterator

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._kernel import Kernel
from feedline.mri.backends.opencl._programs import INDEX, RUN
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime

# Weights are worked out in double precision, for this many samples at a time.
_CHUNK = 1 << 15
# A work-item gathers at most this many times the mean number of samples. So a grid's runs have
# fewer than one further part for every `_OVER_MEAN` of them.
_OVER_MEAN = 16
# A work-item may always add this many terms, be they samples or parts.
_FEW = 32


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
        ranks = np.empty(len(om), INDEX)
        ranks[self.order] = np.arange(len(om))
        self.ranks = runtime.put(ranks, INDEX)
        counts = np.bincount(cells + 1, minlength=math.prod(self._sizes) + 1)
        firsts = np.cumsum(counts, dtype=INDEX)
        self._firsts = runtime.put(firsts, INDEX)

        loads = _loads(firsts, self._sizes, self._widths)
        self._runs, self._most = len(loads), max(_FEW, int(_OVER_MEAN * loads.mean()))
        crowded = np.flatnonzero(loads > self._most)
        extras = (loads[crowded] - 1) // self._most
        which, number = _numbered(extras)
        parts = np.column_stack([crowded[which], (number + 1) * self._most])
        self._parts = runtime.put(parts, INDEX)
        self._merges = [
            (runtime.put(sums, INDEX), stride) for sums, stride in _merge_levels(crowded, extras)
        ]

        self._tables = [runtime.put(corners.T[self.order], INDEX)]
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

    def spread(
        self, samples: OpenClArray, grid: OpenClArray, scratch: OpenClArray, lanes: int, pack: int
    ) -> None:
        """The transpose of `interpolate`. `scratch` is another array of the grid's size."""
        run, packs, extras = self._runtime.run, lanes // pack, len(self._parts)
        arrays = (samples, grid, scratch, self._parts, extras, self._most, self._firsts)
        geometry = (*self._tables, *self._sizes, *self._widths, packs)
        run("spread", (extras + self._runs) * packs, *arrays, *geometry, pack=pack)
        for sums, stride in self._merges:
            arguments = (scratch, grid, sums, stride, self._sizes[2], packs)
            run("merge", len(sums) * RUN * packs, *arguments, pack=pack)


def _loads(firsts: Array, sizes: tuple[int, ...], widths: tuple[int, ...]) -> Array:
    """The number of samples that reach each run of cells."""
    starts, ends = firsts[:-1].reshape(sizes), firsts[1:].reshape(sizes)
    z = np.arange(0, sizes[2], RUN)
    lowest, highest = z + 1 - widths[2], np.minimum(z + RUN, sizes[2]) - 1
    loads: Array = (ends[..., highest] - starts[..., np.maximum(lowest, 0)]).astype(np.int64)
    loads[..., lowest < 0] += ends[..., -1:] - starts[..., lowest[lowest < 0]]
    for axis in (0, 1):
        own = loads.copy()
        for shift in range(1, widths[axis]):
            loads += np.roll(own, shift, axis)
    return loads.ravel()


def _merge_levels(runs: Array, parts: Array) -> Iterator[tuple[Array, int]]:
    """The `sums` and `stride` of each launch of `merge`, for `runs` with this many `parts`."""
    starts, stride = np.cumsum(parts) - parts, 1
    while len(runs):
        sums = -(-parts // _FEW)
        which, number = _numbered(sums)
        first = starts[which] + number * _FEW * stride
        terms = np.minimum(_FEW, parts[which] - number * _FEW)
        yield np.column_stack([first, terms, runs[which], sums[which] == 1]), stride
        runs, starts, parts, stride = (
            runs[sums > 1],
            starts[sums > 1],
            sums[sums > 1],
            stride * _FEW,
        )


def _numbered(counts: Array) -> tuple[Array, Array]:
    """For groups of `counts` members: each member's group, and its number within the group."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]
