"""torchvision's preprocessing for ImageNet models, written out with Pillow."""

import numpy as np
from PIL import Image

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def centre_crop(path):
    """`Resize(256)` and `CenterCrop(224)`."""
    with Image.open(path) as file:
        image = file.convert("RGB")
    short = min(image.size)
    size = [int(256 * side / short) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    return image.resize(size, Image.BILINEAR).crop((left, top, left + 224, top + 224))


def normalised(image):
    """`ToTensor()` and `Normalize(MEAN, STD)`."""
    return ((np.asarray(image) / np.float32(255) - MEAN) / STD).transpose(2, 0, 1)
