"""Cartesian k-space, by plain FFT."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline._arguments import integer
from feedline._machine import default_threads
from feedline.mri._backend import Array
from feedline.mri._checks import numeric
from feedline.mri._nufft import as_stack, image_shape, precision


def fft(x: ArrayLike, *, ndim: int = 2) -> Array:
    """The centred, orthonormal FFT of the last `ndim` axes, as in fastMRI and BART's `fft -u`."""
    return _centred(*_with_axes("x", x, ndim), inverse=False, norm="ortho")


def ifft(y: ArrayLike, *, ndim: int = 2) -> Array:
    """The inverse of `fft`. `rss(ifft(y))` is the image of fully sampled coils."""
    return _centred(*_with_axes("y", y, ndim), inverse=True, norm="ortho")


def centred_indices(shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return each axis's indices, counted from `size // 2`, as arrays that broadcast to `shape`."""
    return np.ix_(*(np.arange(size) - size // 2 for size in shape))


@functools.lru_cache(4)
def grid_frequencies(shape: tuple[int, ...]) -> Array:
    """The read-only `om` of every cell of a centred grid, in C order."""
    axes = [(np.arange(size) - size // 2) * (2 * math.pi / size) for size in shape]
    om = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(shape))
    om.flags.writeable = False
    return om


class Cartesian:
    """Takes the place of a `NUFFT` for samples on the grid, in `Sense` and in the solvers.

    K-space has the image's shape, with the zero frequency at `shape // 2`. Like a `NUFFT` it is
    unscaled. It runs on the processor.

    Args:
        shape: the image's 1, 2 or 3 sizes.
        mask: true where k-space was sampled; anything that broadcasts to `shape`.
        dtype: complex64 or complex128.
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        mask: ArrayLike | None = None,
        *,
        dtype: DTypeLike = "complex64",
    ) -> None:
        self.shape = image_shape(shape)
        self.dtype = precision(dtype)
        given = numeric("mask", True if mask is None else mask)
        if not np.isin(given, (0, 1)).all():
            raise ValueError(
                "mask must hold only 0 and 1; give other factors as a solver's weights"
            )
        try:
            self.mask: Array = np.broadcast_to(given != 0, self.shape)
        except ValueError:
            raise ValueError(f"mask must broadcast to {self.shape}, not be {given.shape}") from None
        self._backend = _MaskedFFT(self.mask)

    def forward(self, x: ArrayLike) -> Array:
        """Images `(..., *shape)` to k-space of the same shape, which is zero outside the mask."""
        images, leading = as_stack("x", x, self.shape, self.dtype)
        return self._backend.forward(images).reshape(*leading, *self.shape)

    def adjoint(self, y: ArrayLike) -> Array:
        """K-space `(..., *shape)` to images: the true adjoint, unscaled."""
        data, leading = as_stack("y", y, self.shape, self.dtype)
        return self._backend.adjoint(data).reshape(*leading, *self.shape)

    def __repr__(self) -> str:
        return f"Cartesian({self.shape}, {self.mask.mean():.0%} sampled, dtype={self.dtype.name!r})"


class _MaskedFFT:
    """A `Backend` whose samples are all the cells of the grid."""

    def __init__(self, mask: Array) -> None:
        self._mask = mask

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        images = images if maps is None else maps * images
        data = _centred(images, self._mask.ndim, inverse=False, norm="backward") * self._mask
        return np.ascontiguousarray(data).reshape(len(images), self._mask.size)

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        data = samples.reshape(len(samples), *self._mask.shape) * self._mask
        images = _centred(data, self._mask.ndim, inverse=True, norm="forward")
        return images if maps is None else np.asarray((maps.conj() * images).sum(axis=0))

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        import scipy.fft

        # A circular convolution commutes with shifts, so only its spectrum need be shifted.
        factors = self._mask if weights is None else self._mask * weights.reshape(self._mask.shape)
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


def _with_axes(name: str, values: ArrayLike, ndim: int) -> tuple[Array, int]:
    array = numeric(name, values)
    if integer("ndim", ndim, 1) > array.ndim or math.prod(array.shape[-ndim:]) == 0:
        raise ValueError(f"{name} must end in {ndim} axes to transform, not be {array.shape}")
    return array, ndim


def _centred(
    array: Array, ndim: int, *, inverse: bool, norm: Literal["backward", "forward", "ortho"]
) -> Array:
    import scipy.fft

    axes = tuple(range(-ndim, 0))
    transform: Any = scipy.fft.ifftn if inverse else scipy.fft.fftn
    result = transform(np.fft.ifftshift(array, axes), None, axes, norm, True, default_threads())
    return np.ascontiguousarray(np.fft.fftshift(result, axes))
