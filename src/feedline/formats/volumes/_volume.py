"""`Volume`: the values of one column of one case, with their spatial axes first."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._strided import copy_into
from feedline.formats.volumes._stored import Block, Shape, StoredArray, boxes, region

_BLOCK_VOXELS = 1 << 20
# A block of a whole read spans so many planes that it fills cache lines when it is transposed.
_WHOLE_BLOCK_BYTES = 16 << 20


class Volume(ABC):
    path: str
    shape: Shape
    dtype: np.dtype[Any]
    #: From voxels to the scanner's millimetres, where the format has that.
    affine: NDArray[np.float64] | None
    #: One for each file.
    parts: Sequence[FileVolume]

    @abstractmethod
    def read(self, corner: Shape, out: NDArray[Any]) -> None:
        """Fill `out` with the box that begins at the spatial `corner`, in all channels."""

    @abstractmethod
    def read_whole(self, out: NDArray[Any]) -> None:
        """Like `read`, but a compressed file needs no copy."""

    @abstractmethod
    def blocks(self, from_copy: bool = False) -> Iterator[Block]:
        """Cover the volume with blocks of a few MB, from the original unless `from_copy`."""

    def identity(self) -> tuple[object, ...] | None:
        """What names these values in the cache; None if nothing can."""
        names = [(part.stored.identity(), part.axes, part.scaling) for part in self.parts]
        return None if any(name[0] is None for name in names) else (self.shape, *names)


class FileVolume(Volume):
    def __init__(
        self,
        stored: StoredArray,
        axes: Shape,
        affine: NDArray[np.float64] | None = None,
        scaling: tuple[float, float] | None = None,
        has_colors: bool = False,
    ) -> None:
        """The volume is `stored.transpose(axes) * slope + intercept`."""
        self.stored, self.axes, self.affine, self.scaling = stored, axes, affine, scaling
        self.path, self.shape = stored.path, tuple(stored.shape[axis] for axis in axes)
        #: How many of its axes could be spatial.
        self.most_spatial = len(axes) - has_colors
        self._native = stored.dtype.newbyteorder("=")
        self.dtype = _scaled_dtype(self._native, *scaling) if scaling else self._native

    @property
    def parts(self) -> Sequence[FileVolume]:  # type: ignore[override]
        return [self]

    def move_channels_last(self, spatial: int) -> None:
        self.axes, self.shape = (v[-spatial:] + v[:-spatial] for v in (self.axes, self.shape))

    def drop_single_channels(self, spatial: int) -> None:
        if set(self.shape[spatial:]) == {1}:
            self.shape = self.shape[:spatial]

    def read(self, corner: Shape, out: NDArray[Any]) -> None:
        if self.scaling is None:
            self._read_stored(corner, out)
        else:
            self._read_stored(corner, raw := _allocate_like(out, self._native))
            self._scale(raw, out)

    def read_whole(self, out: NDArray[Any]) -> None:
        if not (self.stored.is_compressed or self.scaling):
            self.read((), out)
            return
        items = _WHOLE_BLOCK_BYTES // self.dtype.itemsize
        for corner, block in self._arranged(self.stored.blocks(items)):
            copy_into(out[region(corner, block.shape)], block)

    def blocks(self, from_copy: bool = False) -> Iterator[Block]:
        stored = self.stored
        by_boxes = from_copy and stored.is_compressed
        large = (StoredArray.blocks if by_boxes else type(stored).blocks)(stored, _BLOCK_VOXELS)
        # A block of HDF5 is at least a chunk, which may be of any size.
        return self._arranged(
            (tuple(np.add(start, at).tolist()), block[region(at, sizes)])
            for start, block in large
            for at, sizes in boxes(block.shape, _BLOCK_VOXELS)
        )

    def _read_stored(self, corner: Shape, out: NDArray[Any]) -> None:
        places = _inverse(self.axes)
        if out.ndim < len(places):
            out = out[(..., *[None] * (len(places) - out.ndim))]
        corner += (0,) * (len(places) - len(corner))
        self.stored.read(tuple(map(corner.__getitem__, places)), out.transpose(places))

    def _arranged(self, blocks: Iterator[Block]) -> Iterator[Block]:
        dropped: Any = (..., *[0] * (len(self.axes) - len(self.shape)))
        for start, block in blocks:
            if self.scaling:
                block = self._scale(block, np.empty(block.shape, self.dtype))
            corner = tuple(start[axis] for axis in self.axes[: len(self.shape)])
            yield corner, block.transpose(self.axes)[dropped]

    def _scale(self, raw: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
        assert self.scaling is not None
        slope, intercept = self.scaling
        with np.errstate(all="ignore"):
            np.multiply(raw, slope, out=out, dtype=out.dtype)
            return np.add(out, intercept, out=out) if intercept else out


class StackedVolume(Volume):
    """A file for each channel."""

    def __init__(self, parts: Sequence[FileVolume]) -> None:
        self.parts, self.path, self.affine = parts, parts[0].path, parts[0].affine
        self.shape = (*parts[0].shape, len(parts))
        self.dtype = np.result_type(*{part.dtype for part in parts})

    def read(self, corner: Shape, out: NDArray[Any]) -> None:
        # The channels are read apart, and then interleaved in one pass.
        planar = np.moveaxis(allocate((out.shape[-1], *out.shape[:-1]), out.dtype), 0, -1)
        for channel, part in enumerate(self.parts):
            part.read(corner, planar[..., channel])
        copy_into(out, planar)

    def read_whole(self, out: NDArray[Any]) -> None:
        for channel, part in enumerate(self.parts):
            part.read_whole(out[..., channel])

    def blocks(self, from_copy: bool = False) -> Iterator[Block]:
        for channel, part in enumerate(self.parts):
            for corner, block in part.blocks(from_copy):
                yield (*corner, channel), block[..., None]


@functools.cache
def _inverse(axes: Shape) -> Shape:
    return tuple(map(axes.index, range(len(axes))))


def _allocate_like(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Like `np.empty_like`, from recycled memory."""
    order = np.argsort(array.strides)[::-1]
    return allocate(array.transpose(order).shape, dtype).transpose(np.argsort(order))


def _scaled_dtype(stored: np.dtype[Any], slope: float, intercept: float) -> np.dtype[Any]:
    """nibabel's double precision, unless single precision holds every result exactly."""
    largest = abs(slope) * 256**stored.itemsize + abs(intercept)
    if stored.kind in "iu" and slope.is_integer() and intercept.is_integer() and largest <= 2**24:
        return np.dtype(np.float32)
    return np.result_type(stored, np.float64)
