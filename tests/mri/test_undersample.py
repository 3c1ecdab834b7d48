import pickle

import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.direct_sum import noise
from support.kspace_files import KSPACE, OM, SHAPE, write_fastmri

KINDS = ["random", "equispaced", "equispaced_fraction", "poisson"]


def grids(count, shape=(2, 6, 100), dtype=np.complex64):
    values = noise(np.random.default_rng(0), (count, *shape)).astype(dtype)
    return fl.from_arrays({"kspace": values})


def masks(dataset):
    return np.stack([example["mask"] for example in dataset])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("kind", KINDS)
def test_kspace_is_kept_within_the_mask_and_zero_outside(kind, dtype):
    full = grids(3, (2, 5, 20, 50), dtype)
    before = [example["kspace"].copy() for example in full]
    for example, kspace in zip(full.map(mri.Undersample(4, kind=kind)), before, strict=True):
        mask = example["mask"]
        assert mask.dtype == bool and mask.shape == ((20, 50) if kind == "poisson" else (50,))
        assert 0.1 < mask.mean() < 0.45
        np.testing.assert_array_equal(example["kspace"], kspace * mask, strict=True)
    np.testing.assert_array_equal(full[0]["kspace"], before[0])


def test_random_columns_are_equally_likely_and_fill_the_budget():
    shares = masks(grids(400, (1, 1, 100)).map(mri.Undersample(4, center=0.08))).mean(axis=0)
    assert (shares[46:54] == 1).all() and shares.mean() == pytest.approx(0.25, abs=0.006)
    assert np.delete(shares, range(46, 54)) == pytest.approx(17 / 92, abs=0.07)


def test_equispaced_columns_start_at_every_offset():
    found = masks(grids(40).map(mri.Undersample(4, 0, "equispaced")))
    expected = {(np.arange(100) % 4 == offset).tobytes() for offset in range(4)}
    assert {mask.tobytes() for mask in found} == expected


def test_each_example_gets_one_of_several_accelerations_with_its_centre():
    found = masks(grids(40).map(mri.Undersample([4, 10], [0.25, 0.1])))
    assert set(found.sum(axis=1)) == {25, 10}


@pytest.mark.parametrize("acceleration", [2, 6, 12.5])
def test_a_poisson_disc_is_exact_denser_inside_and_without_clumps(acceleration):
    (mask,) = masks(grids(1, (1, 80, 100)).map(mri.Undersample(acceleration, 0.01, "poisson")))
    assert mask.sum() == round(8000 / acceleration) and mask[36:44, 45:55].all()
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, 100), np.linspace(-1, 1, 80)))
    outer = radius > 0.8
    assert mask[(radius > 0.2) & (radius < 0.5)].mean() > 1.3 * mask[outer].mean()
    # Independent points would have a neighbour as often as any cell is sampled.
    neighbours = np.roll(mask, 1, axis=1)[mask & outer].mean()
    assert neighbours < (0.9 if acceleration == 2 else 0.2) * mask[outer].mean()


@pytest.mark.parametrize("kind", KINDS)
def test_draws_change_with_the_epoch_and_seed_but_not_with_threads_or_batches(kind):
    scans, stage = grids(8, (1, 12, 100)), mri.Undersample(8, kind=kind)
    before = scans.map(stage).batch(8).prefetch(threads=1)
    after = scans.batch(8).map(pickle.loads(pickle.dumps(stage))).prefetch(threads=3)
    seeded = scans.map(mri.Undersample(8, kind=kind, seed=1)).batch(8)
    first, second, same, other = map(masks, (before, before, after, seeded))
    np.testing.assert_array_equal(first, same)
    assert (first != second).any() and (first != other).any() and (first != first[0, 0]).any()


def test_a_resumed_pass_draws_the_same_masks():
    def pipeline():
        return grids(6).shuffle().map(mri.Undersample(4)).repeat(2)

    with iter(pipeline()) as first, iter(pipeline()) as second:
        for _ in range(4):
            next(first)
        second.load_state_dict(first.state_dict())
        np.testing.assert_array_equal(masks(first), masks(second))


@pytest.mark.parametrize("kind", ["random", "poisson"])
def test_a_fixed_mask_depends_on_the_files_name_and_the_seed(tmp_path, kind):
    for name in "ab":
        write_fastmri(tmp_path / f"{name}.h5", slices=2)
    scans = fl.read_kspace(tmp_path, columns=("kspace", "file"))
    stage = mri.Undersample(4, kind=kind, fixed=True)
    a, again, b, _, *later = masks(scans.map(stage).repeat(2))
    assert (a == again).all() and (a != b).any()
    np.testing.assert_array_equal(later, [a, a, b, b])
    alone = fl.read_kspace(tmp_path / "b.h5", columns=("kspace", "file")).shuffle()
    np.testing.assert_array_equal(masks(alone.map(stage)), [b, b])
    assert (masks(alone.map(mri.Undersample(4, kind=kind, fixed=True, seed=1))) != b).any()
    with pytest.raises(fl.FeedlineError, match=r"needs the key 'file'(.|\n)*columns="):
        fl.read_kspace(tmp_path).map(stage)


@pytest.mark.parametrize("columns", [None, ("kspace",), ("kspace", "mask")])
def test_each_mask_has_its_examples_width_and_leaves_out_the_padding(tmp_path, columns):
    write_fastmri(tmp_path / "a.h5", 1, coils=2, shape=(48, 28), padding=(2, 3))
    write_fastmri(tmp_path / "b.h5", 1, coils=3, shape=(40, 33), padding=(5, 0))
    (batch,) = fl.read_kspace(tmp_path, columns=columns).map(mri.Undersample(1)).batch(2)
    assert [len(mask) for mask in batch["mask"]] == [28, 33]
    found = [np.flatnonzero(mask).tolist() for mask in batch["mask"]]
    assert found == [list(range(2, 25)), list(range(5, 33))]


@pytest.mark.parametrize("columns", [None, ("kspace",), ("kspace", "mask")])
def test_a_test_file_is_not_undersampled_again(tmp_path, columns):
    path = write_fastmri(tmp_path / "test.h5", mask=np.arange(28) % 2 == 0)
    with pytest.raises(fl.FeatureError, match=r"test\.h5: image 0: .*already undersampled"):
        fl.read_kspace(path, columns=columns).map(mri.Undersample(4))[0]


def test_cells_that_an_earlier_mask_lacks_stay_out():
    earlier = np.ones((3, 6, 100), bool)
    earlier[0, 1, 50] = False
    example = {"kspace": grids(1, (2, 3, 6, 100))[0]["kspace"], "mask": earlier}
    with pytest.raises(fl.FeatureError, match="no mask of k-space"):  # It may be a segmentation.
        mri.Undersample(2)(example)
    example["kspace"] *= earlier
    made = mri.Undersample(2)(example)
    assert made["mask"][..., 50].sum() == 17
    np.testing.assert_array_equal(made["kspace"], example["kspace"] * made["mask"])


def test_cartesian_readouts_in_any_order_get_the_grids_mask():
    grid = grids(1, (2, 6, 40))[0]["kspace"]
    order = np.random.default_rng(0).permutation(240)
    om = (np.argwhere(np.ones((6, 40))) - (3, 20)) * 2 * np.pi / (6, 40)
    listed = {"kspace": grid.reshape(2, -1)[:, order], "om": om[order], "shape": np.array([6, 40])}
    made, expected = (mri.Undersample(4)(given, index=0) for given in (listed, {"kspace": grid}))
    np.testing.assert_array_equal(made["mask"], expected["mask"])
    np.testing.assert_array_equal(made["kspace"], expected["kspace"].reshape(2, -1)[:, order])


@pytest.mark.parametrize("kind", KINDS)
def test_a_centre_that_is_the_whole_budget_is_all_that_is_kept(kind):
    expected = np.zeros((8, 100), bool)
    expected[(slice(2, 6), slice(25, 75)) if kind == "poisson" else (..., slice(38, 63))] = True
    assert (
        masks(grids(3, (1, 8, 100)).map(mri.Undersample(4, 0.25, kind)))[:, None] == expected
    ).all()
    with pytest.raises(ValueError, match=r"center=0\.26 is more than the 0\.25"):
        mri.Undersample(4, 0.26, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_any_width_and_an_empty_slice_are_taken(kind):
    for width in range(1, 14):
        empty = {"kspace": np.zeros((1, 3, width), np.complex64)}
        assert mri.Undersample(1, 0.1, kind)(empty)["mask"].all()
        made = mri.Undersample(3, 0.3, kind)(empty, index=width)
        assert made["mask"].shape[-1] == width and not made["kspace"].any()


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ({"kspace": KSPACE, "om": OM, "shape": np.array(SHAPE)}, "not Cartesian"),
        ({"kspace": KSPACE}, "not a grid"),
        ({"kspace": np.ones((2, 8, 8, 2))}, "real and imaginary"),
        ({"kspace": np.ones((2, 8, 8), complex), "mask": np.full((8, 8), 3)}, "overwritten"),
    ],
)
def test_other_data_is_explained(example, message):
    with pytest.raises(fl.FeatureError, match=message):
        mri.Undersample(4)(example)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.25,), "at least 1"),
        (([],), "empty"),
        ((float("nan"),), "acceleration"),
        ((4, 24), "a fraction, not a number of lines"),
        ((4, -0.1), "center"),
        (([4, 8], [0.08, 0.04, 0.02]), "one for each"),
        ((2.5, 0.08, "equispaced"), "equispaced_fraction"),
        ((4, 0.08, "radial"), "poisson"),
    ],
)
def test_wrong_arguments_raise_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        mri.Undersample(*arguments)


@pytest.mark.parametrize("keep", ["cache", "arrays", "map"])
def test_kspace_that_is_kept_elsewhere_is_not_masked_in_place(tmp_path, keep):
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5"), columns=["kspace"])
    (whole,) = scans.batch(3)
    kept = {
        "cache": scans.cache(),
        "arrays": fl.from_arrays({"kspace": whole["kspace"].copy()}),
        "map": scans.map(lambda _, first=scans[0]: first),
    }[keep]
    (before,), (direct,) = kept.batch(3), scans.map(mri.Undersample(2)).batch(3)
    before = before["kspace"].copy()
    (masked,), (after,) = kept.map(mri.Undersample(2)).batch(3), kept.batch(3)
    np.testing.assert_array_equal(after["kspace"], before)
    np.testing.assert_array_equal(masked["mask"], direct["mask"])
    np.testing.assert_array_equal(direct["kspace"], whole["kspace"] * direct["mask"][:, None, None])


@pytest.mark.parametrize("kind", ["random", "poisson"])
@pytest.mark.parametrize(
    "options",
    [{}, {"keep": True}, {"norm": "backward"}, {"shape": (48, 28)}, {"method": "cg"}, {"coils": 2}],
)
def test_it_makes_no_difference_that_reconstruct_follows_at_once(tmp_path, kind, options):
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5"))
    steps = mri.Undersample(2, 0.4, kind), mri.Reconstruct(**{"norm": "ortho", **options})
    masked = scans.map(steps[0])
    direct, apart = masked.map(steps[1])[1], masked.map(dict).map(steps[1])[1]
    np.testing.assert_equal(direct, apart)
    np.testing.assert_array_equal(masked[1]["kspace"], scans[1]["kspace"] * direct["mask"])
