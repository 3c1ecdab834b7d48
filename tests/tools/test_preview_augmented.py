"""`fl.preview` of views, points and mixed batches, judged by the pixels of its sheet."""

import numpy as np
import pytest

import feedline as fl
from feedline import augment as aug
from feedline.image import Decode, Normalize, Points, Process, Views
from support.sheets import SIDE, cells, enlarged
from support.small_datasets import encoded, noise

PHOTOS = np.stack([noise(n, (16, 16)) for n in range(4)])
NAMES = ["ant", "bee", "cat", "a very long name indeed"]
UNUSUAL = Normalize((20, 90, 200), (30, 70, 11), bgr=True)
FORMS = {
    "examples": lambda data: data,
    "batches": lambda data: data.batch(3),
    "a stream": lambda data: data.filter(bool).batch(3),
    "a join": lambda data: fl.concat([data.take(2), data.skip(2)]),
}


def stored():
    columns = {"image/class/label": np.arange(4) + 5, "image/class/text": NAMES}
    return fl.from_arrays({"image/encoded": list(map(encoded, PHOTOS)), **columns})


@pytest.mark.parametrize("form", FORMS)
def test_each_view_is_shown_without_its_own_normalisation(form):
    inverted = Decode(crop=16, augment=[aug.Invert()], normalize=UNUSUAL, layout="CHW")
    pair = [Decode(crop=16, normalize="tf", layout="CHW"), inverted]
    views = Views({"pair": pair, "small": Decode(crop=8)})
    shown = fl.preview(FORMS[form](stored().map(views)), 3)
    assert shown.captions[3:6] == ["1 pair[0]: bee", "1 pair[1]: bee", "1 small: bee"]
    expected = [view for photo in PHOTOS[:3] for view in (photo, 255 - photo, photo[4:12, 4:12])]
    np.testing.assert_array_equal(cells(shown), list(map(enlarged, expected)))


def test_columns_of_views_are_not_taken_for_a_batch():
    views = Views({"a": [Decode(crop=16)] * 2, "b": [Decode(crop=8)] * 2})
    data = stored().select("image/encoded").map(views)
    assert fl.preview(data, 1).captions == ["0 a[0]", "0 a[1]", "0 b[0]", "0 b[1]"]
    assert fl.preview(data.select("b"), 1).captions == ["0 b[0]", "0 b[1]"]


@pytest.mark.parametrize("normalize", ["torch", "tf", UNUSUAL])
@pytest.mark.parametrize("then", [None, lambda example: (example["image"], 1)])
def test_erasing_with_noise_does_not_change_the_other_colours(normalize, then):
    erase = aug.RandomErasing(area=0.2, fill="noise")
    data = stored().map(Decode(augment=[erase], normalize=normalize))
    for cell, photo in zip(
        cells(fl.preview(data.map(then) if then else data)), PHOTOS, strict=True
    ):
        assert 0.7 < (cell == enlarged(photo)).all(axis=-1).mean() < 0.9


@pytest.mark.parametrize("view", [False, True])
@pytest.mark.parametrize(
    ("arguments", "level"),
    [
        ({"augment": [aug.Brightness(0.05)]}, 10),
        ({"augment": [aug.Brightness(0.05)], "normalize": None, "dtype": "float32"}, 10),
        ({"augment": [aug.RandomErasing(area=0.3, fill="noise")], "normalize": "unit"}, 200),
        ({"pad": 20, "fill": -9}, 200),
    ],
)
def test_a_decodes_normalisation_is_undone_whatever_the_range_of_the_values(arguments, level, view):
    decode = Decode(**{"normalize": "torch", **arguments})
    grey = {"image/encoded": [encoded(np.full((16, 16, 3), 200, np.uint8))] * 2, "label": [0, 1]}
    data = fl.from_arrays(grey).map(Views({"image": decode}) if view else decode).batch(2)
    data = data.map(fl.transforms.Cast("label", "int32"))
    for cell in cells(fl.preview(data)):
        assert (cell == level).all(axis=-1).mean() > 0.6


def test_a_transform_may_change_the_levels():
    class ToLevels(fl.Transform):
        inputs = outputs = ("image",)

        def apply(self, columns, context):
            return {"image": columns["image"] * 255}

    shown = fl.preview(stored().map(Decode(crop=16, normalize="unit")).map(ToLevels()))
    np.testing.assert_array_equal(cells(shown), list(map(enlarged, PHOTOS)))


def test_a_function_may_undo_the_normalisation():
    def to_unit(example):
        return example["image"] * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)

    shown = fl.preview(stored().map(Decode(normalize="torch")).map(to_unit))
    np.testing.assert_array_equal(cells(shown), list(map(enlarged, PHOTOS)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1, 32])
@pytest.mark.parametrize("width", [2, 3])
def test_only_seen_points_are_drawn(form, unit, width):
    points = np.array([[10, 20, 2], [1, 1, 2], [16, 16, 0]]) / (unit, unit, 1)
    points = points[:width, :width]
    data = fl.from_arrays({"image": np.zeros((4, 32, 32, 3), "u1"), "eyes": np.stack([points] * 4)})
    process = Process(crop=16, points=Points("eyes", normalized=unit > 1))
    rows, columns = cells(fl.preview(FORMS[form](data.map(process))))[3].any(axis=-1).nonzero()
    assert np.allclose(np.array([columns.mean(), rows.mean()]) * 16 / SIDE, (2, 12), atol=0.1)
    assert np.ptp(rows) < 8 and np.ptp(columns) < 8


def test_points_are_known_by_their_name():
    example = np.zeros((32, 32, 3), "u1"), {"keypoints": np.array([[[8, 24, 1]]])}
    (cell,) = cells(fl.preview(fl.from_sequence([example])))
    assert cell[168, 56].any() and cell.any(axis=-1).sum() < 50


@pytest.mark.parametrize("form", ["examples", "a stream"])
def test_a_mixed_batch_shows_its_shares_by_name(form):
    decoded = stored().map(Decode(crop=16, normalize=UNUSUAL, layout="CHW"))
    mixup = aug.Mixup(100, mixup=9.0, smoothing=0.1, label="image/class/label")
    mixed = (decoded if form == "examples" else decoded.filter(bool)).batch(4).map(mixup)
    shown = fl.preview(mixed)
    own, other = next(iter(mixed))["image/class/label"][0, [5, 8]]
    parts = sorted([(own, "ant"), (other, "a very long...")], reverse=True)
    assert shown.captions[0] == "0: " + ", ".join(f"{share:.0%} {name}" for share, name in parts)
    share = (own - 0.001) / 0.9
    expected = PHOTOS * share + PHOTOS[::-1] * (1 - share)
    assert np.abs(np.array(cells(shown)) - list(map(enlarged, expected))).max() < 0.51


def test_soft_labels_without_names():
    shares = [[0.3, 0.7], [0.02, 0.9, 0.02, 0.06], [0.1, 0.2, 0.3, 0.4]]
    shown = fl.preview(fl.from_sequence([(PHOTOS[0], np.array(each)) for each in shares]))
    assert shown.captions == [
        "0: 70% label 1, 30% label 0",
        "1: 90% label 1, 6% label 3",
        "2: 40% label 3, 30% label 2, 20% label 1",
    ]


def test_a_padding_row_has_no_class():
    data = fl.from_arrays({"image": PHOTOS[:3], "label": np.arange(3)}).shard(1, 2, even="pad")
    shown = fl.preview(data.batch(2).map(aug.Mixup(3, mixup=1.0)))
    assert shown.captions == ["0: 100% label 1", "1: no class"]


def test_the_ignore_label_is_tinted_white():
    example = {"image": np.zeros((32, 32, 3), "u1"), "mask": np.full((32, 32), 255)}
    assert (cells(fl.preview(fl.from_sequence([example])))[0] == 115).all()
