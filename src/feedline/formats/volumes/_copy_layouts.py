"""How the copy of a compressed array is laid out, so that a box is quick to read."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import Location, StorageError
from feedline._native import chunks
from feedline._strided import copy_into
from feedline.formats.volumes._plain import read_box
from feedline.formats.volumes._stored import Shape
from feedline.storage._background import check_exit
from feedline.storage._cache import Appender
from feedline.storage._file import Offsets, system_error

#: A copy is written in order, from slabs that are held in memory.
LARGEST_SLAB = 64 << 20
_SIDE = chunks.BRICK_SIDE


class ShortCopyError(StorageError):
    """Something has cut a copy short."""


class OpenCopy(NamedTuple):
    descriptor: int
    #: Where the copy begins in that file.
    base: int
    path: str

    def check(self, status: int) -> None:
        if status > 0:
            raise system_error(self.path, status)
        if status:
            raise ShortCopyError("this copy was cut short while in use.", "", Location(self.path))


class PlainLayout:
    """The values in the file's own order, and in this machine's byte order."""

    #: A part of the copy's name, which must change whenever the layout does.
    version = "plain"

    def __init__(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = shape, dtype.newbyteorder("=")
        self.nbytes = math.prod(shape) * dtype.itemsize
        #: The sizes of the blocks that `write` takes must be multiples of these.
        self.steps = (1,) * len(shape)

    def write(self, blocks: Iterable[NDArray[Any]], out: Appender) -> None:
        """Write blocks that follow each other in the file's order."""
        for piece in self._pieces(blocks):
            check_exit()
            out.write(piece.ravel().view(np.uint8).data)
        # Voxels have no checksums, so a crash must not leave a copy that was never written.
        os.fsync(out.fd)

    def read(self, copy: OpenCopy, start: Shape, out: NDArray[Any]) -> None:
        read_box(partial(_read_runs, copy), self.shape, self.dtype, start, out)

    def _pieces(self, blocks: Iterable[NDArray[Any]]) -> Iterable[NDArray[Any]]:
        return blocks


class BrickLayout(PlainLayout):
    """The last three axes in the bricks of `native/chunks/bricks.h`, in the order of a patch."""

    version = f"bricks of {_SIDE}"

    def __init__(self, shape: Shape, dtype: np.dtype[Any], is_reversed: bool) -> None:
        """With `is_reversed`, a patch has the three axes in the reverse of the file's order."""
        super().__init__(shape, dtype)
        *outer, slow, middle, fast = shape
        self._order = slice(None, None, -1 if is_reversed else 1)
        self._across = -(-fast // _SIDE)
        brick = _SIDE * _SIDE * middle * dtype.itemsize
        self._brick_steps = [self._across * brick, brick][self._order]
        self._volume_bytes = -(-slow // _SIDE) * self._across * brick
        self.nbytes = math.prod(outer) * self._volume_bytes
        self.steps = (*[1] * len(outer), 1, middle, fast)

    def read(self, copy: OpenCopy, start: Shape, out: NDArray[Any]) -> None:
        corner, last = start[-3:][self._order], out.ndim - 3
        out = out.transpose(*range(last), *range(last, out.ndim)[self._order])
        is_direct = out.dtype == self.dtype and out.strides[-1] == out.itemsize
        planar = out if is_direct else allocate(out.shape, self.dtype)
        for index in np.ndindex(out.shape[:last]) if last else [()]:
            number = 0
            for first, within, size in zip(start, index, self.shape, strict=False):
                number = number * size + first + within
            offset = copy.base + number * self._volume_bytes
            words = planar[index].view(f"u{self.dtype.itemsize}")
            copy.check(
                chunks.read_bricks(copy.descriptor, offset, self._brick_steps, corner, words)
            )
        if not is_direct:
            copy_into(out, planar)

    def _pieces(self, blocks: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        slow, middle, fast = self.shape[-3:]
        slab = np.zeros((_SIDE, middle, self._across * _SIDE), self.dtype)
        bricks = np.empty((self._across, middle, _SIDE, _SIDE), self.dtype)
        # This has the axes of `slab`, whose last one is cut into the bricks.
        target = bricks.transpose((3, 1, 0, 2) if self._order.step < 0 else (2, 1, 0, 3))
        planes = (plane for block in blocks for plane in block.reshape(-1, middle, fast))
        for number, plane in enumerate(planes):
            place = number % slow
            slab[place % _SIDE, :, :fast] = plane
            # A volume's last slab keeps some planes of the one before, which are never read.
            if place % _SIDE == _SIDE - 1 or place == slow - 1:
                copy_into(target, slab.reshape(target.shape))
                yield bricks


def copy_layout(shape: Shape, dtype: np.dtype[Any], is_reversed: bool) -> PlainLayout:
    """Bricks, unless the array is thin or flat, or its planes are too large to hold."""
    is_solid = len(shape) >= 3 and min(shape[-3:]) >= _SIDE and dtype.itemsize <= 8
    if is_solid and 2 * _SIDE * math.prod(shape[-2:]) * dtype.itemsize <= LARGEST_SLAB:
        return BrickLayout(shape, dtype, is_reversed)
    return PlainLayout(shape, dtype)


def _read_runs(copy: OpenCopy, offsets: Offsets, out: NDArray[np.uint8]) -> None:
    copy.check(chunks.read_rows(copy.descriptor, copy.base + offsets, out))
