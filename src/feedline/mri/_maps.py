"""Coil maps from the centre of k-space."""

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.mri._arrays import Array, coil_stack
from feedline.mri._checks import finite, non_negative
from feedline.mri._coils import rss
from feedline.mri._density import density
from feedline.mri._frequencies import centred_indices
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._sense import Fourier, kspace_shape


def estimate_maps(
    nufft: Fourier, y: ArrayLike, *, calibration: int = 24, threshold: float = 0.0
) -> Array:
    """Sensitivities `(coils, *shape)` from the centre of k-space `y`, `(coils, M)`.

    They are blurred coil images over their root sum of squares, so theirs is 1, and they take
    up the image's smooth phase.

    Args:
        calibration: the width of the centre that is used, in cycles per field of view. It
            should be fully sampled.
        threshold: maps are zero where the blurred image is below this fraction of its peak.
    """
    data = coil_stack("y", y, kspace_shape(nufft), nufft.dtype)
    integer("calibration", calibration, 2)
    if non_negative("threshold", threshold) >= 1:
        raise ValueError(f"threshold must be a fraction below 1, not {threshold}")

    distance = _cycles_from_centre(nufft) / (calibration / 2)
    weights = density(nufft) * np.where(distance < 1, np.cos(np.pi / 2 * distance), 0)
    if not weights.any():
        raise ValueError(
            f"no sample lies in the central {calibration} cycles of k-space. "
            "Check the trajectory's units, or pass a larger calibration"
        )
    images = nufft.adjoint(finite("y", data) * weights.astype(data.real.dtype))
    size = rss(images)
    # Where no coil has any signal, all get an equal share.
    maps = np.full_like(images, len(images) ** -0.5)
    np.divide(images, size, out=maps, where=size > np.finfo(size.dtype).tiny)
    maps *= size >= threshold * size.max()
    return maps


def _cycles_from_centre(nufft: Fourier) -> Array:
    if isinstance(nufft, Cartesian):
        return np.asarray(np.sqrt(sum(axis**2 for axis in centred_indices(nufft.shape))))
    wrapped = (nufft.om / (2 * np.pi) + 0.5) % 1 - 0.5
    return np.asarray(np.linalg.norm(wrapped * nufft.shape, axis=1))
