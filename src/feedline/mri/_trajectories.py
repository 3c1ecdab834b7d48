"""Common paths through k-space, each as `om` of shape (M, ndim) in radians per pixel."""

import math

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer, one_of

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# The golden ratio's counterparts for two dimensions: 1/r^2 and 1/r, where r^3 = r^2 + 1.
_GOLDEN_MEANS = (0.465571231876768, 0.6823278038280193)


def radial(spokes: int, samples: int, *, ndim: int = 2) -> NDArray[np.float64]:
    """Make a trajectory of evenly spread spokes, straight lines through the centre of k-space.

    An N x N image is fully sampled by about 1.6 N spokes of 2 N samples.

    Args:
        spokes: The number of spokes.
        samples: The number of samples on each spoke.
        ndim: The number of the image's axes, 2 or 3.

    Returns:
        Float64 positions `(spokes * samples, ndim)` in radians per pixel, one spoke after another.

    Example:
        >>> om = fl.mri.radial(spokes=2, samples=4)
        >>> om.shape, om[:4, 0].round(2).tolist()
        ((8, 2), [-3.14, -1.57, 0.0, 1.57])
    """
    index = np.arange(integer("spokes", spokes, 1))
    if one_of("ndim", ndim, (2, 3)) == 2:
        return _spokes(_on_circle(math.pi * index / spokes), samples)
    return _spokes(_on_hemisphere((index + 0.5) / spokes, index / _GOLDEN_RATIO), samples)


def golden_angle(
    spokes: int, samples: int, *, ndim: int = 2, first: int = 0
) -> NDArray[np.float64]:
    """Make a trajectory of spokes, of which any run covers k-space about evenly.

    A spoke is a straight line through the centre of k-space. In two dimensions, each is turned by
    111.25 degrees from the one before.

    Args:
        spokes: The number of spokes.
        samples: The number of samples on each spoke.
        ndim: The number of the image's axes, 2 or 3.
        first: The number of the first spoke, so that the frames of a series can continue one
            sequence.

    Returns:
        Float64 positions `(spokes * samples, ndim)` in radians per pixel, one spoke after another.

    Example:
        >>> om = fl.mri.golden_angle(spokes=10, samples=64)
        >>> om.shape, np.allclose(om[320:], fl.mri.golden_angle(5, 64, first=5))
        ((640, 2), True)
    """
    index = integer("first", first) + np.arange(integer("spokes", spokes, 1))
    if one_of("ndim", ndim, (2, 3)) == 2:
        return _spokes(_on_circle(math.pi * index / _GOLDEN_RATIO), samples)
    height, turn = np.outer(_GOLDEN_MEANS, index) % 1
    return _spokes(_on_hemisphere(height, turn), samples)


def spiral(interleaves: int, samples: int, turns: float) -> NDArray[np.float64]:
    """Make a trajectory of Archimedean spirals that run outwards from the centre of k-space.

    An N x N image is fully sampled when `interleaves * turns` is N / 2, and
    `interleaves * samples` is at least N^2.

    Args:
        interleaves: The number of spirals, which are turned evenly about the centre.
        samples: The number of samples on each spiral, which are spread evenly along its length.
        turns: How many times each spiral goes around the centre.

    Returns:
        Float64 positions `(interleaves * samples, 2)` in radians per pixel, one spiral after
        another.

    Example:
        >>> om = fl.mri.spiral(interleaves=8, samples=128, turns=2)
        >>> om.shape, np.linalg.norm(om[[0, 127]], axis=1).round(1).tolist()
        ((1024, 2), [0.0, 3.1])
    """
    interleaves, samples = integer("interleaves", interleaves, 1), integer("samples", samples, 1)
    if not 0 < turns < math.inf:
        raise ValueError(f"turns must be a positive number, not {turns!r}")
    # The path up to a radius r is about r + pi turns r^2 long. Samples divide it evenly.
    winding = math.pi * turns
    path = np.arange(samples) * ((1 + winding) / samples)
    radius = 2 * path / (1 + np.sqrt(1 + 4 * winding * path))
    angle = 2 * math.pi * (turns * radius + np.arange(interleaves)[:, None] / interleaves)
    return np.asarray(math.pi * radius[:, None] * _on_circle(angle)).reshape(-1, 2)


def propeller(blades: int = 20, lines: int = 24, samples: int = 256) -> NDArray[np.float64]:
    """Make a PROPELLER trajectory, of strips of parallel lines turned about the centre of k-space.

    The defaults give the trajectory of PyNUFFT's example.

    Args:
        blades: The number of strips.
        lines: The number of lines in each strip.
        samples: The number of samples on each line. The strips suit a square image of this size.

    Returns:
        Float64 positions `(blades * lines * samples, 2)` in radians per pixel.

    Example:
        >>> fl.mri.propeller(blades=10, lines=12, samples=64).shape
        (7680, 2)
    """
    blades, lines = integer("blades", blades, 1), integer("lines", lines, 1)
    samples = integer("samples", samples, 1)
    along = np.arange(samples) - (samples - 1) / 2
    across = (lines - 1) / 2 - np.arange(lines)
    rotation = np.exp(1j * math.pi * np.arange(blades) / blades)
    points = (along + 1j * across[:, None]) * rotation[:, None, None] * (2 * math.pi / samples)
    return np.stack([points.real.ravel(), points.imag.ravel()], axis=1)


def _spokes(directions: NDArray[np.float64], samples: int) -> NDArray[np.float64]:
    samples = integer("samples", samples, 1)
    radius = (np.arange(samples) - samples // 2) * (2 * math.pi / samples)
    return (directions[:, None, :] * radius[:, None]).reshape(-1, directions.shape[1])


def _on_circle(angle: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def _on_hemisphere(height: NDArray[np.float64], turn: NDArray[np.float64]) -> NDArray[np.float64]:
    ring = np.sqrt(1 - height**2)[:, None] * _on_circle(2 * math.pi * turn)
    return np.column_stack([height, ring])
