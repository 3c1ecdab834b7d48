"""Operations on levels and colours. On 8-bit images they give Pillow's results."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from feedline.augment._amounts import Amount, as_amount, ends
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting
from feedline.augment._steps import Kind, Steps, one_step
from feedline.dataset._ragged import Indices


def check_gray_or_rgb(operation: Operation, setting: Setting) -> None:
    """Raise unless the images have a luma."""
    if setting.channels not in (1, 3):
        raise ValueError(
            f"{operation!r} needs grey or RGB images, but these have {setting.channels} channels"
        )


@dataclass(frozen=True, repr=False)
class PixelOperation(Operation):
    """An operation of one step, which has at most one amount and moves no pixels."""

    _kind: ClassVar[Kind]
    _mixes_channels: ClassVar[bool] = False

    @property
    def _amount(self) -> Amount:
        return 0

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        amount = draws.amount(0, self._amount) if self._draws_amounts else ends(self._amount)[0]
        return one_step(len(sizes), setting.channels, self._kind, amount)

    @property
    def _draws_amounts(self) -> bool:
        low, high = ends(self._amount)
        return low < high

    @property
    def _needs_white(self) -> bool:
        return True

    def _check(self, setting: Setting) -> None:
        super()._check(setting)
        if self._mixes_channels:
            check_gray_or_rgb(self, setting)


@dataclass(frozen=True, repr=False)
class _Blend(PixelOperation):
    """A blend of the image with a base. A factor of 0 gives the base, and 1 the image."""

    factor: Amount

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(factor=as_amount(f"{type(self).__name__}'s factor", self.factor, 0))

    @property
    def _amount(self) -> Amount:
        return self.factor


@dataclass(frozen=True, repr=False)
class Brightness(_Blend):
    """Make the image darker or brighter, by multiplying every level.

    Levels that would pass white become white.

    Args:
        factor: The multiplier, or a pair to draw it from. 0 gives black, and 1 changes nothing.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[0, 100, 200]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Brightness(1.5)])(image).tolist()
        [[0, 150, 255]]
    """

    _kind = Kind.BRIGHTNESS


@dataclass(frozen=True, repr=False)
class Contrast(_Blend):
    """Lower or raise the contrast of a grey or RGB image.

    Each level moves toward the image's mean brightness (its mean luma), or away from it.

    Args:
        factor: The multiplier of each level's distance from the mean, or a pair to draw it from.
            0 gives a flat grey, and 1 changes nothing.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[50, 100, 150]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Contrast(2)])(image).tolist()
        [[0, 100, 200]]
    """

    _kind = Kind.CONTRAST
    _mixes_channels = True


@dataclass(frozen=True, repr=False)
class Saturation(_Blend):
    """Make the colours of an RGB image paler or stronger.

    An image of one channel stays as it is.

    Args:
        factor: The multiplier of each level's distance from the pixel's grey value (its luma), or
            a pair to draw it from. 0 gives grey, and 1 changes nothing.
        p: The probability that an image gets this operation.

    Example:
        >>> red = np.array([[[200, 0, 0]]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Saturation(0.5)])(red).tolist()
        [[[130, 30, 30]]]
    """

    _kind = Kind.SATURATION
    _mixes_channels = True


@dataclass(frozen=True, repr=False)
class Sharpness(_Blend):
    """Smooth or sharpen the image.

    The outermost pixels stay as they are.

    Args:
        factor: The multiplier of each level's distance from a 3 x 3 smoothing of the image, or a
            pair to draw it from. 0 gives the smoothed image, 1 changes nothing, and more sharpens.
        p: The probability that an image gets this operation.

    Example:
        >>> edge = np.array([[100, 100, 152, 152]] * 3, np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Sharpness(2)])(edge)[1].tolist()
        [100, 88, 164, 152]
    """

    _kind = Kind.SHARPNESS


@dataclass(frozen=True, repr=False)
class Hue(PixelOperation):
    """Move the colours of an RGB image around the colour wheel.

    An image of one channel stays as it is. 8-bit images go through 8-bit HSV, as in Pillow, so
    even a shift of 0 changes them a little.

    Args:
        shift: The share of a full turn, from -0.5 to 0.5, or a pair to draw it from. A third of a
            turn takes red to green.
        p: The probability that an image gets this operation.

    Example:
        >>> red = np.array([[[255, 0, 0]]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Hue(1 / 3)])(red).tolist()
        [[[0, 255, 0]]]
    """

    shift: Amount

    _kind = Kind.HUE
    _mixes_channels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(shift=as_amount("Hue's shift, in turns,", self.shift, -0.5, 0.5))

    @property
    def _amount(self) -> Amount:
        return self.shift

    @property
    def _needs_white(self) -> bool:
        return False  # A pixel keeps its highest and its lowest level.


@dataclass(frozen=True, repr=False)
class Grayscale(PixelOperation):
    """Make an RGB image grey, by setting red, green and blue to the pixel's luma.

    The image keeps its number of channels. To get one channel, use `Decode(channels=1)`.

    Args:
        p: The probability that an image gets this operation.

    Example:
        >>> red = np.array([[[255, 0, 0]]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Grayscale()])(red).tolist()
        [[[76, 76, 76]]]
    """

    _kind = Kind.GRAYSCALE
    _mixes_channels = True

    @property
    def _needs_white(self) -> bool:
        return False


@dataclass(frozen=True, repr=False)
class Invert(PixelOperation):
    """Make a negative of the image, by subtracting every level from white.

    Args:
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[0, 100, 255]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Invert()])(image).tolist()
        [[255, 155, 0]]
    """

    _kind = Kind.INVERT


@dataclass(frozen=True, repr=False)
class Posterize(PixelOperation):
    """Reduce the number of levels, by keeping only the highest bits of each.

    Args:
        bits: How many bits to keep, from 0 to 8, or a pair to draw from that includes both ends.
            An image of floats keeps `2 ** bits` levels.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[10, 70, 100, 255]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Posterize(2)])(image).tolist()
        [[0, 64, 64, 192]]
    """

    bits: int | tuple[int, int]

    _kind = Kind.POSTERIZE

    def __post_init__(self) -> None:
        super().__post_init__()
        bits = as_amount("Posterize's bits", self.bits, 0, 8)
        low, high = ends(bits)
        if low % 1 or high % 1:
            raise ValueError(f"Posterize's bits must be whole numbers, not {self.bits!r}")
        self._set(bits=(int(low), int(high)) if isinstance(bits, tuple) else int(bits))

    @property
    def _amount(self) -> Amount:
        return self.bits

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        low, high = ends(self.bits)
        bits = low + np.floor(draws.uniform(0) * (high - low + 1)) if low < high else low
        return one_step(len(sizes), setting.channels, self._kind, bits)


@dataclass(frozen=True, repr=False)
class Solarize(PixelOperation):
    """Invert the bright parts of the image.

    Args:
        threshold: The lowest level that is inverted, or a pair to draw it from. It runs from 0 to
            256 for 8-bit images, to 65,536 for 16-bit images, and to 1 for floats.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[0, 100, 200, 255]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Solarize(128)])(image).tolist()
        [[0, 100, 55, 0]]
    """

    threshold: Amount

    _kind = Kind.SOLARIZE

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(threshold=as_amount("Solarize's threshold", self.threshold, 0, 65536))

    @property
    def _amount(self) -> Amount:
        return self.threshold

    def _check(self, setting: Setting) -> None:
        super()._check(setting)
        assert setting.white is not None
        whole = setting.dtype.kind != "f"
        most, highest = setting.white + whole, ends(self.threshold)[1]
        # A threshold between the two darkest levels was surely meant as a share of white.
        if highest > most or (whole and 0 < highest < 1):
            raise ValueError(
                f"{self!r} needs a threshold in the image's own levels, "
                f"which for {setting.dtype} is from 0 to {most:g}"
            )


@dataclass(frozen=True, repr=False)
class Equalize(PixelOperation):
    """Spread each channel's levels so that its histogram is about flat.

    A flat channel stays as it is. 16-bit and float images are counted in 65,536 bins.

    Args:
        p: The probability that an image gets this operation.

    Example:
        >>> stripes = np.array([[100, 101, 102, 200]] * 85, np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Equalize()])(stripes)[0].tolist()
        [0, 85, 170, 255]
    """

    _kind = Kind.EQUALIZE


@dataclass(frozen=True, repr=False)
class AutoContrast(PixelOperation):
    """Stretch each channel so that it runs from black to white.

    A flat channel stays as it is.

    Args:
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[100, 110, 151]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.AutoContrast()])(image).tolist()
        [[0, 50, 255]]
    """

    _kind = Kind.AUTO_CONTRAST
