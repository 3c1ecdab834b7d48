import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.transforms import Cast, ChannelsFirst, ChannelsLast, OneHot, Rename, Reshape, Scale

IMAGES = np.arange(5 * 3 * 4 * 2, dtype=np.uint8).reshape(5, 3, 4, 2)
LABELS = np.array([[2], [0], [1], [2], [2]])


def apply(transform, values):
    (batch,) = fl.from_arrays({"x": values}).batch(len(values)).map(transform)
    return batch["x"]


@pytest.mark.parametrize(
    ("transform", "values", "expected"),
    [
        (Cast("x", "f2"), IMAGES, IMAGES.astype("f2")),
        (Cast("x", "u1"), np.array([-0.5, 255.9]), np.array([0, 255], "u1")),
        (Scale("x", 0.5, -1), IMAGES, (IMAGES / 2 - 1).astype("f4")),
        (Scale("x", 0.1), np.array([1.0, 3j]), np.array([1.0, 3j]) * 0.1),
        (Scale("x", 2**-16, dtype="f2"), np.array([2**17]), np.array([2], "f2")),
        (Reshape("x", (2, -1)), IMAGES, IMAGES.reshape(5, 2, 12)),
        (Reshape("x", -1, last=2), IMAGES, IMAGES.reshape(5, 3, 8)),
        (Reshape("x", ()), LABELS, LABELS[:, 0]),
        (ChannelsFirst("x"), IMAGES, IMAGES.transpose(0, 3, 1, 2)),
        (ChannelsLast("x"), IMAGES, IMAGES.transpose(0, 2, 3, 1)),
        (ChannelsLast("x", spatial=1), IMAGES, IMAGES.transpose(0, 1, 3, 2)),
        (OneHot("x", 3, "u1"), LABELS, np.eye(3, dtype="u1")[LABELS[:, 0]]),
        (OneHot("x", 3), LABELS[:, 0] * 1.0, np.eye(3, dtype="f4")[LABELS[:, 0]]),
        (OneHot("x", 3, squeeze=False), LABELS, np.eye(3, dtype="f4")[LABELS]),
        (OneHot("x", 300), IMAGES, np.eye(300, dtype="f4")[IMAGES]),
    ],
)
def test_on_either_side_of_batch(transform, values, expected):
    dataset, before = fl.from_arrays({"x": values}), values.copy()
    transform = pickle.loads(pickle.dumps(transform))
    for batches in dataset.map(transform).batch(2), dataset.batch(2).map(transform):
        parts = [batch["x"] for batch in batches]
        np.testing.assert_array_equal(np.concatenate(parts), expected, strict=True)
        assert all(part.flags.c_contiguous and part.flags.writeable for part in parts)
    np.testing.assert_array_equal(values, before)


def test_tuples_that_are_whole_batches():
    stream = fl.from_generator(lambda: ((IMAGES[n : n + 2], LABELS[n : n + 2]) for n in (0, 2, 4)))
    stream = stream.map(Cast(0, "f4")).map(ChannelsLast(0)).map(OneHot(1, 3, "u1"))
    images, labels = map(np.concatenate, zip(*stream, strict=True))
    np.testing.assert_array_equal(images, IMAGES.transpose(0, 2, 3, 1).astype("f4"), strict=True)
    np.testing.assert_array_equal(labels, np.eye(3)[LABELS[:, 0]])


def test_ragged_values():
    lists = fl.Ragged([np.array([1]), np.array([], int), np.array([0, 2])])
    assert [value.shape for value in apply(OneHot("x", 3), lists)] == [(1, 3), (0, 3), (2, 3)]
    assert [value.tolist() for value in apply(Scale("x", 2), lists)] == [[2], [], [0, 4]]


def test_rename_swaps():
    dataset = fl.from_arrays({"a": [1], "b": [2], "c": [3]})
    assert dataset.map(Rename({"a": "b", "b": "a", "c": "d"}))[0] == {"a": 2, "b": 1, "d": 3}


@pytest.mark.parametrize(
    ("transform", "values", "cause"),
    [
        (OneHot("x", 3), [0, 3], "1.*label 3, but 3 classes run from 0 to 2"),
        (OneHot("x", 3), [0, -1], "label -1"),
        (OneHot("x", 3), [0, 0.5], "label 0.5"),
        (OneHot("x", 3), [0, np.nan], "label nan"),
        (Cast("x", "u1"), [0, 256], "256, which does not fit uint8"),
        (Cast("x", "i8"), [0, 2.0**63], "does not fit"),
        (Cast("x", "i4"), [0, np.nan], "nan"),
        (Cast("x", "f2"), [0, 1e6], "too large"),
        (Cast("x", "f4"), [1j], "imaginary"),
        (Cast("x", "f4"), fl.Ragged([b"1"]), "not numbers"),
        (Reshape("x", (5, -1)), IMAGES, r"shape \(3, 4, 2\)"),
        (ChannelsLast("x"), IMAGES[:, 0], "Reshape can add an axis"),
    ],
)
def test_values_that_do_not_fit(transform, values, cause):
    with pytest.raises(fl.FeatureError, match=cause):
        apply(transform, values)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Cast("x", str),
        lambda: Cast([], "f4"),
        lambda: Cast(1.5, "f4"),
        lambda: Scale("x", "2"),
        lambda: Scale("x", np.inf),
        lambda: Scale("x", 2, dtype="u1"),
        lambda: Reshape("x", (-1, -1)),
        lambda: OneHot("x", 0),
        lambda: Rename({"a": "c", "b": "c"}),
    ],
)
def test_wrong_arguments(make):
    with pytest.raises((TypeError, ValueError)):
        make()
