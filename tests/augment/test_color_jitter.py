"""`ColorJitter`: its ranges, its order, and what it refuses."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

from feedline import augment as aug
from feedline.image import Process
from support.colors import changed, noise
from support.images import apply


def jittered(image, count, operation):
    images = np.repeat(image[None], count, axis=0)
    return apply(Process(augment=[operation]), {"image": images})["image"]


def test_every_order_is_equally_likely():
    image = noise(8, 8, 3)
    steps = aug.Brightness(1.4), aug.Contrast(0.6), aug.Saturation(1.7), aug.Hue(0.1)
    orders = {changed(image, *order).tobytes() for order in permutations(steps)}
    jitter = aug.ColorJitter((1.4, 1.4), (0.6, 0.6), (1.7, 1.7), (0.1, 0.1))
    counts = Counter(made.tobytes() for made in jittered(image, 2400, jitter))
    assert len(orders) == 24 and set(counts) == orders
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize(
    ("number", "pair"),
    [
        ({"brightness": 0.25}, {"brightness": (0.75, 1.25)}),
        ({"contrast": 1.5}, {"contrast": [0, 2.5]}),
        ({"saturation": 1}, {"saturation": (0, 2)}),
        ({"hue": 0.5}, {"hue": (-0.5, 0.5)}),
    ],
)
def test_a_number_means_a_range_about_no_change(number, pair):
    image = noise(4, 4, 3)
    first, second = (jittered(image, 50, aug.ColorJitter(**each)) for each in (number, pair))
    np.testing.assert_array_equal(first, second)
    assert len({made.tobytes() for made in first}) > 25


def test_the_amounts_are_even_and_independent():
    pair = np.array([[0.2, 0.4]], np.float32)
    made = jittered(pair, 3000, aug.ColorJitter(0.4, (0.5, 1)))[:, 0]
    brightness = made.mean(axis=1) / 0.3
    contrast = np.ptp(made, axis=1) / 0.2 / brightness
    assert stats.kstest(brightness, stats.uniform(0.6, 0.8).cdf).pvalue > 0.001
    assert stats.kstest(contrast, stats.uniform(0.5, 0.5).cdf).pvalue > 0.001
    assert stats.pearsonr(brightness, contrast).pvalue > 0.001


def test_steps_that_change_nothing_are_left_out():
    image = noise(9, 9, 3)
    for jitter in aug.ColorJitter(), aug.ColorJitter(None, (1, 1), 0, (0, 0)):
        np.testing.assert_array_equal(changed(image, jitter), image)


def test_only_brightness_works_on_four_channels():
    image = noise(4, 4, 4)
    expected = changed(image, aug.Brightness(0.5))
    np.testing.assert_array_equal(changed(image, aug.ColorJitter((0.5, 0.5))), expected)
    with pytest.raises(ValueError, match=r"ColorJitter.*4 channels"):
        changed(image, aug.ColorJitter(0.4, 0.4))


def test_a_type_without_a_white_is_refused():
    with pytest.raises(ValueError, match=r"ColorJitter.*not int32"):
        changed(np.zeros((2, 2, 3), np.int32), aug.ColorJitter(0.4))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("brightness", -0.1),
        ("contrast", (-0.5, 1)),
        ("saturation", (2, 1)),
        ("hue", 0.6),
        ("hue", -0.1),
        ("hue", (-0.6, 0)),
    ],
)
def test_a_bad_range_is_refused_when_it_is_made(name, value):
    with pytest.raises(ValueError, match=f"ColorJitter's {name}"):
        aug.ColorJitter(**{name: value})
