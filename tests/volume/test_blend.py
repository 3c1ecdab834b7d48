import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import feedline as fl
from feedline.volume import Flip, blend


@pytest.fixture
def make_grid(tmp_path, rng, cache):
    def make(*shapes, size=(4, 6, 5), stride=3):
        volumes = [rng.normal(0, 100, shape).astype(np.float32) for shape in shapes]
        for number, volume in enumerate(volumes):
            np.save(tmp_path / f"{number}.npy", volume)
        return volumes, fl.read_patches({"image": str(tmp_path / "*.npy")}, size, stride=stride)

    return make


def predicted(batches, network=lambda image: image):
    return (batch | {"out": network(batch["image"])} for batch in batches)


@pytest.mark.parametrize("weights", ["gaussian", "uniform"])
@pytest.mark.parametrize("channels", [(), (2,)])
@pytest.mark.parametrize("batch", [None, 5])
def test_a_volumes_own_patches_give_it_back_exactly(make_grid, weights, channels, batch):
    shapes = (9, 11, 7), (1, 13, 2), (4, 6, 5)
    volumes, grid = make_grid(*[(*shape, *channels) for shape in shapes])
    cases = list(blend(predicted(grid.batch(batch) if batch else grid), "out", weights=weights))
    assert [case["name"] for case in cases] == ["0", "1", "2"]
    for case, volume in zip(cases, volumes, strict=True):
        assert case.keys() == {"name", "affine", "out"}
        assert_array_equal(case["out"], volume, strict=True)
        assert_array_equal(case["affine"], np.eye(4), strict=True)


def test_tiles_with_channels_first(make_grid):
    (volume,), grid = make_grid((9, 11), size=(4, 6))
    batches = predicted(grid.batch(4), lambda image: np.stack([image, -image], axis=1))
    (case,) = blend(batches, "out", channels="first")
    assert_array_equal(case["out"], np.stack([volume, -volume], axis=-1))


def test_overlaps_are_averaged_and_infinities_survive():
    case = {"name": "a", "shape": np.array([2, 3]), "affine": np.eye(4)}
    case["grid"] = np.array([[2, 2], [1, 2]])
    patches = [
        case | {"corner": np.array([0, 0]), "out": np.array([[1, 2], [0, -np.inf]])},
        case | {"corner": np.array([0, 1]), "out": np.array([[5, 7], [-np.inf, 0]])},
    ]
    (made,) = blend(patches, "out", weights="uniform")
    assert_allclose(made["out"], [[1, 3.5, 7], [0, -np.inf, 0]])


def test_padding_rows_are_passed_over(make_grid):
    (volume,), grid = make_grid((9, 11, 7))

    def padded(batch):
        rows = np.resize(np.arange(len(batch["name"])), 7)
        valid = np.arange(7) < len(batch["name"])
        return {key: column[rows] for key, column in batch.items()} | {"valid": valid}

    (case,) = blend(predicted(map(padded, grid.batch(5))), "out")
    assert_array_equal(case["out"], volume)


def test_a_case_is_let_go_before_the_next_is_made(make_grid):
    _, grid = make_grid((9, 11, 7), (9, 11, 7))
    held, watched = [], []

    def network(image):
        held.extend(volume() is not None for volume in watched)
        return image

    cases = blend(predicted(grid, network), "out")
    watched.append(weakref.ref(next(cases)["out"]))
    next(cases)
    assert held and not any(held)


@pytest.mark.parametrize(
    ("arrange", "message"),
    [
        (lambda grid: grid.shuffle(seed=0), "of its 18 patches"),
        (lambda grid: grid.shard(0, 2), "'0' has 9 of its 18 patches"),
        (lambda grid: grid.batch(5, drop_remainder=True), "'1' has 17 of its 18 patches"),
        (lambda grid: grid.repeat(2), "'0' comes back after another"),
        (lambda grid: grid.take(18).repeat(2), "'0' comes back, with a patch at"),
        (lambda grid: grid.map(Flip("image")), "Flip and Rotate90 drop"),
        (lambda grid: grid.select("image", "name", "corner"), "Pass stride="),
    ],
)
def test_a_disturbed_grid_is_refused(make_grid, arrange, message):
    _, grid = make_grid((9, 11, 7), (9, 11, 7))
    with pytest.raises(fl.FeatureError, match=message):
        list(blend(predicted(arrange(grid)), "out"))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda image: image[:, None], 'pass channels="first"'),
        (lambda image: image[:, 1:], "does not fit"),
        (lambda image: image[..., None, None], "does not fit"),
        (lambda image: image.sum(axis=(1, 2, 3)), "does not fit"),
        (lambda image: image[:1], "has 1 rows, but its batch has 4"),
        (lambda image: image.sum(), "a single value"),
        (lambda image: image * 1j, "not real numbers"),
        (lambda image: np.stack([image] * len(image), axis=-1), "different shapes"),
    ],
)
def test_a_prediction_must_fit(make_grid, network, message):
    _, grid = make_grid((9, 11, 7))
    with pytest.raises(fl.FeatureError, match=message):
        list(blend(predicted(grid.batch(4), network), "out"))


def test_missing_patches_are_noticed_where_the_others_cover_the_volume(make_grid):
    _, grid = make_grid((8, 8, 8), size=(4, 4, 4), stride=2)
    with pytest.raises(fl.FeatureError, match="14 of its 27 patches"):
        list(blend(predicted(grid.shard(0, 2, even=None)), "out"))


def test_ranks_take_whole_cases_by_name(make_grid):
    volumes, grid = make_grid((9, 11, 7), (5, 6, 7), (4, 6, 5))
    names = np.array(grid.column("name").tolist())
    for rank in range(2):
        mine = grid.subset(np.isin(names, np.unique(names)[rank::2]))
        cases = blend(predicted(mine.batch(4)), "out")
        for case, volume in zip(cases, volumes[rank::2], strict=True):
            assert_array_equal(case["out"], volume)


def test_too_large_a_prediction_is_found_without_the_image(make_grid):
    _, grid = make_grid((9, 11, 7))
    with pytest.raises(fl.FeatureError, match="does not fit"):
        list(blend((patch | {"image": np.ones((5, 6, 5))} for patch in grid), "image"))


def test_wrong_arguments_raise_at_the_call():
    with pytest.raises(TypeError, match="iterable of dicts"):
        blend({"out": 1}, "out")
    with pytest.raises(ValueError, match="a column of the grid"):
        blend([], "name")
    with pytest.raises(ValueError, match="weights must be one of"):
        blend([], "out", weights="constant")
    with pytest.raises(ValueError, match="channels must be one of"):
        blend([], "out", channels=1)
