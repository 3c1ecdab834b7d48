"""Train a small 3-D U-Net on patches, predict held-out scans whole, and report their Dice.

    python examples/volume_unet.py [FOLDER] [--epochs N] [--size N] [--seed N]

FOLDER is a task of the Medical Segmentation Decathlon, such as Task09_Spleen. Without it, small
scans are drawn into sample-data/ct-scans. Every fifth case is held out, and its predicted labels
are saved in predictions/. Real scans need larger patches, such as --size 96, and many more epochs.
On a processor that other jobs are using, set OMP_NUM_THREADS=1.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ct_scans
import numpy as np
import torch
from torch import nn

import feedline as fl
from feedline import volume
from feedline.integrations.torch import to_torch

BOTH = ("image", "label")
SOFT_TISSUE = (-150, 250)  # in Hounsfield units
OUTPUT = Path("predictions")

Columns = dict[str, list[Path]]


def split(folder: Path, cases: list[dict[str, str]]) -> tuple[Columns, Columns]:
    """The files for training and those held out. Cases are split, since patches would leak."""
    held_out = cases[::5]
    training = [case for case in cases if case not in held_out]
    return tuple(
        {key: [folder / case[key] for case in part] for key in BOTH}
        for part in (training, held_out)
    )


def scaled_patches(columns: Columns, size: int, is_ct: bool, **options: Any) -> fl.Dataset:
    """CT has fixed units, so it gets a window. MRI has none, so it gets each scan's z-scores."""
    if is_ct:
        patches = fl.read_patches(columns, size, fill={"image": -1000}, **options)
        return patches.map(volume.Window("image", *SOFT_TISSUE, to=(-1, 1)))
    patches = fl.read_patches(columns, size, statistics="image", **options)
    return patches.map(volume.ZScore("image", nonzero=True))


def augmented(patches: fl.Dataset) -> fl.Dataset:
    return (
        patches.map(volume.Flip(BOTH))
        .map(volume.Rotate90(BOTH, axes=(0, 1)))  # Slices are thick, so turns stay in their plane.
        .map(volume.Gain("image", (0.9, 1.1), p=0.3))
        .map(volume.Gamma("image", (0.8, 1.25), p=0.3))
        .map(volume.Noise("image", (0, 0.1), p=0.3))
        .map(volume.Round("label"))
    )


class UNet(nn.Module):
    """It takes images with any channels last, and gives logits with the classes first."""

    def __init__(self, channels: int, classes: int, widths: tuple[int, ...] = (8, 16, 32)) -> None:
        super().__init__()
        self.down = nn.ModuleList(block(a, b) for a, b in itertools.pairwise((channels, *widths)))
        self.up = nn.ModuleList(block(a + b, b) for a, b in itertools.pairwise(widths[::-1]))
        self.last = nn.Conv3d(widths[0], classes, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](images.reshape(*images.shape[:4], -1).movedim(-1, 1))]
        for layer in self.down[1:]:
            skips.append(layer(nn.functional.max_pool3d(skips[-1], 2)))
        features = skips.pop()
        for layer, skip in zip(self.up, skips[::-1], strict=True):
            larger = nn.functional.interpolate(features, skip.shape[2:])
            features = layer(torch.cat([larger, skip], 1))
        return self.last(features)


def block(before: int, after: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv3d(before, after, 3, padding=1), nn.BatchNorm3d(after), nn.ReLU()),
        *(nn.Conv3d(after, after, 3, padding=1), nn.BatchNorm3d(after), nn.ReLU()),
    )


def loss_of(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus a soft Dice, which keeps the small classes from being ignored."""
    chances = logits.softmax(1)
    truth = torch.zeros_like(chances).scatter_(1, labels[:, None], 1)
    overlap, total = (each.sum((0, 2, 3, 4)) for each in (chances * truth, chances + truth))
    soft_dice = (2 * overlap + 1) / (total + 1)
    return nn.functional.cross_entropy(logits, labels) + 1 - soft_dice[1:].mean()


def train(model: UNet, patches: fl.Dataset, epochs: int, device: str) -> None:
    batches = to_torch(patches.select(*BOTH).batch(4), device=device)
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, epochs * len(batches))
    for epoch in range(epochs):
        batches.set_epoch(epoch)  # Each epoch has other patches.
        losses = []
        for batch in batches:
            loss = loss_of(model(batch["image"]), batch["label"])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")


@torch.no_grad()
def predict(model: UNet, grid: fl.Dataset, device: str) -> Iterator[dict[str, Any]]:
    model.eval()
    for batch in grid.batch(4):
        yield batch | {"logits": model(torch.as_tensor(batch["image"], device=device))}


def dice(predicted: np.ndarray, truth: np.ndarray) -> float:
    """It is NaN for a class that is in neither mask, so that the mean leaves it out."""
    total = predicted.sum() + truth.sum()
    return 2 * (predicted & truth).sum() / total if total else np.nan


def report(saved: list[Path], labels: list[Path], classes: dict[int, str]) -> None:
    cases = fl.read_volumes({"predicted": saved, "label": labels}).map(volume.Round("label", "u1"))
    rows = {
        case["name"]: [dice(case["predicted"] == n, case["label"] == n) for n in classes]
        for case in cases
    }
    rows["mean"] = np.nanmean(list(rows.values()), axis=0)
    print("Dice on the held-out scans:")
    for name, row in rows.items():
        print(f"{name}:", ", ".join(map("{} {:.3f}".format, classes.values(), row)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=24, help="the side of a patch")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    size, seed = options.size, options.seed
    folder = options.folder or ct_scans.make(Path("sample-data/ct-scans"), seed=seed)
    task = json.loads((folder / "dataset.json").read_text())
    training, held_out = split(folder, task["training"])
    classes = {int(number): name for number, name in task["labels"].items() if int(number)}
    is_ct = task["modality"]["0"] == "CT"

    torch.manual_seed(seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = UNet(len(task["modality"]), max(classes) + 1).to(device)
    patches = scaled_patches(
        training, size, is_ct, per_volume=8, foreground="label", share=0.5, seed=seed
    )
    train(model, augmented(patches.shuffle(seed=seed)), options.epochs, device)

    grid = scaled_patches({"image": held_out["image"]}, size, is_ct, stride=size // 2)
    saved = []
    for case in volume.blend(predict(model, grid, device), "logits", channels="first"):
        saved.append(OUTPUT / f"{case['name']}.nii.gz")
        fl.write_nifti(saved[-1], case["logits"].argmax(-1), case["affine"], overwrite=True)
    report(saved, held_out["label"], classes)
    print(f"Saved {len(saved)} scans in {OUTPUT}")


if __name__ == "__main__":
    main()
