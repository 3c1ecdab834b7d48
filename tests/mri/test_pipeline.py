import pickle

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.direct_sum import relative_error
from support.kspace_files import COILS, IMAGE, KSPACE, MAPS, OM, SHAPE, write_hdf5

FACTORS = np.array([1, 2e-6, 3e6, 4], np.float32)[:, None, None]
IMAGES = fl.from_arrays({"image": IMAGE * FACTORS})
SCANS = fl.from_arrays({"kspace": KSPACE * FACTORS, "om": [OM] * 4, "shape": [SHAPE] * 4})


def whole(dataset):
    (batch,) = dataset.batch(len(dataset))
    return batch


def rotated(rng):
    return mri.golden_angle(9, 16, first=rng.integers(1 << 20))


@pytest.mark.parametrize("maps", [None, MAPS, "maps"], ids=["simulated", "given", "column"])
def test_simulated_kspace_is_the_direct_sum(maps):
    images = fl.from_arrays({"image": IMAGE[None, :, :, None], "maps": MAPS[None]})
    example = images.map(mri.Simulate(OM, coils=COILS, maps=maps, maps_to="used"))[0]
    assert set(example) == {"image", "maps", "kspace", "om", "shape", "used"}
    assert relative_error(example["kspace"], KSPACE) < 2e-4
    np.testing.assert_array_equal(example["om"], OM)
    np.testing.assert_array_equal(example["used"], MAPS)
    assert tuple(example["shape"]) == SHAPE


def test_noise_is_relative_to_each_example():
    noisy = whole(IMAGES.map(mri.Simulate(OM, coils=COILS, noise=0.1)))["kspace"]
    for kspace in noisy / FACTORS:
        assert relative_error(kspace, KSPACE) == pytest.approx(0.1, rel=0.05)


def test_draws_change_with_the_epoch_but_not_with_threads_or_batches():
    simulate = mri.Simulate(rotated, coils=2, noise=0.1, seed=3)
    before = IMAGES.map(simulate).batch(4).prefetch(threads=1)
    after = IMAGES.batch(4).map(pickle.loads(pickle.dumps(simulate))).prefetch(threads=3)
    (first,), (second,), (other,) = before, before, after
    np.testing.assert_array_equal(first["kspace"], other["kspace"])
    assert len({om.tobytes() for om in (*first["om"], *second["om"])}) == 8


def test_a_plan_inside_a_pipeline_keeps_to_one_core(monkeypatch):
    seen, forward = [], mri.Sense.forward

    def watched(*arguments):
        with iter(IMAGES) as inner:  # A pass takes its threads by the same rule as a plan.
            seen.append(inner.stats()["threads"])
        return forward(*arguments)

    monkeypatch.setattr(mri.Sense, "forward", watched)
    list(IMAGES.map(mri.Simulate(OM, coils=2)).batch(2).prefetch(threads=2))
    assert seen == [1] * 4


@pytest.mark.parametrize(
    ("method", "options", "limit"),
    [
        ("gridding", {}, 0.05),
        ("gridding", {"coils": 2}, 0.05),
        ("cg", {"maps": MAPS, "magnitude": False}, 0.005),
        ("cg", {"maps": MAPS, "coils": 2}, 0.005),
        ("cg", {}, 0.02),
        ("tv", {"iterations": 30}, 0.03),
    ],
)
def test_reconstructions_give_the_image_at_its_own_scale(method, options, limit):
    batch = whole(SCANS.map(mri.Reconstruct(method, **options)))
    assert list(batch) == ["image"]
    assert batch["image"].dtype == (np.float32 if options.get("magnitude", True) else np.complex64)
    for image in batch["image"] / FACTORS:
        assert relative_error(image, IMAGE) < limit


@pytest.mark.parametrize("options", [{}, {"magnitude": False}], ids=["rss", "maps"])
def test_gridding_is_sharper_only_for_an_undersampled_small_object(options):
    def errors(image, om):
        """In the middle, as a fraction of plain gridding's."""
        nufft = mri.NUFFT(om, image.shape)
        y = nufft.forward(mri.simulate_maps(image.shape, 3) * image)
        transform = mri.Reconstruct(trajectory=om, shape=image.shape, **options)
        found = fl.from_arrays({"kspace": y[None]}).map(transform)[0]["image"]
        plain = mri.gridding(mri.Sense(nufft, mri.estimate_maps(nufft, y)) if options else nufft, y)
        plain = abs(plain) if options else mri.rss(plain)
        found, plain, image = (abs(values[16:48, 16:48]) for values in (found, plain, image))
        return relative_error(found, image) / relative_error(plain, image)

    small = np.pad(mri.phantom((32, 32)), 16)
    lines = np.argwhere(
        np.ones((64, 1)) * np.isin(np.arange(64) % 32, [*range(0, 32, 2), 1, 3, 29, 31])
    )
    assert errors(small, mri.radial(32, 64)) < 0.85
    assert errors(small, mri.radial(104, 128)) == pytest.approx(1, abs=1e-3)
    assert errors(small, (lines - 32) * np.pi / 32) == pytest.approx(1, abs=1e-3)
    assert errors(mri.phantom((64, 64)), mri.radial(32, 64)) == pytest.approx(1, abs=1e-3)


def test_kspace_in_shards_or_hdf5_becomes_pairs(tmp_path):
    stored = IMAGES.map(mri.Simulate(OM, coils=COILS)).select("image", "kspace")
    fl.write_tfrecord(stored, tmp_path / "shards" / "train", workers=0)
    fl.write_hdf5(stored, tmp_path / "train.h5")
    cycles = OM / (2 * np.pi)
    transform = mri.Reconstruct(to="input", trajectory=cycles, units="cycles/pixel", shape=SHAPE)
    for dataset in (fl.read_tfrecord(tmp_path / "shards"), fl.read_hdf5(tmp_path / "train.h5")):
        batch = whole(dataset.map(transform))
        assert set(batch) == {"image", "input"}
        assert relative_error(batch["input"], batch["image"]) < 0.05


def test_lines_of_zeros_on_a_grid_count_as_not_measured():
    grid = mri.fft(MAPS * IMAGE) * 16
    grid[:, ::2] = 0
    dataset = fl.from_arrays({"kspace": grid[None]})
    transform = mri.Reconstruct("cg", trajectory="cartesian", maps=MAPS, iterations=40)
    assert relative_error(dataset.map(transform)[0]["image"], IMAGE) < 1e-3


def test_images_of_different_sizes_are_ragged_unless_cropped(tmp_path):
    write_hdf5(tmp_path / "a.h5", kspace=mri.fft(IMAGE[None]) * 16)
    write_hdf5(tmp_path / "b.h5", kspace=mri.fft(IMAGE[None, 3:12]) * 12)
    scans = fl.read_kspace(tmp_path)
    images = whole(scans.map(mri.Reconstruct()))["image"]
    assert [image.shape for image in images] == [(16, 16), (9, 16)]
    batch = whole(scans.map(mri.Reconstruct(crop=(4, 5), keep=True)))
    assert set(batch) == {"kspace", "om", "shape", "image"}
    assert relative_error(batch["image"], np.stack([IMAGE[6:10, 6:11], IMAGE[5:9, 6:11]])) < 1e-5


def test_a_nan_costs_only_its_example(tmp_path):
    grid = np.ones((3, 4, 4), np.complex64)
    grid[1, 0, 0] = np.nan
    path = write_hdf5(tmp_path / "scan.h5", kspace=grid)
    with pytest.raises(fl.CorruptRecordError, match=r"scan\.h5: image 1: .*NaN"):
        list(fl.read_kspace(path).map(mri.Reconstruct()))
    (batch,) = fl.read_kspace(path, on_error="skip").map(mri.Reconstruct()).batch(3)
    assert batch["image"].shape == (2, 4, 4)


def test_values_that_do_not_fit_are_explained():
    with pytest.raises(fl.FeatureError, match="channels=1"):
        fl.from_arrays({"image": np.ones((1, 8, 8, 3))}).map(mri.Simulate(OM))[0]
    last = fl.from_arrays({"kspace": KSPACE.T[None]})
    with pytest.raises(fl.FeatureError, match="last axis"):
        last.map(mri.Reconstruct(trajectory=OM, shape=SHAPE))[0]
    with pytest.raises(fl.FeatureError, match="crop must fit"):
        SCANS.map(mri.Reconstruct(crop=(17, 4)))[0]
    with pytest.raises(fl.FeatureError, match=r"maps must have shape \(3, 16, 16\)"):
        SCANS.map(mri.Reconstruct(maps=MAPS[:2]))[0]


@pytest.mark.parametrize(
    ("kspace", "shape", "message"),
    [
        (np.ones((3, 6, 8), complex), (8, 6), r"\(coils, 8, 6\), not \(3, 6, 8\)\."),
        (np.ones((6, 8, 3), complex), (6, 8), "last axis"),
        (np.ones((6, 8, 2)), None, "real and imaginary"),
    ],
)
def test_a_grid_in_another_layout_is_not_scrambled(kspace, shape, message):
    transform = mri.Reconstruct(trajectory="cartesian", shape=shape)
    with pytest.raises(fl.FeatureError, match=message):
        fl.from_arrays({"kspace": kspace[None]}).map(transform)[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: mri.Simulate(OM.T),
        lambda: mri.Simulate(OM, coils=0),
        lambda: mri.Simulate(OM, noise=-1),
        lambda: mri.Simulate(OM, units="mm"),
        lambda: mri.Simulate(OM, key="kspace"),
        lambda: mri.Reconstruct("grappa"),
        lambda: mri.Reconstruct(device="cuda"),
        lambda: mri.Reconstruct(eps=0),
        lambda: mri.Reconstruct(trajectory=OM, shape=(8, 8, 8)),
        lambda: mri.Reconstruct(shape=(8, 8), crop=(9, 8)),
        lambda: mri.Reconstruct(trajectory="radial"),
        lambda: mri.Reconstruct(units="cycles/fov"),
    ],
)
def test_wrong_arguments_raise_at_once(make):
    with pytest.raises(ValueError):
        make()
