"""The `preview` command's work: choosing a few examples of a stored dataset, and drawing them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from feedline._arguments import one_of
from feedline._errors import FeatureError, FeedlineError, Location, printable
from feedline._progress import Progress
from feedline.formats._format import DataFiles, OpenedDataset
from feedline.image import Decode
from feedline.tools._drawing import caption, draw_example
from feedline.tools._keys import (
    as_pixels,
    class_names_of,
    first_with_pixels,
    holds_images,
    image_key,
    label_key,
    sample,
)

_SPARE = 100  # This many damaged examples may be passed over.


class PreviewReport(NamedTuple):
    key: str
    pictures: list[Image.Image]
    captions: list[str]
    notes: list[str]
    #: How many examples the pictures show, and how many go in a row; 0 leaves that open.
    examples: int
    columns: int = 0


class PreviewOptions(NamedTuple):
    number: int = 24
    size: int = 256
    key: str | None = None
    label: str | None = None
    preset: Decode | None = None
    seed: int = 0


def check_outside(output: str, found: DataFiles) -> None:
    """A contact sheet inside a dataset's folder would become an example, or replace one."""
    sheet, folder = Path(output).expanduser().resolve(), os.path.realpath(found.files[0].name)
    if found.format.unit == "folder" and sheet.is_relative_to(folder):
        raise ValueError(f"{output} would join the dataset: give --output a place outside it")


def preview(found: DataFiles, opened: OpenedDataset, options: PreviewOptions) -> PreviewReport:
    """Examples drawn at random, in the dataset's order. Damaged ones go into the notes."""
    dataset = opened.images() if opened.images else opened.dataset
    examples, here = sample(dataset), Location(found.path)
    if not examples:
        raise FeatureError("there is no example to show.", "", here)
    key = image_key(examples) if options.key is None else one_of("--key", options.key, examples[0])
    encoded = key is not None and holds_images([example[key] for example in examples])
    first = first_with_pixels(examples, key) if key else examples[0]
    if key is None or not (encoded or (pixels := as_pixels(first, key)) is not None):
        cause = f"there are no images under {', '.join([key] if key else examples[0])}."
        raise FeatureError(printable(cause), "Name their key with --key.", here)
    notes, label = list(opened.notes), label_key(examples, options.label)
    if not encoded and pixels is not None and np.ndim(first[key]) < 2:
        shape = " x ".join(map(str, pixels.shape))
        notes.append(f"{key} is stored flat, and is shown as {shape} {pixels.dtype}.")
    total, class_names = len(dataset), class_names_of(dataset, label)
    order = np.random.default_rng(options.seed).choice(
        total, min(total, options.number + _SPARE), False
    )
    shown: dict[int, tuple[Image.Image, str]] = {}
    with Progress("Drawing", min(total, options.number)) as progress:
        for index in order.tolist():
            try:
                example, draws = dataset[index], (options.seed, index)
                picture = draw_example(example, key, encoded, options.size, options.preset, draws)
            except FeedlineError as error:
                notes.append(f"passed over example {index}: {error}".partition("\n")[0])
                continue
            shown[index] = picture, caption(example, label, index, class_names)
            progress.advance()
            if len(shown) == options.number:
                break
    if not shown:
        raise FeatureError("no example can be shown.", notes[-1], here)
    pictures, captions = zip(*(shown[index] for index in sorted(shown)), strict=True)
    return PreviewReport(key, list(pictures), list(captions), notes, len(shown))
