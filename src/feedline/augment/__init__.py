"""Operations for the `augment` argument of `Decode` and `Process`, and `Mixup` for batches."""

from feedline.augment._blur import Blur
from feedline.augment._color import (
    AutoContrast,
    Brightness,
    Contrast,
    Equalize,
    Grayscale,
    Hue,
    Invert,
    Posterize,
    Saturation,
    Sharpness,
    Solarize,
)
from feedline.augment._color_jitter import ColorJitter
from feedline.augment._erasing import RandomErasing
from feedline.augment._geometry import Affine, Rotate, Rotate90, VerticalFlip
from feedline.augment._mixup import Mixup
from feedline.augment._one_of import OneOf
from feedline.augment._policies import RandAugment, TrivialAugment

__all__ = [
    "Affine",
    "AutoContrast",
    "Blur",
    "Brightness",
    "ColorJitter",
    "Contrast",
    "Equalize",
    "Grayscale",
    "Hue",
    "Invert",
    "Mixup",
    "OneOf",
    "Posterize",
    "RandAugment",
    "RandomErasing",
    "Rotate",
    "Rotate90",
    "Saturation",
    "Sharpness",
    "Solarize",
    "TrivialAugment",
    "VerticalFlip",
]
