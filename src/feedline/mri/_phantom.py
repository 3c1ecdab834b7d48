"""An object and receive coils to simulate scans with."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer
from feedline.mri._arrays import image_shape
from feedline.mri._coils import rss

# Shepp and Logan's head with Toft's contrast. Each ellipsoid has a value, half axes (x, y, z),
# a centre (x, y) in the middle slice, and degrees of rotation about z.
_ELLIPSOIDS = (
    (1.0, (0.69, 0.92, 0.81), (0.0, 0.0), 0),
    (-0.8, (0.6624, 0.874, 0.78), (0.0, -0.0184), 0),
    (-0.2, (0.11, 0.31, 0.22), (0.22, 0.0), -18),
    (-0.2, (0.16, 0.41, 0.28), (-0.22, 0.0), 18),
    (0.1, (0.21, 0.25, 0.41), (0.0, 0.35), 0),
    (0.1, (0.046, 0.046, 0.05), (0.0, 0.1), 0),
    (0.1, (0.046, 0.046, 0.05), (0.0, -0.1), 0),
    (0.1, (0.046, 0.023, 0.05), (-0.08, -0.605), 0),
    (0.1, (0.023, 0.023, 0.02), (0.0, -0.606), 0),
    (0.1, (0.023, 0.046, 0.02), (0.06, -0.605), 0),
)
# Coils lie beyond the corners of the field of view, so that no map has a pole in it.
_COIL_DISTANCE = 1.6


def phantom(shape: Sequence[int]) -> NDArray[np.float32]:
    """Draw the Shepp-Logan phantom, a standard test image of a head made of ellipses.

    Args:
        shape: The image's 1, 2 or 3 sizes.

    Returns:
        A float32 image of that shape, with values from 0 to 1.

    Example:
        >>> image = fl.mri.phantom((64, 64))
        >>> image.shape, float(image.min()), float(image.max())
        ((64, 64), 0.0, 1.0)
    """
    shape = image_shape(shape)
    x, y, z = _coordinates(shape)
    image = np.zeros(shape)
    for value, (a, b, c), (x0, y0), degrees in _ELLIPSOIDS:
        turned = ((x - x0) + 1j * (y - y0)) * np.exp(-1j * math.radians(degrees))
        image += value * ((turned.real / a) ** 2 + (turned.imag / b) ** 2 + (z / c) ** 2 <= 1)
    return image.clip(0, 1).astype(np.float32)


def simulate_maps(shape: Sequence[int], coils: int = 8) -> NDArray[np.complex64]:
    """Make smooth sensitivity maps for coils that stand in a ring around the object.

    In three dimensions the coils form two rings.

    Args:
        shape: The image's 1, 2 or 3 sizes.
        coils: The number of coils.

    Returns:
        Complex64 maps `(coils, *shape)`, whose root sum of squares is 1 everywhere.

    Example:
        >>> maps = fl.mri.simulate_maps((32, 32), coils=4)
        >>> maps.shape, np.allclose(fl.mri.rss(maps), 1)
        ((4, 32, 32), True)
    """
    shape, coils = image_shape(shape), integer("coils", coils, 1)
    x, y, z = _coordinates(shape)
    maps = np.empty((coils, *shape), np.complex64)
    for coil in range(coils):
        bearing = np.exp(2j * math.pi * (coil + 0.25) / coils)
        away = x + 1j * y - _COIL_DISTANCE * bearing
        height = z - 0.5 * (-1) ** coil if len(shape) == 3 else z
        # The phase winds around the coil, like the field of a wire.
        maps[coil] = away / (np.abs(away) * (np.abs(away) ** 2 + height**2))
    maps /= rss(maps)
    return maps


def _coordinates(shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
    """x (rightwards), y (upwards) and z, from -1 to 1, which broadcast to `shape`."""
    axes = np.ix_(*((np.arange(size) - size // 2) * (2 / size) for size in shape))
    z, down, x = [np.zeros(1), np.zeros(1), *axes][-3:]
    return x, -down, z
