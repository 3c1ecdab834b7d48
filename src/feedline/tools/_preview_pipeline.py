"""`fl.preview`: a picture of what a pipeline gives, whatever the form of its elements."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from feedline._arguments import integer
from feedline._errors import FeatureError, FeedlineError, counted, first_few
from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import to_numpy
from feedline.dataset._pipeline import check_pipeline
from feedline.dataset._ragged import Ragged, nbytes
from feedline.dataset._stream import Stream
from feedline.formats._format import Example
from feedline.image._display import to_png
from feedline.image._normalize import Normalize, as_normalize
from feedline.storage._publish import writing
from feedline.tools._contact_sheet import contact_sheet, sheet_path
from feedline.tools._drawing import BOX_EDGES, OBJECT_MASKS, caption, draw_example
from feedline.tools._keys import (
    as_pixels,
    encoded_key,
    holds_images,
    image_key,
    is_annotation,
    label_key,
)

_MOST_SHOWN = 400
_SIDE = 224
_MOST_CLASSES = 64  # An unnamed array with more values than this is a second image, not a mask.
_POSITION = re.compile("^([0-9]+(/|$))+")


class Preview:
    """A contact sheet, as `preview` gives it. A notebook shows it."""

    def __init__(self, _image: Image.Image, _captions: list[str]) -> None:
        self._image, self._captions = _image, _captions

    @property
    def image(self) -> Image.Image:
        """The sheet as a Pillow image."""
        return self._image

    @property
    def captions(self) -> list[str]:
        """The text under each picture."""
        return self._captions

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sheet to a local `.png` or `.jpg` file."""
        with writing(target := sheet_path(path)):
            self._image.save(target)

    def __repr__(self) -> str:
        return f"<Preview of {counted(len(self._captions), 'example')}: save(path) writes it>"

    def _repr_png_(self) -> bytes:
        return to_png(self._image)


def preview(dataset: Dataset | Stream, count: int = 16) -> Preview:
    """Draw the first `count` examples of the coming epoch, with their labels, boxes and masks.

    It uses up no epoch, so the next loop begins with the same examples and random draws.
    """
    check_pipeline(dataset, "preview")
    if (count := integer("count", count, 1)) > _MOST_SHOWN:
        raise ValueError(f"count must be at most {_MOST_SHOWN}, not {count}")
    if not (examples := _first_examples(dataset, count)):
        raise FeatureError("there is no example to show: the pipeline is empty.")
    key = _image_key(examples)
    examples = [_with_known_keys(example, key) for example in examples]
    if not (encoded := holds_images([example[key] for example in examples])):
        _undo_normalisation(examples, key)
    label, pictures, captions, errors = label_key(_common(examples), None), [], [], []
    for index, example in enumerate(examples):
        picture, text = (
            Image.new("RGB", (_SIDE, _SIDE), "lightgrey"),
            caption(example, label, index),
        )
        # If the boxes or masks do not fit the image, it is drawn alone, and the caption says why.
        for parts in example, {key: example[key]}:
            try:
                picture = draw_example(parts, key, encoded, _SIDE)
                break
            except FeedlineError as error:
                failure, text = error, f"{index}: {error.cause}"
        else:
            errors.append(failure)
        pictures.append(picture)
        captions.append(text)
    if len(errors) == len(examples):
        raise errors[0]
    return Preview(contact_sheet(pictures, captions, _SIDE), captions)


def _first_examples(dataset: Dataset | Stream, count: int) -> list[dict[str, Any]]:
    info = dataset._info
    examples: list[dict[str, Any]] = []
    # Working ahead would only make what is not shown.
    with dataset._uncounted().prefetch(0)._iterate(info.epoch) as iterator:
        for element in iterator:
            whole = element if isinstance(element, Mapping | tuple) else (element,)
            # Unless it is a batch, a list stands for a tuple, as in [image, label].
            whole = tuple(element) if isinstance(element, list) and not info.batched else whole
            for example in _unbatched(dict(_flattened(whole)), info.batched):
                examples.append(example)
                if len(examples) == count:
                    return examples
    return examples


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Give the values in nested dicts and tuples, under keys such as `1/boxes`."""
    if isinstance(value, Mapping | tuple):
        for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(inner, f"{key}/{name}" if key else str(name))
    else:  # Pillow images wait, since a palette means colours in one and classes in another.
        yield key, value if isinstance(value, Image.Image | list) else to_numpy(value)


def _unbatched(values: dict[str, Any], batched: bool) -> Iterator[dict[str, Any]]:
    """Split a batch. One that a user's code made is known by four axes and equal lengths."""
    lengths = {
        key: len(value)
        for key, value in values.items()
        if isinstance(value, Ragged | list) or getattr(value, "ndim", 0) > 0
    }
    alike = len(lengths) == len(values) > 1 and len(set(lengths.values())) == 1
    stacked = alike and any(getattr(value, "ndim", 0) > 3 for value in values.values())
    if not lengths or not (batched or stacked):
        yield _as_arrays(values)
        return
    # A map after `batch` may have added a value for the whole batch.
    rows = lengths[max(lengths, key=lambda key: nbytes(values[key]))]
    for row in range(rows):
        example = {k: v[row] if lengths.get(k) == rows else v for k, v in values.items()}
        yield from _unbatched(dict(_flattened(example)), False)


def _as_arrays(values: dict[str, Any]) -> dict[str, Any]:
    """Turn an example's lists of numbers and Pillow images into arrays."""
    for key in [key for key, value in values.items() if isinstance(value, list)]:
        if not all(isinstance(entry, bytes | str) for entry in values[key]):
            try:
                values[key] = np.array(values[key])
            except (ValueError, TypeError, RuntimeError):  # They do not form one array.
                values[key] = None
    pictures = [key for key, value in values.items() if isinstance(value, Image.Image)]
    for key in pictures:
        picture = values[key]
        # A palette's indices are colours in the first picture, and classes in any other.
        is_mask = picture.mode == "P" and (key != pictures[0] or is_annotation(key))
        if not is_mask and not picture.mode.startswith(("1", "I", "F")) and picture.mode != "L":
            picture = picture.convert("RGB")
        values[key] = np.asarray(picture)
    return values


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
    # A row of one-hot labels or a text could pass for a flat, square image.
    rest = {key: value for key, value in first.items() if key in arrays or not is_annotation(key)}
    key = next(iter(usual), None) or encoded_key([{"0": e.get("0")} for e in common])
    if key := key or image_key([inputs]) or encoded_key(common) or image_key([rest]):
        return key
    kinds = first_few([f"{key} ({_kind(value)})" for key, value in first.items()], 12)
    raise FeatureError(
        f"there is no image to show: all examples hold {kinds or 'nothing in common'}.",
        "An image is encoded bytes, a Pillow image, or an array of at least 8 x 8 numbers.",
    )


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


def _undo_normalisation(examples: list[dict[str, Any]], key: str) -> None:
    """Turn floats back into levels, if those of all examples fit a usual normalisation."""
    images = [pixels for each in examples if (pixels := as_pixels(each, key)) is not None]
    kinds = {(image.dtype.kind, image.shape[-1]) for image in images}
    if len(images) < len(examples) or kinds not in ({("f", 1)}, {("f", 3)}):
        return
    low = np.min([image.min(axis=(0, 1)) for image in images], axis=0)
    high = np.max([image.max(axis=(0, 1)) for image in images], axis=0)
    for name in ("unit", "tf", None, *(("torch", "caffe") if len(low) == 3 else ())):
        normalize = as_normalize(name) or Normalize()
        extremes = normalize._undo(np.stack([low, high]))
        # Levels that span little of their range more likely come from another scale.
        if -1 < extremes.min() < extremes.max() - 100 and extremes.max() < 256:
            for example, image in zip(examples, images, strict=True):
                example[key] = np.rint(normalize._undo(image)).clip(0, 255).astype(np.uint8)
            return
