"""Subclasses that had the names `augment` and `points` before the arguments did."""

import pickle
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import feedline as fl
from feedline import augment as aug
from feedline.image import Decode, Points, Process
from support.images import encode, picture

IMAGE = picture(12, 16)
PNG = encode(IMAGE, "PNG")
JOINTS = Points("joints")


@dataclass(frozen=True)
class WithFields(Decode):
    augment: bool = False
    points: int = 100


@dataclass(frozen=True)
class WithFunctions(Process):
    augment: list = field(default_factory=lambda: [np.add])
    points: str = "cloud"


class WithMethod(Decode):
    points = 7

    def augment(self, image):
        return 255 - image

    def apply(self, columns, context):
        return {"image": self.augment(super().apply(columns, context)["image"])}


class WithAttributes(Decode):
    def __init__(self, augment):
        self.points = "early"
        super().__init__(crop=(12, 16))
        self.augment = augment


@dataclass(frozen=True, kw_only=True)
class WithDefaults(Process):
    augment: tuple = (aug.VerticalFlip(),)
    points: Points = JOINTS


def test_fields_keep_their_values_and_their_places(tmp_path):
    decode = replace(WithFields("png", "pixels", True, 5), mirror=False)
    assert (decode.key, decode.to, decode.augment, decode.points) == ("png", "pixels", True, 5)
    data = fl.from_arrays({"png": [PNG]}).map(decode)
    np.testing.assert_array_equal(data[0]["pixels"], IMAGE)
    fl.preview(data).save(tmp_path / "preview.png")
    process = WithFunctions()
    assert (process.augment, process.points, process.inputs) == ([np.add], "cloud", ("image",))
    np.testing.assert_array_equal(process(IMAGE), IMAGE)


def test_a_method_is_not_hidden():
    decode = replace(WithMethod(), crop=(12, 16))
    np.testing.assert_array_equal(decode(PNG), 255 - IMAGE)
    assert decode.points == 7


def test_attributes_may_be_assigned_unless_they_would_be_ignored():
    decode = pickle.loads(pickle.dumps(WithAttributes(True)))
    assert (decode.augment, decode.points) == (True, "early")
    np.testing.assert_array_equal(decode(PNG), IMAGE)
    with pytest.raises(AttributeError):
        WithAttributes([aug.Invert()])
    with pytest.raises(AttributeError):
        Decode().augment = ()


def test_operations_and_points_are_the_arguments_in_any_subclass():
    made = WithDefaults()({"image": IMAGE, "joints": np.array([[3, 4]])})
    np.testing.assert_array_equal(made["image"], IMAGE[::-1])
    assert made["joints"].tolist() == [[3, 8]]
    plain = type("Plain", (Process,), {})(augment=[lambda image, rng: 255 - image])
    np.testing.assert_array_equal(plain(IMAGE), 255 - IMAGE)
