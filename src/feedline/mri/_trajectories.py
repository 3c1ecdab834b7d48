"""Common paths through k-space, each as `om` of shape (M, ndim) in radians per pixel."""

import math

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer, one_of

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# The golden ratio's counterparts for two dimensions: 1/r^2 and 1/r, where r^3 = r^2 + 1.
_GOLDEN_MEANS = (0.465571231876768, 0.6823278038280193)


def radial(spokes: int, samples: int, *, ndim: int = 2) -> NDArray[np.float64]:
    """Evenly spread spokes through the centre, one after the other: (spokes * samples, ndim).

    An N x N image is fully sampled by about 1.6 N spokes of 2 N samples.
    """
    index = np.arange(integer("spokes", spokes, 1))
    if one_of("ndim", ndim, (2, 3)) == 2:
        return _spokes(_on_circle(math.pi * index / spokes), samples)
    return _spokes(_on_hemisphere((index + 0.5) / spokes, index / _GOLDEN_RATIO), samples)


def golden_angle(
    spokes: int, samples: int, *, ndim: int = 2, first: int = 0
) -> NDArray[np.float64]:
    """Spokes of which any run covers k-space about evenly: (spokes * samples, ndim).

    In two dimensions they are 111.25 degrees apart. `first` is the number of the first spoke,
    so that the frames of a series can continue one sequence.
    """
    index = integer("first", first) + np.arange(integer("spokes", spokes, 1))
    if one_of("ndim", ndim, (2, 3)) == 2:
        return _spokes(_on_circle(math.pi * index / _GOLDEN_RATIO), samples)
    height, turn = np.outer(_GOLDEN_MEANS, index) % 1
    return _spokes(_on_hemisphere(height, turn), samples)


def spiral(interleaves: int, samples: int, turns: float) -> NDArray[np.float64]:
    """Archimedean spirals from the centre outwards: (interleaves * samples, 2).

    An N x N image is fully sampled when `interleaves * turns` is N / 2, and
    `interleaves * samples` is at least N^2.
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
    """Cartesian strips rotated about the centre: (blades * lines * samples, 2).

    The strips suit an image of `samples` x `samples`. The defaults give PyNUFFT's example.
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
