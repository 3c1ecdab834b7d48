"""One example's k-space in the form that suits it: a grid if it can be one, or else points."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from feedline.mri._arrays import Array, image_shape
from feedline.mri._frequencies import grid_frequencies

# A sample this near to a cell, in cells, lies on it. Trajectories are often stored as float32.
_ON_GRID = 1e-4


class Samples(NamedTuple):
    #: `(coils, *shape)`, or `(coils, M)` with `om`.
    data: Array
    om: Array | None = None
    #: For a grid, how many samples each cell is the mean of. It broadcasts to `shape`.
    counts: Array | None = None


def grid_shape(kspace: Array, shape: tuple[int, ...] | None) -> tuple[int, ...]:
    """The image's size, for k-space that comes without a trajectory."""
    if shape is None and kspace.ndim > 2:
        return image_shape(kspace.shape[1:])
    if shape is not None and len(shape) > 1 and kspace.shape[-len(shape) :] == shape:
        return shape
    grid = f"a grid of {shape}" if shape else "a grid with coils first"
    raise ValueError(
        f"k-space of shape {kspace.shape} is not {grid}, "
        "so it needs a trajectory and a size, such as the columns 'om' and 'shape'"
    )


def as_grid(kspace: Array, shape: tuple[int, ...]) -> Array:
    """`(coils, *shape)`. Other layouts of as many values would give a scrambled image."""
    if kspace.dtype.kind != "c" and kspace.ndim > 2 and kspace.shape[-1] == 2:
        raise ValueError(
            f"k-space of shape {kspace.shape} seems to hold pairs of real and imaginary parts. "
            "Make it complex first: k[..., 0] + 1j * k[..., 1]"
        )
    if kspace.shape[-len(shape) :] != shape and kspace.shape[-1:] != (math.prod(shape),):
        sizes = ", ".join(map(str, shape))
        hint = ". The coils seem to be on the last axis" if kspace.shape[:-1] == shape else ""
        raise ValueError(f"k-space must have shape (coils, {sizes}), not {kspace.shape}{hint}")
    return by_coil(kspace, math.prod(shape)).reshape(-1, *shape)


def by_coil(kspace: Array, points: int) -> Array:
    """`(coils, points)`, from k-space that may have several axes of samples, or no coils."""
    if points and kspace.size and points in (kspace.size, math.prod(kspace.shape[1:])):
        return kspace.reshape(-1, points)
    message = f"k-space must have shape (coils, {points}), not {kspace.shape}"
    if math.prod(kspace.shape[:-1]) == points:
        message += ". The coils seem to be on the last axis, and they go first"
    raise ValueError(message)


def is_whole_grid(om: Array, shape: tuple[int, ...]) -> bool:
    """Whether `om`, in radians per pixel, lists all the cells in C order."""
    if om.shape != (math.prod(shape), len(shape)):
        return False
    grid = grid_frequencies(shape)
    return np.array_equal(om, grid) or np.allclose(om, grid, rtol=0, atol=1e-6)


def cells_of(om: Array, shape: tuple[int, ...]) -> Array | None:
    """Each sample's flat index in the centred grid, or None if any lies between the cells."""
    for points in (om[:: len(om) // 64 + 1], om):  # A few show most other trajectories at once.
        cycles = points * (np.array(shape) / (2 * np.pi))
        if not (np.abs(cycles - cycles.round()) < _ON_GRID).all():
            return None
    places = (cycles.round() + np.array(shape) // 2) % shape
    return np.asarray(np.ravel_multi_index(tuple(places.astype(np.intp).T), shape))


def onto_grid(data: Array, cells: Array, shape: tuple[int, ...]) -> Samples:
    """Put `(coils, M)` into their cells. Repeated samples are averaged."""
    counts = np.bincount(cells, minlength=math.prod(shape))
    grid = np.zeros((len(data), counts.size), np.complex64)
    for row, values in zip(grid, data, strict=True):
        np.add.at(row, cells, values.astype(np.complex64, copy=False))
    if counts.max() > 1:
        grid /= np.maximum(counts, 1)
    return Samples(grid.reshape(-1, *shape), counts=counts.reshape(shape))


def sampling_mask(value: Any, shape: tuple[int, ...]) -> Array | None:
    """The value as booleans that broadcast to `shape`, or None if it cannot be such a mask."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.ndim:
        return None
    if value.ndim == len(shape) + 1 and len(value) == 1:  # It is the same for all coils.
        value = value[0]
    sizes = zip(value.shape[::-1], shape[::-1], strict=False)
    if value.ndim > len(shape) or any(given not in (1, size) for given, size in sizes):
        return None
    mask: Array = value != 0
    return mask if (mask == value).all() else None


def may_be_segmentation(mask: Array, grid: Array) -> bool:
    """Whether `mask` chooses more than whole lines, and leaves out values of `(coils, *shape)`."""
    return mask.squeeze().ndim > 1 and bool((grid.any(axis=0) & ~mask).any())
