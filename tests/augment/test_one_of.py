"""`OneOf`."""

import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import augment as aug
from feedline.augment._operation import Operation
from feedline.image import Decode, Process
from support.policies import batch_of, outputs, textured

IMAGE = textured(6, 9)


def halve(image, rng):
    return image // 2


def counts(made, images):
    return [sum(np.array_equal(each, image) for each in made) for image in images]


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [1 / 3, 1 / 3, 1 / 6, 1 / 6]),
        ({"weights": [1, 3, 4]}, [1 / 8, 3 / 8, 1 / 4, 1 / 4]),
        ({"p": 0.6}, [0.2, 0.2, 0.1, 0.5]),
    ],
)
def test_each_image_gets_one_entry_which_applies_its_own_p(options, shares):
    choice = aug.OneOf([aug.Invert(), halve, aug.VerticalFlip(p=0.5)], **options)
    found = counts(outputs(choice, IMAGE, 1200), [255 - IMAGE, IMAGE // 2, IMAGE[::-1], IMAGE])
    assert sum(found) == 1200
    assert stats.chisquare(found, np.multiply(shares, 1200)).pvalue > 1e-3


def test_an_entry_of_no_weight_is_never_drawn():
    choice = aug.OneOf([halve, aug.Invert(), aug.Rotate90()], weights=np.array([0, 2, 0]))
    assert (outputs(choice, IMAGE, 200) == 255 - IMAGE).all()


def test_functions_and_nested_choices_keep_their_place_in_the_list():
    inner = aug.OneOf([aug.Invert(), lambda image, rng: image // 3])
    made = outputs([aug.Posterize(4), aug.OneOf([halve, inner]), aug.Invert()], IMAGE, 100)
    first = IMAGE & 0xF0
    found = counts(made, [255 - first // 2, first, 255 - first // 3])
    assert sum(found) == 100 and min(found) > 10


def test_entries_of_several_steps_are_carried_out_whole():
    jitter = aug.ColorJitter(brightness=(0.5, 0.5), contrast=(2, 2), saturation=(0, 0))
    orders = np.unique(outputs(jitter, IMAGE, 100), axis=0)
    found = counts(outputs(aug.OneOf([halve, jitter]), IMAGE, 100), [IMAGE // 2, *orders])
    assert sum(found) == 100 and 30 < found[0] < 70


def test_sizes_and_masks_follow_the_entry_that_was_drawn():
    choice = aug.OneOf([aug.Rotate90(), aug.VerticalFlip()])
    columns = {"image": IMAGE, "mask": IMAGE[..., 0]}
    made = batch_of(columns, 60, [choice, aug.VerticalFlip()], masks="mask")
    assert {image.shape for image in made["image"]} == {(6, 9, 3), (9, 6, 3)}
    for image, mask in zip(made["image"], made["mask"], strict=True):
        np.testing.assert_array_equal(image[..., 0], mask)


def test_entries_that_only_move_pixels_keep_every_bit():
    image = np.arange(12).reshape(3, 4) + 2**60
    made = outputs(aug.OneOf([aug.VerticalFlip(), halve]), image, 20)
    assert sum(counts(made, [image[::-1], image // 2])) == 20


def test_a_choice_among_erasures_comes_last():
    choice = aug.OneOf([aug.RandomErasing(fill=1), aug.RandomErasing(fill=2)])
    made = outputs(choice, np.zeros((20, 20), np.uint8), 30)
    assert set(made.max(axis=(1, 2))) == {1, 2}
    with pytest.raises(ValueError, match="must follow Invert"):
        Process(augment=[choice, aug.Invert()])


def test_every_entry_is_checked_against_the_images():
    with pytest.raises(ValueError, match=r"Saturation\(2\) needs grey or RGB"):
        outputs(aug.OneOf([halve, aug.Saturation(2)]), np.zeros((2, 2, 5), np.uint8), 1)
    with pytest.raises(fl.FeatureError, match="needs floats from 0 to 1"):
        outputs(aug.OneOf([halve, aug.Invert()]), np.full((2, 2), 3.0), 1)
    with pytest.raises(ValueError, match="gives labels"):
        Decode(channels="mask", augment=[aug.OneOf([aug.VerticalFlip(), aug.Invert()])])


def test_only_a_real_choice_makes_a_transform_random():
    assert not Process(augment=[aug.OneOf([aug.Invert()])]).random
    assert Process(augment=[aug.OneOf([aug.Invert(p=0.5)])]).random
    assert Process(augment=[aug.OneOf([aug.Invert(), aug.Equalize()])]).random


def test_no_hook_of_an_operation_is_left_at_its_default():
    hooks = {name for name in vars(Operation) if name[0] == "_" and name[1] != "_"}
    assert hooks - set(vars(aug.OneOf)) == {"_set", "_plan", "_is_random", "_passed_as"}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((aug.Invert(),), TypeError, "takes a list"),
        (([],), ValueError, "at least one operation"),
        (([aug.Invert],), TypeError, r"write Invert\(...\)"),
        (([3],), TypeError, "OneOf takes operations"),
        (([aug.Invert(), aug.RandomErasing()],), ValueError, "cannot choose between"),
        (([halve], [1, 2]), ValueError, "1 operations, but 2 weights"),
        (([halve], 0.5), TypeError, "weights must be a list"),
        (([halve], [-1]), ValueError, "a weight must be at least 0"),
        (([halve], [0]), ValueError, "above 0"),
        (([halve, halve], [1e308, 1e308]), ValueError, "must be finite"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        aug.OneOf(*arguments)
