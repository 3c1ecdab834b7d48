"""`Undersample` and `Reconstruct` beside the `fastmri` package."""

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.kspace_files import write_fastmri
from support.peers import peer

data = peer("fastmri.data")
subsample = peer("fastmri.data.subsample")
transforms = peer("fastmri.data.transforms")

KINDS = ["random", "equispaced", "equispaced_fraction"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("accelerations", "centres"), [([4], [0.08]), ([8], [0.04]), ([3, 4, 8], [0.1, 0.08, 0.04])]
)
def test_fixed_masks_are_those_of_fastmri(kind, accelerations, centres):
    theirs = subsample.create_mask_for_mask_type(kind, centres, accelerations)
    ours = mri.Undersample(accelerations, centres, kind, fixed=True)
    for width in (213, 320, 368, 372, 395, 640):
        for name in (f"file{number}.h5" for number in range(1000000, 1000008)):
            mask, _ = theirs((1, width, 2), seed=tuple(map(ord, name)))
            example = ours({"kspace": np.ones((1, 2, width), np.complex64), "file": name})
            np.testing.assert_array_equal(example["mask"], mask.numpy().ravel())


@pytest.mark.parametrize("kind", KINDS[1:])
def test_evenly_spaced_draws_are_all_those_that_fastmri_makes(kind):
    theirs = subsample.create_mask_for_mask_type(kind, [0.08], [4])
    expected = {(theirs((1, 368, 2), seed=seed)[0] > 0).numpy().tobytes() for seed in range(60)}
    scans = fl.from_arrays({"kspace": np.ones((60, 1, 2, 368), np.complex64)})
    assert {e["mask"].tobytes() for e in scans.map(mri.Undersample(4, 0.08, kind))} == expected


@pytest.mark.parametrize("challenge", ["multicoil", "singlecoil"])
@pytest.mark.parametrize("is_test", [False, True], ids=["validation", "test"])
def test_pairs_are_those_of_the_unet_transform(tmp_path, challenge, is_test):
    sizes = [((48, 28), (24, 24)), ((47, 40), (21, 19)), ((64, 27), (32, 32))]
    for seed, (shape, crop) in enumerate(sizes):
        coils = 2 + seed if challenge == "multicoil" else None
        mask = np.arange(shape[1]) % 3 == 0 if is_test else None
        write_fastmri(tmp_path / f"file{seed}.h5", 2, coils, shape, crop, mask=mask, seed=seed)
    masking = None if is_test else subsample.RandomMaskFunc([0.08], [4])
    theirs = data.SliceDataset(
        tmp_path, challenge, transform=transforms.UnetDataTransform(challenge, masking)
    )
    if is_test:
        scans = fl.read_kspace(tmp_path, columns=("kspace", "mask", "crop"))
    else:
        scans = fl.read_kspace(tmp_path, columns=("kspace", "target", "file"))
        scans = scans.map(mri.Undersample(4, 0.08, fixed=True))
    ours = scans.map(mri.Reconstruct(to="input", crop="header", norm="ortho"))
    assert len(ours) == len(theirs) == 6
    for number, example in enumerate(ours):
        sample = theirs[number]
        for key, expected in [("input", sample.image), ("target", sample.target)][: 2 - is_test]:
            scaled = (example[key] - sample.mean.item()) / (sample.std.item() + 1e-11)
            np.testing.assert_allclose(scaled.clip(-6, 6), expected.numpy(), atol=1e-5)
