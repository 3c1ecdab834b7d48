"""Batches for semantic segmentation, in which every pixel from outside the photo is to be ignored.

python examples/segmentation.py [PHOTOS [MASKS]]     # by default pictures that it draws

MASKS has a PNG of classes for each photo, with the photo's name. Without it, three levels of
brightness stand in for the classes.
"""

import os
import sys
from pathlib import Path

import scenes

import feedline as fl
from feedline import augment as aug
from feedline.image import Decode, RandomCrop, RandomScale

SIZE, IGNORE = 320, 255
MEAN = (124, 116, 104)  # ImageNet's mean colour, which is about 0 once it is normalised

photos, *masks = map(Path, sys.argv[1:3] or scenes.make())


def with_mask(example: dict) -> dict:
    data, name = example["image/encoded"], Path(os.fsdecode(example["image/filename"])).stem
    if masks:
        return {"image/encoded": data, "mask": (masks[0] / f"{name}.png").read_bytes()}
    return {"image/encoded": data, "mask": fl.image.decode(data, channels=1)[..., 0] // 86}


decode = Decode(
    resize=RandomScale(0.5, 2),
    crop=RandomCrop(SIZE),
    mirror=True,
    augment=[aug.ColorJitter(0.3, 0.3, 0.3, 0.05), aug.Rotate((-10, 10), fill=MEAN)],
    pad=SIZE,  # for photos that have become smaller than the crop
    normalize="torch",
    layout="CHW",
    masks="mask",
    mask_fill=IGNORE,
)
batches = fl.read_images(photos).shuffle(seed=0).map(with_mask).map(decode).batch(8)

fl.preview(batches, 15).save("segmentation.png")
for batch in batches:
    # Pass ignore_index=IGNORE to the loss.
    ignored = (batch["mask"] == IGNORE).mean()
    print(batch["image"].shape, batch["mask"].shape, f"{ignored:.0%} ignored")
print("Saved segmentation.png")
