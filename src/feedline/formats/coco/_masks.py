"""From COCO's polygons and run lengths to pixels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._extras import require
from feedline.image._errors import MAX_SAMPLES

# Rasterising takes memory in proportion to an outline's length, wherever that lies.
_FARTHEST = 10


def rasteriser() -> Any:
    return require("pycocotools.mask", "coco", "Drawing COCO's polygons")


def encloses_nothing(segmentation: Any) -> bool:
    """Whether it is polygons, none with three corners. Other faults are left to `draw_mask`."""
    if not isinstance(segmentation, list):
        return False
    if any(isinstance(outline, list) and len(outline) >= 6 for outline in segmentation):
        return False  # the usual case, without the cost of arrays
    try:
        return not _polygons(segmentation, math.inf)
    except ValueError:
        return False


def draw_mask(segmentation: Any, height: int, width: int) -> NDArray[np.uint8]:
    """1 inside the object and 0 elsewhere. Raises `ValueError` with the cause."""
    if height * width > MAX_SAMPLES:
        raise ValueError(f"{height} x {width} is past the limit of {MAX_SAMPLES:,} samples")
    if isinstance(segmentation, list):
        polygons = _polygons(segmentation, _FARTHEST * max(height, width))
        if not polygons:
            raise ValueError("no polygon has three corners")
        tools = rasteriser()
        counts = tools.merge(tools.frPyObjects(polygons, height, width))["counts"].decode()
    elif isinstance(segmentation, dict) and "counts" in segmentation:
        size, counts = segmentation.get("size", [height, width]), segmentation["counts"]
        if _numbers(size).tolist() != [height, width]:
            raise ValueError(f"its size is {size!r:.40}, but the image's is {[height, width]}")
    else:
        raise ValueError("it is neither polygons nor run lengths")
    runs = _numbers(_unpack(counts) if isinstance(counts, str) else counts)
    if runs.ndim != 1 or (runs < 0).any() or (runs % 1).any() or runs.sum() != height * width:
        raise ValueError(f"its run lengths do not add up to {height} x {width} pixels")
    inside = (np.arange(len(runs)) % 2).astype(np.uint8)
    return np.repeat(inside, runs.astype(np.int64)).reshape(width, height).T


def _numbers(values: Any) -> NDArray[np.float64]:
    try:
        if np.isfinite(numbers := np.array(values, np.float64)).all():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("it holds something other than lists of finite numbers")


def _polygons(segmentation: list[Any], limit: float) -> list[list[float]]:
    """The polygons with three corners or more; pycocotools would take two corners for a box."""
    outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [_numbers(outline).ravel() for outline in outlines]
    if any(len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    if any((abs(polygon) > limit).any() for polygon in polygons):
        raise ValueError("a polygon reaches far outside the image")
    return [polygon.tolist() for polygon in polygons if len(polygon) >= 6]


def _unpack(text: str) -> list[int]:
    """Decode compressed run lengths. pycocotools would not check that they fill the image.

    A character, less 48, is five bits of a signed number and a bit for "more follows". From the
    fourth on, each number is the difference from the run before the last.
    """
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - 48 for character in text):
        if not 0 <= code < 64 or bits > 60:
            raise ValueError("its compressed run lengths are damaged")
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= (code >> 4) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
