"""Checks of the values in a model's config. An error names the key."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from feedline._arguments import hint
from feedline.image._normalize import Normalize
from feedline.image._sizes import _LONGEST_SIDE

Config = Mapping[str, Any]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def refuse_unknown(config: Config, known: Collection[str], kind: str) -> None:
    if unknown := [key for key in config if key not in known and config[key] is not None]:
        settings = ", ".join(f"{key}={config[key]!r:.60}" for key in unknown)
        meant = hint(unknown[0], sorted(set(known) - set(config))) or "."
        raise ValueError(
            f"preset cannot honour {settings} in {kind}{meant} If that setting does not change "
            "the pixels, pass the config as a dict without it; otherwise write the Decode yourself."
        )


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if (checked := number(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return checked


def before_crop(side: int, crop_pct: Any) -> int:
    """The side to resize to, so that a crop of `side` keeps this share of it."""
    scaled = side / positive("crop_pct", crop_pct)
    if not 1 <= scaled < _LONGEST_SIDE:
        raise ValueError(f"crop_pct={crop_pct!r} would resize a side of {side} to {scaled:.3g}")
    return math.floor(scaled)


def mean_and_std(config: Config, keys: tuple[str, str], channels: int, scale: float) -> Normalize:
    """The normalisation whose mean and deviation lie under these keys."""
    lists = []
    for key, check in zip(keys, (number, positive), strict=True):
        values = config[key] if isinstance(config[key], list | tuple) else [config[key]]
        if len(values) not in (1, channels):
            raise ValueError(f"{key} has {len(values)} values, for {channels}-channel images")
        lists.append([check(key, value) for value in values])
    return Normalize(*lists, scale=scale)


def output_of(levels: float | list[int], normalize: Normalize, channels: int) -> tuple[float, ...]:
    """What these levels become. Both libraries pad before they normalise, and `Decode` after."""
    factor, offset = normalize._affine(channels)
    return tuple((factor * levels + offset).tolist())
