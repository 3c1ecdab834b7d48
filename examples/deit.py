"""The training batches of DeiT, or of torchvision's ResNet recipe, with soft labels.

python examples/deit.py [FOLDER] [--recipe resnet]     # by default pictures that it draws

A photo's class is its subfolder. Without subfolders it is the start of its name, up to the first
underscore, as in ImageNet's n01440764_10026.JPEG.
"""

import argparse

import numpy as np
import scenes

import feedline as fl
from feedline import augment as aug
from feedline.image import Decode, RandomResizedCrop

LABEL, TEXT = "image/class/label", "image/class/text"
DEIT = Decode(
    crop=RandomResizedCrop(224),
    interpolation="bicubic",
    mirror=True,
    augment=[aug.RandAugment.timm("rand-m9-mstd0.5-inc1"), aug.RandomErasing(0.25, fill="noise")],
    normalize="torch",
    layout="CHW",
)
RESNET = Decode(
    crop=RandomResizedCrop(176),
    mirror=True,
    augment=[aug.TrivialAugment(), aug.RandomErasing(0.1)],
    normalize="torch",
    layout="CHW",
)
RECIPES = {"deit": (DEIT, 0.8), "resnet": (RESNET, 0.2)}  # each with its amount of Mixup

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("folder", nargs="?")
parser.add_argument("--recipe", choices=RECIPES, default="deit")
options = parser.parse_args()

photos = fl.read_images(options.folder or scenes.make()[0])
if LABEL not in photos[0]:
    names = [name.partition(b"_")[0] for name in photos.column("image/filename")]
    labels = np.unique(names, return_inverse=True)[1]
    photos = fl.merge([photos, fl.from_arrays({LABEL: labels, TEXT: names})])
classes = int(photos.column(LABEL).max()) + 1

decode, amount = RECIPES[options.recipe]
mixup = aug.Mixup(classes, mixup=amount, cutmix=1.0, smoothing=0.1, label=LABEL)
batches = photos.shuffle(seed=0).map(decode).batch(16).map(mixup)

fl.preview(batches, 32).save(f"{options.recipe}.png")
for batch in batches:
    # The labels are shares, which PyTorch's cross_entropy takes as they are.
    print(batch["image"].shape, batch[LABEL].shape, f"largest share {batch[LABEL][0].max():.2f}")
print(f"Saved {options.recipe}.png")
