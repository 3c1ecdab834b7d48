"""Warnings for the points that a step leaves behind, and for all that `Views` does."""

from dataclasses import replace

import numpy as np
import pytest

import feedline as fl
from feedline import augment as aug
from feedline.image import CenterPad, Decode, RandomCrop, RandomScale, Views
from support.images import encode, picture
from support.warned import warnings_of

JPEG = encode(picture(30, 40))
PIXELS = np.array([[10.0, 20], [np.nan, np.nan]])
TURN = {"augment": [aug.Rotate(10)]}


def data(**columns):
    return fl.from_arrays({"image/encoded": [JPEG] * 3, **{k: [v] * 3 for k, v in columns.items()}})


@pytest.mark.parametrize("value", [PIXELS, PIXELS / 40, np.array([[[10, 20, 2], [0, 0, 0]]])])
@pytest.mark.parametrize(
    "options",
    [
        TURN,
        {"pad": CenterPad(50)},
        {"crop": RandomCrop(30, 2)},
        {"mirror": True, "augment": [aug.Invert()]},
    ],
)
def test_points_draw_one_warning_whose_cure_works(options, value):
    decode = Decode(**options)
    (text,) = warnings_of(lambda: list(data(keypoints=value).map(decode)))
    cure = eval(text.partition("points=")[2].partition(" to move")[0], {"fl": fl})
    assert not warnings_of(lambda: list(data(keypoints=value).map(replace(decode, points=cure))))


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"crop": RandomCrop(9), "mirror": True, "resize": 20}, {"keypoints": PIXELS}),
        ({"augment": [aug.Invert()]}, {"keypoints": PIXELS}),
        ({"resize": RandomScale(1, 2)}, {"keypoints": PIXELS / 40}),
        (TURN, {"points": np.array([[1.5, 8, -3]])}),
        (TURN, {"points": 7, "num_keypoints": 17, "checkpoints": PIXELS, "joints": "knee"}),
    ],
)
def test_older_programs_and_other_values_draw_none(options, columns):
    assert not warnings_of(lambda: list(data(**columns).map(Decode(**options))))


@pytest.mark.parametrize(
    "columns", [{"mask": np.ones((30, 40))}, {"boxes": [1, 2, 8, 9]}, {"landmarks": PIXELS}]
)
def test_views_warn_unless_the_column_is_left_out(columns):
    views = Views({"whole": Decode(), "parts": [Decode(crop=RandomCrop(9))] * 2})
    (text,) = warnings_of(lambda: list(data(**columns).map(views)))
    assert repr(*columns) in text and "Views cannot move them" in text
    assert not warnings_of(lambda: list(data(**columns).map(views).select("parts")))
    assert not warnings_of(lambda: list(data(**columns).map(Views({"whole": Decode()}))))


def test_random_colours_do_not_keep_a_later_step_from_moving_the_mask():
    def count(operation):
        steps = data(mask=np.ones((30, 40))).map(Decode(crop=9, augment=[operation]))
        return len(warnings_of(lambda: list(steps.map(fl.image.Process("mask", crop=9)))))

    assert (count(aug.Invert(p=0.5)), count(aug.VerticalFlip(p=0.5))) == (0, 1)
