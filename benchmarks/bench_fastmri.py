"""fastMRI's files to masked, cropped and normalised pairs, beside the `fastmri` package."""

import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import feedline as fl
from benchmarks.harness import Options, race, report
from feedline import mri

FILES, SLICES, COILS, SHAPE, CROP, PADDING = 4, 16, 15, (640, 368), (320, 320), 18
BATCH = 4
HEADER = f"""<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>
<encodedSpace><matrixSize><x>{SHAPE[0]}</x><y>{SHAPE[1]}</y><z>1</z></matrixSize></encodedSpace>
<reconSpace><matrixSize><x>{CROP[0]}</x><y>{CROP[1]}</y><z>1</z></matrixSize></reconSpace>
<encodingLimits><kspace_encoding_step_1><minimum>0</minimum>
<maximum>{SHAPE[1] - 2 * PADDING - 1}</maximum><center>{SHAPE[1] // 2 - PADDING}</center>
</kspace_encoding_step_1></encodingLimits><trajectory>cartesian</trajectory>
</encoding></ismrmrdHeader>"""


def write_files(folder: Path) -> None:
    """One noisy slice at several strengths, in the layout and sizes of the knee scans."""
    image = np.pad(mri.phantom(CROP), [(n // 2, n // 2) for n in np.subtract(SHAPE, CROP)])
    noise = np.random.default_rng(0).standard_normal((COILS, *SHAPE, 2), np.float32)
    kspace = mri.fft(1e-4 * image * mri.simulate_maps(SHAPE, COILS))
    kspace += 1e-6 * noise.view(np.complex64)[..., 0]
    kspace[..., :PADDING] = kspace[..., -PADDING:] = 0
    top, left = np.subtract(SHAPE, CROP) // 2
    target = mri.rss(mri.ifft(kspace))[top:-top, left:-left]
    strengths = np.linspace(0.5, 1, SLICES, dtype=np.float32)
    for number in range(FILES):
        with h5py.File(folder / f"file{number}.h5", "w") as file:
            file["ismrmrd_header"] = HEADER.encode()
            file["reconstruction_rss"] = strengths[:, None, None] * target
            file.attrs["max"] = target.max()
            stored = file.create_dataset("kspace", (SLICES, *kspace.shape), np.complex64)
            for place, strength in enumerate(strengths):
                stored[place] = strength * kspace


def normalise(example: dict[str, Any]) -> dict[str, Any]:
    """What `UnetDataTransform` does after its crop."""
    mean, deviation = example["input"].mean(), example["input"].std(ddof=1) + 1e-11
    scaled = {key: ((example[key] - mean) / deviation).clip(-6, 6) for key in ("input", "target")}
    return {**example, **scaled, "mean": mean, "std": deviation}


def pairs(scans: fl.Dataset, fixed: bool = False) -> fl.Dataset:
    return (
        scans.map(mri.Undersample(4, center=0.08, kind="random", fixed=fixed))
        .map(mri.Reconstruct(to="input", crop="header", norm="ortho"))
        .map(normalise)
    )


def run(options: Options) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import torch
        from fastmri.data import SliceDataset
        from fastmri.data.subsample import RandomMaskFunc
        from fastmri.data.transforms import UnetDataTransform

    def slices(fixed: bool) -> Any:
        transform = UnetDataTransform("multicoil", RandomMaskFunc([0.08], [4]), use_seed=fixed)
        return SliceDataset(options.scratch, "multicoil", transform)

    write_files(options.scratch)
    columns = "kspace", "target", "max", "crop", "file", "slice"
    scans = fl.read_kspace(options.scratch, columns=columns)
    ours = pairs(scans.shuffle()).batch(BATCH)
    theirs = torch.utils.data.DataLoader(
        slices(fixed=False), BATCH, shuffle=True, num_workers=2, persistent_workers=True
    )
    seconds = race(
        {
            "feedline": lambda: sum(1 for _ in ours),
            "fastmri SliceDataset, two workers": lambda: sum(1 for _ in theirs),
            "limit: reading alone": lambda: sum(1 for _ in scans.shuffle()),
        },
        options.rounds,
    )

    # With one mask for each file, both sides draw the same ones. This comes last, since PyTorch's
    # threads would otherwise run before its workers are forked.
    for number in range(0, len(scans), SLICES + 1):
        example, sample = pairs(scans, fixed=True)[number], slices(fixed=True)[number]
        np.testing.assert_allclose(example["input"], sample.image, atol=1e-4)
        np.testing.assert_allclose(example["target"], sample.target, atol=1e-4)
    title = f"fastMRI slices of {COILS} coils and {SHAPE[0]} x {SHAPE[1]}, to a U-Net's pairs"
    report(title, seconds, len(scans), target=6)
