"""Sampling masks: fastMRI's three kinds of columns, and a Poisson disc over two axes."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._random import fold, permute, uniform
from feedline.mri._frequencies import centred_indices

MaskKind = Literal["random", "equispaced", "equispaced_fraction", "poisson"]
Mask = NDArray[np.bool_]

# The discs at the middle of an edge are this many times as wide as those at the centre.
_EDGE_RADIUS = 2.5
# This leaves about one cell in a hundred. Wider discs are costly, so sparser masks are thinned.
_LARGEST_RADIUS = 4.0
_ROUNDS = 24


class Draws(Protocol):
    """The methods of NumPy's `RandomState` that masks use."""

    def randint(self, count: int, /) -> int: ...

    def random_sample(self, size: int, /) -> NDArray[np.float64]: ...


class KeyedDraws:
    """`Draws` that depend only on a key, and on the order of the calls."""

    def __init__(self, key: int) -> None:
        self._key, self._calls = key, 0

    def randint(self, count: int, /) -> int:
        return int(self.random_sample(1)[0] * count)

    def random_sample(self, size: int, /) -> NDArray[np.float64]:
        self._calls += 1
        return uniform(fold(self._key, self._calls), np.arange(size))


def draw_mask(
    kind: MaskKind, shape: tuple[int, ...], acceleration: float, center: float, draws: Draws
) -> Mask:
    """Return a mask of the last axis of `shape`, or for "poisson" of the last two."""
    if kind == "poisson" and len(shape) < 2:
        raise ValueError(f'kind="poisson" needs k-space with two axes or more, not {shape}')
    sizes = shape[-2:] if kind == "poisson" else shape[-1:]
    mask = _centre(sizes, center)
    kept, size = int(mask.sum()), mask.size
    # Rounding may make the centre a little more or less than a budget that it is meant to fill.
    if math.isclose(center * acceleration, 1) or kept * acceleration >= size:
        return mask
    if kind == "poisson":
        return _poisson(sizes, acceleration, center, draws.randint(2**31 - 1))
    if kind == "random":
        mask |= draws.random_sample(size) < (size / acceleration - kept) / (size - kept)
    elif kind == "equispaced":
        mask[draws.randint(round(acceleration)) :: round(acceleration)] = True
    else:
        step = acceleration * (size - kept) / (size - kept * acceleration)
        places = np.arange(draws.randint(round(step)), size - 1, step)
        mask[places.round().astype(np.intp)] = True
        mask |= acceleration == 1  # The rule above stops short of the last column.
    return mask


def _centre(sizes: tuple[int, ...], share: float) -> Mask:
    """A central block that holds `share` of the cells."""
    mask = np.zeros(sizes, bool)
    widths = [round(size * share ** (1 / len(sizes))) for size in sizes]
    starts = [(size - width + 1) // 2 for size, width in zip(sizes, widths, strict=True)]
    mask[tuple(map(slice, starts, np.add(starts, widths)))] = True
    return mask


def _poisson(sizes: tuple[int, ...], acceleration: float, center: float, key: int) -> Mask:
    """The centre and enough points around it to make exactly `1 / acceleration` of the cells."""
    mask = _centre(sizes, center)
    missing = round(mask.size / acceleration) - int(mask.sum())
    radius = _fitting_radius(sizes, center, missing)
    while len(points := _spaced_points(mask, radius, key)) < missing:
        radius *= 0.97
    mask.flat[points[:missing]] = True
    return mask


@functools.lru_cache(256)
def _fitting_radius(sizes: tuple[int, ...], center: float, count: int) -> float:
    """A radius at the centre that gives a few more than `count` points in most draws."""
    centre = _centre(sizes, center)
    wanted = min(count + math.sqrt(count), (~centre).sum())
    low, high = 0.0, _LARGEST_RADIUS
    for _ in range(9):
        middle = (low + high) / 2
        fits = len(_spaced_points(centre, middle, 0)) >= wanted
        low, high = (middle, high) if fits else (low, middle)
    return low


def _spaced_points(centre: Mask, radius: float, key: int) -> NDArray[Any]:
    """Visit the other cells in a random order, and keep those outside all earlier ones' discs.

    It returns their flat indices. To suit NumPy, the cells are visited in a few large rounds.
    """
    height, width = centre.shape
    rows, columns = (axis / max(axis.size / 2, 1) for axis in centred_indices(centre.shape))
    radii = radius * (1 + (_EDGE_RADIUS - 1) * np.sqrt(rows**2 + columns**2)).ravel()
    # A grid has few distances, so with smooth radii the density would fall in visible steps.
    radii *= 0.8 + 0.4 * uniform(fold(key, 0), np.arange(centre.size))

    # The work is done on a grid with a margin, so that no disc needs to be clipped.
    margin = int(radii.max())
    stride, across = width + 2 * margin, np.arange(-margin, margin + 1)
    distances = np.hypot(across[:, None], across).ravel()
    nearest = np.argsort(distances, kind="stable")
    offsets = (across[:, None] * stride + across).ravel()[nearest]
    distances = distances[nearest]
    places = ((np.arange(height)[:, None] + margin) * stride + np.arange(width) + margin).ravel()
    free = np.pad(~centre, margin).ravel()
    first = np.full(free.size, centre.size, np.int32)

    kept = []
    for cells in np.array_split(permute(np.arange(centre.size), centre.size, key), _ROUNDS):
        cells = cells[free[places[cells]]]
        areas = np.maximum(np.searchsorted(distances, radii[cells]), 1)
        owners = np.arange(len(cells), dtype=np.int32).repeat(areas)
        within = np.arange(len(owners)) - (np.cumsum(areas) - areas).repeat(areas)
        discs = places[cells].repeat(areas) + offsets[within]
        # A cell gives way to any earlier one of its round whose disc covers it.
        np.minimum.at(first, discs, owners)
        wins = first[places[cells]] == np.arange(len(cells))
        first[discs] = centre.size
        free[discs[wins[owners]]] = False
        kept.append(cells[wins])
    return np.concatenate(kept)
