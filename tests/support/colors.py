"""Running colour operations on arrays, and Pillow's results for them."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from feedline import augment as aug
from feedline.image import Process
from support.images import apply, picture

#: Sizes around the widths of the vectors, and too small for a 3 x 3 filter.
SIZES = [(1, 1), (1, 7), (7, 1), (2, 2), (3, 3), (2, 40), (5, 31), (3, 32), (33, 65), (61, 47)]


def changed(image, *operations):
    """One image after these operations."""
    return apply(Process(augment=operations), {"image": image[None]})["image"][0]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def dull(height, width, seed=0):
    """A picture whose channels have different, narrow ranges."""
    return (picture(height, width, seed) * [0.5, 0.7, 0.3] + [20, 5, 150]).astype(np.uint8)


def color_cube():
    """Every 8-bit colour, once."""
    return np.indices((256, 256, 256), np.uint8).reshape(3, 4096, 4096).transpose(1, 2, 0).copy()


def _shift_hue(image, shift):
    if image.mode == "L":
        return image
    hue, *others = image.convert("HSV").split()
    hue = hue.point(lambda level: (level + int(shift * 255)) % 256)
    return Image.merge("HSV", (hue, *others)).convert("RGB")


_PILLOW = {
    aug.Brightness: lambda image, op: ImageEnhance.Brightness(image).enhance(op.factor),
    aug.Contrast: lambda image, op: ImageEnhance.Contrast(image).enhance(op.factor),
    aug.Saturation: lambda image, op: ImageEnhance.Color(image).enhance(op.factor),
    aug.Sharpness: lambda image, op: ImageEnhance.Sharpness(image).enhance(op.factor),
    aug.Hue: lambda image, op: _shift_hue(image, op.shift),
    aug.Grayscale: lambda image, op: image.convert("L").convert(image.mode),
    aug.Invert: lambda image, op: ImageOps.invert(image),
    aug.Posterize: lambda image, op: ImageOps.posterize(image, op.bits),
    aug.Solarize: lambda image, op: ImageOps.solarize(image, op.threshold),
    aug.Equalize: lambda image, op: ImageOps.equalize(image),
    aug.AutoContrast: lambda image, op: ImageOps.autocontrast(image),
}


def by_pillow(image, *operations):
    """Pillow's result for operations with fixed amounts."""
    image = Image.fromarray(image)
    for operation in operations:
        image = _PILLOW[type(operation)](image, operation)
    return np.asarray(image)
