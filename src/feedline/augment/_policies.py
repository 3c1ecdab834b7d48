"""torchvision's RandAugment and TrivialAugmentWide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.augment._amounts import Fill, as_number
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation
from feedline.augment._policy_changes import (
    MOST_OPS,
    Change,
    Choices,
    Drawn,
    Motion,
    Numbers,
    Policy,
    columns_of,
)
from feedline.augment._steps import Kind, Resampling
from feedline.augment._timm import TimmRandAugment
from feedline.dataset._ragged import Indices

_STRONGEST = 30


def _between(first: float, last: ArrayLike, magnitude: Numbers) -> Numbers:
    """An amount on an even scale, with the roundings of torch's `linspace` in float32.

    They decide whether a shift reaches a whole pixel, and whether a threshold takes in a level.
    """
    end = np.asarray(last, np.float32)
    step = (end - np.float32(first)) / np.float32(_STRONGEST)
    early = magnitude < _STRONGEST / 2
    amount = np.where(early, first + step * magnitude, end - step * (_STRONGEST - magnitude))
    return amount.astype(np.float32).astype(np.float64)


def _by_magnitude(first: float, last: float) -> Callable[[Drawn], Numbers]:
    amounts = _between(first, last, np.arange(_STRONGEST + 1.0))
    return lambda drawn: amounts[drawn.magnitude.astype(np.intp)]


def _list_changes(
    shear: float,
    shift: Callable[[Indices], ArrayLike],
    degrees: float,
    gain: float,
    bits: int,
) -> tuple[Change, ...]:
    """The fourteen changes, given their strongest amounts. `shift` goes from a side to pixels."""
    slope, angle = _by_magnitude(0, shear), _by_magnitude(0, degrees)
    spread, share = _by_magnitude(0, gain), _by_magnitude(1, 0)

    def pixels(drawn: Drawn, side: Indices) -> Numbers:
        return -drawn.sign * np.trunc(_between(0, shift(side), drawn.magnitude))

    def factor(drawn: Drawn) -> Numbers:
        return 1 + drawn.sign * spread(drawn)

    return (
        Change(Kind.NOTHING),
        Change(Motion.SHEAR_X, lambda drawn: drawn.sign * slope(drawn)),
        Change(Motion.SHEAR_Y, lambda drawn: drawn.sign * slope(drawn)),
        Change(Motion.SHIFT_X, lambda drawn: pixels(drawn, drawn.width)),
        Change(Motion.SHIFT_Y, lambda drawn: pixels(drawn, drawn.height)),
        Change(Motion.ROTATE, lambda drawn: drawn.sign * angle(drawn)),
        Change(Kind.BRIGHTNESS, factor),
        Change(Kind.SATURATION, factor),
        Change(Kind.CONTRAST, factor),
        Change(Kind.SHARPNESS, factor),
        Change(Kind.POSTERIZE, lambda drawn: np.rint(8 - bits / _STRONGEST * drawn.magnitude)),
        Change(Kind.SOLARIZE, lambda drawn: 255 * share(drawn)),
        Change(Kind.AUTO_CONTRAST),
        Change(Kind.EQUALIZE),
    )


_RAND = _list_changes(shear=0.3, shift=lambda side: 150 / 331 * side, degrees=30, gain=0.9, bits=4)
_TRIVIAL = _list_changes(shear=0.99, shift=lambda side: 32, degrees=135, gain=0.99, bits=6)


@dataclass(frozen=True, repr=False)
class RandAugment(Policy):
    """Make several random changes in a row, as torchvision's `RandAugment` does.

    Each change is drawn from a list of fourteen: shears, shifts, rotation, eight changes of colour
    or sharpness, and no change at all. timm's policy of this name differs: see `RandAugment.timm`.

    Args:
        ops: How many changes each image gets.
        magnitude: The strength of every change, a whole number from 0 to 30.
        p: The probability that an image gets this operation.
        interpolation: How values between pixels are found: "nearest", "bilinear" or "bicubic".
            None takes that of the `Decode` or `Process`, with bicubic in place of Lanczos.
            torchvision's own default is "nearest".
        fill: The level of pixels that come from outside the image, before normalising. It is
            one number, or one for each channel in RGB order.

    Example:
        >>> image = np.array([[50, 100, 150, 200]], np.uint8)
        >>> process = fl.image.Process(augment=[fl.augment.RandAugment(ops=2, magnitude=9)])
        >>> process(image, index=0).tolist(), process(image, index=5).tolist()  # two examples
        ([[50, 100, 150, 55]], [[0, 85, 170, 255]])
    """

    ops: int = 2
    magnitude: int = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.ops, str):
            raise TypeError(
                f"ops must be an integer. For a config, write RandAugment.timm({self.ops!r})"
            )
        self._set(
            ops=as_number("ops", integer("ops", self.ops, 1), 1, MOST_OPS),
            magnitude=as_number("magnitude", integer("magnitude", self.magnitude), 0, _STRONGEST),
        )

    @staticmethod
    def timm(
        config: str,
        *,
        interpolation: Resampling | None = None,
        fill: Fill | None = None,
        p: float = 1.0,
    ) -> Operation:
        """Return timm's RandAugment for a config such as "rand-m9-mstd0.5-inc1".

        The config is "rand", followed by any of these words, joined by hyphens:

        - `n2` is how many changes are drawn.
        - `p0.5` is the probability that a drawn change is made.
        - `m10` is the magnitude, and `mmax10` is its upper limit.
        - `mstd0` is the magnitude's standard deviation. Above 100, it is uniform from 0 to `m`.
        - `inc1` makes every change grow with the magnitude.
        - `tweights` draws from timm's weighted list, without replacement.

        Args:
            config: The text that timm takes as `auto_augment`.
            interpolation: How values between pixels are found: "nearest", "bilinear" or "bicubic".
                None takes that of the `Decode` or `Process`, with bicubic in place of Lanczos.
            fill: The level of pixels that come from outside the image, before normalising. It is
                one number, or one for each channel in RGB order. None takes the mean of
                `normalize`, or else ImageNet's (124, 116, 104).
            p: The probability that an image gets this operation.

        Returns:
            An operation for the `augment` list of `Decode` or `Process`.

        Example:
            >>> image = np.array([[50, 100, 150, 200]], np.uint8)
            >>> policy = fl.augment.RandAugment.timm("rand-m9-mstd0.5-inc1")
            >>> process = fl.image.Process(augment=[policy])
            >>> process(image, index=0).tolist(), process(image, index=3).tolist()  # two examples
            ([[50, 93, 143, 193]], [[0, 0, 128, 128]])
        """
        return TimmRandAugment(config, interpolation=interpolation, fill=fill, p=p)

    @property
    def _changes(self) -> Sequence[Change]:
        return _RAND

    def _draw(self, draws: Draws) -> Choices:
        picks, coins = columns_of(draws, 2, self.ops)
        places = (picks * len(_RAND)).astype(np.int64)
        return Choices(places, np.full(places.shape, float(self.magnitude)), coins)


@dataclass(frozen=True, repr=False)
class TrivialAugment(Policy):
    """Make one random change at a random strength, as torchvision's `TrivialAugmentWide` does.

    The change is drawn from the list of `RandAugment`, but it can be stronger.

    Args:
        p: The probability that an image gets this operation.
        interpolation: How values between pixels are found: "nearest", "bilinear" or "bicubic".
            None takes that of the `Decode` or `Process`, with bicubic in place of Lanczos.
            torchvision's own default is "nearest".
        fill: The level of pixels that come from outside the image, before normalising. It is
            one number, or one for each channel in RGB order.

    Example:
        >>> image = np.array([[50, 100, 150, 200]], np.uint8)
        >>> process = fl.image.Process(augment=[fl.augment.TrivialAugment()])
        >>> process(image, index=0).tolist(), process(image, index=7).tolist()  # two examples
        ([[50, 100, 150, 55]], [[91, 182, 255, 255]])
    """

    @property
    def _changes(self) -> Sequence[Change]:
        return _TRIVIAL

    def _draw(self, draws: Draws) -> Choices:
        picks, coins, shares = columns_of(draws, 3, 1)
        places = (picks * len(_TRIVIAL)).astype(np.int64)
        return Choices(places, np.floor(shares * (_STRONGEST + 1)), coins)
