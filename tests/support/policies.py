"""Many random outputs of one image, for the tests of policies."""

import numpy as np

import feedline as fl
from feedline.image import Process


def textured(height, width):
    """An RGB image that every colour operation changes. It has most levels from 8 to 240."""
    y, x = np.mgrid[:height, :width]
    ramps = np.stack([y / height, x / width, (1 - x / width) * y / height], axis=2)
    grain = np.random.default_rng(0).random((height, width, 3))
    return (8 + 150 * ramps + 90 * grain).astype(np.uint8)


def batch_of(columns, count, operations, **options):
    """Send `count` copies of an example through `Process`, and return them as one batch."""
    copies = {key: np.stack([value] * count) for key, value in columns.items()}
    process = Process(augment=operations, **options)
    return next(iter(fl.from_arrays(copies).map(process).batch(count)))


def outputs(operations, image, count, **options):
    return batch_of({"image": image}, count, operations, **options)["image"]
