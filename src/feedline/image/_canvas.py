"""The memory of a column of output images, and drawing arrays into it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._native import image as native
from feedline._native.plans import lay_out
from feedline.augment._amounts import Fill
from feedline.augment._steps import FIELDS
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column
from feedline.image._normalize import Normalize
from feedline.image._plans import Plans

_SAMPLES: dict[np.dtype[Any], native.Sample] = {
    np.dtype(np.uint8): native.Sample.UINT8,
    np.dtype(np.uint16): native.Sample.UINT16,
    np.dtype(np.float16): native.Sample.FLOAT16,
    np.dtype(np.float32): native.Sample.FLOAT32,
}
OUTPUT_DTYPES = tuple(_SAMPLES)
#: The types that the native code computes with. It can only move the others.
COMPUTED = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


class PixelFormat(NamedTuple):
    """What all images of an output column have in common."""

    filter: native.Filter
    dtype: np.dtype[Any]
    channels: int
    layout: str  # "HWC", "CHW", or "HW" for no channel axis
    normalize: Normalize | None = None
    fill: Fill | None = None  # None if there is no padding

    @property
    def bgr(self) -> bool:
        return self.normalize is not None and self.normalize.bgr

    def shape(self, height: int, width: int) -> tuple[int, ...]:
        sides = {"H": height, "W": width, "C": self.channels}
        return tuple(sides[axis] for axis in self.layout)


class Room(NamedTuple):
    """Memory that several canvases share, and where in it the images of one of them begin."""

    values: NDArray[Any]
    offsets: Indices


class Canvas:
    """Room for one image for each plan. Threads may draw different rows at once.

    Unless a `room` is given, the images lie back to back, and `offsets` has their end too.
    """

    def __init__(self, style: PixelFormat, plans: Plans, room: Room | None = None) -> None:
        self.style, self.plans, self._shared = style, plans, room is not None
        self._bounds = np.empty(len(plans.table) + 1, np.int64)
        self._most_pixels = lay_out(plans.table, style.channels, self._bounds)
        if room is None:
            room = Room(allocate((int(self._bounds[-1]),), style.dtype), self._bounds)
        self.values, self.offsets = room
        self.bytes = self.values.view(np.uint8)
        affine = style.normalize._affine(style.channels) if style.normalize else np.empty((2, 0))
        self.format = native.Format(
            style.filter,
            _SAMPLES.get(style.dtype, native.Sample.OPAQUE),
            style.dtype.itemsize,
            style.channels,
            style.layout == "CHW",
            affine[0].tolist(),
            affine[1].tolist(),
        )
        self._targets: dict[np.dtype[Any], native.Target] = {}

    def target(self, source: np.dtype[Any]) -> native.Target:
        """What the native code needs, to draw images of this type."""
        if source not in self._targets:
            table, steps = self.plans.table, self.plans.steps
            if steps is None:
                steps = np.empty((len(table), 0, FIELDS + self.style.channels))
            with np.errstate(all="ignore"):  # Erasing has a fill of the output's type.
                fills = steps[..., FIELDS:].astype(source, order="C").view(np.uint8)
            self._targets[source] = native.Target(
                self.format, table, self.offsets, self.bytes, steps, fills, self.style.bgr
            )
        return self._targets[source]

    def held_bytes(self, source: np.dtype[Any]) -> int:
        """What a thread holds while it draws images of this type: two copies for the steps."""
        if self.plans.steps is None:
            return 0
        return 2 * self._most_pixels * self.style.channels * source.itemsize

    def clear(self, start: int, stop: int) -> None:
        """Lay down the padding of these rows, before they are drawn."""
        fill, channels = self.style.fill, self.style.channels
        if fill is None:
            return
        if not self._shared and not isinstance(fill, tuple):
            self.values[self.offsets[start] : self.offsets[stop]] = fill
            return
        lengths = np.diff(self._bounds[start : stop + 1])
        for begin, length in zip(self.offsets[start:stop], lengths, strict=True):
            values, planar = self.values[begin : begin + length], self.style.layout == "CHW"
            planes = values.reshape(channels, -1) if planar else values.reshape(-1, channels).T
            for plane, level in zip(planes, np.broadcast_to(fill, channels).tolist(), strict=True):
                plane[:] = level

    def draw(self, row: int, images: NDArray[Any]) -> None:
        """Draw `(count, height, width, channels)` images into the rows from `row` on.

        Their type is uint8, uint16 or float32; or, if they are only to be moved, the output's.
        """
        if self.style.bgr:
            images = images[..., ::-1]
        sample = _SAMPLES.get(images.dtype, native.Sample.OPAQUE)
        target = self.target(images.dtype)
        native.render_arrays(images[..., None].view(np.uint8), sample, target, row)

    def column(self, size: tuple[int, int] | None) -> Column:
        """One array if every image has this `size`; without one, a `Ragged`."""
        if size is not None:
            return self.values.reshape(len(self.plans.table), *self.style.shape(*size))
        starts, ends = self.offsets[:-1].tolist(), self.offsets[1:].tolist()
        return Ragged(
            self.values[start:end].reshape(self.style.shape(*sides))
            for start, end, sides in zip(starts, ends, self.plans.canvas.tolist(), strict=True)
        )


def converted(values: NDArray[np.float32], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert to a type that the native code does not write, rounding and clamping as it does."""
    with np.errstate(all="ignore"):  # rows that failed hold anything
        if dtype.kind == "b":
            return values >= 0.5
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            # The largest 64-bit integers round up to a float that is out of their range.
            highest = np.nextafter(limits.max + 1.0, 0)
            return np.floor(values + np.float64(0.5)).clip(limits.min, highest).astype(dtype)
        return values.astype(dtype)
