"""Mixing the images of a batch in pairs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._transform import Key

_NAMES = ("uint8", "uint16", "float16", "float32", "float64")
_DTYPES = {np.dtype(name).type: name for name in _NAMES}  # NumPy works out a dtype's name slowly.
_MOST_CHANNELS = 4  # A longer axis is not taken for the channels unless `layout` says so.
_BYTES_OF_A_CALL = 4 << 20  # About a millisecond of work.


class Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)


def as_batch(key: Key, column: Any) -> NDArray[Any]:
    """The images as one array that native code can read."""
    if isinstance(column, Ragged):
        raise FeatureError(
            f"Mixup needs images of one size in one array, but {key!r} is a Ragged.",
            "Put a Decode or Process before it, with crop, pad, or resize to a (height, width).",
        )
    images: NDArray[Any] = column
    if images.dtype.type not in _DTYPES:
        raise FeatureError(
            f"Mixup takes images of {', '.join(_NAMES)}, but {key!r} holds {images.dtype}.",
            f'Put fl.transforms.Cast({key!r}, "float32") before it.',
        )
    if images.ndim < 2:
        raise FeatureError(
            f"Mixup needs a batch of images, but {key!r} has the shape {images.shape}."
        )
    if images.flags.c_contiguous and images.flags.aligned and images.dtype.isnative:
        return images
    packed = room_for(images)
    packed[...] = images
    return packed


def room_for(images: NDArray[Any]) -> NDArray[Any]:
    return allocate(images.shape, images.dtype.type)


def height_axis(key: Key, shape: tuple[int, ...], layout: str | None) -> int:
    """Which axis of a batch is the height. The width follows it."""
    if len(shape) < 3:
        raise FeatureError(
            f"CutMix needs images with a height and a width, but {key!r} has the shape {shape}.",
            "Reshape them, or leave cutmix out.",
        )
    if len(shape) == 3:
        return 1
    if layout is None:
        first, last = shape[-3] <= _MOST_CHANNELS, shape[-1] <= _MOST_CHANNELS
        if first == last:
            raise FeatureError(
                f"Mixup cannot tell the channels of {key!r} from its shape {shape}.",
                'Pass layout="CHW" or layout="HWC".',
            )
        layout = "CHW" if first else "HWC"
    return len(shape) - (2 if layout == "CHW" else 3)


def blend(
    images: NDArray[Any], partners: Indices, out: NDArray[Any], share: float, context: Context
) -> None:
    """Each image keeps `share` of itself, and takes the rest from its partner."""
    from feedline._native import mix

    sample = mix.Sample[_DTYPES[images.dtype.type].upper()]
    _in_pairs(mix.blend, images, partners, out, context, sample, share)


def exchange(
    images: NDArray[Any],
    partners: Indices,
    out: NDArray[Any],
    axis: int,
    box: Box,
    context: Context,
) -> None:
    """Each image takes the box from its partner. `axis` is that of the height."""
    from feedline._native import mix

    height, width = images.shape[axis : axis + 2]
    pixel = math.prod(images.shape[axis + 2 :]) * images.itemsize
    edges = box.top, box.bottom, box.left * pixel, box.right * pixel
    _in_pairs(mix.exchange, images, partners, out, context, height, width * pixel, *edges)


def _in_pairs(
    kernel: Callable[..., None],
    images: NDArray[Any],
    partners: Indices,
    out: NDArray[Any],
    context: Context,
    *arguments: Any,
) -> None:
    if not images.size:
        return
    firsts = np.flatnonzero(partners >= np.arange(len(partners)))
    pairs = np.stack([firsts, partners[firsts]], axis=1)
    given, made = (array.reshape(len(array), -1).view(np.uint8) for array in (images, out))

    def run(start: int, stop: int) -> None:
        kernel(given, pairs[start:stop], made, *arguments)

    context._parallel_native(len(pairs), run, max(1, _BYTES_OF_A_CALL // (2 * given.shape[1])))
