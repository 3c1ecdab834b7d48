"""A few examples as pictures, with their labels, boxes and masks."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feedline._arguments import one_of
from feedline._errors import FeatureError, FeedlineError, Location, printable
from feedline._progress import Progress
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import fold
from feedline.formats._format import DataFiles, Example, OpenedDataset
from feedline.image import Boxes, Decode, decode
from feedline.image._display import to_levels, to_picture, to_png
from feedline.image._inspection import displayable
from feedline.image._signatures import as_encoded, image_format
from feedline.tools._contact_sheet import fit
from feedline.tools._keys import (
    as_pixels,
    as_text,
    entries,
    holds_images,
    image_key,
    is_one_hot,
    label_key,
    labels_of,
    sample,
    text_key,
)
from feedline.tools._overlay import draw_objects, tint_regions

_EDGES = tuple(f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
_OBJECT_NAMES = ("image/object/class/text", "image/object/class/label", "objects/label")
_TITLES = ("image/caption", "image/filename", "name")
_REGIONS = re.compile("mask|segment|label", re.IGNORECASE)
_SPARE = 100  # how many damaged examples may be passed over


class PreviewReport(NamedTuple):
    key: str
    pictures: list[Image.Image]
    captions: list[str]
    notes: list[str]


class PreviewOptions(NamedTuple):
    number: int = 24
    size: int = 256
    key: str | None = None
    label: str | None = None
    preset: Decode | None = None
    seed: int = 0


def check_outside(output: str, found: DataFiles) -> None:
    """A contact sheet inside a dataset's folder would become an example, or replace one."""
    sheet, folder = Path(os.path.realpath(output)), os.path.realpath(found.files[0].name)
    if found.format.unit == "folder" and sheet.is_relative_to(folder):
        raise ValueError(f"{output} would join the dataset: give --output a place outside it")


def preview(found: DataFiles, opened: OpenedDataset, options: PreviewOptions) -> PreviewReport:
    """Examples drawn at random, in the dataset's order. Damaged ones go into the notes."""
    examples, here = sample(opened.dataset), Location(found.path)
    if not examples:
        raise FeatureError("there is no example to show.", "", here)
    key = image_key(examples) if options.key is None else one_of("--key", options.key, examples[0])
    encoded = key is not None and holds_images([example[key] for example in examples])
    if key is None or not (encoded or (pixels := as_pixels(examples[0], key)) is not None):
        cause = f"there are no images under {', '.join([key] if key else examples[0])}."
        raise FeatureError(printable(cause), "Name their key with --key.", here)
    notes, label = list(opened.notes), label_key(examples, options.label)
    if not encoded and pixels is not None and np.ndim(examples[0][key]) < 2:
        shape = " x ".join(map(str, pixels.shape))
        notes.append(f"{key} is stored flat, and is shown as {shape} {pixels.dtype}.")
    total = len(opened.dataset)
    order = np.random.default_rng(options.seed).choice(
        total, min(total, options.number + _SPARE), False
    )
    shown: dict[int, tuple[Image.Image, str]] = {}
    with Progress("Drawing", min(total, options.number)) as progress:
        for index in order.tolist():
            try:
                example = opened.dataset[index]
                picture = _draw(_scene(example, key, encoded), options, index)
            except FeedlineError as error:
                notes.append(f"passed over example {index}: {error}".partition("\n")[0])
                continue
            shown[index] = picture, f"{index}: {_caption(example, label)}".removesuffix(": ")
            progress.advance()
            if len(shown) == options.number:
                break
    if not shown:
        raise FeatureError("no example can be shown.", notes[-1], here)
    pictures, captions = zip(*(shown[index] for index in sorted(shown)), strict=True)
    return PreviewReport(key, list(pictures), list(captions), notes)


def _scene(example: Example, key: str, encoded: bool) -> dict[str, Any]:
    """An example under the keys that `_draw` knows, with its image encoded."""
    if encoded:
        data = b"".join(filter(None, map(as_encoded, entries(example[key])[:1])))
    elif (pixels := as_pixels(example, key)) is not None:
        data = to_png(to_picture(to_levels(pixels)))
    else:
        raise FeatureError(f"{key!r} is not an image here.")
    if image_format(data) != "JPEG":
        # Deep images seldom use their whole range, so their top byte would be black.
        levels = decode(data, dtype="float32")
        if (levels % 1).any() or not 0 <= levels.min() <= levels.max() <= 255:
            data = to_png(to_picture(to_levels(levels)))
        elif _is_deep_png(data):
            data = to_png(to_picture(to_levels(decode(data, dtype="uint16"))))
    scene: dict[str, Any] = {"image/encoded": data}
    boxes = _boxes(example)
    if len(boxes):
        scene["boxes"] = boxes
        listed = (entries(example[name]) for name in _OBJECT_NAMES if name in example)
        lists = (np.array(found, object).reshape(-1) for found in listed)
        names = next((found for found in lists if len(found) == len(boxes)), [""] * len(boxes))
        scene["names"] = list(map(as_text, names))
    masks = entries(example.get("image/object/mask", []))
    if masks and all(map(image_format, masks)) and len(boxes) in (0, len(masks)):
        scene["masks"] = masks
    for name, value in example.items():
        single = image_format(value) or (isinstance(value, np.ndarray) and value.ndim > 1)
        if single and name not in (key, "image/object/mask") and _REGIONS.search(name):
            regions = _regions(value)
            if regions is not None and regions.shape == decode(data, dtype="float32").shape[:2]:
                scene["regions"] = regions
    return scene


def _is_deep_png(data: bytes) -> bool:
    return image_format(data) == "PNG" and data[24:25] == b"\x10"


def _regions(value: Any) -> NDArray[Any] | None:
    try:
        regions = decode(value, channels="mask", dtype="int32") if image_format(value) else value
    except FeedlineError:  # coloured, as is the target of a pair of images
        return None
    whole = regions.dtype.kind in "biu" or (regions.dtype.kind == "f" and not (regions % 1).any())
    return regions.squeeze().astype(np.int32) if whole else None


def _boxes(example: Example) -> NDArray[Any]:
    """Left, top, right and bottom, as the Model Garden or TensorFlow Datasets stores them."""
    if all(edge in example for edge in _EDGES):
        edges = [np.ravel(example[edge]) for edge in _EDGES]
        if len(set(map(len, edges))) > 1:
            raise FeatureError("its boxes' edges differ in number.")
        return np.column_stack(edges)
    flat = np.ravel(example.get("objects/bbox", []))
    return flat[: len(flat) // 4 * 4].reshape(-1, 4)[:, [1, 0, 3, 2]]


def _draw(scene: dict[str, Any], options: PreviewOptions, index: int) -> Image.Image:
    """Through the same transform as in training, so that the picture shows what it does."""
    boxes = scene.get("boxes")
    fractions = boxes is None or not (boxes > 2).any()
    transform = replace(
        options.preset or Decode(),
        boxes=None if boxes is None else Boxes("boxes", normalized=fractions),
        per_box=[] if boxes is None else ["names"],
        masks=[key for key in ("masks", "regions") if key in scene],
        mask_dtype="int32" if "regions" in scene else "uint8",
    )
    context = Context(1, keys=lambda: fold(options.seed, np.array([index])))
    columns = transform.apply({key: Ragged([value]) for key, value in scene.items()}, context)
    if context._errors:
        raise context._errors[0]
    made = {key: column[0] for key, column in columns.items()}
    whole = to_picture(displayable(transform, made["image"]))
    picture = fit(whole, options.size)
    if "regions" in made:
        picture = tint_regions(picture, made["regions"])
    corners = made.get("boxes", np.empty((0, 4))) / (1 if fractions else whole.size * 2)
    return draw_objects(picture, corners, made.get("names", ()), made.get("masks", ()))


def _caption(example: Example, label: str | None) -> str:
    if label is not None and "object" not in label:
        labels: Sequence[Any] = labels_of(example[label]) or []
        if text := text_key(label, example):
            labels = entries(example[text])
        elif is_one_hot(example[label]):
            labels = [labels.index(1)]
        return ", ".join(map(as_text, labels)) if text else f"label {', '.join(map(str, labels))}"
    titles = (as_text(title) for key in _TITLES for title in entries(example.get(key, [])))
    return next(titles, "").strip()
