"""Draws docs/pictures/benchmarks.svg from results.json."""

import re
from pathlib import Path

from benchmarks import results

PICTURE = Path(__file__).parents[1] / "docs/pictures/benchmarks.svg"

# Each bar's label, its suite, and a pattern for the titles of its races.
BARS = {
    "ImageNet evaluation": ("imagenet", "evaluation"),
    "ImageNet training crop": ("imagenet", "training crop"),
    "CIFAR-size PNGs from a folder": ("small_images", "PNGs"),
    "Photos to PyTorch tensors": ("training", "Photos"),
    "DeiT with Mixup": ("augment", "DeiT"),
    "torchvision's ResNet recipe with Mixup": ("augment", "ResNet"),
    "DINO, ten views": ("augment", "DINO"),
    "Bicubic evaluation": ("augment", "Bicubic"),
    "900-byte records, in order": ("records", "256, in order"),
    "900-byte records, fully shuffled": ("records", "against tf.data in order"),
    "180 x 180 float lists, fully shuffled": ("records", "float lists"),
    "Writing 180 x 180 floats, synced": ("write", "Writing"),
    "900-byte records on Ray": ("ray", "784-byte"),
    "110 kB records on Ray": ("ray", " kB"),
    "Tar shards": ("formats", "Tar"),
    "Parquet": ("formats", "Parquet"),
    "Indexing a shard of 10,000 members": ("formats", "Indexing"),
    "HDF5, contiguous": ("hdf5", "contiguous"),
    "HDF5, deflated": ("hdf5", "after the first epoch"),
    "HDF5, deflated, opening and first epoch": ("hdf5", "its first epoch"),
    "HDF5, deflated, ten times the cache": ("hdf5", "ten times"),
    "Patches of .nii.gz, through our disk cache": ("volumes", "gz, after the first"),
    "Patches of .nii.gz, opening and first epoch": ("volumes", "gz, opening"),
    "Patches of HDF5, through our disk cache": ("volumes", "HDF5, through"),
    "Patches of HDF5, opening and first epoch": ("volumes", "HDF5, opening"),
    "Patches of HDF5, no caches": ("volumes", "HDF5, with no"),
    "NUFFT, 8 coils": ("nufft", "PROPELLER, 8 coils, eps 0.0001"),
    "NUFFT, 1 coil": ("nufft", " 1 coil"),
    "NUFFT, 32 coils": ("nufft", "32 coils"),
    "NUFFT, 8 coils, 64^3, 512,000 radial points": ("nufft", "radial"),
    "NUFFT, planning": ("nufft", "planning"),
    "CG-SENSE, 50 iterations and planning": ("recon", "CG-SENSE"),
    "fastMRI's files to training pairs": ("fastmri", "fastMRI"),
    "ESPIRiT and 50 wavelet iterations": ("espirit", "wavelet"),
}


def ratios() -> dict[str, float]:
    """For each bar, the first of our contenders over the fastest peer of any of its races."""
    saved, found = results.load(), {}
    for label, (suite, pattern) in BARS.items():
        races = [
            race for title, race in saved[suite]["seconds"].items() if re.search(pattern, title)
        ]
        found[label] = min(next(iter(results.ratios(race).values())) for race in races)
    return found


def as_text(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 9.95 else f"{ratio:.1f}x"


def main() -> None:
    import matplotlib.pyplot as plt

    rows = ratios()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(9, 0.8 + 0.27 * len(rows)), layout="constrained")
    colours = ["#2a6f97" if ratio >= 1 else "#b56576" for ratio in rows.values()]
    bars = axes.barh(list(rows), [ratio - 1 for ratio in rows.values()], left=1, color=colours)
    axes.bar_label(bars, [as_text(ratio) for ratio in rows.values()], padding=3)
    axes.set(xscale="log", xlim=(min(1, *rows.values()) / 1.5, 1.5 * max(rows.values())))
    axes.set(xlabel="feedline's speed over the fastest peer's", ylim=(len(rows) - 0.4, -0.6))
    ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20, 50) if tick < axes.get_xlim()[1]]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
