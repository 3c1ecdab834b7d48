"""One example as a picture, with its boxes, masks and points, and its caption."""

from __future__ import annotations

import colorsys
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from feedline._errors import FeatureError, FeedlineError, printable
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import fold
from feedline.formats._format import Example
from feedline.image import Boxes, Decode, decode
from feedline.image._display import displayable, to_levels, to_picture, to_png
from feedline.image._doubts import Doubts, Findings
from feedline.image._open_picture import open_picture
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._contact_sheet import fit, font_for
from feedline.tools._keys import as_pixels, as_text, entries, is_one_hot, labels_of, text_key
from feedline.tools._stretch import as_shown

OBJECT_MASKS = "image/object/mask"
BOX_EDGES = tuple(f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
_OBJECT_NAMES = ("image/object/class/text", "image/object/class/label", "objects/label")
_TITLES = ("image/caption", "image/filename", "name")
_REGIONS = re.compile("mask|segment|label", re.IGNORECASE)
_OPACITY = 115  # This is out of 255.
_MOST_REGIONS = 256
_POINT_RADIUS = 3


class SeenPoints(NamedTuple):
    """The points of one column that are to be drawn."""

    positions: NDArray[np.float64]  # x and y
    places: NDArray[Any]  # among the points of their object, which decide the colours
    fractions: bool


def draw_example(
    example: Example,
    key: str,
    encoded: bool,
    size: int,
    preset: Decode | None = None,
    draws: tuple[int, int] = (0, 0),
    points: Sequence[SeenPoints] = (),
) -> Image.Image:
    """Draw the image under `key`, as `preset` makes it with this seed and index for `draws`.

    `points` do not follow a preset.
    """
    parts = _drawn_parts(example, key, encoded)
    boxes = parts.get("boxes")
    fractions = boxes is None or not (boxes > 2).any()
    transform = replace(
        preset or Decode(),
        boxes=None if boxes is None else Boxes("boxes", normalized=fractions),
        per_box=[] if boxes is None else ["names"],
        masks=[key for key in ("masks", "regions") if key in parts],
        mask_dtype="int32" if "regions" in parts else "uint8",
    )
    context = Context(1, keys=lambda: fold(draws[0], np.array(draws[1:])))
    given: dict[Any, Any] = {key: Ragged([value]) for key, value in parts.items()}
    # The warnings would advise arguments that only this function passes.
    columns = transform._apply(given, context, Findings(Doubts()))
    if context._errors:
        raise context._errors[0]
    made = {key: column[0] for key, column in columns.items()}
    whole = to_picture(displayable(transform, made["image"]))
    picture = fit(whole, size)
    if "regions" in made:
        picture = tint_regions(picture, made["regions"])
    corners = made.get("boxes", np.empty((0, 4))) / (1 if fractions else whole.size * 2)
    picture = _draw_objects(picture, corners, made.get("names", ()), made.get("masks", ()))
    for column in points:
        _draw_points(picture, column, (1, 1) if column.fractions else whole.size)
    return picture


def caption(example: Example, label: str | None, index: int, names: Sequence[str] = ()) -> str:
    """`names` are those of the classes, if the data has them."""
    return f"{index}: {_title(example, label, names)}".removesuffix(": ")


def _title(example: Example, label: str | None, names: Sequence[str]) -> str:
    if label is not None and "object" not in label:
        labels: Sequence[Any] = labels_of(example[label]) or []
        if names and all(each in range(len(names)) for each in labels):
            return ", ".join(names[each] for each in labels)
        if text := None if names else text_key(label, example):
            labels = entries(example[text])
        elif is_one_hot(example[label]):
            labels = [labels.index(1)]
        return ", ".join(map(as_text, labels)) if text else f"label {', '.join(map(str, labels))}"
    titles = (as_text(title) for key in _TITLES for title in entries(example.get(key, [])))
    return next(titles, "").strip()


def _drawn_parts(example: Example, key: str, encoded: bool) -> dict[str, Any]:
    """Give an example's encoded image, and its boxes, names, masks and regions if it has any."""
    if encoded:
        data = b"".join(filter(None, map(as_encoded, entries(example[key])[:1])))
    elif (pixels := as_pixels(example, key)) is not None:
        data = to_png(to_picture(to_levels(pixels)))
    else:
        raise FeatureError(f"{key!r} is not an image here.")
    if image_format(data) != "JPEG":
        data = as_shown(data)
    parts: dict[str, Any] = {"image/encoded": data}
    boxes = _boxes(example)
    if len(boxes):
        parts["boxes"] = boxes
        listed = (entries(example[name]) for name in _OBJECT_NAMES if name in example)
        lists = (np.array(found, object).reshape(-1) for found in listed)
        names = next((found for found in lists if len(found) == len(boxes)), [""] * len(boxes))
        parts["names"] = list(map(as_text, names))
    masks = entries(example.get(OBJECT_MASKS, []))
    if masks and all(map(image_format, masks)) and len(boxes) in (0, len(masks)):
        parts["masks"] = masks
    for name, value in example.items():
        single = image_format(value) or (isinstance(value, np.ndarray) and value.ndim > 1)
        if single and name not in (key, OBJECT_MASKS) and _REGIONS.search(name):
            regions = _regions(value)
            picture = open_picture(data)
            if regions is not None and regions.shape == (picture.height, picture.width):
                parts["regions"] = regions
    return parts


def _regions(value: Any) -> NDArray[Any] | None:
    try:
        regions = decode(value, channels="mask", dtype="int32") if image_format(value) else value
    except FeedlineError:  # It is coloured, as is the target of a pair of images.
        return None
    whole = regions.dtype.kind in "biu" or (regions.dtype.kind == "f" and not (regions % 1).any())
    return regions.squeeze().astype(np.int32) if whole else None


def _boxes(example: Example) -> NDArray[Any]:
    """Left, top, right and bottom, as the Model Garden or TensorFlow Datasets stores them."""
    if all(edge in example for edge in BOX_EDGES):
        edges = [np.ravel(example[edge]) for edge in BOX_EDGES]
        if len(set(map(len, edges))) > 1:
            raise FeatureError("its boxes' edges differ in number.")
        return np.column_stack(edges)
    flat = np.ravel(example.get("objects/bbox", []))
    return flat[: len(flat) // 4 * 4].reshape(-1, 4)[:, [1, 0, 3, 2]]


def _draw_objects(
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


def _draw_points(picture: Image.Image, points: SeenPoints, size: tuple[int, int]) -> None:
    """`size` is the image's width and height, in the unit of the points."""
    draw, shares = ImageDraw.Draw(picture), points.positions / size
    inside = ((shares >= 0) & (shares <= 1)).all(axis=1)
    centres = (shares[inside] * picture.size).tolist()
    for (x, y), place in zip(centres, points.places[inside].tolist(), strict=True):
        corners = [value + side * _POINT_RADIUS for side in (-1, 1) for value in (x, y)]
        draw.ellipse(corners, fill=_colour(place), outline="black")


def tint_regions(picture: Image.Image, regions: NDArray[Any]) -> Image.Image:
    """A map of classes, in which 0 is the background. A class has one colour in all pictures."""
    classes = Image.fromarray((regions.astype(np.int64) % _MOST_REGIONS).astype(np.uint8))
    classes = classes.resize(picture.size, Image.Resampling.NEAREST)
    cover = classes.point(lambda value: _OPACITY * bool(value))
    # 255 is the usual label of pixels to ignore. Its own colour would be nearly that of class 1.
    colours = [*map(_colour, range(_MOST_REGIONS - 1)), (255, 255, 255)]
    classes.putpalette([level for colour in colours for level in colour])
    return Image.composite(classes.convert("RGB"), picture.convert("RGB"), cover)


def _colour(place: int) -> tuple[int, int, int]:
    # Steps of the golden ratio keep any run of hues far apart.
    red, green, blue = colorsys.hsv_to_rgb(place * 0.618034 % 1, 0.75, 255)
    return round(red), round(green), round(blue)
