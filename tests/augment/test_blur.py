"""`Blur` against SciPy's Gaussian filter."""

import numpy as np
import pytest
from scipy import ndimage

from feedline import augment as aug
from support.colors import SIZES, changed, noise
from support.images import picture

SIGMAS = [0.1, 0.26, 0.4, 0.7, 1, 1.3, 1.6, 1.8, 2, 2.5, 3.9, 4, 6, 10, 10.5, 40]


def gaussian(image, sigma):
    sigmas = (sigma, sigma, 0)[: image.ndim]
    return ndimage.gaussian_filter(image.astype(float), sigmas, mode="mirror", truncate=8)


@pytest.mark.parametrize("sigma", SIGMAS)
def test_8_bits_are_within_a_level_at_every_size(sigma):
    for size in [*SIZES, (150, 9)]:
        for image in noise(*size, 3), picture(*size), (noise(*size) > 127) * np.uint8(255):
            error = changed(image, aug.Blur(sigma)) - gaussian(image, sigma)
            assert np.abs(error).max() < 1, size


@pytest.mark.parametrize("sigma", SIGMAS)
def test_8_bits_are_rounded_without_bias(sigma):
    image = picture(90, 110)
    error = changed(image, aug.Blur(sigma)) - gaussian(image, sigma).round()
    assert (error == 0).mean() > 0.9
    assert abs(error.mean()) < 0.02


@pytest.mark.parametrize("sigma", SIGMAS)
def test_flat_images_stay_flat(sigma):
    levels = np.tile(np.arange(256, dtype=np.uint8), (3, 5, 1))
    for image in levels, levels * np.uint16(257), levels / np.float32(255):
        np.testing.assert_array_equal(changed(image, aug.Blur(sigma)), image)


@pytest.mark.parametrize("sigma", SIGMAS)
def test_other_types_keep_their_precision_and_range(sigma):
    rng = np.random.default_rng(0)
    for size in [*SIZES, (250, 3)]:
        deep = rng.integers(0, 65536, (*size, 5), np.uint16)
        exact = gaussian(deep, sigma)
        np.testing.assert_allclose(changed(deep, aug.Blur(sigma)), exact, rtol=0, atol=0.51)
        floats = changed(deep - np.float32(30000), aug.Blur(sigma))
        np.testing.assert_allclose(floats, exact - 30000, rtol=0, atol=0.01)


def test_signed_integers_are_blurred():
    image = noise(12, 13).astype(np.int16) * 10 - 1000
    blurred = changed(image, aug.Blur(1))
    assert blurred.dtype == np.int16
    np.testing.assert_allclose(blurred, gaussian(image, 1), rtol=0, atol=0.501)


@pytest.mark.parametrize("sigma", [0, 5e-324, 1e-30])
def test_a_sigma_of_nothing_changes_nothing(sigma):
    for image in noise(6, 7, 3), np.array([[-5, np.inf, 0.1]], np.float32):
        np.testing.assert_array_equal(changed(image, aug.Blur(sigma)), image)


@pytest.mark.parametrize("sigma", [1e6, 1e18, 1.7e308])
def test_a_huge_sigma_gives_the_mean_of_the_mirrored_image(sigma):
    for size in (1, 1), (1, 50), (300, 400):
        image = picture(*size)
        margins = [(0, max(side - 2, 0)) for side in size]
        mean = np.pad(image, [*margins, (0, 0)], "reflect").mean(axis=(0, 1))
        assert np.abs(changed(image, aug.Blur(sigma)) - mean).max() < 0.501


def test_a_wide_blur_makes_no_negative_floats():
    image = np.zeros((100, 100), np.float32)
    image[3, 3] = 1
    assert changed(image, aug.Blur(8)).min() >= 0
