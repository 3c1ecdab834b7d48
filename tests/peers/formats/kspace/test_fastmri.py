"""The `fastmri` package reads the files that our tests write, and agrees with `read_kspace`."""

import numpy as np
import pytest

import feedline as fl
from support.direct_sum import relative_error
from support.kspace_files import write_fastmri
from support.peers import peer

data = peer("fastmri.data")
transforms = peer("fastmri.data.transforms")


def write_folder(folder, challenge, masked=False):
    shapes = [(4, (48, 28), (24, 24), (2, 3)), (6, (40, 23), (21, 19), (4, 0))]
    for seed, (coils, shape, crop, padding) in enumerate(shapes):
        mask = np.arange(shape[1]) % 2 == 0 if masked else None
        coils = coils if challenge == "multicoil" else None
        write_fastmri(folder / f"file{seed}.h5", 2, coils, shape, crop, padding, mask, seed)
    return folder


@pytest.mark.parametrize("challenge", ["multicoil", "singlecoil"])
def test_training_files(tmp_path, challenge):
    theirs = data.SliceDataset(write_folder(tmp_path, challenge), challenge)
    columns = "kspace", "target", "max", "crop", "file", "slice", "mask"
    ours, to_images = (
        fl.read_kspace(tmp_path, columns=columns),
        transforms.UnetDataTransform(challenge),
    )
    assert len(ours) == len(theirs) == 4
    for number, example in enumerate(ours):
        kspace, _, target, attributes, name, place = sample = theirs[number]
        np.testing.assert_array_equal(example["kspace"], kspace.reshape(-1, *kspace.shape[-2:]))
        np.testing.assert_array_equal(example["target"], target, strict=True)
        assert (example["file"], example["slice"], example["max"]) == (
            name,
            place,
            attributes["max"],
        )
        measured = range(attributes["padding_left"], attributes["padding_right"])
        assert np.flatnonzero(example["mask"]).tolist() == list(measured)
        assert np.flatnonzero(example["kspace"].any(axis=(0, 1))).tolist() == list(measured)
        made = to_images(*sample)
        assert tuple(example["crop"]) == made.image.shape == attributes["recon_size"][:2]
        # Their own transform of the k-space gives the target that our writer stored.
        assert relative_error(made.image.numpy(), made.target.numpy()) < 1e-5


def test_test_files(tmp_path):
    folder, transform = write_folder(tmp_path, "multicoil", True), transforms.VarNetDataTransform()
    theirs = data.SliceDataset(folder, "multicoil", transform=transform)
    ours = fl.read_kspace(folder, columns=("kspace", "mask", "crop"))
    assert len(ours) == len(theirs) == 4
    for number, example in enumerate(ours):
        sample = theirs[number]
        kspace = sample.masked_kspace.numpy().view(np.complex64)[..., 0]
        np.testing.assert_array_equal(example["kspace"], kspace)
        np.testing.assert_array_equal(example["mask"], sample.mask.numpy().ravel())
        assert tuple(example["crop"]) == sample.crop_size
