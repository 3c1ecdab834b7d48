"""The values that `resize`, `crop` and `pad` take."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from feedline._arguments import integer
from feedline.augment._amounts import Fill, as_fill, as_number

Size = tuple[int, int]
_LONGEST_SIDE = 2**24  # float32 counts pixels exactly up to here


def as_side(name: str, value: Any, least: int = 1) -> int:
    side = integer(name, value, least)
    if side > _LONGEST_SIDE:
        raise ValueError(f"{name} must be at most {_LONGEST_SIDE}, not {side}")
    return side


def as_size(name: str, value: Any, least: int = 1) -> Size:
    """`(height, width)` from a pair, or from the side of a square."""
    if not isinstance(value, tuple | list):
        value = value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or (height, width), not {value!r}")
    return as_side(name, value[0], least), as_side(name, value[1], least)


def set_fields(options: object, **values: object) -> None:
    """Replace fields of a frozen dataclass with their checked forms."""
    for name, value in values.items():
        object.__setattr__(options, name, value)


@dataclass(frozen=True)
class Fit:
    """A value for `resize`: the largest size that fits a frame and keeps the aspect ratio.

    Add `pad` with the same size to make all images equally large.

    Args:
        size: The frame, as `(height, width)`, or one number for a square.

    Example:
        >>> fl.image.Process(resize=fl.image.Fit(50))(np.zeros((100, 200, 3), np.uint8)).shape
        (25, 50, 3)
    """

    _passed_as = "resize=..."

    size: int | Size

    def __post_init__(self) -> None:
        set_fields(self, size=as_size("size", self.size))


@dataclass(frozen=True)
class RandomScale:
    """A value for `resize`: multiply both sides by one factor, drawn evenly for each image.

    Args:
        low: The smallest factor, above 0.
        high: The largest factor.

    Example:
        >>> process = fl.image.Process(resize=fl.image.RandomScale(0.5, 2))
        >>> [process(np.zeros((10, 20), np.uint8), index=n).shape for n in range(3)]
        [(14, 28), (7, 13), (7, 15)]
    """

    _passed_as = "resize=..."

    low: float
    high: float

    def __post_init__(self) -> None:
        low, high = as_number("low", self.low), as_number("high", self.high, 0, _LONGEST_SIDE)
        if not 0 < low <= high:
            raise ValueError(f"RandomScale needs 0 < low <= high, not {low} and {high}")
        set_fields(self, low=low, high=high)


@dataclass(frozen=True)
class RandomCrop:
    """A value for `crop`: a window of a fixed size, at any position with equal chance.

    Args:
        size: The window, as `(height, width)`, or one number for a square.
        padding: The width in pixels of a border that is first added on all sides, as in CIFAR's
            recipe. It is one number, or `(above and below, left and right)`.
        fill: The border's level, or one for each channel. The border is part of the image, so it
            is normalised with it. None means black if the transform normalises, and otherwise the
            transform's `fill`.

    Example:
        >>> image = np.array([[1, 2, 3, 4, 5, 6]], np.uint8)
        >>> process = fl.image.Process(crop=fl.image.RandomCrop((1, 2)))
        >>> [process(image, index=n).tolist() for n in range(3)]
        [[[2, 3]], [[3, 4]], [[1, 2]]]
    """

    _passed_as = "crop=..."

    size: int | Size
    padding: int | Size = 0
    _: KW_ONLY
    fill: Fill | None = None

    def __post_init__(self) -> None:
        set_fields(self, size=as_size("size", self.size))
        padding = as_size("padding", self.padding, 0)
        set_fields(self, padding=padding if any(padding) else 0)
        if self.fill is not None:
            set_fields(self, fill=as_fill("fill", self.fill))


@dataclass(frozen=True)
class CenterPad:
    """A value for `pad`: extend the image on all sides, so that it lies in the middle.

    Where the padding is odd, the extra pixel lies below or to the right.

    Args:
        size: The size to reach, as `(height, width)`, or one number for a square.

    Example:
        >>> process = fl.image.Process(pad=fl.image.CenterPad((1, 5)))
        >>> process(np.array([[7, 7]], np.uint8)).tolist()
        [[0, 7, 7, 0, 0]]
    """

    _passed_as = "pad=..."

    size: int | Size

    def __post_init__(self) -> None:
        set_fields(self, size=as_size("size", self.size))


@dataclass(frozen=True)
class RandomResizedCrop:
    """A value for `crop`: a window of random area and shape, resized to a fixed size.

    This is the usual crop for training a classifier. It does its own resizing, so leave `resize`
    out. If ten draws give no window that fits, it takes the largest central window with an allowed
    aspect ratio.

    Args:
        size: The size of the result, as `(height, width)`, or one number for a square.
        area: The least and the most of the image's area that the window covers, as shares.
        aspect: The least and the most of the window's width over its height.

    Example:
        >>> process = fl.image.Process(crop=fl.image.RandomResizedCrop(32, area=(0.25, 1)))
        >>> process(np.zeros((100, 200, 3), np.uint8)).shape
        (32, 32, 3)
    """

    _passed_as = "crop=..."

    size: int | Size
    _: KW_ONLY
    area: tuple[float, float] = (0.08, 1.0)
    aspect: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        set_fields(
            self,
            size=as_size("size", self.size),
            area=_as_range("area", self.area),
            aspect=_as_range("aspect", self.aspect),
        )
        if self.area[1] > 1:
            raise ValueError(f"area is a share of the image, at most 1, not {self.area!r}")


def _as_range(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be (lowest, highest), not {value!r}") from None
    if not 0 < low <= high < math.inf:
        raise ValueError(f"{name} must be (lowest, highest), both above 0, not {value!r}")
    return low, high
