"""examples/volume_unet.py, judged from the files that it saves."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.examples import EXAMPLES
from support.peers import peer
from support.processes import run_script

nibabel = peer("nibabel")
peer("torch")

# An untrained network, or the best band of intensities, stays below this for both classes.
LEAST_DICE = 0.75


def run(folder: Path, *arguments: object) -> str:
    # On a busy machine, PyTorch's threads spend most of their time waiting for each other.
    return run_script(EXAMPLES / "volume_unet.py", *arguments, cwd=folder, OMP_NUM_THREADS="1")


def saved_and_true(folder: Path, task: Path, names: list[str]) -> list[tuple[np.ndarray, ...]]:
    """The voxels of each prediction and its labels, once they are known to lie in one place."""
    assert sorted(path.name for path in (folder / "predictions").iterdir()) == names
    pairs = []
    for name in names:
        saved, true = (
            nibabel.load(at / name) for at in (folder / "predictions", task / "labelsTr")
        )
        assert saved.shape == true.shape and saved.get_data_dtype() == np.uint8
        np.testing.assert_array_equal(saved.affine, nibabel.load(task / "imagesTr" / name).affine)
        pairs.append((saved.get_fdata(), true.get_fdata()))
    return pairs


def mean_dice(pairs: list[tuple[np.ndarray, ...]], number: int) -> float:
    masks = [(saved == number, true == number) for saved, true in pairs]
    return np.mean([2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in masks])


def test_the_unet_finds_both_classes_in_held_out_scans(tmp_path: Path) -> None:
    printed = run(tmp_path, "--size", 16, "--epochs", 10)
    task, names = tmp_path / "sample-data/ct-scans", [f"scan_{n:02}.nii.gz" for n in (0, 5, 10)]
    pairs = saved_and_true(tmp_path, task, names)
    assert len({true.shape for _, true in pairs}) == 3
    images = [nibabel.load(task / "imagesTr" / name).get_fdata() for name in names]
    stated = re.search(r"mean: nodule (\S+), vessel (\S+)", printed)
    for number in 1, 2:
        reached = mean_dice(pairs, number)
        assert reached > LEAST_DICE
        assert float(stated[number]) == pytest.approx(reached, abs=1e-3)
        for shift in [*np.eye(3, dtype=int), *-np.eye(3, dtype=int)]:
            moved = [(np.roll(saved, shift, (0, 1, 2)), true) for saved, true in pairs]
            assert mean_dice(moved, number) < reached - 0.03
        for low, high in (60, 130), (80, 160), (100, 400), (130, 400), (160, 400):
            bands = [number * ((low < image) & (image < high)) for image in images]
            banded = [(band, true) for band, (_, true) in zip(bands, pairs, strict=True)]
            assert mean_dice(banded, number) < LEAST_DICE


def test_it_takes_a_task_with_channels_and_labels_stored_as_floats(
    tmp_path: Path, rng: np.random.Generator
) -> None:
    task, cases = tmp_path / "Task05_Prostate", []
    for number in range(3):
        # These have fewer slices than a patch, as the real task's do.
        shape, affine = (20 + number, 18, 6), np.diag([-0.6, 0.6, 1.2, 1])
        volumes = {"image": rng.random((*shape, 2), "f4"), "label": rng.integers(3, size=shape)}
        cases.append({key: f"./{key}sTr/prostate_{number}.nii.gz" for key in volumes})
        for key, path in cases[-1].items():
            (task / path).parent.mkdir(parents=True, exist_ok=True)
            nibabel.Nifti1Image(volumes[key].astype("f4"), affine).to_filename(task / path)
    description = {
        "modality": {"0": "T2", "1": "ADC"},
        "labels": {"0": "background", "1": "PZ", "2": "TZ"},
        "training": cases,
    }
    (task / "dataset.json").write_text(json.dumps(description))
    printed = run(tmp_path, task, "--size", 8, "--epochs", 1)
    pairs = saved_and_true(tmp_path, task, ["prostate_0.nii.gz"])
    stated = map(float, re.search(r"prostate_0: PZ (\S+), TZ (\S+)", printed).groups())
    assert list(stated) == pytest.approx([mean_dice(pairs, n) for n in (1, 2)], abs=1e-3)
    assert not (tmp_path / "sample-data").exists()
