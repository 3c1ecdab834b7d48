"""The part of an image that `Reconstruct` keeps."""

from collections.abc import Iterable

import numpy as np

from feedline.mri._arrays import Array

Window = tuple[slice, ...]


def centre_window(shape: tuple[int, ...], crop: tuple[int, ...]) -> Window:
    """The window that keeps the pixel at `shape // 2` at `crop // 2`."""
    if len(crop) != len(shape) or any(np.greater(crop, shape)):
        raise ValueError(f"crop must fit into the image's {shape}, not be {crop}")
    return _window((size // 2 - kept // 2 for size, kept in zip(shape, crop, strict=True)), crop)


def header_crop(shape: tuple[int, ...], crop: tuple[int, ...]) -> tuple[tuple[int, ...], Window]:
    """The sizes and window by fastMRI's rule: an image narrower than `crop` is cut to a square."""
    if len(crop) != len(shape):
        raise ValueError(f"the header's crop, {crop}, does not go with an image of {shape}")
    sizes = whole = tuple(map(min, crop, shape))
    if len(shape) == 2 and shape[1] < crop[1]:
        sizes = (min(whole[0], shape[1]), shape[1])
    # The target was cut twice, and each cut rounds down.
    return sizes, _window(np.add(_starts(shape, whole), _starts(whole, sizes)).tolist(), sizes)


def cut(images: Array, window: Window) -> Array:
    """The `window` of the last axes."""
    return images[(slice(None),) * (images.ndim - len(window)) + window]


def cut_target(target: Array, sizes: tuple[int, ...]) -> Array:
    """The part of a finished image that goes with an input of `sizes`."""
    shape = target.shape[-len(sizes) :]
    if len(shape) != len(sizes) or any(np.less(shape, sizes)):
        raise ValueError(f"'target' of shape {target.shape} cannot be cut to the crop, {sizes}")
    return cut(target, _window(_starts(shape, sizes), sizes))


def _starts(shape: tuple[int, ...], sizes: tuple[int, ...]) -> list[int]:
    """fastMRI leaves out one more pixel after its window than before it, if it must."""
    return [(size - kept) // 2 for size, kept in zip(shape, sizes, strict=True)]


def _window(starts: Iterable[int], sizes: tuple[int, ...]) -> Window:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
