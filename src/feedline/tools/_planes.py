"""Choosing three planes of a volume and cutting them out, a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.formats._format import Block

_LONGEST_SIDE = 2048  # A longer plane is thinned out.
_CLASSES = 256  # Labels that differ by a multiple of this have one colour, and count as one.


class Plane(NamedTuple):
    """A plane that lies across one axis. A 2-D array is its own plane, across no axis."""

    across: int | None
    position: int
    #: Rows, columns and channels.
    values: NDArray[Any]


def as_classes(labels: NDArray[Any], axes: int) -> NDArray[np.uint8]:
    """Round labels. Of one channel for each class, the last that is set counts."""
    if labels.dtype.kind in "fc":
        labels = np.rint(np.nan_to_num(labels.real, posinf=0, neginf=0)) % _CLASSES
    classes = labels.astype(np.uint8)
    if classes.ndim == axes or classes.shape[-1] == 1:
        return classes.reshape(classes.shape[:axes])
    numbers = np.arange(1, classes.shape[-1] + 1).astype(np.uint8)
    highest: NDArray[np.uint8] = ((classes != 0) * numbers).max(axis=-1)
    return highest


def choose_positions(shape: Sequence[int], labels: Iterable[Block] = ()) -> list[int]:
    """For each axis, the plane that shows the most of the classes, or else the middle one.

    A small class weighs as much as a large one, so that a tumour is not lost beside its organ.
    """
    areas = [np.zeros((size, _CLASSES), np.int64) for size in shape]
    for corner, block in labels:
        classes = as_classes(block, len(shape))
        places = classes.nonzero()
        found = classes[places]
        for area, start, size, along in zip(areas, corner, classes.shape, places, strict=False):
            counts = np.bincount(along * _CLASSES + found, minlength=size * _CLASSES)
            area[start : start + size] += counts.reshape(size, _CLASSES)
    positions = []
    for area in areas:
        scores = (area / np.maximum(area.max(axis=0), 1)).sum(axis=1)
        best = np.flatnonzero(scores == scores.max())
        positions.append(int(best[len(best) // 2]))
    return positions


def cut_planes(
    shape: Sequence[int], blocks: Iterable[Block], positions: Sequence[int]
) -> list[Plane]:
    """The planes at these positions. `shape` is that of the spatial axes."""
    axes = len(shape)
    steps = [-(-size // _LONGEST_SIDE) for size in shape]
    cuts: list[int | None] = [0, 1, 2] if axes == 3 else [None]
    planes: dict[int | None, Plane] = {}
    for corner, given in blocks:
        block = given.reshape(*given.shape[:axes], -1)
        first_channel = corner[axes] if len(corner) > axes else 0
        for across in cuts:
            position, kept = 0, [axis for axis in range(axes) if axis != across]
            taken: list[int | slice] = [
                slice(-start % step, None, step) for start, step in zip(corner, steps, strict=False)
            ]
            if across is not None:
                position = positions[across]
                if not 0 <= (inside := position - corner[across]) < block.shape[across]:
                    continue
                taken[across] = inside
            part = block[tuple(taken)]
            channels = first_channel + part.shape[-1]
            if across not in planes or planes[across].values.shape[-1] < channels:
                sizes = [-(-shape[axis] // steps[axis]) for axis in kept]
                values = np.zeros((*sizes, channels), block.dtype)
                if across in planes:
                    earlier = planes[across].values
                    values[..., : earlier.shape[-1]] = earlier
                planes[across] = Plane(across, position, values)
            top, left = (-(-corner[axis] // steps[axis]) for axis in kept)
            target = planes[across].values[top:, left:, first_channel:channels]
            target[: len(part), : part.shape[1]] = part
    return [planes[across] for across in cuts]
