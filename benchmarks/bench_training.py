"""Photos to tensors against a PyTorch DataLoader with Pillow, and how long a slow loop waits."""

import statistics
import time
import warnings

import numpy as np
import torch
from PIL import Image

import feedline as fl
from benchmarks.bench_imagenet import REGION_LIMIT, region_decoder
from benchmarks.harness import Options, jpeg_photos, linked_photos, race, report
from feedline._machine import usable_cores
from feedline.integrations.torch import to_torch

BATCH, SIZE, SHORT_SIDE = 32, 224, 256
BATCHES_PER_CORE = 6
CORES = usable_cores()
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
SLOWER = 1.25  # the consumer's step over the loader's
STEPS = 200
WAIT_TARGET = 0.02


class PillowPhotos(torch.utils.data.Dataset):
    """torchvision's Resize and CenterCrop. Only the crop is resized, which is faster."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as file:
            image = file if file.mode == "RGB" else file.convert("RGB")
            sides = np.array(image.size)
            resized = SHORT_SIDE * sides // sides.min()
            corner = np.round((resized - SIZE) / 2)
            box = (*(corner * sides / resized), *((corner + SIZE) * sides / resized))
            return torch.from_numpy(np.array(image.resize((SIZE, SIZE), Image.BILINEAR, box)))


def normalise(pixels):
    """ToTensor and Normalize, for a whole batch in one pass."""
    return torch.addcmul(-MEAN / STD, pixels.permute(0, 3, 1, 2).contiguous(), 1 / (255 * STD))


def pillow_loader(paths, workers):
    """Workers that stay, and send bytes: a quarter as much to copy as floats."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that there are more workers than cores
        loader = torch.utils.data.DataLoader(
            PillowPhotos(paths), BATCH, num_workers=workers, persistent_workers=True
        )
        consume(loader)
    return lambda: map(normalise, loader)


def consume(batches):
    for _ in batches:
        pass


def waits(batches, step_seconds):
    """A loop's seconds in each `next` after its first batch, and its seconds in all. The step
    sleeps, as one does while an accelerator works."""
    iterator, waited = iter(batches), []
    batch = next(iterator)
    began = time.perf_counter()
    while batch is not None:
        time.sleep(step_seconds)
        asked = time.perf_counter()
        batch = next(iterator, None)
        waited.append(time.perf_counter() - asked)
    return waited, time.perf_counter() - began


def run(options: Options) -> None:
    count = BATCH * BATCHES_PER_CORE * CORES
    if not (photos := jpeg_photos(options, count, "Training")):
        return
    paths = linked_photos(options.scratch, photos, count)
    torch.set_num_threads(1)  # its idle threads spin, which would slow the workers
    loaders = {workers: pillow_loader(paths, workers) for workers in (CORES, 2 * CORES)}
    preset = fl.image.preset("torchvision")
    batches = fl.read_images(options.scratch).map(preset).batch(BATCH)
    ours = to_torch(batches)
    for batch, expected in zip(ours, loaders[CORES](), strict=True):
        # Each is within one level of resizing the whole photo and then cropping.
        assert batch["image"].shape == expected.shape
        assert ((batch["image"] - expected).abs() * STD * 255).max() < 2.01

    contenders = {"feedline to_torch": lambda: consume(ours)}
    for workers, loader in loaders.items():
        contenders[f"DataLoader with Pillow, {workers} workers"] = lambda go=loader: consume(go())
    contenders[REGION_LIMIT] = region_decoder([path.read_bytes() for path in paths], preset)
    seconds = race(contenders, options.rounds)
    report(f"Photos to normalised tensors, batch {BATCH}", seconds, len(paths), target=2.0)

    step = SLOWER * seconds["feedline to_torch"] / len(ours)
    waited, elapsed = waits(to_torch(batches.repeat().take(STEPS)), step)
    share = sum(waited) / elapsed
    verdict = "met" if share < WAIT_TARGET else "MISSED"
    print(f"\n{STEPS} steps of {step * 1e3:.0f} ms, each {SLOWER} times as long as the loader's")
    print(f"  the consumer waits {share:.2%} of the time  (target {WAIT_TARGET:.0%}: {verdict})")
    print(f"  median wait {statistics.median(waited) * 1e3:.2f} ms", end="; ")
    print(f"for the second batch, while the queue fills, {waited[0] * 1e3:.0f} ms")
