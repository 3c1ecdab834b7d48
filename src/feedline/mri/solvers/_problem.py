"""A user's operator, data and weights, checked and brought to a scale of about 1."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feedline._errors import counted
from feedline.mri._arrays import Array, as_stack
from feedline.mri._checks import finite, require_memory, sample_weights
from feedline.mri._coils import rss
from feedline.mri.backends._space import Space
from feedline.mri.backends.cpu._space import HostSpace
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._sense import Fourier, Sense, kspace_shape


class ArrayCounts(NamedTuple):
    """How many arrays a solver holds at once for each problem, at the least."""

    images: int  # of an image's size, beside two copies of the data
    data: int  # of the data's size, the caller's included


GRIDDING = ArrayCounts(images=4, data=4)


class InverseProblem:
    """Independent problems A x = y, one for each entry of y's leading axes.

    Maps and each problem's data are divided by their peaks, and weights by their sum. Sums of
    squares then stay within single precision whatever units the scanner used.
    """

    def __init__(
        self,
        operator: Fourier | Sense,
        y: ArrayLike,
        weights: ArrayLike | None,
        counts: ArrayCounts,
    ) -> None:
        if not isinstance(operator, NUFFT | Cartesian | Sense):
            raise TypeError(
                f"operator must be a NUFFT, a Cartesian or a Sense, not {type(operator).__name__}"
            )
        self.fourier = operator.nufft if isinstance(operator, Sense) else operator
        self.shape, self.dtype = operator.shape, operator.dtype
        self.pixels = math.prod(self.shape)
        samples = kspace_shape(self.fourier)

        maps = operator.maps if isinstance(operator, Sense) else None
        tail = samples if maps is None else (len(maps), *samples)
        data, self._leading = as_stack("y", y, tail, self.dtype, coils=maps is not None)
        self._require_memory(data, 0 if maps is None else maps.nbytes, counts)
        self.maps: Array | None = None
        self.sensitivity: Array = np.ones(1)  # the maps' sum of squares at each pixel
        map_scale = 1.0
        if maps is not None:
            size = rss(maps).ravel()
            map_scale = float(size.max()) or 1.0
            self.maps, self.sensitivity = maps / map_scale, (size / map_scale) ** 2
        finite("y", data.reshape(*self._leading, *data.shape[1:]))

        factors = (
            np.ones(math.prod(samples)) if weights is None else sample_weights(weights, samples)
        )
        if isinstance(self.fourier, Cartesian):
            factors = factors[self.fourier._cells]
            data = self.fourier._to_samples(data.reshape(-1, *samples)).reshape(len(data), -1)
        self.weights: Array = factors / (factors.sum() or 1.0)

        # (problems, coils, samples). What has no weight must not set the scale.
        data = data.reshape(len(data), 1 if self.maps is None else len(self.maps), len(factors))
        if not factors.all():
            data = data * (factors > 0)
        peaks = np.abs(data).max(axis=(1, 2), initial=0)
        self.is_trivial = not (peaks.any() and self.sensitivity.any())
        peaks[peaks == 0] = 1
        self.data: Array = data / peaks[:, None, None]
        self._scales: Array = peaks.astype(np.float64) / map_scale

    def _require_memory(self, data: Array, map_bytes: int, counts: ArrayCounts) -> None:
        backend = self.fourier._backend
        if isinstance(backend, OpenClBackend) and backend.has_own_memory:
            counts = GRIDDING  # the host only sets up, and the device refuses what is too much
        images = len(data) * self.pixels * self.dtype.itemsize
        vectors = max(counts.images * images + 2 * data.nbytes, counts.data * data.nbytes)
        require_memory(
            vectors + 2 * map_bytes,
            f"reconstructing {counted(len(data), 'image')} of shape {self.shape}",
            "Pass fewer at a time." if len(data) > 1 else "Use a smaller shape or fewer coils.",
        )

    def rescale(self, divisors: Array) -> None:
        """Divide each problem's data, and so its solution, by a further positive number."""
        self.data /= divisors[:, None, None]
        self._scales = self._scales * divisors

    def space(self) -> Space:
        backend = self.fourier._backend
        if isinstance(backend, OpenClBackend):
            return backend.space(self.maps)
        return HostSpace(backend, self.shape, self.dtype, self.maps)

    def weighted(self, weights: Array) -> Array:
        """The data times `weights`, as a space takes it."""
        product: Array = self.data * weights.astype(self.data.real.dtype)
        return product.reshape(len(product), -1)

    def images(self, solutions: Array | None) -> Array:
        """A space's `solutions` at the user's scale and in the user's shape. None gives zeros."""
        if solutions is None:
            return np.zeros((*self._leading, *self.shape), self.dtype)
        scaled = (solutions * self._scales[:, None]).astype(self.dtype)
        return scaled.reshape(*self._leading, *self.shape)
