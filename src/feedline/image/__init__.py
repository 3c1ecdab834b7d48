"""Decoding, geometry and normalisation of images, with their masks and boxes."""

from feedline.image._box_forms import Boxes
from feedline.image._decode import Decode, decode
from feedline.image._encoded import jpeg_library
from feedline.image._normalize import Normalize
from feedline.image._point_forms import Points
from feedline.image._presets import MODELS, preset
from feedline.image._process import Process
from feedline.image._sizes import CenterPad, Fit, RandomCrop, RandomResizedCrop, RandomScale
from feedline.image._views import Views

__all__ = [
    "MODELS",
    "Boxes",
    "CenterPad",
    "Decode",
    "Fit",
    "Normalize",
    "Points",
    "Process",
    "RandomCrop",
    "RandomResizedCrop",
    "RandomScale",
    "Views",
    "decode",
    "jpeg_library",
    "preset",
]
