"""DINO's ten views of each photo, from one decoding: two large crops and eight small ones.

python examples/dino.py [FOLDER]     # by default pictures that it draws
"""

import sys

import scenes

import feedline as fl
from feedline import augment as aug
from feedline.image import Decode, RandomResizedCrop, Views


def view(size, area, *last):
    """A crop with the changes that all views share, and then the operations `last`."""
    return Decode(
        crop=RandomResizedCrop(size, area=area),
        interpolation="bicubic",
        mirror=True,
        augment=[aug.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), aug.Grayscale(p=0.2), *last],
        normalize="torch",
        layout="CHW",
    )


first = view(224, (0.4, 1), aug.Blur((0.1, 2)))
second = view(224, (0.4, 1), aug.Blur((0.1, 2), p=0.1), aug.Solarize(128, p=0.2))
small = view(96, (0.05, 0.4), aug.Blur((0.1, 2), p=0.5))
views = Views({"global": [first, second], "local": [small] * 8})

photos = fl.read_images(sys.argv[1] if len(sys.argv) > 1 else scenes.make()[0])
batches = photos.shuffle(seed=0).map(views).batch(16)

fl.preview(batches, 4).save("dino.png")
for batch in batches:
    # The teacher sees the global views, and the student sees all.
    print(batch["global"].shape, batch["local"].shape)
print("Saved dino.png")
