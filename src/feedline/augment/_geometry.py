"""Operations that move pixels. Masks, boxes and points follow them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer, one_of
from feedline._errors import warn
from feedline.augment._amounts import Amount, Fill, as_amount, as_fill, ends
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting, Size
from feedline.augment._steps import RESAMPLINGS, Resampling, Steps, warp_step
from feedline.dataset._ragged import Indices

Values = NDArray[np.float64]
_DEGREES_DRAW, _TRANSLATE_DRAW, _SCALE_DRAW, _SHEAR_DRAW = 0, 1, 3, 5
# For each count of quarter turns: the matrix, and the shares of the source's width and height
# that make its shifts.
_TURNS = np.array(
    [[1, 0, 0, 0, 1, 0], [0, -1, 1, 1, 0, 0], [-1, 0, 1, 0, -1, 1], [0, 1, 0, -1, 0, 1]], float
)


@dataclass(frozen=True, repr=False)
class _Resampled(Operation):
    """A warp that reads between pixels, and leaves some pixels without a source."""

    interpolation: Resampling | None = field(default=None, kw_only=True)
    fill: Fill = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("interpolation", self.interpolation, (None, *RESAMPLINGS))
        self._set(fill=as_fill("fill", self.fill))

    @property
    def _moves_pixels(self) -> bool:
        return True

    def _keeps_bits(self, interpolation: str) -> bool:
        return (self.interpolation or interpolation) == "nearest"

    def _check(self, setting: Setting) -> None:
        setting.check_fill(f"in {self!r}, fill", self.fill)

    def _about_centre(
        self,
        linear: tuple[Values, Values, Values, Values],
        sizes: Indices,
        setting: Setting,
        shift: tuple[Values | float, Values | float] = (0.0, 0.0),
    ) -> Steps:
        """The step that reads by this matrix about the centre, and shifts the result."""
        a, b, d, e = linear
        middle_y, middle_x = sizes.T / 2
        x, y = middle_x + shift[0], middle_y + shift[1]
        matrix = a, b, middle_x - (a * x + b * y), d, e, middle_y - (d * x + e * y)
        resampling = self.interpolation or setting.interpolation
        return warp_step(matrix, sizes, setting.channels, resampling, self.fill)


@dataclass(frozen=True, repr=False)
class Rotate(_Resampled):
    """Turn the image anticlockwise about its centre, as Pillow's `rotate` does.

    The image keeps its size, so its corners are cut off. Masks, boxes and points turn with it.

    Args:
        degrees: The angle, or a pair to draw it from, as in `Rotate((-10, 10))`.
        p: The probability that an image gets this operation.
        interpolation: How values between pixels are found: "nearest", "bilinear" or "bicubic".
            None takes that of the `Decode` or `Process`, with bicubic in place of Lanczos.
        fill: The level of pixels that come from outside the image, before normalising. It is
            one number, or one for each channel in RGB order.

    Example:
        >>> image = np.array([[0, 0, 0], [1, 2, 3], [0, 0, 0]], np.uint8)
        >>> rotate = fl.augment.Rotate(45, interpolation="nearest")
        >>> print(fl.image.Process(augment=[rotate])(image))
        [[0 0 3]
         [0 2 0]
         [1 0 0]]
    """

    degrees: Amount

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(degrees=as_amount("degrees", self.degrees))

    @property
    def _draws_amounts(self) -> bool:
        return isinstance(self.degrees, tuple)

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        cos, sin = _cos_and_sin(draws.amount(_DEGREES_DRAW, self.degrees))
        return self._about_centre((cos, -sin, sin, cos), sizes, setting)


@dataclass(frozen=True, repr=False)
class Affine(_Resampled):
    """Shear, scale and turn the image about its centre, and then shift it.

    The image keeps its size, and masks, boxes and points move with it. Each amount is a number, or
    a pair to draw from. `translate`, `scale` and `shear` also take a dict with an amount for each
    axis, such as `{"x": (-0.2, 0.2), "y": 0.1}`. An axis that the dict leaves out does not change.

    Args:
        degrees: The angle, anticlockwise. torchvision's `affine` turns the other way.
        translate: The shift to the right and down, as a share of the width and of the height. A
            pair gives each axis a draw of its own, which is rounded to whole pixels. One number is
            not rounded.
        scale: A factor, which enlarges if it is above 1. A pair gives one draw for both axes.
        shear: The slant in degrees. One amount shears along x only, as in torchvision. A positive
            "x" moves the top to the right, and a positive "y" moves the left side down.
        p: The probability that an image gets this operation.
        interpolation: How values between pixels are found: "nearest", "bilinear" or "bicubic".
            None takes that of the `Decode` or `Process`, with bicubic in place of Lanczos.
        fill: The level of pixels that come from outside the image, before normalising. It is
            one number, or one for each channel in RGB order.

    Example:
        >>> image = np.array([[1, 2, 3, 4]], np.uint8)
        >>> shift = fl.augment.Affine(translate={"x": 0.25}, fill=9)
        >>> fl.image.Process(augment=[shift])(image).tolist()
        [[9, 1, 2, 3]]
    """

    degrees: Amount = 0
    translate: Amount | Mapping[str, Amount] = field(default=0, hash=False)
    scale: Amount | Mapping[str, Amount] = field(default=1, hash=False)
    shear: Amount | Mapping[str, Amount] = field(default=0, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        translate = _as_axes("translate, a share of the side,", self.translate, -1, 1)
        # In torchvision this pair gives the largest shift along x and along y.
        if isinstance(translate, tuple) and translate[0] == translate[1] > 0:
            most = translate[0]
            warn(
                f"translate={translate} is a range, so it shifts every image by the same amount. "
                f"Write {-most, most} for random shifts up to that, or {most} for exactly that.",
                stacklevel=3,
            )
        self._set(
            degrees=as_amount("degrees", self.degrees),
            translate=translate,
            scale=_as_axes("scale", self.scale, 1e-6, 1e6),
            shear=_as_axes("shear", self.shear, -89, 89),
        )

    @property
    def _draws_amounts(self) -> bool:
        amounts = (self.degrees, self.translate, self.scale, self.shear)
        return any(isinstance(each, tuple) for amount in amounts for each in _axes(amount, 0))

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        def draw(number: int, amounts: tuple[Amount, Amount]) -> tuple[Values, Values]:
            return draws.amount(number, amounts[0]), draws.amount(number + 1, amounts[1])

        cos, sin = _cos_and_sin(draws.amount(_DEGREES_DRAW, self.degrees))
        wider, taller = draw(_SCALE_DRAW, _axes(self.scale, 1))
        if not isinstance(self.scale, Mapping):
            taller = wider
        shear = self.shear if isinstance(self.shear, Mapping) else {"x": self.shear}
        slope_x, slope_y = np.tan(np.radians(draw(_SHEAR_DRAW, _axes(shear, 0))))
        # Reading undoes the turn, the scale, the shear along y, and last the shear along x.
        a, b, d, e = cos / wider, -sin / wider, sin / taller, cos / taller
        d, e = d + slope_y * a, e + slope_y * b
        a, b = a + slope_x * d, b + slope_x * e
        return self._about_centre((a, b, d, e), sizes, setting, self._shift(sizes, draws))

    def _shift(self, sizes: Indices, draws: Draws) -> tuple[Values, Values]:
        """In pixels. A fixed amount is rounded only so far that a tenth of 120 is exactly 12."""
        right, down = (
            (draws.amount(_TRANSLATE_DRAW + axis, amount) * sizes[:, 1 - axis]).round(
                0 if isinstance(amount, tuple) else 9
            )
            for axis, amount in enumerate(_axes(self.translate, 0))
        )
        return right, down


@dataclass(frozen=True, repr=False)
class _Rearranged(Operation):
    """A warp that puts each pixel in another's place."""

    @property
    def _moves_pixels(self) -> bool:
        return True

    def _keeps_bits(self, interpolation: str) -> bool:
        return True


@dataclass(frozen=True, repr=False)
class VerticalFlip(_Rearranged):
    """Exchange the top and the bottom of the image.

    Masks, boxes and points flip with it. For left and right, use `Decode(mirror=True)`.

    Args:
        p: The probability that an image is flipped. Pass 0.5 to flip half of them.

    Example:
        >>> image = np.array([[1, 2], [3, 4]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.VerticalFlip()])(image).tolist()
        [[3, 4], [1, 2]]
    """

    @property
    def _draws_amounts(self) -> bool:
        return False

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        return warp_step((1, 0, 0, 0, -1, sizes[:, 0]), sizes, setting.channels, "nearest", 0)


@dataclass(frozen=True, repr=False)
class Rotate90(_Rearranged):
    """Turn the image anticlockwise by quarter turns.

    Masks, boxes and points turn with it. An odd number of turns swaps the height and the width.
    If the images of a batch may then differ in size, the batch is a `Ragged`.

    Args:
        turns: The number of quarter turns, or a pair to draw from that includes both ends.
            `Rotate90((0, 3))` gives each of the four directions equally often.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[1, 2, 3], [4, 5, 6]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Rotate90()])(image).tolist()
        [[3, 6], [2, 5], [1, 4]]
    """

    turns: int | tuple[int, int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        turns = as_amount("turns, a count of quarter turns,", self.turns, -8, 8)
        for end in ends(turns):
            integer("turns", end, -8)
        self._set(turns=turns)

    @property
    def _draws_amounts(self) -> bool:
        return isinstance(self.turns, tuple)

    @property
    def _range(self) -> range:
        low, high = map(int, ends(self.turns))
        return range(low, high + 1)

    def _sizes_after(self, size: Size) -> set[Size]:
        turns = [*(self._range[:2] if self.p > 0 else ()), *((0,) if self.p < 1 else ())]
        return {(size[1], size[0]) if count % 2 else size for count in turns}

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        turns = self._range.start + (draws.uniform(0) * len(self._range)).astype(np.int64)
        matrix = _TURNS[turns % 4]
        matrix[:, 2::3] *= sizes[:, ::-1]
        after = np.where(turns[:, None] % 2, sizes[:, ::-1], sizes)
        return warp_step(list(matrix.T), after, setting.channels, "nearest", 0)


def _cos_and_sin(degrees: Values) -> tuple[Values, Values]:
    """Rounded, so that right angles are exact."""
    angle = np.radians(degrees % 360)
    return np.cos(angle).round(15), np.sin(angle).round(15)


def _as_axes(name: str, value: Any, least: float, most: float) -> Amount | dict[str, Amount]:
    if not isinstance(value, Mapping):
        if isinstance(value, tuple | list) and (
            len(value) != 2 or isinstance(value[0], tuple | list)
        ):
            raise ValueError(
                f'{name} must be a number, (lowest, highest), or {{"x": ..., "y": ...}}, '
                f"not {value!r}"
            )
        return as_amount(name, value, least, most)
    if not value or not set(value) <= {"x", "y"}:
        raise ValueError(f'{name} must have the keys "x" or "y", not {list(value)}')
    return {axis: as_amount(name, amount, least, most) for axis, amount in value.items()}


def _axes(amount: Amount | Mapping[str, Amount], unchanged: float) -> tuple[Amount, Amount]:
    if isinstance(amount, Mapping):
        return amount.get("x", unchanged), amount.get("y", unchanged)
    return amount, amount
