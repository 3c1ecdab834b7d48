"""Small operations on columns, for `map` on either side of `batch`."""

from feedline.transforms._axes import ChannelsFirst, ChannelsLast, Reshape
from feedline.transforms._one_hot import OneHot
from feedline.transforms._rename import Rename
from feedline.transforms._values import Cast, Scale

__all__ = ["Cast", "ChannelsFirst", "ChannelsLast", "OneHot", "Rename", "Reshape", "Scale"]
