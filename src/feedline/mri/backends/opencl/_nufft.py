"""The NUFFT and SENSE between arrays that are on the device."""

import functools
import math
from collections.abc import Callable

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends._kernel import choose_kernel, cost, fast_size, fft_cost
from feedline.mri.backends.cpu._nufft import toeplitz_spectrum
from feedline.mri.backends.opencl._fft import FFT
from feedline.mri.backends.opencl._gridding import Gridding
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime
from feedline.mri.backends.opencl._transform import CoilGroup, DeviceTransform


class OpenClNUFFT(DeviceTransform):
    """Samples at the frequencies `om`, through an oversampled grid."""

    def __init__(self, runtime: Runtime, om: Array, shape: tuple[int, ...], eps: float) -> None:
        super().__init__(runtime, shape, len(om))
        self._om = om
        kernel = choose_kernel(shape, len(om), eps, runtime.dtype)
        self._cost = cost(shape, len(om), kernel.width, kernel.grid)
        # This finds out that a problem is too large before the host has worked on it.
        runtime.empty(math.prod(kernel.grid))
        self._fft = FFT(runtime, shape, kernel.grid)
        self._gridding = Gridding(runtime, om, kernel)
        self._apodisation = runtime.put(functools.reduce(np.multiply.outer, kernel.apodisation))

    def forward(self, images: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        data = self._empty_data(images, maps)
        for group in self._groups(len(images), maps, self._fft):
            samples = self._to_samples(images, maps, group)
            self._reorder("gather_samples", data, self._gridding.ranks, samples, group)
            del samples  # so that the next group uses the same memory
        return data

    def adjoint(self, data: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        images = self.runtime.empty(len(data), self.pixels)
        for group in self._groups(len(data), maps, self._fft):
            samples = self.runtime.empty(self.points, group.capacity)
            self._reorder("scatter_samples", data, self._gridding.ranks, samples, group)
            self._from_samples(samples, images, maps, group)
            del samples
        return images

    def normal(
        self, maps: OpenClArray | None, weights: Array | None
    ) -> Callable[[OpenClArray], OpenClArray]:
        grid = tuple(fast_size(2 * size - 1) for size in self.shape)
        if fft_cost(self.shape, grid) < self._cost and self._room(math.prod(grid)) >= 1:
            fft = FFT(self.runtime, self.shape, grid)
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

    def _to_samples(
        self, images: OpenClArray, maps: OpenClArray | None, group: CoilGroup
    ) -> OpenClArray:
        grid, other = self._grids(self._fft, group)
        self._mix("expand", images, maps, self._apodisation, grid, group)
        grid, other = self._fft.transform(grid, other, group.lanes, group.pack)
        samples = self.runtime.empty(self.points, group.capacity)
        self._gridding.interpolate(grid, samples, group.lanes, group.pack)
        return samples

    def _from_samples(
        self, samples: OpenClArray, images: OpenClArray, maps: OpenClArray | None, group: CoilGroup
    ) -> None:
        grid, other = self._grids(self._fft, group)
        self._gridding.spread(samples, grid, other, group.lanes, group.pack)
        grid, other = self._fft.transform(grid, other, group.lanes, group.pack, adjoint=True)
        self._mix("combine", images, maps, self._apodisation, grid, group)
