"""Augment and normalise volumes and their patches, and join predicted patches with `blend`."""

from feedline.volume._blend import blend
from feedline.volume._geometry import Flip, Rotate90
from feedline.volume._jitter import Gain, Gamma, Noise
from feedline.volume._labels import Round
from feedline.volume._normalize import Window, ZScore

__all__ = ["Flip", "Gain", "Gamma", "Noise", "Rotate90", "Round", "Window", "ZScore", "blend"]
