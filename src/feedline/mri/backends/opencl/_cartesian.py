"""The masked FFT and SENSE between arrays that are on the device."""

import functools
import math
from collections.abc import Callable

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._fft import FFT
from feedline.mri.backends.opencl._programs import INDEX
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime
from feedline.mri.backends.opencl._transform import DeviceTransform


class OpenClCartesian(DeviceTransform):
    """Samples at the cells of a centred grid where `mask` is true, in C order."""

    def __init__(self, runtime: Runtime, mask: Array) -> None:
        # This finds out that a problem is too large before the host has worked on it.
        runtime.empty(mask.size)
        cells = np.flatnonzero(mask)
        super().__init__(runtime, mask.shape, len(cells))
        self._mask, self._cells = mask, runtime.put(cells, INDEX)
        self._fft = FFT(runtime, mask.shape)

    def forward(self, images: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        data = self._empty_data(images, maps)
        for group in self._groups(len(images), maps, self._fft):
            grid, other = self._grids(self._fft, group)
            self._mix("expand", images, maps, None, grid, group)
            grid, other = self._fft.transform(grid, other, group.lanes, group.pack)
            self._reorder("gather_samples", data, self._cells, grid, group)
            del grid, other  # so that the next group uses the same memory
        return data

    def adjoint(self, data: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        images = self.runtime.empty(len(data), self.pixels)
        for group in self._groups(len(data), maps, self._fft):
            grid, other = self._grids(self._fft, group)
            if self.points < self.pixels:
                self.runtime.run("clear", self.pixels * group.lanes, grid)
            self._reorder("scatter_samples", data, self._cells, grid, group)
            grid, other = self._fft.transform(grid, other, group.lanes, group.pack, adjoint=True)
            self._mix("combine", images, maps, None, grid, group)
            del grid, other
        return images

    def normal(
        self, maps: OpenClArray | None, weights: Array | None
    ) -> Callable[[OpenClArray], OpenClArray]:
        spectrum = np.zeros(self.shape, self.runtime.real)
        spectrum[self._mask] = 1 if weights is None else weights
        # Along a readout, which is measured whole, the FFT and its adjoint leave only a factor.
        axes = [axis for axis in range(spectrum.ndim) if np.diff(spectrum, axis=axis).any()]
        spectrum *= self.pixels // math.prod(self.shape[axis] for axis in axes)
        fft = FFT(self.runtime, self.shape, axes=axes)
        return functools.partial(self._convolve, fft, self.runtime.put(spectrum), maps)
