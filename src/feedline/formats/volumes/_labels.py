"""The classes of a volume of labels: their counts, and a sample of the voxels of each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.formats.volumes._stored import Shape
from feedline.formats.volumes._volume import Volume

_MOST_CLASSES = 1024
_MOST_PER_CLASS = 10_000
_MOST_IN_ALL = 1 << 16


def count_labels(volume: Volume) -> dict[int, int] | None:
    """The voxels of each rounded value, 0 included. None if there are too many for labels."""
    counts: Counter[int] = Counter()
    for _, block in volume.blocks():
        labels = _rounded(block.ravel("K"))
        values, sizes = np.unique(labels[labels != 0], return_counts=True)
        counts[0] += labels.size - int(sizes.sum())
        counts.update(dict(zip(values[: _MOST_CLASSES + 1].tolist(), sizes.tolist(), strict=False)))
        if len(counts) > _MOST_CLASSES + 1:
            return None
    return {value: count for value, count in sorted(counts.items()) if count}


def sample_foreground(volume: Volume, spatial: int) -> Indices:
    """A bounded sample of each class's voxels, in the form that `choose_voxel` takes.

    It keeps the voxels whose positions hash lowest, so it does not depend on the file's format.
    """
    channels = math.prod(volume.shape[spatial:])
    sample = _sample(volume, channels, by_class=True)
    if sample is None:  # These are intensities or instances, so all voxels are one class.
        sample = _sample(volume, channels, by_class=False) or []
    bounds = np.cumsum([len(sample) + 2, *map(len, sample)])
    return np.concatenate([[len(sample)], bounds, *(voxels // channels for voxels in sample)])


def choose_voxel(sample: Indices, shape: Shape, of_class: float, of_voxel: float) -> Shape | None:
    """A class, and then one of its voxels, by two numbers in [0, 1). None if there is no class."""
    if not (classes := int(sample[0])):
        return None
    first, end = sample[1 + int(of_class * classes) :][:2].tolist()
    return tuple(map(int, np.unravel_index(sample[first + int(of_voxel * (end - first))], shape)))


def _sample(volume: Volume, channels: int, by_class: bool) -> list[Indices] | None:
    """For each class, flat positions in order. Each channel has classes of its own."""
    kept: dict[int, Indices] = {}
    for labels, positions in _non_zero(volume):
        if not by_class:
            labels = np.ones(len(labels), np.uint8)
        elif channels > 1:
            labels = labels.astype(np.int64) * channels + positions % channels
        order = labels.argsort(kind="stable")
        labels, positions = labels[order], positions[order]
        starts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
        if len(starts) >= _MOST_CLASSES:
            return None
        values = labels[np.append(0, starts)].tolist()
        if (classes := len({*kept, *values})) > _MOST_CLASSES:
            return None
        for value, found in zip(values, np.split(positions, starts), strict=True):
            kept[value] = _lowest(np.concatenate([kept.get(value, found[:0]), found]), classes)
    return [np.sort(_lowest(kept[value], len(kept))) for value in sorted(kept)]


def _lowest(positions: Indices, classes: int) -> Indices:
    most = min(_MOST_PER_CLASS, _MOST_IN_ALL // classes)
    if len(positions) <= most:
        return positions
    return positions[fold(0, positions).argpartition(most)[:most]]


def _non_zero(volume: Volume) -> Iterator[tuple[NDArray[Any], Indices]]:
    """The rounded values that are not zero, and their flat positions, a block at a time."""
    steps = np.array([math.prod(volume.shape[axis + 1 :]) for axis in range(len(volume.shape))])
    for corner, block in volume.blocks(from_copy=True):
        *outer, last = order = np.argsort(block.strides)[::-1].tolist()
        labels = _rounded(block.transpose(order).reshape(-1))
        if not len(places := np.flatnonzero(labels != 0)):
            continue
        firsts = np.array([steps @ corner])
        for axis in outer:
            firsts = np.add.outer(firsts, np.arange(block.shape[axis]) * steps[axis]).ravel()
        rows = places // block.shape[last]
        yield labels[places], firsts[rows] + (places - rows * block.shape[last]) * steps[last]


def _rounded(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers. What is not finite counts as 0."""
    if values.dtype.kind not in "fc":
        return values.view(np.uint8) if values.dtype.kind == "b" else values
    with np.errstate(all="ignore"):
        whole = np.rint(np.abs(values) if values.dtype.kind == "c" else values)
        whole[~np.isfinite(whole)] = 0
        return np.asarray(whole.astype(np.int64))
