"""`fl.preview`: a picture of what a pipeline gives, whatever the form of its elements."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from feedline._arguments import integer
from feedline._errors import FeatureError, FeedlineError, counted, first_few
from feedline.dataset._dataset import Dataset
from feedline.dataset._pipeline import check_pipeline
from feedline.dataset._stream import Stream
from feedline.formats._format import Example
from feedline.image._display import to_png
from feedline.image._normalize import as_normalize
from feedline.storage._publish import writing
from feedline.tools._contact_sheet import contact_sheet, sheet_path
from feedline.tools._draw_planes import draw_scan, sheet_columns
from feedline.tools._drawing import BOX_EDGES, OBJECT_MASKS, SeenPoints, caption, draw_example
from feedline.tools._keys import (
    as_pixels,
    encoded_key,
    holds_images,
    image_key,
    is_annotation,
    is_measured,
    label_key,
)
from feedline.tools._preview_examples import first_examples
from feedline.tools._preview_levels import undo_normalisation
from feedline.tools._preview_steps import Hints, hints_of
from feedline.tools._preview_targets import shares_caption, take_points
from feedline.tools._preview_volumes import IMAGE, LABEL, as_scan
from feedline.tools._stretch import first_bands, stretched

_MOST_SHOWN = 400
_SIDE = 224
_ROW, _LONGEST_ROW = 6, 16  # in pictures, where there are views
_MOST_CLASSES = 64  # An unnamed array with more values than this is a second image, not a mask.
_POSITION = re.compile("^([0-9]+(/|$))+")


class Preview:
    """A sheet of pictures with their captions, as `preview` returns it.

    A notebook shows the sheet when it is the last value of a cell. You do not construct it.

    Example:
        >>> digits = fl.from_arrays({"image": np.zeros((3, 28, 28), np.uint8), "label": [7, 8, 9]})
        >>> sheet = fl.preview(digits)
        >>> len(sheet.captions), sheet.image.mode
        (3, 'RGB')
        >>> sheet.save("digits.png")
    """

    def __init__(self, image: Image.Image, captions: list[str]) -> None:
        self._image, self._captions = image, captions

    @property
    def image(self) -> Image.Image:
        """The sheet as a Pillow image."""
        return self._image

    @property
    def captions(self) -> list[str]:
        """The text under each picture."""
        return self._captions

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sheet to a file.

        Args:
            path: A local path that ends in `.png` or `.jpg`, in a folder that exists.
        """
        with writing(target := sheet_path(path)):
            self._image.save(target)

    def __repr__(self) -> str:
        return f"<Preview of {counted(len(self._captions), 'picture')}: save(path) writes it>"

    def _repr_png_(self) -> bytes:
        return to_png(self._image)


def preview(dataset: Dataset | Stream, count: int = 16) -> Preview:
    """Draw the first examples that a pipeline will give, with labels, boxes, masks and points.

    This uses up no epoch, so your next loop begins with the same examples and the same random
    crops. Normalisation is undone for display. Each view of `image.Views` gets a picture, and a
    volume or a 3-D patch gets three planes.

    Args:
        dataset: A `Dataset` or `Stream`. It may give dicts, tuples or bare images, batched or not.
        count: How many examples to draw, up to 400.

    Returns:
        A `Preview`, which a notebook shows and whose `save` writes a file.

    Raises:
        FeatureError: The pipeline is empty, or has no image.

    Example:
        >>> images = np.zeros((100, 32, 32, 3), np.uint8)
        >>> train = fl.from_arrays({"image": images, "label": np.arange(100) % 10}).batch(64)
        >>> sheet = fl.preview(train, count=3)
        >>> sheet.captions
        ['0: label 0', '1: label 1', '2: label 2']
        >>> sheet.save("train.png")
    """
    check_pipeline(dataset, "preview")
    if (count := integer("count", count, 1)) > _MOST_SHOWN:
        raise ValueError(f"count must be at most {_MOST_SHOWN}, not {count}")
    hints = hints_of(dataset, count)
    has_stacks = bool(hints.views) or hints.spatial == 3
    with closing(first_examples(dataset, count, has_stacks)) as coming:
        if (first := next(coming, None)) is None:
            raise FeatureError("there is no example to show: the pipeline is empty.")
        if as_scan(first, hints):
            return _preview_volumes(chain([first], coming), hints)
        examples = [first, *coming]
    points = [take_points(example, hints.points) for example in examples]
    if views := _views_of(examples, hints):
        pictures, captions = _draw_views(examples, views, hints)
    else:
        pictures, captions = _draw_examples(examples, points, hints)
    # Each example begins a row, or shares it with whole examples.
    columns = len(views) * max(1, _ROW // len(views)) if 1 < len(views) <= _LONGEST_ROW else 0
    return Preview(contact_sheet(pictures, captions, _SIDE, min(columns, len(pictures))), captions)


def _preview_volumes(examples: Iterable[Example], hints: Hints) -> Preview:
    """Each is drawn as it comes, since a few whole volumes may fill the memory."""
    drawn = [
        draw_scan(scan, IMAGE, LABEL if LABEL in scan.volumes else None, _SIDE, index)
        for index, example in enumerate(examples)
        if (scan := as_scan(example, hints))
    ]
    pictures, captions = zip(*chain.from_iterable(drawn), strict=True)
    columns = sheet_columns(len(drawn), len(pictures))
    return Preview(contact_sheet(pictures, captions, _SIDE, columns), list(captions))


def _draw_examples(
    examples: list[dict[str, Any]], points: list[list[SeenPoints]], hints: Hints
) -> tuple[list[Image.Image], list[str]]:
    key, shares = _image_key(examples), [shares_caption(example, hints) for example in examples]
    examples = [_with_known_keys(example, key) for example in examples]
    for example in examples if key in hints.banded else ():
        example[key] = _shown_bands(example[key], hints.banded[key])
    if not (encoded := holds_images([example[key] for example in examples])):
        undo_normalisation(examples, key, hints.normalization_of(key), hints.trust_in(key))
    pictures, captions, errors = [], _captions(examples, shares), []
    for index, example in enumerate(examples):
        picture = Image.new("RGB", (_SIDE, _SIDE), "lightgrey")
        # If the boxes or masks do not fit the image, it is drawn alone, and the caption says why.
        for parts in example, {key: example[key]}:
            try:
                picture = draw_example(parts, key, encoded, _SIDE, points=points[index])
                break
            except FeedlineError as error:
                failure, captions[index] = error, f"{index}: {error.cause}"
        else:
            errors.append(failure)
        pictures.append(picture)
    if len(errors) == len(examples):
        raise errors[0]
    return pictures, captions


def _shown_bands(image: Any, layout: str) -> Any:
    """Levels from the first bands. A later step may have changed the layout, or the type."""
    if not isinstance(image, np.ndarray) or image.ndim != 3 or not image.size:
        return image
    height, width = image.shape[1:]
    is_planar = layout == "CHW" or len(image) < height == width
    return stretched(first_bands(np.moveaxis(image, 0, -1) if is_planar else image))


def _captions(examples: Sequence[Example], shares: Sequence[str | None]) -> list[str]:
    label = label_key(_common(examples), None)
    return [
        f"{index}: {text}" if text else caption(example, label, index)
        for index, (example, text) in enumerate(zip(examples, shares, strict=True))
    ]


def _views_of(examples: list[dict[str, Any]], hints: Hints) -> dict[str, list[dict[str, Any]]]:
    """For the name of each view that is still there, its image in each example, under "image"."""
    views = {}
    for key, entry in hints.views.items():
        values = [example.get(key) for example in examples]
        stacked = isinstance(entry, tuple)
        if not all(isinstance(value, np.ndarray) and value.ndim == 3 + stacked for value in values):
            continue
        stacks: list[Any] = values if stacked else [[value] for value in values]
        for place, decode in enumerate(entry if stacked else (entry,)):
            if all(place < len(stack) for stack in stacks):
                images = [{"image": stack[place]} for stack in stacks]
                for image in images if key in hints.banded else ():
                    image["image"] = _shown_bands(image["image"], decode.layout)
                stated = as_normalize(decode.normalize)
                undo_normalisation(images, "image", stated, hints.trust_in(key))
                views[f"{key}[{place}]" if stacked else key] = images
    return views


def _draw_views(
    examples: list[dict[str, Any]], views: dict[str, list[dict[str, Any]]], hints: Hints
) -> tuple[list[Image.Image], list[str]]:
    examples = examples[: max(1, _MOST_SHOWN // len(views))]
    rest = [{key: each[key] for key in each if key not in hints.views} for each in examples]
    titles = _captions(rest, [shares_caption(example, hints) for example in rest])
    pictures, captions = [], []
    for index, title in enumerate(titles):
        for name, images in views.items():
            pictures.append(draw_example(images[index], "image", False, _SIDE))
            captions.append(f"{index} {name}{title.removeprefix(str(index))}")
    return pictures, captions


def _common(examples: Sequence[Example]) -> list[Example]:
    """Keep the keys that all examples have."""
    keys = [key for key in examples[0] if all(key in example for example in examples)]
    return [{key: example[key] for key in keys} for example in examples]


def _image_key(examples: Sequence[Example]) -> str:
    """Prefer what a model would take: pixels under the usual name or first in a tuple."""
    first = (common := _common(examples))[0]
    arrays = {
        key: value
        for key, value in first.items()
        if getattr(value, "ndim", 0) > 1 and as_pixels(first, key) is not None
    }
    usual = [key for key in arrays if key == "image" or (key == "0" and arrays[key].ndim > 2)]
    inputs = {key: value for key, value in arrays.items() if not is_annotation(key)}
    if (encoded := encoded_key(common)) and not is_annotation(encoded) and not is_measured(encoded):
        # A depth map beside a photo that has not been decoded is not the image.
        inputs = {key: inputs[key] for key in inputs if _is_colour(first, key)}
    # A row of one-hot labels or a text could pass for a flat, square image.
    rest = {key: value for key, value in first.items() if key in arrays or not is_annotation(key)}
    key = next(iter(usual), None) or encoded_key([{"0": e.get("0")} for e in common])
    if key := key or image_key([inputs]) or encoded or image_key([rest]):
        return key
    kinds = first_few([f"{key} ({_kind(value)})" for key, value in first.items()], 12)
    raise FeatureError(
        f"there is no image to show: all examples hold {kinds or 'nothing in common'}.",
        "An image is encoded bytes, a Pillow image, or an array of at least 8 x 8 numbers.",
    )


def _is_colour(example: Example, key: str) -> bool:
    pixels = as_pixels(example, key)
    return pixels is not None and pixels.shape[-1] >= 3 and not is_measured(key)


def _kind(value: Any) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def _with_known_keys(example: Example, image: str) -> dict[str, Any]:
    """Give labels, boxes and masks the keys and forms that they have in stored datasets."""
    known = {image: example[image]}
    for key, value in example.items():
        name = _POSITION.sub("", key)
        if key == image:
            continue
        if name not in ("masks", OBJECT_MASKS) and getattr(value, "ndim", 0) > 2:
            value = as_pixels(example, key)  # The mask of a volume is cut as the volume is.
        if name == "boxes" and isinstance(value, np.ndarray) and value.shape[1:] == (4,):
            known.update(zip(BOX_EDGES, value.T, strict=True))
        elif name in ("masks", OBJECT_MASKS) and getattr(value, "ndim", 0) == 3:
            known[OBJECT_MASKS] = [to_png(Image.fromarray(mask != 0)) for mask in value]
        elif name or not _is_second_image(value):
            known.setdefault(name or f"label {key}", value)
    if BOX_EDGES[0] in known and "labels" in known:
        known.setdefault("image/object/class/label", known.pop("labels"))
    return known


def _is_second_image(value: Any) -> bool:
    numeric = isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind in "iuf"
    return numeric and len(np.unique(value)) > _MOST_CLASSES
