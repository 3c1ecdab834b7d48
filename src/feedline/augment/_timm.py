"""timm's RandAugment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from feedline._threading import cached_property
from feedline.augment._amounts import Fill
from feedline.augment._draws import Draws
from feedline.augment._operation import Setting
from feedline.augment._policy_changes import (
    Change,
    Choices,
    Drawn,
    Motion,
    Numbers,
    Policy,
    columns_of,
)
from feedline.augment._steps import Kind
from feedline.augment._timm_config import TimmConfig, read_config

# ImageNet's mean colour in 8 bits, by the number of channels. The grey is its luma.
_IMAGENET_MEAN = {3: (124, 116, 104), 1: (117,)}
_UNIFORM_ABOVE = 100


def _list_changes(increasing: bool) -> tuple[Change, ...]:
    """The fifteen changes. Their magnitude is a tenth of the config's, so it is usually up to 1."""

    def signed(drawn: Drawn, strongest: float) -> Numbers:
        return drawn.magnitude * strongest * drawn.sign

    def whole(drawn: Drawn, strongest: int, most: int) -> Numbers:
        return np.minimum(np.trunc(drawn.magnitude * strongest), most)

    def bits(drawn: Drawn) -> Numbers:
        return 4 - whole(drawn, 4, 4) if increasing else whole(drawn, 4, 8)

    def threshold(drawn: Drawn) -> Numbers:
        return 256 - whole(drawn, 256, 256) if increasing else whole(drawn, 256, 256)

    def factor(drawn: Drawn) -> Numbers:
        if increasing:
            return np.maximum(1 + signed(drawn, 0.9), 0.1)
        return drawn.magnitude * 1.8 + 0.1

    return (
        Change(Kind.AUTO_CONTRAST),
        Change(Kind.EQUALIZE),
        Change(Kind.INVERT),
        Change(Motion.ROTATE, lambda drawn: signed(drawn, 30)),
        Change(Kind.POSTERIZE, bits),
        Change(Kind.SOLARIZE, threshold),
        Change(Kind.SOLARIZE_ADD, lambda drawn: whole(drawn, 110, 128)),
        Change(Kind.SATURATION, factor),
        Change(Kind.CONTRAST, factor),
        Change(Kind.BRIGHTNESS, factor),
        Change(Kind.SHARPNESS, factor),
        Change(Motion.SHEAR_X, lambda drawn: signed(drawn, 0.3)),
        Change(Motion.SHEAR_Y, lambda drawn: signed(drawn, 0.3)),
        Change(Motion.SHIFT_X, lambda drawn: signed(drawn, 0.45) * drawn.width),
        Change(Motion.SHIFT_Y, lambda drawn: signed(drawn, 0.45) * drawn.height),
    )


_PLAIN, _INCREASING = _list_changes(False), _list_changes(True)
# Those of "tweights", in the order of the list.
_WEIGHTS = np.array([5, 1, 1, 60, 1, 1, 1, 5, 1, 1, 5, 40, 40, 20, 20])


@dataclass(frozen=True, repr=False)
class TimmRandAugment(Policy):
    """What `RandAugment.timm` returns."""

    config: str
    fill: Fill | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._words.weighted and self._words.ops > len(_WEIGHTS):
            raise ValueError(
                f"n in {self.config!r} must be at most {len(_WEIGHTS)}, "
                "because tweights draws no change twice"
            )

    def __repr__(self) -> str:
        return "RandAugment.timm" + super().__repr__().removeprefix(type(self).__name__)

    @cached_property
    def _words(self) -> TimmConfig:
        return read_config(self.config)

    @property
    def _changes(self) -> Sequence[Change]:
        return _INCREASING if self._words.increasing or self._words.weighted else _PLAIN

    def _draw(self, draws: Draws) -> Choices:
        words = self._words
        picks, coins, chances, shares, turns = columns_of(draws, 5, words.ops)
        if words.weighted:
            # Sorting waiting times of these rates is drawing by weight without replacement.
            waits = -np.log1p(-draws.several(1, len(_WEIGHTS))) / _WEIGHTS
            places = waits.argsort(axis=1)[:, : words.ops]
        else:
            places = (picks * len(_PLAIN)).astype(np.int64)
        places[chances >= words.probability] = -1
        magnitudes = np.full(places.shape, float(words.magnitude))
        if words.deviation > _UNIFORM_ABOVE:
            magnitudes *= shares
        elif words.deviation:
            radius = np.sqrt(-2 * np.log1p(-shares))
            magnitudes += words.deviation * radius * np.cos(2 * np.pi * turns)
        return Choices(places, magnitudes.clip(0, words.cap) / 10, coins)

    def _fill_for(self, setting: Setting) -> Fill:
        if self.fill is not None:
            return self.fill
        white, mean = setting.white, setting.mean
        assert white is not None
        if mean is not None and setting.dtype.kind != "f":
            # Undoing `normalize` leaves a tiny error, which must not decide a mean of 127.5.
            mean = tuple(round(round(level, 6)) for level in mean)
        if mean is not None and all(0 <= level <= white for level in mean):
            return mean
        return tuple(level * white / 255 for level in _IMAGENET_MEAN[setting.channels])
