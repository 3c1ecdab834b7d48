"""A plain copy of a compressed HDF5 dataset, made once its chunks are decoded again and again."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import CorruptRecordError
from feedline.formats.volumes._copies import read_copy, write_copy
from feedline.formats.volumes._plain import read_box
from feedline.formats.volumes._stored import Caches, Shape, StoredArray, boxes
from feedline.storage._cache import DiskCache, entry_name, user_cache

_LARGEST_SLAB = 64 << 20


class DecodedCopy:
    """It only saves time, so whatever keeps it from being made is passed over."""

    def __init__(self, array: StoredArray, chunk_rows: int, caches: Caches) -> None:
        self._caches, self._name = caches, ""
        # The copy is written in order, so all chunks that share some rows are held at once.
        self._slab = (min(chunk_rows, array.shape[0]), *array.shape[1:])
        self._is_possible = math.prod(self._slab) * array.dtype.itemsize <= _LARGEST_SLAB
        self._decoded = 0
        caches.decoded_bytes += array.nbytes * self._is_possible

    def read(self, array: StoredArray, start: Shape, out: NDArray[Any]) -> bool:
        """Read a box from the copy, or say no if there is none."""
        if not self._is_wanted(cache := user_cache()):
            return False
        self._name = self._name or entry_name("voxels", array.identity())
        if (file := cache.open(self._name)) is None:
            return False
        with file:
            if os.fstat(file.fileno()).st_size != array.nbytes:
                return False
            read_runs = partial(read_copy, file.fileno(), 0, cache.path(self._name))
            read_box(read_runs, array.shape, array.dtype.newbyteorder("="), start, out)
        return True

    def note_decoded(self, array: StoredArray, count: int, total: int) -> None:
        """Make the copy once more chunks have been decoded than the `total` that it would cost."""
        self._decoded += count
        if self._decoded <= total or not self._name or not self._is_wanted(user_cache()):
            return
        # No lock is taken, since the others can go on with chunks in the meantime.
        with self._caches.turn_to_copy(self._name) as is_ours:
            if is_ours:
                self._decoded, self._is_possible = 0, self._create(array)

    def _is_wanted(self, cache: DiskCache) -> bool:
        # Copies that evict each other would cost more than they save.
        fits = 2 * self._caches.decoded_bytes <= cache.budget
        return self._is_possible and fits and self._caches.chunks.budget > 0

    def _create(self, array: StoredArray) -> bool:
        slabs = (array.block(*box) for box in boxes(array.shape, 1, self._slab))
        pieces = (slab.ravel().view(np.uint8).data for slab in slabs)
        with suppress(OSError, CorruptRecordError):
            user_cache().create(self._name, partial(write_copy, pieces)).close()
            return True
        return False
