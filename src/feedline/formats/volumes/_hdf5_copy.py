"""A decoded copy of a compressed HDF5 dataset, made once its chunks are decoded again and again."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import Any

from numpy.typing import NDArray

from feedline._errors import CorruptRecordError
from feedline.formats.volumes._copies import CachedCopy
from feedline.formats.volumes._copy_layouts import LARGEST_SLAB, copy_layout
from feedline.formats.volumes._stored import Caches, Shape, StoredArray, boxes
from feedline.storage._cache import user_cache


class DecodedCopy:
    """It only saves time, so whatever keeps it from being made is passed over."""

    def __init__(self, array: StoredArray, chunks: Shape, caches: Caches) -> None:
        self._caches, self._decoded = caches, 0
        self._cached: CachedCopy | None = None
        self._layout = copy_layout(array.shape, array.dtype, is_reversed=False)
        self._slab = _slab(array.shape, tuple(map(max, chunks, self._layout.steps)))
        self._is_possible = math.prod(self._slab) * array.dtype.itemsize <= LARGEST_SLAB
        caches.add_decoded_bytes(self._layout.nbytes * self._is_possible)

    def read(self, array: StoredArray, start: Shape, out: NDArray[Any]) -> bool:
        """Read a box from the copy, or say no if there is none."""
        if not self._is_possible or not self._caches.chunks.budget:
            return False
        self._cached = self._cached or CachedCopy(self._layout, array.identity())
        return self._cached.read(start, out)

    def note_decoded(self, array: StoredArray, count: int, total: int) -> None:
        """Make the copy once more chunks have been decoded than the `total` that it would cost."""
        self._decoded += count  # A count that another thread overwrites only delays the copy.
        if self._decoded <= total or self._cached is None or not self._is_possible:
            return
        # Copies that evict each other would cost more than they save.
        if 2 * self._caches.decoded_bytes > user_cache().budget:
            return
        # No lock is taken, since the others can go on with chunks in the meantime.
        with self._caches.turn_to_copy(self._cached.name) as is_ours:
            if is_ours:
                self._decoded, self._is_possible = 0, self._create(array, self._cached.name)

    def _create(self, array: StoredArray, name: str) -> bool:
        slabs = (array.block(*box) for box in boxes(array.shape, 1, self._slab))
        with suppress(OSError, CorruptRecordError):
            user_cache().create(name, partial(self._layout.write, slabs)).close()
            return True
        return False


def _slab(shape: Shape, steps: Shape) -> Shape:
    """The smallest block with these steps that lies in one piece in the array's own order."""
    axis = next((axis for axis, step in enumerate(steps) if min(step, shape[axis]) > 1), len(shape))
    return (*map(min, steps[: axis + 1], shape), *shape[axis + 1 :])
