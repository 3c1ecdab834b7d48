"""Steps in an order that would give wrong values in silence."""

import numpy as np
import pytest

import feedline as fl
from feedline.transforms import ChannelsFirst, Scale
from feedline.volume import Flip, Gain, Noise, Rotate90, ZScore
from support.volume_files import save_npy, voxels


def columns(tmp_path, shape):
    return {"image": save_npy(tmp_path / "a.npy", voxels(shape))}


@pytest.mark.parametrize("step", [Flip("image", (0, 1)), Rotate90("image")])
@pytest.mark.parametrize("size", [(6, 6, 5), (6, 6)])
def test_the_channels_of_a_patch_are_never_moved(tmp_path, step, size):
    patches = fl.read_patches(columns(tmp_path, (*size, 3)), size).select("image")
    first = patches.map(ChannelsFirst(spatial=len(size)))
    for dataset in first, first.batch(2), first.map(lambda example: example):
        with pytest.raises(fl.FeatureError, match="needs channels last"):
            list(dataset.map(step))


def test_a_tile_is_known_without_its_corner(tmp_path):
    tiles = fl.read_patches(columns(tmp_path, (9, 9, 3)), (6, 6)).select("image")
    with pytest.raises(fl.FeatureError, match="only two spatial axes"):
        list(tiles.map(Flip("image")))


def test_a_whole_volume_with_a_short_first_axis_draws_a_warning(tmp_path):
    volumes = fl.read_volumes(columns(tmp_path, (9, 9, 9, 2))).map(ChannelsFirst(spatial=3))
    with pytest.warns(fl.FeedlineWarning, match="needs channels last"):
        list(volumes.map(Flip("image")))


def test_a_label_with_its_channels_first_is_not_left_behind_in_silence():
    with pytest.warns(fl.FeedlineWarning, match="but not 'label'"):
        Flip("image")({"image": voxels((4, 5, 6)), "label": voxels((1, 4, 5, 6))})


def test_z_scores_do_not_follow_scale(tmp_path):
    volumes = fl.read_volumes(columns(tmp_path, (4, 5, 6)), statistics="image")
    with pytest.raises(ValueError, match="from before Scale"):
        volumes.map(Scale("image", 0.001)).map(ZScore("image"))
    (case,) = volumes.map(ZScore("image")).map(Scale("image", 2))
    assert case["image"].std() == pytest.approx(2, rel=1e-5)


def test_steps_that_are_called_on_one_example_draw_apart():
    image, steps = np.ones((2, 2), "f4"), (Gain("image", 2, p=0.5), Noise("image", 1, p=0.5))
    fired = np.array([[(s(image, index=n) != 1).any() for s in steps] for n in range(200)])
    assert 70 < (fired[:, 0] == fired[:, 1]).sum() < 130
