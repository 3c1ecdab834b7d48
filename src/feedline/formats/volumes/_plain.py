"""Arrays whose values lie in a file one after another."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._strided import copy_into
from feedline.formats.volumes._stored import Caches, Shape, StoredArray, damage
from feedline.storage._file import File, Offsets, changed_error

#: Fills the equal rows of an array from offsets that count from the first value.
ReadRuns = Callable[[Offsets, NDArray[np.uint8]], None]

_GAP_BYTES = 2048  # Reading over a gap this long costs as much as another system call.
_SCRATCH_BYTES = 2 << 20
_PLANES = 32  # So many planes fill whole cache lines when their axis becomes the last.


class PlainArray(StoredArray):
    def __init__(
        self, file: File, offset: int, shape: Shape, dtype: np.dtype[Any], caches: Caches
    ) -> None:
        self.file, self.shape, self.dtype = file, shape, dtype
        self._offset, self._caches = offset, caches
        self._require_room()

    def read(self, start: Shape, out: NDArray[Any]) -> None:
        if self.file.needs_copy:
            runs = _Runs(self.shape, self.dtype, start, out.shape)
            self.file.prefetch(self._offset + runs.offsets(), runs.length, self._caches.tasks)
        read_box(self._read_runs, self.shape, self.dtype, start, out)

    def identity(self) -> tuple[object, ...]:
        return *self.file.cache_key(), self._offset, self.shape, self.dtype.str

    def fetch_ahead(self, whole: bool) -> None:
        if whole:
            self.file.prefetch(np.array([self._offset]), self.nbytes, self._caches.tasks)

    def _require_room(self) -> None:
        if (needed := self._offset + self.nbytes) > self.file.size:
            cause = f"its header declares {needed:,} bytes, and the file has {self.file.size:,}."
            raise damage(f"the file is truncated: {cause}", self.file)

    def _read_runs(self, offsets: Offsets, out: NDArray[np.uint8]) -> None:
        if not self.file.read_rows(self._offset + offsets, out):
            raise changed_error(self.file.name)


def read_box(
    read_runs: ReadRuns, shape: Shape, dtype: np.dtype[Any], start: Shape, out: NDArray[Any]
) -> None:
    """Fill `out` with a box of the array of this shape and type that `read_runs` reads."""
    runs = _Runs(shape, dtype, start, out.shape)
    if runs.nbytes == out.nbytes and out.dtype == dtype and out.flags.c_contiguous:
        read_runs(runs.offsets(), out.reshape(-1).view(np.uint8))
    elif runs.nbytes <= _SCRATCH_BYTES:
        read_runs(runs.offsets(), scratch := allocate((runs.nbytes,), np.uint8))
        copy_into(out, np.ndarray(out.shape, dtype, scratch, strides=runs.strides))
    else:
        long = (axis for axis, size in enumerate(out.shape) if size > _PLANES)
        size = out.shape[axis := next(long, out.shape.index(max(out.shape)))]
        cut = -(-size // (2 * _PLANES)) * _PLANES if size > _PLANES else size // 2
        before = (slice(None),) * axis
        later = (*start[:axis], start[axis] + cut, *start[axis + 1 :])
        read_box(read_runs, shape, dtype, start, out[(*before, slice(cut))])
        read_box(read_runs, shape, dtype, later, out[(*before, slice(cut, None))])


class _Runs:
    """The equally long runs of bytes that hold a box. A run takes in short gaps."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], start: Shape, sizes: Shape) -> None:
        steps = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        outer, self.length = len(shape), dtype.itemsize
        while outer and steps[outer - 1] - self.length <= _GAP_BYTES:
            outer -= 1
            self.length += (sizes[outer] - 1) * steps[outer]
        self._first = sum(at * step for at, step in zip(start, steps, strict=True))
        self._outer = list(zip(sizes[:outer], steps[:outer], strict=True))
        #: The size of the runs when they are laid end to end, and the strides of the box there.
        self.nbytes = self.length * math.prod(sizes[:outer])
        packed = [self.length * math.prod(sizes[axis + 1 : outer]) for axis in range(outer)]
        self.strides = (*packed, *steps[outer:])

    def offsets(self) -> Offsets:
        offsets = np.array([self._first], np.int64)
        for size, step in self._outer:
            offsets = np.add.outer(offsets, np.arange(0, size * step, step)).ravel()
        return offsets
