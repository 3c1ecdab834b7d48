"""Train a small U-Net on fastMRI's files, and report SSIM and NMSE for each validation volume.

    python examples/fastmri_unet.py [TRAIN VALIDATION] [--epochs N]

The two folders, or URLs, hold single-coil or multi-coil files, such as multicoil_train and
multicoil_val. Without them it simulates a few small scans in that format.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
from scipy.ndimage import uniform_filter
from torch import nn

import feedline as fl
from feedline import mri
from feedline.integrations.torch import to_torch

COLUMNS = ("kspace", "target", "max", "crop", "file", "slice")


def write_scans(folder, count, rng, slices=8, coils=4):
    """Heads of several widths, with a readout that is oversampled twice."""
    folder.mkdir()
    for number in range(count):
        width = 48 + 4 * (number % 3)
        head = mri.phantom((4 * slices, 48, width))[rng.choice(2 * slices, slices) + slices]
        images = np.pad(1e-4 * head ** rng.uniform(0.5, 1), [(0, 0), (24, 24), (0, 0)])
        kspace = mri.fft(images[:, None] * mri.simulate_maps((96, width), coils))
        kspace += 5e-7 * rng.standard_normal((*kspace.shape, 2), np.float32).view("c8")[..., 0]
        target = mri.rss(mri.ifft(kspace), axis=1)[:, 24:72]
        with h5py.File(folder / f"file{number}.h5", "w") as file:
            file["kspace"], file["reconstruction_rss"] = kspace, target
            file.attrs["max"] = target.max()
    return folder


def pairs(scans, fixed):
    return (
        scans.map(mri.Undersample(4, center=0.08, kind="random", fixed=fixed))
        .map(mri.Reconstruct(to="input", crop="header", norm="ortho"))
        .map(normalise)
    )


def normalise(example):
    """Scanners' units are arbitrary. The scale comes from the input, as it must at inference."""
    mean, std = example["input"].mean(), example["input"].std() + 1e-11
    scaled = {key: (example[key] - mean) / std for key in ("input", "target")}
    return {**example, **scaled, "mean": mean, "std": std}


def to_size(size):
    """A step that cuts or pads both images around their centre, so that all scans stack."""

    def fit(image):
        lacking = np.maximum(np.subtract(size, image.shape), 0)
        image = np.pad(image, [(n // 2, n - n // 2) for n in lacking], "edge")
        top, left = np.subtract(image.shape, size) // 2
        return image[top : top + size[0], left : left + size[1]]

    return lambda example: {key: fit(example[key]) for key in ("input", "target")}


class UNet(nn.Module):
    """It takes images of any size, and learns what to add to them."""

    def __init__(self, widths=(16, 32, 64)):
        super().__init__()
        self.down = nn.ModuleList(block(a, b) for a, b in itertools.pairwise((1, *widths)))
        self.up = nn.ModuleList(block(a + b, b) for a, b in itertools.pairwise(widths[::-1]))
        self.last = nn.Conv2d(widths[0], 1, 1)

    def forward(self, images):
        skips = [self.down[0](images[:, None])]
        for layer in self.down[1:]:
            skips.append(layer(nn.functional.avg_pool2d(skips[-1], 2)))
        features = skips.pop()
        for layer, skip in zip(self.up, skips[::-1], strict=True):
            larger = nn.functional.interpolate(features, skip.shape[2:])
            features = layer(torch.cat([larger, skip], 1))
        return images + self.last(features)[:, 0]


def block(before, after):
    return nn.Sequential(
        *(nn.Conv2d(before, after, 3, padding=1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(after, after, 3, padding=1), nn.LeakyReLU(0.2)),
    )


def train(model, scans, epochs, device):
    size = scans.select("crop")[0]["crop"]
    batches = to_torch(pairs(scans.shuffle(seed=0), fixed=False).map(to_size(size)).batch(4))
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for epoch in range(epochs):
        batches.set_epoch(epoch)  # Each epoch has another order and other masks.
        losses = []
        for batch in batches:
            output = model(batch["input"].to(device))
            loss = nn.functional.l1_loss(output, batch["target"].to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")


def ssim(volume, target, peak):
    """The mean over slices and 7 x 7 windows, with the file's `max` as the range."""

    def mean(values):
        return uniform_filter(values, (1, 7, 7))[:, 3:-3, 3:-3]

    x, y = volume.astype(float) / peak, target.astype(float) / peak
    product, squares = mean(x) * mean(y), mean(x) ** 2 + mean(y) ** 2
    covariance, variances = (mean(x * y) - product), (mean(x * x + y * y) - squares)
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * covariance * 49 / 48 + 0.03**2) / (variances * 49 / 48 + 0.03**2)
    return np.mean(brightness * structure)


def nmse(volume, target):
    return (np.linalg.norm(volume - target) / np.linalg.norm(target)) ** 2


@torch.no_grad()
def validate(model, scans, device):
    """A file's slices come one after another, at their own size, and share one mask."""
    rows = {}
    for name, slices in itertools.groupby(pairs(scans, fixed=True), lambda each: each["file"]):
        images = []
        for each in slices:
            output = model(torch.tensor(each["input"], device=device)[None])[0].cpu().numpy()
            scaled = np.stack([each["input"], output, each["target"]])
            images.append(scaled * each["std"] + each["mean"])
        *volumes, target = np.stack(images, axis=1)
        rows[name] = [ssim(volume, target, each["max"]) for volume in volumes]
        rows[name] += [nmse(volume, target) for volume in volumes]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print("From zero filling to the network, by volume:")
    for name, row in rows.items():
        print("{}: SSIM {:.3f} to {:.3f}, NMSE {:.4f} to {:.4f}".format(name, *row))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", metavar="TRAIN VALIDATION")
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()
    if len(options.folders) not in (0, 2):
        parser.error("name a folder for training and one for validation")
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, rng = UNet().to(device), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folders = options.folders or [
            write_scans(Path(scratch, "train"), 8, rng),
            write_scans(Path(scratch, "validation"), 3, rng),
        ]
        training, validation = (fl.read_kspace(each, columns=COLUMNS) for each in folders)
        train(model, training, options.epochs, device)
        validate(model, validation, device)


if __name__ == "__main__":
    main()
