"""Transforms of shape. Axes are counted from the end, so an example may be a whole batch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer
from feedline._buffers import allocate
from feedline.transforms._arrays import ArrayTransform, Keys, UnfitValueError

_FEW_CHANNELS = 4


class Reshape(ArrayTransform):
    """Give each example's array another shape.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        shape: The new shape of one example, without the batch axis. One size may be -1, which
            stands for whatever is left.
        last: How many of the example's last axes `shape` replaces. None replaces all of them.

    Example:
        >>> flat = fl.from_arrays({"image": np.zeros((10, 784))})
        >>> flat.map(fl.transforms.Reshape("image", (28, -1, 1))).batch(5)[0]["image"].shape
        (5, 28, 28, 1)
    """

    def __init__(self, keys: Keys, shape: int | Iterable[int], *, last: int | None = None) -> None:
        super().__init__(keys)
        sizes = shape if isinstance(shape, Iterable) else [shape]
        self._shape = tuple(integer("a size in shape", size, -1) for size in sizes)
        if self._shape.count(-1) > 1:
            raise ValueError(f"only one size can be -1, not {self._shape}")
        self._last = None if last is None else integer("last", last)

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        kept = 1 if self._last is None else rows.ndim - self._last
        size, known = math.prod(rows.shape[kept:]), abs(math.prod(self._shape))
        shape = [size // known if n == -1 and known else n for n in self._shape]
        if kept < 1 or -1 in shape or math.prod(shape) != size:
            raise UnfitValueError(f"has shape {rows.shape[1:]}, which cannot become {self._shape}")
        return rows.reshape(*rows.shape[:kept], *shape)


class _Channels(ArrayTransform):
    def __init__(self, keys: Keys = "image", *, spatial: int = 2) -> None:
        super().__init__(keys)
        self._first = -1 - integer("spatial", spatial, 1)

    def _moved(self, rows: NDArray[Any], source: int, target: int) -> NDArray[Any]:
        if rows.ndim <= -self._first:
            raise UnfitValueError(
                f"has shape {rows.shape[1:]}, not channels and {-1 - self._first} spatial axes; "
                "Reshape can add an axis"
            )
        moved = np.moveaxis(rows, source, target)
        if moved.flags.c_contiguous:
            return moved
        out = allocate(moved.shape, moved.dtype)
        if target == -1 and moved.shape[-1] <= _FEW_CHANNELS:
            # NumPy's inner loop would run over the channels, a few values at a time.
            for channel in range(moved.shape[-1]):
                out[..., channel] = moved[..., channel]
        else:
            out[...] = moved
        return out


class ChannelsFirst(_Channels):
    """Move the channels from `(..., height, width, channels)` to `(..., channels, height, width)`.

    The result lies in contiguous memory.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        spatial: The number of spatial axes: 2 for images, and 3 for volumes.

    Example:
        >>> fl.transforms.ChannelsFirst()({"image": np.zeros((32, 48, 3))})["image"].shape
        (3, 32, 48)
    """

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self._moved(rows, -1, self._first)


class ChannelsLast(_Channels):
    """Move the channels from `(..., channels, height, width)` to `(..., height, width, channels)`.

    The result lies in contiguous memory.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        spatial: The number of spatial axes: 2 for images, and 3 for volumes.

    Example:
        >>> fl.transforms.ChannelsLast()({"image": np.zeros((3, 32, 48))})["image"].shape
        (32, 48, 3)
    """

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self._moved(rows, self._first, -1)
