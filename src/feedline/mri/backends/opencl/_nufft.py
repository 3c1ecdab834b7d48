"""The NUFFT and SENSE between arrays that are on the device."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._kernel import choose_kernel, cost, fast_size, fft_cost
from feedline.mri.backends.cpu._nufft import toeplitz_spectrum
from feedline.mri.backends.opencl._fft import PaddedFFT
from feedline.mri.backends.opencl._gridding import Gridding
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime

# Coils that one work-item takes: up to a cache line on a processor, a 16-byte load on a GPU.
# Each size is a program to compile, so there are few.
_PACKS = {"cpu": (1, 4, 8), "gpu": (1, 2), "accelerator": (1, 2)}
# Coils that go through together: what suits a processor's cache, or fills a GPU's warp.
_LANES = {"cpu": 8, "gpu": 64, "accelerator": 64}
# Scratch memory stays within this and a quarter of the device's, unless one coil needs more.
WORKSPACE_BYTES = 1 << 30


class _CoilGroup(NamedTuple):
    """Coils that go through together. The first three are rows of the caller's arrays."""

    image: int
    map: int
    data: int
    coils: int
    lanes: int  # `coils`, rounded up to whole packs
    pack: int
    capacity: int  # the lanes of the widest group, so that all can use the same buffers


class OpenClNUFFT:
    """Images are `(count, pixels)`. Data is `(count, coils * M)` with maps, else `(count, M)`."""

    def __init__(self, runtime: Runtime, om: Array, shape: tuple[int, ...], eps: float) -> None:
        self.runtime, self.shape, self._om = runtime, shape, om
        self.pixels, self.points = math.prod(shape), len(om)
        kernel = choose_kernel(shape, len(om), eps, runtime.dtype)
        self._cost = cost(shape, len(om), kernel.width, kernel.grid)
        # This finds out that a problem is too large before the host has worked on it.
        runtime.empty(math.prod(kernel.grid))
        self._fft = PaddedFFT(runtime, shape, kernel.grid)
        self._gridding = Gridding(runtime, om, kernel)
        self._apodisation = runtime.put(functools.reduce(np.multiply.outer, kernel.apodisation))

    def forward(self, images: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        data = self.runtime.empty(len(images), self.points * (1 if maps is None else len(maps)))
        for group in self._groups(len(images), maps, self._fft):
            self._reorder("unsort_samples", data, self._to_samples(images, maps, group), group)
        return data

    def adjoint(self, data: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        images = self.runtime.empty(len(data), self.pixels)
        for group in self._groups(len(data), maps, self._fft):
            samples = self.runtime.empty(self.points, group.capacity)
            self._reorder("sort_samples", data, samples, group)
            self._from_samples(samples, images, maps, group)
            del samples  # so that the next group uses the same memory
        return images

    def normal(
        self, maps: OpenClArray | None, weights: Array | None
    ) -> Callable[[OpenClArray], OpenClArray]:
        grid = tuple(fast_size(2 * size - 1) for size in self.shape)
        if fft_cost(self.shape, grid) < self._cost and self._room(math.prod(grid)) >= 1:
            fft = PaddedFFT(self.runtime, self.shape, grid)
            spectrum = toeplitz_spectrum(self._om, self.shape, grid, weights, self.runtime.dtype)
            return functools.partial(self._convolve, fft, self.runtime.put(spectrum), maps)
        factors = None if weights is None else self.runtime.put(weights[self._gridding.order])
        return functools.partial(self._there_and_back, factors, maps)

    def _there_and_back(
        self, factors: OpenClArray | None, maps: OpenClArray | None, images: OpenClArray
    ) -> OpenClArray:
        out = self.runtime.empty(*images.shape)
        for group in self._groups(len(images), maps, self._fft):
            samples = self._to_samples(images, maps, group)
            if factors is not None:
                self._weigh(samples, factors, group)
            self._from_samples(samples, out, maps, group)
            del samples
        return out

    def _convolve(
        self, fft: PaddedFFT, spectrum: OpenClArray, maps: OpenClArray | None, images: OpenClArray
    ) -> OpenClArray:
        out = self.runtime.empty(*images.shape)
        for group in self._groups(len(images), maps, fft):
            grid, other = self._grids(fft, group)
            self._mix("expand", images, maps, None, grid, group)
            grid, other = fft.transform(grid, other, group.lanes, group.pack)
            self._weigh(grid, spectrum, group)
            grid, other = fft.transform(grid, other, group.lanes, group.pack, adjoint=True)
            self._mix("combine", out, maps, None, grid, group)
            del grid, other
        return out

    def _to_samples(
        self, images: OpenClArray, maps: OpenClArray | None, group: _CoilGroup
    ) -> OpenClArray:
        grid, other = self._grids(self._fft, group)
        self._mix("expand", images, maps, self._apodisation, grid, group)
        grid, other = self._fft.transform(grid, other, group.lanes, group.pack)
        samples = self.runtime.empty(self.points, group.capacity)
        self._gridding.interpolate(grid, samples, group.lanes, group.pack)
        return samples

    def _from_samples(
        self, samples: OpenClArray, images: OpenClArray, maps: OpenClArray | None, group: _CoilGroup
    ) -> None:
        grid, other = self._grids(self._fft, group)
        self._gridding.spread(samples, grid, group.lanes, group.pack)
        grid, other = self._fft.transform(grid, other, group.lanes, group.pack, adjoint=True)
        self._mix("combine", images, maps, self._apodisation, grid, group)

    def _grids(self, fft: PaddedFFT, group: _CoilGroup) -> tuple[OpenClArray, OpenClArray]:
        size = fft.cells * group.capacity
        return self.runtime.empty(size), self.runtime.empty(size)

    def _mix(
        self,
        kernel: str,
        images: OpenClArray,
        maps: OpenClArray | None,
        scale: OpenClArray | None,
        grid: OpenClArray,
        group: _CoilGroup,
    ) -> None:
        arguments = (images, group.image, maps, group.map, scale, grid, group.coils, group.lanes)
        self.runtime.run(kernel, self.pixels, *arguments)

    def _reorder(
        self, kernel: str, data: OpenClArray, samples: OpenClArray, group: _CoilGroup
    ) -> None:
        arguments = (data, group.data, self._gridding.ranks, samples, group.coils, group.lanes)
        self.runtime.run(kernel, self.points, *arguments)

    def _weigh(self, values: OpenClArray, factors: OpenClArray, group: _CoilGroup) -> None:
        packs = group.lanes // group.pack
        self.runtime.run("weigh", factors.size * packs, values, factors, packs, pack=group.pack)

    def _room(self, cells: int) -> int:
        """How many coils' grids and samples fit the scratch memory."""
        runtime = self.runtime
        budget = min(WORKSPACE_BYTES, runtime.device.memory // 4, runtime.largest_buffer)
        return budget // (2 * (cells + self.points) * runtime.dtype.itemsize)

    def _groups(self, count: int, maps: OpenClArray | None, fft: PaddedFFT) -> Iterator[_CoilGroup]:
        kind, total = self.runtime.device.kind, count if maps is None else len(maps)
        room = max(1, min(_LANES[kind], self._room(fft.cells)))
        packs = [pack for pack in _PACKS[kind] if pack <= room]
        most = room - room % packs[-1]
        for image in range(1 if maps is None else count):
            capacity = 0
            for first in range(0, total, most):
                coils = min(most, total - first)
                pack = next((pack for pack in packs if pack >= coils), packs[-1])
                lanes = coils + -coils % pack
                capacity = max(capacity, lanes)
                rows = (first, 0) if maps is None else (image, first)
                yield _CoilGroup(*rows, image * total + first, coils, lanes, pack, capacity)
