"""Checks of the numbers that operations take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

#: A number is exactly that amount, and a pair is a range to draw from.
Amount = float | tuple[float, float]
#: One level for all channels, or one for each.
Fill = float | Sequence[float]


def as_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """A finite number within these bounds. An integer stays one."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = int(value) if isinstance(value, int | np.integer) else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if not least <= number <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def as_amount(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Amount:
    """A number, or a range `(lowest, highest)`, within these bounds."""
    if not isinstance(value, tuple | list):
        return as_number(name, value, least, most)
    if len(value) != 2:
        raise ValueError(f"{name} must be one number or (lowest, highest), not {value!r}")
    low, high = (as_number(name, end, least, most) for end in value)
    if low > high:
        raise ValueError(f"{name} must be (lowest, highest), but {value!r} is reversed")
    return low, high


def ends(amount: Amount) -> tuple[float, float]:
    """The lowest and the highest value of an amount."""
    return amount if isinstance(amount, tuple) else (amount, amount)


def as_fill(name: str, value: Any) -> float | tuple[float, ...]:
    """A number, or a tuple with one for each channel."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    parts = value if isinstance(value, tuple | list) else [value]
    if not parts or not all(isinstance(part, Real) for part in parts):
        raise TypeError(f"{name} must be a number, or one for each channel, not {value!r}")
    fill: float | tuple[float, ...] = tuple(value) if parts is value else value
    return fill


def check_fill(name: str, value: Any, dtype: np.dtype[Any], channels: int | None = None) -> None:
    """Raise unless the fill is a pixel of this type, and of this many channels if that is known."""
    fill = as_fill(name, value)
    if isinstance(fill, tuple) and channels not in (None, len(fill)):
        raise ValueError(f"{name} has {len(fill)} values, but the images have {channels} channels")
    with np.errstate(all="ignore"):
        if dtype.kind in "biu" and (np.array(fill).astype(dtype) != fill).any():
            raise ValueError(f"{name}={value!r} is not a value of {dtype}")
