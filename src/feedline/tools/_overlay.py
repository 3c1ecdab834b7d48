"""Boxes, names and masks, drawn over a picture."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from feedline._errors import printable
from feedline.tools._contact_sheet import font_for

_OPACITY = 115  # of 255
_MOST_REGIONS = 256


def draw_objects(
    picture: Image.Image,
    boxes: NDArray[Any],
    names: Sequence[str],
    masks: Sequence[NDArray[Any]],
) -> Image.Image:
    """`boxes` are fractions: left, top, right and bottom. Masks are stretched to the picture."""
    canvas = picture.convert("RGB")
    for place, mask in enumerate(masks):
        cover = Image.fromarray((mask != 0).astype(np.uint8) * _OPACITY)
        canvas.paste(_colour(place), mask=cover.resize(canvas.size, Image.Resampling.BOX))
    draw, font = ImageDraw.Draw(canvas), font_for("".join(names), 11)
    corners = (boxes * (canvas.size * 2)).clip(0, np.array(canvas.size * 2) - 1).tolist()
    for place, box in enumerate(corners):
        draw.rectangle(box, outline=_colour(place), width=2)
    for place, (name, (left, top, *_)) in enumerate(zip(names, corners, strict=False)):
        text = printable(name[:30])
        length = draw.textlength(text, font) + 3
        left, top = max(0, min(left, canvas.width - length)), max(0, top - 12)
        if text:
            draw.rectangle((left, top, left + length, top + 12), fill=_colour(place))
            draw.text((left + 2, top - 1), text, fill="black", font=font)
    return canvas


def tint_regions(picture: Image.Image, regions: NDArray[Any]) -> Image.Image:
    """A map of classes, in which 0 is the background. A class has one colour in all pictures."""
    classes = Image.fromarray((regions.astype(np.int64) % _MOST_REGIONS).astype(np.uint8))
    classes = classes.resize(picture.size, Image.Resampling.NEAREST)
    cover = classes.point(lambda value: _OPACITY * bool(value))
    classes.putpalette([level for place in range(_MOST_REGIONS) for level in _colour(place)])
    return Image.composite(classes.convert("RGB"), picture.convert("RGB"), cover)


def _colour(place: int) -> tuple[int, int, int]:
    # Steps of the golden ratio keep any run of hues far apart.
    red, green, blue = colorsys.hsv_to_rgb(place * 0.618034 % 1, 0.75, 255)
    return round(red), round(green), round(blue)
