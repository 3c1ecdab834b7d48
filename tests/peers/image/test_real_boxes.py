"""Real detection data draws no warning, and its labels stay with their boxes."""

import numpy as np
import pytest

import feedline as fl
from feedline.image import Decode, RandomResizedCrop
from support.peers import corpus

OBJECT = "image/object/"


def coco():
    return fl.read_coco(corpus("coco", "tiny_coco", "annotations", "instances_val2017.json"))


def raccoons():
    return fl.read_tfrecord(corpus("tfrecord", "raccoon_test.record"))


@pytest.mark.parametrize("read", [coco, raccoons])
def test_columns_follow_as_if_per_box_named_them(read):
    data = read()
    keys = [key for key in data[0] if key.startswith(OBJECT) and "/bbox/" not in key]
    options = {"crop": RandomResizedCrop(32, area=(0.01, 0.2)), "boxes": f"{OBJECT}bbox"}
    named = data.map(Decode(**options, per_box=keys))
    dropped = 0
    for before, ours, expected in zip(data, data.map(Decode(**options)), named, strict=True):
        for key in keys:
            np.testing.assert_array_equal(ours[key], expected[key])
        dropped += len(before[keys[0]]) - len(ours[keys[0]])
    assert dropped


def test_imagenet_s_presets_draw_no_warning_for_its_boxes():
    shard = corpus("tfrecord", "imagenet_fake", "train-00000-of-00008")
    examples = fl.read_tfrecord(shard).take(8).map(fl.image.preset("resnet_v1", augment=True))
    assert sum(len(example[f"{OBJECT}bbox/xmin"]) for example in examples)
