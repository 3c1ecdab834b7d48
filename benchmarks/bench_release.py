"""This checkout against the last release, which `make bench` passes as --release-python."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import feedline as fl
from benchmarks.harness import Options, jpeg_photos, linked_photos, race, report
from benchmarks.release import Worker
from feedline._machine import usable_cores
from feedline._native.order import simd_level

PHOTOS_PER_CORE = 768


def photo_folder(folder: Path, options: Options) -> int:
    count = PHOTOS_PER_CORE * usable_cores()
    photos = jpeg_photos(options, count, "Photos against the last release")
    return len(linked_photos(folder, photos, count)) if photos else 0


def imagenet_shards(folder: Path, options: Options) -> int:
    count = PHOTOS_PER_CORE * usable_cores()
    if not (photos := jpeg_photos(options, count, "ImageNet against the last release")):
        return 0
    examples = (
        {"image/encoded": photos[n % len(photos)].read_bytes(), "image/class/label": n % 1000 + 1}
        for n in range(count)
    )
    fl.write_tfrecord(examples, folder / "validation", shards=4)
    return count


@dataclass(frozen=True)
class Row:
    title: str
    # Fills an empty folder, and gives the number of examples, or 0 to leave the row out.
    write: Callable[[Path, Options], int]
    examples: str  # a dataset of `fl` and `folder` that both versions can make
    target: float
    batch: int = 64


ROWS = [
    Row(
        "The torchvision preset, evaluation",
        photo_folder,
        "fl.read_images(folder).map(fl.image.preset('torchvision'))",
        1.35,
    ),
    Row(
        "The torchvision preset, training",
        photo_folder,
        "fl.read_images(folder).shuffle().map(fl.image.preset('torchvision', augment=True))",
        1.35,
    ),
    Row("ImageNet evaluation, resnet_v1", imagenet_shards, "fl.read_imagenet(folder)", 1.15),
]


def run(options: Options) -> None:
    if options.release_python is None:
        print("\nThe last release: left out, because it needs --release-python. With PHOTOS,")
        print("`make bench` installs it and passes that, in a clone whose history has its commit.")
        return
    inputs = {}
    for write in dict.fromkeys(row.write for row in ROWS):
        folder = options.scratch / write.__name__
        folder.mkdir()
        inputs[write] = folder, write(folder, options)
    # Many training machines have no AVX-512.
    for level in ("avx512", "avx2") if simd_level() == "avx512" else (simd_level(),):
        with (
            Worker(sys.executable, level) as ours,
            Worker(options.release_python, level, isolated=True) as release,
        ):
            if ours.package == release.package:
                sys.exit(f"--release-python imports this checkout's own {ours.package}")
            for row in ROWS:
                folder, count = inputs[row.write]
                if not count:
                    continue
                title = f"{row.title}, batch {row.batch}, {level}"
                dataset = f"{row.examples}.batch({row.batch})"
                if ours.load(dataset, folder) != release.load(dataset, folder):
                    sys.exit(f"{title}: the batches differ from the last release's")
                contenders = {"feedline": ours.run, "the last release": release.run}
                seconds = race(contenders, options.rounds)
                report(f"{title}, the same bits", seconds, count, row.target)
