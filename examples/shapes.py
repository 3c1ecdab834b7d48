"""The data of the training examples: JPEG pictures of four shapes, in TFRecord shards."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import feedline as fl

CLASSES = ("disc", "ring", "triangle", "cross")
SIZE = 24  # of the crops that the models see


def draw(index: int) -> dict:
    """One shape of a random size, place, angle and colour, on a noisy background."""
    rng = np.random.default_rng(index)
    label = index % len(CLASSES)
    picture = Image.fromarray(rng.integers(0, 90, (56, 56, 3), np.uint8))
    pen, colour = ImageDraw.Draw(picture), tuple(rng.integers(140, 256, 3).tolist())
    centre, radius, angle = rng.uniform(24, 32, 2), rng.uniform(12, 17), rng.uniform(0, 360)
    box = [*(centre - radius), *(centre + radius)]
    match CLASSES[label]:
        case "disc":
            pen.ellipse(box, fill=colour)
        case "ring":
            pen.ellipse(box, outline=colour, width=4)
        case "triangle":
            pen.regular_polygon((*centre, radius), 3, angle, fill=colour)
        case "cross":
            for turn in np.radians([angle, angle + 90]):
                arm = radius * np.array([np.cos(turn), np.sin(turn)])
                pen.line([*(centre - arm), *(centre + arm)], fill=colour, width=4)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return {"image/encoded": file.getvalue(), "label": label}


def load(folder: Path, layout: str = "HWC") -> tuple[fl.Dataset, fl.Dataset]:
    """Write the shards; return shuffled, augmented training examples and held-out ones."""
    report = fl.write_tfrecord(map(draw, range(2500)), folder / "shapes", shards=4)
    train, held_out = fl.read_tfrecord(report.paths).shuffle(seed=0).split(0.8, 0.2)
    common = {"resize": 28, "normalize": "tf", "dtype": "float32", "layout": layout}
    augment = fl.image.Decode(crop=fl.image.RandomCrop(SIZE), mirror=True, **common)
    return train.map(augment), held_out.map(fl.image.Decode(crop=SIZE, **common))
