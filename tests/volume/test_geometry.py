from collections import Counter
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import feedline as fl
from feedline.volume import Flip, Rotate90

BOTH = "image", "label"


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=np.int16).reshape(shape)


def copies(count, **values):
    return fl.from_arrays({key: np.stack([value] * count) for key, value in values.items()})


def shares(step, label, count=1200):
    """How often each result comes. The image has channels, and must stay with its label."""
    image = np.stack([label, -label], axis=-1).astype(np.float32)
    (batch,) = copies(count, image=image, label=label).map(step).batch(count)
    assert_array_equal(batch["image"], np.stack([batch["label"], -batch["label"]], axis=-1))
    assert (batch["image"].dtype, batch["label"].dtype) == (np.float32, np.int16)
    return {one: n / count for one, n in Counter(map(np.ndarray.tobytes, batch["label"])).items()}


@pytest.mark.parametrize(
    ("shape", "axes"), [((2, 3, 4), (0, 1, 2)), ((2, 3, 4), (2,)), ((2, 3), (0, 1))]
)
def test_each_axis_is_flipped_by_its_own_draw(shape, axes):
    label, expected = numbered(*shape), {}
    for chosen in product([False, True], repeat=len(axes)):
        flipped = np.flip(label, [axis for axis, on in zip(axes, chosen, strict=True) if on])
        expected[flipped.tobytes()] = np.prod(np.where(chosen, 0.3, 0.7))
    assert shares(Flip(BOTH, axes, 0.3), label) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (0, 2), (2, 1)])
@pytest.mark.parametrize("turns", [-1, 0, 1, 2, 3])
def test_an_exact_turn_is_numpys_whatever_the_shape(axes, turns):
    image = numbered(2, 3, 4, 5)
    (batch,) = copies(2, image=image).map(Rotate90("image", axes, turns)).batch(2)
    assert_array_equal(batch["image"], [np.rot90(image, turns, axes)] * 2, strict=True)


def test_planes_and_turns_are_drawn_evenly():
    label = numbered(3, 3, 3)
    planes = (0, 1), (0, 2), (1, 2)
    expected = {np.rot90(label, n, plane).tobytes(): 0.1 for n in (1, 2, 3) for plane in planes}
    expected[label.tobytes()] = 0.1
    step = Rotate90(BOTH, (0, 1, 2), (1, 3), 0.9)
    assert shares(step, label) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("shape", [(3, 3), (3, 3, 2)])
def test_the_default_gives_four_directions_in_the_first_plane(shape):
    label = numbered(*shape)
    expected = {np.rot90(label, n).tobytes(): 0.25 for n in range(4)}
    assert shares(Rotate90(BOTH), label) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (Rotate90("image", (0, 1, 2), 1), r"Pass axes=\(1, 2\), whose sides are equal"),
        (Rotate90("image"), "Pass turns=2"),
        (Rotate90("image", turns=1, p=1e-9), "Pass turns=2"),
    ],
)
def test_turns_that_would_not_stack_are_refused_whatever_is_drawn(step, remedy):
    with pytest.raises(fl.FeatureError, match=remedy):
        copies(1, image=numbered(2, 3, 3)).map(step)[0]


def test_half_turns_suit_any_patch():
    assert len(shares(Rotate90(BOTH, (0, 1, 2), 2, 0.5), numbered(2, 3, 4), 50)) == 4


def test_whole_volumes_and_single_examples_may_change_shape():
    step, image = Rotate90("image", (0, 1, 2)), numbered(2, 3, 4)
    (batch,) = fl.from_arrays({"image": fl.Ragged([image] * 40)}).map(step).batch(40)
    assert {one.shape for one in batch["image"]} == {(2, 3, 4), (3, 2, 4), (4, 3, 2), (2, 4, 3)}
    for index, turned in enumerate(batch["image"]):
        assert_array_equal(step(image, index=index), turned)


@pytest.mark.parametrize(
    "arrange",
    [lambda ds: ds, lambda ds: ds.map(dict), lambda ds: ds.batch(2).map(dict)],
    ids=["columns", "examples", "batches"],
)
def test_a_label_that_is_left_behind_gets_a_warning(arrange):
    patches = arrange(copies(4, image=numbered(2, 3, 4, 2), label=numbered(2, 3, 4)))
    with pytest.warns(fl.FeedlineWarning, match="Flip moves 'image' but not 'label'"):
        list(patches.map(Flip("image")))


def test_other_columns_get_no_warning():
    tile = numbered(4, 4)
    others = {"affine": np.eye(4), "image/statistics": np.eye(4), "boxes": numbered(3, 4)}
    list(copies(2, image=tile, **others).map(Rotate90("image")))
    list(copies(2, image=tile, label=tile).map(Rotate90("image")).select("image"))


def test_the_channels_of_tiles_are_never_flipped():
    tiles = copies(2, image=numbered(4, 4, 3), corner=np.zeros(2, int)).map(Flip("image"))
    for pipeline in tiles, tiles.select("image"):
        with pytest.raises(fl.FeatureError, match=r"Pass axes=\(0, 1\)"):
            list(pipeline)
    with pytest.raises(fl.FeatureError, match=r"no axis 2; pass axes=\(0, 1\)"):
        Flip("image")(numbered(4, 4))


def test_keys_must_share_their_spatial_axes():
    with pytest.raises(fl.FeatureError, match="channels last"):
        Flip(BOTH)({"image": numbered(2, 4, 4, 4), "label": numbered(4, 4, 4)})


def test_a_moved_patch_keeps_its_corner_but_not_its_grid():
    example = {"image": numbered(2, 2, 2), "shape": np.full(3, 9), "affine": np.eye(4)}
    assert Flip("image")(example | {"corner": np.zeros(3, int)}).keys() == {"image", "corner"}
    assert Flip("image")(example).keys() == {"image", "shape"}
