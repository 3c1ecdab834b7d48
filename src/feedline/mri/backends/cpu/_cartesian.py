"""The masked FFT on the processor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._machine import default_threads
from feedline.mri._arrays import Array
from feedline.mri._fft import _centred


class CpuCartesian:
    """A `Backend` whose samples are the cells of a centred grid where `mask` is true."""

    def __init__(self, mask: Array, dtype: np.dtype[Any], threads: int | None) -> None:
        self._mask = mask

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        images = images if maps is None else maps * images
        data = _centred(images, self._mask.ndim, inverse=False, norm="backward")
        return np.ascontiguousarray(data[:, self._mask])

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        data = np.zeros((len(samples), *self._mask.shape), samples.dtype)
        data[:, self._mask] = samples
        images = _centred(data, self._mask.ndim, inverse=True, norm="forward")
        return images if maps is None else np.asarray((maps.conj() * images).sum(axis=0))

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        import scipy.fft

        # A circular convolution commutes with shifts, so only its spectrum need be shifted.
        factors = np.zeros(self._mask.shape, bool if weights is None else weights.dtype)
        factors[self._mask] = 1 if weights is None else weights
        spectrum, axes = np.fft.ifftshift(factors), tuple(range(-self._mask.ndim, 0))

        def convolve(images: Array) -> Array:
            workers = default_threads()
            data: Array = scipy.fft.fftn(images, axes=axes, workers=workers)
            data *= spectrum
            return scipy.fft.ifftn(data, None, axes, "forward", True, workers)

        if maps is None:
            return convolve
        conjugates = maps.conj()
        return lambda image: (conjugates * convolve(maps * image)).sum(axis=0)
