"""From raw k-space to batches of training pairs: an undersampled image and a fully sampled one.

    python examples/kspace_batches.py [FILES] [--trajectory FILE] [--units UNITS]

Without files it simulates a small scan in fastMRI's format. To close the loop it fits the
simplest of models, one 5 x 5 filter, by least squares.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import feedline as fl
from feedline import mri


def write_scan(path, slices=16, size=64, coils=4):
    volume = mri.phantom((2 * slices, size, size))[slices // 2 :][:slices]
    with h5py.File(path, "w") as file:
        file["kspace"] = mri.fft(volume[:, None] * mri.simulate_maps((size, size), coils))


def undersample(example, rng):
    """Keep the centre of k-space and a random third of the rest: anew in each epoch."""
    om = example["om"]
    kept = (np.linalg.norm(om, axis=1) < 0.4) | (rng.random(len(om)) < 1 / 3)
    kspace = example["kspace"].reshape(-1, len(om))
    return {**example, "kspace": kspace * kept}


def normalise(batch):
    """Scanners' units are arbitrary. The scale comes from the input, as it must at inference."""
    peak = batch["input"].max(axis=(1, 2), keepdims=True)
    return {"input": batch["input"] / peak, "target": batch["target"] / peak}


def training_pairs(scans, batch_size):
    return (
        scans.shuffle(seed=0)
        .map(mri.Reconstruct(to="target", keep=True))
        .map(undersample)
        .map(mri.Reconstruct(to="input"))
        .batch(batch_size)
        .map(normalise)
    )


def train(pairs, epochs):
    gram, moments = np.zeros((25, 25)), np.zeros(25)
    weights = np.eye(25)[12]  # the filter that changes nothing
    for epoch in range(epochs):
        losses = []
        for batch in pairs:
            patches = sliding_window_view(batch["input"], (5, 5), axis=(1, 2)).reshape(-1, 25)
            targets = batch["target"][:, 2:-2, 2:-2].ravel()
            losses.append(np.mean((patches @ weights - targets) ** 2))
            gram += patches.T @ patches
            moments += patches.T @ targets
        weights = np.linalg.lstsq(gram, moments)[0]
        print(f"epoch {epoch}: {len(losses)} batches, loss {np.mean(losses):.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="2-D scans of one size, as read_kspace takes")
    parser.add_argument("--trajectory")
    parser.add_argument("--units")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.files:
            options.files = [Path(folder, "scan.h5")]
            write_scan(options.files[0])
        scans = fl.read_kspace(options.files, options.trajectory, options.units)
        pairs = training_pairs(scans, batch_size=4)
        for key, values in next(iter(pairs)).items():
            print(f"{key}: {values.dtype} {values.shape}")
        train(pairs, epochs=3)


if __name__ == "__main__":
    main()
