"""DeiT, DINO, torchvision's ResNet recipe and bicubic evaluation, from photos to float32 batches.

The peers are in vision_peers.py. They need the environment that `make bench` passes as
--vision-python.
"""

import importlib.util
from dataclasses import replace
from functools import partial

import numpy as np

import feedline as fl
from benchmarks.bench_imagenet import consume, region_decoder
from benchmarks.harness import Options, jpeg_photos, linked_photos, race, report
from feedline import augment as aug
from feedline._machine import usable_cores
from feedline.image import Decode, RandomResizedCrop, Views

BATCHES_PER_CORE = 4
BATCH, DINO_BATCH, CLASSES = 64, 32, 1000
LABEL = "image/class/label"
LIMIT = "limit: feedline's decode of the region alone"
PEERS = ("albumentations", "nvidia", "timm", "torchvision")

train = partial(Decode, mirror=True, normalize="torch", layout="CHW")
EVALUATION = fl.image.preset({"input_size": (3, 224, 224), "interpolation": "bicubic"})
DEIT = train(
    crop=RandomResizedCrop(224),
    interpolation="bicubic",
    augment=[aug.RandAugment.timm("rand-m9-mstd0.5-inc1"), aug.RandomErasing(0.25, fill="noise")],
)
RESNET = train(crop=RandomResizedCrop(176), augment=[aug.TrivialAugment(), aug.RandomErasing(0.1)])


def dino_view(size, area, blur, *more):
    colour = [aug.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), aug.Grayscale(p=0.2)]
    return train(
        crop=RandomResizedCrop(size, area=area),
        interpolation="bicubic",
        augment=[*colour, aug.Blur((0.1, 2), p=blur), *more],
    )


DINO = Views(
    {
        "global": [
            dino_view(224, (0.4, 1), 1.0),
            dino_view(224, (0.4, 1), 0.1, aug.Solarize(128, p=0.2)),
        ],
        "local": [dino_view(96, (0.05, 0.4), 0.5)] * 8,
    }
)


def run(options: Options) -> None:
    per_row = BATCHES_PER_CORE * usable_cores()
    if not (photos := jpeg_photos(options, per_row * BATCH, "Augmentation")):
        return
    if absent := [name for name in PEERS if not importlib.util.find_spec(name)]:
        print(f"\nAugmentation: left out, for want of {', '.join(absent)}; use `make bench`")
        return
    from benchmarks import vision_peers as peers

    peers.set_up()
    mixup = partial(aug.Mixup, CLASSES, cutmix=1.0, smoothing=0.1, label=LABEL)
    deit_peers = {"timm": (peers.timm_deit, 5), "DALI": (peers.dali_deit, 4)}
    rows = [
        ("DeiT with Mixup", DEIT, mixup(mixup=0.8), deit_peers),
        (
            "Bicubic evaluation",
            EVALUATION,
            None,
            {"torchvision": (peers.torchvision_evaluation, 3)},
        ),
        ("DINO's ten views", DINO, None, {"Albumentations": (peers.albumentations_dino, 3)}),
        (
            "The ResNet recipe with Mixup",
            RESNET,
            mixup(mixup=0.2),
            {"torchvision": (peers.torchvision_resnet, None)},
        ),
    ]
    for number, row in enumerate(rows):
        batch = DINO_BATCH if row[1] is DINO else BATCH
        paths = linked_photos(options.scratch / str(number) / "class", photos, per_row * batch)
        measure(*row, paths, batch, options.rounds)


def measure(title, transform, mixup, peers, paths, batch, rounds) -> None:
    """One race, with a report for each of `peers`: a name, its recipe and our target."""
    photos = fl.read_images(paths[0].parents[1])
    plain = (photos.shuffle() if transform.random else photos).map(transform).batch(batch)
    timed = plain.map(mixup) if mixup else plain

    def ours(dataset):
        return ([each[key] for key in (*transform.outputs, LABEL)] for each in dataset)

    groups = {}
    for name, (recipe, _) in peers.items():
        # Mixup draws once for a batch, which leaves too few draws for statistics.
        unmixed = recipe(paths, batch, mix=False)
        for start in unmixed.values():
            (check_statistics if transform.random else check_pixels)(ours(plain), start())
        groups[name] = recipe(paths, batch, mix=True) if mixup else unmixed
        del unmixed
    contenders = {"feedline": partial(consume, timed)}
    for group in groups.values():
        contenders |= {name: lambda start=start: consume(start()) for name, start in group.items()}
    region = Decode() if isinstance(transform, Views) else replace(transform, augment=())
    contenders[LIMIT] = region_decoder([path.read_bytes() for path in paths], region, own=True)
    seconds = race(contenders, rounds)
    for name, (_, target) in peers.items():
        shown = {key: seconds[key] for key in ("feedline", *groups[name], LIMIT)}
        report(f"{title} against {name}, float32, batch {batch}", shown, len(paths), target)


def images_of(batch):
    """A batch's columns of images as arrays. DALI has a type of its own for them."""
    return [np.asarray(x.as_tensor() if hasattr(x, "as_tensor") else x) for x in batch[:-1]]


def check_pixels(ours, theirs) -> None:
    """torchvision's weights have fewer bits than Pillow's, which moves a few values by two."""
    level = EVALUATION.normalize._affine(3)[0][:, None, None]
    for pair in zip(ours, theirs, strict=True):
        (first,), (second,) = map(images_of, pair)
        assert first.shape == second.shape and first.dtype == second.dtype
        assert (np.abs(first - second).max(axis=(0, 2, 3), keepdims=True) < 2.01 * level).all()


def check_statistics(ours, theirs) -> None:
    """Random recipes must agree in their channels' means, their contrast and their colour."""
    (first, form), (second, their_form) = statistics(ours), statistics(theirs)
    assert form == their_form and first.shape == second.shape
    error = np.sqrt((first.var(axis=0) + second.var(axis=0)) / len(first))
    apart = np.abs(first.mean(axis=0) - second.mean(axis=0)) / error
    assert apart.max() < 5, f"the statistics are {apart.round(1)} standard errors apart"


def statistics(batches):
    """A row of statistics for each example, and the shapes and types of the columns."""
    rows = []
    for batch in batches:
        columns, row = images_of(batch), []
        for column in columns:
            pixels = column[..., ::4, ::4].reshape(len(column), -1, 3, (column.shape[-1] // 4) ** 2)
            contrast, colour = pixels.std(axis=3), pixels - pixels.mean(axis=3, keepdims=True)
            row += [*pixels.mean(axis=(1, 3)).T, contrast.mean(axis=(1, 2))]
            row.append(colour.std(axis=2).mean(axis=(1, 2)))
        rows.append(np.transpose(row))
    return np.concatenate(rows), [(column.shape, column.dtype) for column in columns]
