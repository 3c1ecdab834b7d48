"""The pipelines whose checkpoints, order and draws are stored in tests/stored/0.2.0.

They never change. Each takes that folder, and gives batches.
"""

import numpy as np

import feedline as fl
from feedline import augment as aug
from feedline import mri
from feedline import volume as vol
from feedline.image import Decode, Process, RandomCrop, RandomResizedCrop, RandomScale, Views


def picture(n):
    """6 x 8 colours with no symmetry, which leave room to be made lighter and darker."""
    return (30 + (np.arange(144) ** 2 * 7 + 13 * n) % 191).astype(np.uint8).reshape(6, 8, 3)


def volume(n):
    """Each voxel holds its own place, so a patch shows where it was taken and how it was turned."""
    return (np.arange(16 * 17 * 18, dtype=np.int16) + n).reshape(16, 17, 18)


def _numbers(count=12):
    return fl.from_arrays({"n": np.arange(count)})


class _Source(fl.Source):
    keys, random, seed = ("n", "draw"), True, 4

    def __len__(self):
        return 24

    def read(self, indices, keys, context):
        found = {"n": indices, "draw": context.uniform("draw")}
        return {key: found[key] for key in keys}

    def blocks(self):
        return np.arange(0, 25, 4)

    def fingerprint(self):
        return "two dozen"


class _Draws(fl.Transform):
    inputs, outputs, random, seed = ("n",), ("n", "one", "several"), True, 5

    def apply(self, columns, context):
        return columns | {"one": context.uniform("a"), "several": context.uniform("b", (2, 3))}


class _Bits(fl.Transform):
    """NumPy promises the same raw bits in every version, and not the same distributions."""

    inputs, outputs, random = ("n",), ("n", "bits"), True

    def __init__(self, scope):
        self.scope = scope

    def apply(self, columns, context):
        return columns | {"bits": context.rng().bit_generator.random_raw(len(columns["n"]))}


def _add_bits(image, rng):
    return image + np.uint8(int(rng.bit_generator.random_raw()) % 32)


def _named(path):
    return {"path": path}


def _pictures(count):
    return fl.from_arrays({"image": np.stack([picture(n) for n in range(count)])})


def _processed(count=12, **options):
    return lambda _: _pictures(count).map(Process(seed=2, **options)).batch(4)


def _augmented(*operations, count=12, **options):
    return _processed(count, augment=operations, **options)


def _decoded(transform):
    return lambda folder: (
        fl.read_images(folder / "pairs/images")
        .select("image/encoded")
        .repeat_each(2)
        .shuffle(1)
        .map(transform, seed=6)
        .batch(4)
    )


def _mixed(**options):
    labelled = fl.merge([_pictures(18), fl.from_arrays({"label": np.arange(18) % 4})])
    return lambda _: labelled.shuffle().batch(3).map(aug.Mixup(4, seed=3, **options))


def _on_volumes(step):
    voxels = np.tile(np.arange(18, dtype=np.float32).reshape(3, 3, 2), (12, 1, 1, 1))
    return lambda _: fl.from_arrays({"image": voxels}).map(step).batch(4)


def _undersampled(kind, acceleration=(3, 4)):
    full = {"kspace": np.ones((12, 1, 16, 32), np.complex64)}
    step = mri.Undersample(acceleration, kind=kind, seed=1)
    return lambda _: fl.from_arrays(full).map(step).select("mask").batch(4)


def _fixed_masks(seed):
    step = mri.Undersample(3, fixed=True, seed=seed)
    return lambda folder: (
        fl.read_kspace(folder / "fastmri", columns=("kspace", "file", "slice"))
        .shuffle()
        .map(step)
        .select("slice", "mask")
        .batch(1)
    )


def _wavelet(_):
    """The solver shifts the image by amounts that it draws."""
    values = volume(0)[:3, None, :16, :16]
    scans = {"kspace": (values % 7 + 1j * (values % 11) + 1).astype(np.complex64)}
    step = mri.Reconstruct("wavelet", maps=np.ones((1, 16, 16)), strength=0.1, iterations=6)
    return fl.from_arrays(scans).map(step).select("image").batch(1)


def _cases(folder):
    return {key: (folder / "cases/*.h5", key) for key in ("image", "label")}


def _patches(**options):
    return lambda folder: (
        fl.read_patches(_cases(folder), (2, 3, 4), per_volume=8, seed=2, **options)
        .shuffle(1)
        .batch(4)
    )


def _tar(folder, read=fl.read_tar, **options):
    return read(folder / "train@3", ["__key__", "cls"], **options)


def _parquet(folder):
    return fl.read_parquet(folder / "part-*.parquet")


_SOURCES = {
    "tar": lambda folder: _tar(folder).shuffle(5).batch(3),
    "tar window": lambda folder: _tar(folder).shuffle(5, window=6).shard(1, 2).batch(2),
    "tar with an index": lambda folder: (
        _tar(folder, index=folder / "tar-index.json").shuffle(5).batch(3)
    ),
    "tar stream": lambda folder: _tar(folder, fl.stream_tar).shuffle(4, window=5).batch(3),
    "tar stream of one rank": lambda folder: (
        _tar(folder, fl.stream_tar, index=folder / "tar-index.json")
        .shuffle(4, window=3)
        .shard(1, 2)
        .batch(1)
    ),
    "plain and bzip2 tar": lambda folder: (
        fl.read_tar([folder / "plain@1", folder / "slow.tar.bz2"], index=folder / "tar-index.json")
        .shuffle()
        .batch(4)
    ),
    "snappy": lambda folder: (
        fl.read_tfrecord(folder / "records.tfrecord.snappy", index=folder / "snappy-index.json")
        .shuffle()
        .batch(3)
    ),
    "tfds window": lambda folder: fl.read_tfds(folder / "tfds").shuffle(2, window=6).batch(3),
    "tfds slice": lambda folder: fl.read_tfds(folder / "tfds", "train[25%:]").shuffle().batch(2),
    "parquet": lambda folder: _parquet(folder).shuffle(5).batch(4),
    "parquet window": lambda folder: _parquet(folder).shuffle(5, window=8).shard(1, 2).batch(3),
    "hdf5 by file": lambda folder: (
        fl.read_hdf5(folder / "cases/*.h5", ["n"], per="file").shuffle().batch(1)
    ),
    "hdf5 groups": lambda folder: (
        fl.read_hdf5(folder / "episodes.h5", {"n": "data/*/n"}).shuffle(3, window=6).batch(3)
    ),
    "images with masks": lambda folder: (
        fl.read_images(folder / "pairs/images", masks=folder / "pairs/masks")
        .shuffle()
        .map(Decode(crop=RandomCrop(2), masks="mask/encoded"))
        .batch(2)
    ),
    "images from a list": lambda folder: (
        fl.read_images(
            [folder / f"pairs/images/{n}.png" for n in (4, 0, 2)], columns={"n": [4, 0, 2]}
        )
        .select("n")
        .shuffle()
        .batch(1)
    ),
    "images from a zip": lambda folder: (
        fl.read_images(folder / "classes.zip", classes=["bee", "cat", "ant"])
        .select("image/filename", "image/class/label")
        .shuffle()
        .batch(2)
    ),
    "ismrmrd": lambda folder: (
        fl.read_kspace(folder / "ismrmrd.h5", columns=("kspace", "slice")).shuffle().batch(1)
    ),
    "volumes": lambda folder: fl.read_volumes({"image": folder / "cases/*.npy"}).shuffle().batch(1),
    "patches": _patches(),
    "patches on the foreground": _patches(foreground="label", share=0.5, statistics="image"),
    "patches in a window": lambda folder: (
        fl.read_patches({"image": folder / "cases/*.npy"}, (2, 8, 2), per_volume=4)
        .shuffle(1, window=8)
        .batch(3)
    ),
    "patches on a grid": lambda folder: (
        fl.read_patches({"image": folder / "cases/*.npy"}, 4, stride=3).select("corner").batch(6)
    ),
    "patches of a copy": lambda folder: fl.read_patches(
        {"x": (folder / "cases/0.h5", "image")}, 3, per_volume=24, cache_bytes=1
    ).batch(4),
    "nifti patches": lambda folder: (
        fl.read_patches({"image": folder / "cases/*.nii.gz"}, (2, 3, 4), per_volume=4)
        .shuffle()
        .batch(3)
    ),
    "own source": lambda _: fl.from_source(_Source()).shuffle(2, window=8).batch(6),
    "sequence": lambda _: fl.from_sequence([{"n": n} for n in range(12)]).shuffle().batch(3),
    "sequence of paths": lambda _: (
        fl.from_sequence([f"{n}.png" for n in range(6)]).shuffle().map(_named).batch(2)
    ),
}

_STEPS = {
    "subset": lambda _: _numbers().subset([9, 1, 4, 4, 7, 0]).shuffle().map(_Draws()).batch(2),
    "sample": lambda _: _numbers().sample(np.arange(12), 24, seed=3).map(_Draws()).batch(6),
    "sample of one rank": lambda _: _numbers().sample(np.ones(12)).shard(1, 2).batch(2),
    "merge": lambda _: (
        fl.merge([_numbers(), fl.from_arrays({"m": -np.arange(12)})]).shuffle().batch(3)
    ),
    "cache": lambda _: _numbers().cache().shuffle().map(_Draws()).batch(3),
    "uniform": lambda _: _numbers().shuffle().map(_Draws()).map(_Draws(), seed=1).batch(3),
    "rng for each example": lambda _: _numbers().shuffle().map(_Bits("example")).batch(3),
    "rng for each batch": lambda _: _numbers().shuffle().batch(3).map(_Bits("batch")),
}

_IMAGES = {
    "Brightness": _augmented(aug.Brightness((0.5, 1.5), p=0.8)),
    "Contrast": _augmented(aug.Contrast((0.5, 1.5), p=0.8)),
    "Saturation": _augmented(aug.Saturation((0.5, 1.5), p=0.8)),
    "Sharpness": _augmented(aug.Sharpness((0, 2), p=0.8)),
    "Hue": _augmented(aug.Hue((-0.4, 0.4), p=0.8)),
    "Grayscale": _augmented(aug.Grayscale(p=0.5)),
    "Invert": _augmented(aug.Invert(p=0.5)),
    "Posterize": _augmented(aug.Posterize((1, 6), p=0.8)),
    "Solarize": _augmented(aug.Solarize((40, 200), p=0.8)),
    "Equalize": _augmented(aug.Equalize(p=0.5), resize=(18, 18), crop=(16, 18)),
    "AutoContrast": _augmented(aug.AutoContrast(p=0.5)),
    "Blur": _augmented(aug.Blur((0.3, 1.5), p=0.8)),
    "Rotate": _augmented(aug.Rotate((-60, 60), p=0.8)),
    "Affine": _augmented(aug.Affine((-30, 30), (-0.2, 0.2), (0.7, 1.3), (-20, 20), p=0.8)),
    "VerticalFlip": _augmented(aug.VerticalFlip(p=0.5)),
    "Rotate90": _augmented(aug.Rotate90((0, 3), p=0.8), crop=6),
    "ColorJitter": _augmented(aug.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8)),
    "OneOf": _augmented(aug.OneOf([aug.Invert(), aug.Hue((0, 0.5))], [1, 2], p=0.8)),
    # A policy needs more examples, since each meets few of its operations.
    "RandAugment": _augmented(aug.RandAugment(p=0.9), count=64),
    "TrivialAugment": _augmented(aug.TrivialAugment(p=0.9), count=96),
    "timm": _augmented(aug.RandAugment.timm("rand-m7-n3-mstd2-inc1"), count=64),
    "timm with weights": _augmented(aug.RandAugment.timm("rand-mstd101-p0.9-tweights"), count=64),
    "RandomErasing": _augmented(aug.RandomErasing(0.8, count=(1, 2))),
    "erasing with noise": _augmented(aug.RandomErasing(fill="noise"), normalize="torch"),
    "erasing with a colour": _augmented(aug.RandomErasing(fill="random_color"), normalize="torch"),
    "a function": _augmented(_add_bits),
    "several operations": _augmented(
        aug.Invert(p=0.5), aug.VerticalFlip(p=0.5), aug.Invert(p=0.5), mirror=True
    ),
    "RandomScale": _processed(resize=RandomScale(0.8, 2), crop=RandomCrop(4)),
    "padded RandomCrop": _processed(crop=RandomCrop((6, 8), padding=2)),
    "Decode": _decoded(
        Decode(
            crop=RandomResizedCrop(5), interpolation="bicubic", augment=[aug.Brightness((0.5, 1))]
        )
    ),
    "Views": _decoded(
        Views(
            {
                "global": Decode(crop=RandomResizedCrop(4), mirror=True, seed=1),
                "local": [Decode(crop=RandomCrop(2), augment=[aug.Invert(p=0.5)])] * 3,
            },
            seed=2,
        )
    ),
    "Mixup": _mixed(mixup=0.8, p=0.8, smoothing=0.1),
    "CutMix": _mixed(cutmix=1.0),
    "Mixup or CutMix": _mixed(mixup=0.8, cutmix=1.0),
}

_SCANS = {
    "volume Flip": _on_volumes(vol.Flip("image", seed=1)),
    "volume Rotate90": _on_volumes(vol.Rotate90("image", p=0.8, seed=1)),
    "volume Gain": _on_volumes(vol.Gain("image", (0.5, 2), p=0.8, seed=1)),
    "volume Gamma": _on_volumes(vol.Gamma("image", (0.5, 2), p=0.8, seed=1)),
    "volume Noise": _on_volumes(vol.Noise("image", (0.1, 1), p=0.8, seed=1)),
    "random masks": _undersampled("random"),
    "equispaced masks": _undersampled("equispaced"),
    "equispaced_fraction masks": _undersampled("equispaced_fraction"),
    "poisson masks": _undersampled("poisson"),
    "fixed masks": _fixed_masks(0),
    "fixed masks with a seed": _fixed_masks(7),
    "wavelet": _wavelet,
}

PIPELINES = _SOURCES | _STEPS | _IMAGES | _SCANS
#: The module of an extra that a pipeline needs. tests/peers runs these.
NEEDS = {"parquet": "pyarrow", "parquet window": "pyarrow", "nifti patches": "nibabel"}
#: Between them, these leave the kinds of entry that local files have in the cache.
THROUGH_THE_CACHE = [
    "plain and bzip2 tar",
    "patches on the foreground",
    "patches of a copy",
    "parquet",
    "nifti patches",
]
