"""The work of `feedline demo`: from photos to shards, and on to shuffled, augmented batches."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from feedline._errors import ImageError
from feedline._progress import Progress
from feedline.cli._printing import say
from feedline.formats.images._reader import read_images
from feedline.formats.tfrecord._reader import read_tfrecord
from feedline.formats.tfrecord._writer import write_tfrecord
from feedline.image import Decode, RandomResizedCrop
from feedline.tools._contact_sheet import contact_sheet, sheet_path
from feedline.tools._keys import as_text

_SHARDS = 4
_MOST_PACKED = 2000  # A folder of any size then takes seconds.
_LEAST_READ = 2000
_MOST_EPOCHS = 50
_ON_SHEET = 24
_SHAPES = {"triangle": 3, "square": 4, "hexagon": 6, "circle": 60}


def run_demo(folder: Path | None, output: Path) -> None:
    target = sheet_path(output)
    with tempfile.TemporaryDirectory(prefix="feedline-demo-") as scratch:
        folder = folder or _draw_pictures(Path(scratch, "pictures"))
        photos = read_images(folder, on_error="skip").shuffle().take(_MOST_PACKED)
        report = write_tfrecord(photos, Path(scratch, "photos"), shards=_SHARDS)
        epochs = min(_MOST_EPOCHS, math.ceil(_LEAST_READ / max(report.records, 1)))
        batches = (
            read_tfrecord(report.paths, on_error="skip")
            .shuffle(seed=0)
            .repeat(epochs)
            .map(Decode(crop=RandomResizedCrop(224), mirror=True))
            .batch(64)
        )
        pictures: list[Image.Image] = []
        read, captions = 0, []
        began = time.perf_counter()
        with iter(batches) as iterator, Progress("Reading", len(batches), delay=0) as progress:
            for batch in iterator:
                read += len(batch["image"])
                for row in range(min(len(batch["image"]), _ON_SHEET - len(pictures))):
                    pictures.append(Image.fromarray(batch["image"][row]))
                    captions.append(_caption(batch, row))
                progress.advance()
        seconds = time.perf_counter() - began
    if not pictures:
        raise ImageError(f"no image in {folder} could be decoded.")
    contact_sheet(pictures, captions).save(target)
    stats = iterator.stats()
    say(f"Packed {report.records:,} images into {_SHARDS} temporary shards.")
    if skipped := stats["skipped"]:
        say(f"Passed over {skipped:,} that could not be decoded.")
    say(
        f"Read {read:,} shuffled, randomly cropped 224 x 224 images on "
        f"{stats['threads']} threads: {read / seconds:,.0f} images per second."
    )
    say(f"Saved a contact sheet to {output}")


def _caption(batch: dict[str, Any], row: int) -> str:
    return as_text(batch.get("image/class/text", batch["image/filename"])[row])


def _draw_pictures(folder: Path) -> Path:
    """Shapes on grainy, shaded ground, about as large as ImageNet's photos."""
    rng = np.random.default_rng(0)
    for name, corners in _SHAPES.items():
        (folder / name).mkdir(parents=True)
        for number in range(24):
            size = int(rng.integers(400, 600)), int(rng.integers(320, 450))
            shades = Image.fromarray(rng.integers(120, 240, (2, 3, 3), np.uint8))
            picture = shades.resize(size, Image.Resampling.BICUBIC)
            for _ in range(7):
                x, y = rng.uniform(0.1, 0.9, 2) * size
                ImageDraw.Draw(picture).regular_polygon(
                    (x, y, rng.uniform(25, 80)),
                    corners,
                    rotation=rng.uniform(0, 360),
                    fill=tuple(rng.integers(15, 220, 3).tolist()),
                )
            grain = rng.integers(0, 16, (size[1], size[0], 1), np.uint8)
            grainy = np.minimum(np.asarray(picture), 240) + grain
            Image.fromarray(grainy).save(folder / name / f"{number}.jpg", quality=92)
    return folder
