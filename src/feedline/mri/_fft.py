"""The centred FFT of whole arrays."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline._machine import default_threads
from feedline.mri._arrays import Array
from feedline.mri._checks import numeric


def fft(x: ArrayLike, *, ndim: int = 2) -> Array:
    """The centred, orthonormal FFT of the last `ndim` axes, as in fastMRI and BART's `fft -u`."""
    return _centred(*_with_axes("x", x, ndim), inverse=False, norm="ortho")


def ifft(y: ArrayLike, *, ndim: int = 2) -> Array:
    """The inverse of `fft`. `rss(ifft(y))` is the image of fully sampled coils."""
    return _centred(*_with_axes("y", y, ndim), inverse=True, norm="ortho")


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
