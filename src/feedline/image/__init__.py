"""Decoding, geometry and normalisation of images, with their masks and boxes."""

from feedline.image._box_forms import Boxes
from feedline.image._decode import Decode, decode
from feedline.image._encoded import jpeg_library
from feedline.image._normalize import Normalize
from feedline.image._presets import MODELS, preset
from feedline.image._process import Process
from feedline.image._sizes import Fit, RandomCrop, RandomResizedCrop

__all__ = [
    "MODELS",
    "Boxes",
    "Decode",
    "Fit",
    "Normalize",
    "Process",
    "RandomCrop",
    "RandomResizedCrop",
    "decode",
    "jpeg_library",
    "preset",
]
