"""CIFAR-size PNGs from a folder, with a padded crop and a mirror, against torchvision.

Both give shuffled batches of bytes with channels first. It needs the environment that
`make bench` passes as --vision-python.
"""

import dataclasses
import importlib.util
from itertools import islice

import numpy as np
from PIL import Image

import feedline as fl
from benchmarks.gil_rows import CIFAR, LABEL, SMALL_FILES, Files, small_pngs
from benchmarks.harness import Options, jpeg_photos, race, report

BATCH, WORKERS, SIDE, PADDING = 128, 2, 32, 4
TARGET = 5
PEERS = ("albumentations", "nvidia", "timm", "torchvision")


def run(options: Options) -> None:
    if not (photos := jpeg_photos(options, 256, "Small images")):
        return
    if absent := [name for name in PEERS if not importlib.util.find_spec(name)]:
        print(f"\nSmall images: left out, for want of {', '.join(absent)}; use `make bench`")
        return
    from benchmarks import vision_peers as peers

    peers.set_up()
    folder = Files(options.scratch, photos)(small_pngs)
    step = dataclasses.replace(CIFAR, layout="CHW")
    dataset = fl.read_images(folder).shuffle().map(step).batch(BATCH).prefetch(threads=WORKERS)
    passes = {
        f"feedline, {WORKERS} threads": lambda: ((each["image"], each[LABEL]) for each in dataset),
        **peers.torchvision_cifar(folder, BATCH, WORKERS),
    }
    sources = sources_by_centre(folder)
    for start in passes.values():
        check(list(start()), sources)
    contenders = {
        name: lambda start=start: sum(1 for _ in start()) for name, start in passes.items()
    }
    title = (
        f"{SMALL_FILES:,} PNGs of {SIDE} x {SIDE} from a folder, with a padded crop and a mirror"
    )
    report(title, race(contenders, options.rounds), SMALL_FILES, TARGET)


def sources_by_centre(folder):
    """The images of each class, by a row of pixels that every crop keeps."""
    sources = {}
    for label, subfolder in enumerate(sorted(folder.iterdir())):
        for path in subfolder.iterdir():
            image = np.asarray(Image.open(path))
            sources.setdefault((label, image[SIDE // 2, 8:24].tobytes()), []).append(image)
    return sources


def check(batches, sources) -> None:
    """A pass has every label, and its first images are crops of files of their class."""
    images, labels = (np.concatenate([np.asarray(b[n]) for b in batches]) for n in range(2))
    assert images.shape == (SMALL_FILES, 3, SIDE, SIDE) and images.dtype == np.uint8
    assert np.bincount(labels).tolist() == [SMALL_FILES // 10] * 10
    assert (np.diff(labels) != 0).mean() > 0.8, "the pass is not shuffled"
    pairs = islice(zip(images.transpose(0, 2, 3, 1), labels.tolist(), strict=True), 512)
    mirrors, tops, lefts = zip(*(find_crop(*pair, sources) for pair in pairs), strict=True)
    assert 0.35 < np.mean(mirrors) < 0.65
    assert set(tops) == set(lefts) == set(range(2 * PADDING + 1))


def find_crop(image, label, sources):
    """Whether the image is mirrored, and where it lies in its padded file."""
    for mirror, top, left in np.ndindex(2, 2 * PADDING + 1, 2 * PADDING + 1):
        crop = image[:, ::-1] if mirror else image
        centre = crop[SIDE // 2 + PADDING - top, 8 + PADDING - left : 24 + PADDING - left]
        for source in sources.get((label, centre.tobytes()), ()):
            padded = np.pad(source, [(PADDING, PADDING)] * 2 + [(0, 0)])
            if np.array_equal(padded[top : top + SIDE, left : left + SIDE], crop):
                return mirror, top, left
    raise AssertionError("an image is no crop of any file of its class")
