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
    """For `resize`: the largest size within `size` that keeps the aspect ratio."""

    size: int | Size

    def __post_init__(self) -> None:
        set_fields(self, size=as_size("size", self.size))


@dataclass(frozen=True)
class RandomScale:
    """For `resize`: multiplies both sides by one factor, drawn evenly from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        low, high = as_number("low", self.low), as_number("high", self.high, 0, _LONGEST_SIDE)
        if not 0 < low <= high:
            raise ValueError(f"RandomScale needs 0 < low <= high, not {low} and {high}")
        set_fields(self, low=low, high=high)


@dataclass(frozen=True)
class RandomCrop:
    """For `crop`: a window of `size`, at any position with equal chance.

    `padding` first adds a border on all sides: one number, or `(above and below, left and right)`.
    The border is part of the image, so `fill` is a level, before normalising. By default it is
    black if the transform normalises, and otherwise the transform's `fill`.
    """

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
    """For `pad`: the size to reach, with the image in the middle.

    Where the padding is odd, the extra pixel lies below or to the right.
    """

    size: int | Size

    def __post_init__(self) -> None:
        set_fields(self, size=as_size("size", self.size))


@dataclass(frozen=True)
class RandomResizedCrop:
    """For `crop`: a random share of the area at a random aspect ratio, resized to `size`.

    `aspect` is width over height. If ten draws do not fit, the largest central window with an
    allowed aspect is taken.
    """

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
