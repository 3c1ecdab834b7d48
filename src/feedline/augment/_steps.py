"""The table in which operations tell the renderer what to do.

It has the shape `(examples, steps, FIELDS + channels)`. A step is its kind, its values, and a fill
for each channel. native/augment/step.h lists the values of each kind.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.dataset._ragged import Indices

Steps = NDArray[np.float64]

FIELDS = 10
#: The places of a warp's values in its step.
MATRIX, RESAMPLING, SIZE = slice(1, 7), 7, slice(8, 10)
#: The names of a warp's kinds of resampling, in the order of their numbers.
Resampling = Literal["nearest", "bilinear", "bicubic"]
RESAMPLINGS = get_args(Resampling)


class Kind(IntEnum):
    NOTHING = 0
    BRIGHTNESS = 1
    CONTRAST = 2
    INVERT = 3
    POSTERIZE = 4
    SOLARIZE = 5
    SOLARIZE_ADD = 6
    EQUALIZE = 7
    AUTO_CONTRAST = 8
    SATURATION = 9
    HUE = 10
    GRAYSCALE = 11
    SHARPNESS = 12
    BLUR = 13
    WARP = 14
    ERASE = 15
    CALL = 16


def check_exact(name: str, fill: ArrayLike, dtype: np.dtype[Any]) -> None:
    """Raise if the table, which holds floats, could change this fill of an integer type."""
    if dtype.kind in "iu" and any(abs(level) > 2**53 for level in np.ravel(fill).tolist()):
        raise ValueError(f"{name} must be within ±2**53 where pixels are moved, not {fill!r}")


def one_step(
    rows: int, channels: int, kind: ArrayLike, *values: ArrayLike, fill: ArrayLike = 0
) -> Steps:
    """A table of one step for each example. The kind and each value is a number or a column."""
    steps = np.zeros((rows, 1, FIELDS + channels))
    for place, value in enumerate((kind, *values)):
        steps[:, 0, place] = value
    steps[:, 0, FIELDS:] = fill
    return steps


def warp_step(
    matrix: Sequence[ArrayLike], sizes: Indices, channels: int, resampling: str, fill: ArrayLike
) -> Steps:
    """A warp to images of these sizes. The six numbers map the result back to the source."""
    number = RESAMPLINGS.index(resampling)
    return one_step(len(sizes), channels, Kind.WARP, *matrix, number, *sizes.T, fill=fill)


def sizes_after(steps: Steps, sizes: Indices) -> Indices:
    """The height and width of each image after its steps."""
    for step in steps.swapaxes(0, 1):
        sizes = np.where(step[:, :1] == Kind.WARP, step[:, SIZE].astype(np.int64), sizes)
    return sizes


def magnified(steps: Steps, factor: int) -> Steps:
    """The same steps for images with `factor` times the resolution."""
    steps = steps.copy()
    lengths = {Kind.WARP: (3, 6, 8, 9), Kind.ERASE: (1, 2, 3, 4), Kind.BLUR: (1,)}
    for kind, places in lengths.items():
        chosen = steps[..., 0] == kind
        for place in places:
            steps[chosen, place] *= factor
    return steps
