"""Small CT scans with labels, in the Medical Segmentation Decathlon's layout.

A body holds a few balls and a few rods of the same density, so only their shape tells them apart.
"""

import json
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import feedline as fl

CLASSES = ("background", "nodule", "vessel")


def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image in Hounsfield units and its labels, of a random shape."""
    shape = rng.integers((44, 44, 28), (60, 60, 40))
    places = np.moveaxis(np.indices(shape), 0, -1) - shape / 2
    label = np.zeros(shape, np.uint8)
    for _ in range(4):
        offsets = places - rng.uniform(-0.3, 0.3, 3) * shape
        direction = Rotation.random(None, rng).apply((1, 0, 0))
        label[np.linalg.norm(np.cross(offsets, direction), axis=-1) < rng.uniform(1.5, 2.2)] = 2
    for _ in range(4):
        offsets = places - rng.uniform(-0.28, 0.28, 3) * shape
        label[np.linalg.norm(offsets, axis=-1) < rng.uniform(4, 6)] = 1
    body = np.linalg.norm(places[..., :2] / shape[:2], axis=-1) < 0.48
    label *= body
    tissue = gaussian_filter(np.where(label, rng.uniform(140, 200), 30), 0.5)
    image = np.where(body, tissue, -1000) + rng.normal(0, 25, shape)
    return image.astype(np.int16), label


def draw_affine(rng: np.random.Generator) -> np.ndarray:
    """A slightly tilted scan with thick slices and a mirrored first axis."""
    affine = np.eye(4)
    tilt = Rotation.from_rotvec(rng.uniform(-0.1, 0.1, 3)).as_matrix()
    affine[:3, :3] = tilt * (-0.8, 0.8, 1.5) * rng.uniform(0.95, 1.05)
    affine[:3, 3] = rng.uniform(-100, 100, 3)
    return affine


def make(folder: Path, count: int = 15, seed: int = 0) -> Path:
    """Write imagesTr, labelsTr and dataset.json into `folder`, and return it."""
    rng, cases = np.random.default_rng(seed), []
    for number in range(count):
        case = {key: f"./{key}sTr/scan_{number:02}.nii.gz" for key in ("image", "label")}
        affine = draw_affine(rng)
        for path, volume in zip(case.values(), draw(rng), strict=True):
            fl.write_nifti(folder / path, volume, affine, overwrite=True)
        cases.append(case)
    description = {
        "name": "Nodules and vessels",
        "tensorImageSize": "3D",
        "modality": {"0": "CT"},
        "labels": dict(enumerate(CLASSES)),
        "numTraining": count,
        "numTest": 0,
        "training": cases,
        "test": [],
    }
    (folder / "dataset.json").write_text(json.dumps(description, indent=2))
    return folder
