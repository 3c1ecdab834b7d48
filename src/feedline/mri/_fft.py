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
    """Transform images to k-space by the centred, orthonormal FFT.

    This is the convention of fastMRI, and of BART's `fft -u`.

    Args:
        x: Real or complex images. Any leading axes are coils or a batch.
        ndim: How many of the last axes to transform.

    Returns:
        Complex k-space in the shape of `x`, with the zero frequency at `size // 2` on each axis.

    Example:
        >>> abs(fl.mri.fft(np.ones(4), ndim=1)).tolist()
        [0.0, 0.0, 2.0, 0.0]
    """
    return _centred(*_with_axes("x", x, ndim), inverse=False, norm="ortho")


def ifft(y: ArrayLike, *, ndim: int = 2) -> Array:
    """Transform k-space on a grid to images. This is the inverse of `fft`.

    Args:
        y: K-space with the zero frequency at `size // 2`. Any leading axes are coils or a batch.
        ndim: How many of the last axes to transform.

    Returns:
        Complex images in the shape of `y`.

    Example:
        >>> truth = fl.mri.phantom((32, 32))
        >>> y = fl.mri.fft(fl.mri.simulate_maps((32, 32)) * truth)  # 8 fully sampled coils
        >>> np.allclose(fl.mri.rss(fl.mri.ifft(y)), truth, atol=1e-5)
        True
    """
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
