"""Telling a pipeline's volumes and 3-D patches from its images, for `fl.preview`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from feedline.formats._format import Block, Example, Scan
from feedline.formats._label_words import is_label, label_rank
from feedline.tools._keys import as_text
from feedline.tools._preview_steps import Hints

IMAGE, LABEL = "image", "label"
_MOST_COLOURS = 4  # An axis of this length or less may hold the channels of a 2-D image.
_MOST_CLASSES = 256
_VOXELS_AT_ONCE = 1 << 22


class _InMemory:
    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self.shape = array, array.shape

    def blocks(self) -> Iterator[Block]:
        step = max(1, _VOXELS_AT_ONCE // self._array[0].size)
        for start in range(0, len(self._array), step):
            yield (start, 0, 0), self._array[start : start + step]


def as_scan(example: Example, hints: Hints) -> Scan | None:
    """An example's volume under `IMAGE` and its labels under `LABEL`, or None if it has no volume.

    Clips and images of many bands have three long axes too. So an array counts only if the source
    gives volumes, or if an affine comes with it.
    """
    affine = example.get("affine")
    if not (_is_numeric(affine) and affine.shape == (4, 4)):
        affine = None
    if hints.spatial == 2 or (affine is None and not hints.spatial):
        return None
    arrays = {
        key: value
        for key, value in example.items()
        if _is_numeric(value) and value.ndim in (3, 4) and value.size
    }
    if not arrays:
        return None
    key = min(arrays, key=lambda each: (each != IMAGE, is_label(each)))
    image = arrays.pop(key)
    volume = _channels_last(image, [each.shape for each in arrays.values() if each.ndim == 3])
    shape = volume.shape[:3]
    # A user's function may have made slices of the volumes.
    shortest = _MOST_COLOURS if hints.doubtful or not hints.spatial else 1
    if image.ndim == 3 and min(shape[0], shape[2]) <= shortest:
        return None
    volumes = {IMAGE: _InMemory(volume)}
    for name in sorted(arrays, key=label_rank):
        labels = _channels_last(arrays[name], [shape])
        if labels.shape[:3] == shape and (is_label(name) or _holds_classes(labels)):
            volumes[LABEL] = _InMemory(labels)
            break
    title = example.get("name")
    # The identity is what a file without an affine gets.
    affine = None if affine is None or np.array_equal(affine, np.eye(4)) else affine
    return Scan(as_text(title) if isinstance(title, str | bytes) else "", shape, affine, volumes)


def _is_numeric(value: Any) -> TypeGuard[NDArray[Any]]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _channels_last(array: NDArray[Any], shapes: list[tuple[int, ...]]) -> NDArray[Any]:
    """`shapes` are those of other columns. Without a fit, the shorter end is the channels."""
    if array.ndim == 3 or array.shape[:3] in shapes:
        return array
    is_first = array.shape[1:] in shapes or len(array) < array.shape[-1]
    return np.moveaxis(array, 0, -1) if is_first else array


def _holds_classes(array: NDArray[Any]) -> bool:
    """Whether a column that its name does not give away has few values, all small and whole."""
    some = array[:: len(array) // 16 + 1]
    if array.dtype.kind == "c" or not 0 <= some.min() <= some.max() < _MOST_CLASSES:
        return False
    values = np.unique(some).astype(float)
    return len(values) <= _MOST_CLASSES // 4 and not (values % 1).any()
