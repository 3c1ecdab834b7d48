"""The colour operations, `Blur` and `ColorJitter` against torchvision."""

import math

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from feedline import augment as aug
from feedline.image import Process
from support.colors import changed
from support.images import apply
from support.peers import peer

torch, v2 = peer("torch"), peer("torchvision.transforms.v2")
F = v2.functional

PAIRS = {
    aug.Brightness(1.37): lambda image: F.adjust_brightness(image, 1.37),
    aug.Contrast(0.62): lambda image: F.adjust_contrast(image, 0.62),
    aug.Saturation(1.9): lambda image: F.adjust_saturation(image, 1.9),
    aug.Sharpness(1.81): lambda image: F.adjust_sharpness(image, 1.81),
    aug.Hue(0.1): lambda image: F.adjust_hue(image, 0.1),
    aug.Hue(-0.31): lambda image: F.adjust_hue(image, -0.31),
    aug.Grayscale(): lambda image: F.rgb_to_grayscale(image, 3),
    aug.Invert(): F.invert,
    aug.Posterize(3): lambda image: F.posterize(image, 3),
    aug.Solarize(1): lambda image: F.solarize(image, 1),
    aug.AutoContrast(): F.autocontrast,
    aug.Equalize(): F.equalize,
}


@pytest.fixture(scope="module")
def images(photos):
    return [Image.open(path).convert("RGB").resize((131, 97)) for path in photos[:12]]


@pytest.mark.parametrize("operation", PAIRS, ids=repr)
def test_8_bits_equal_its_result_for_a_pillow_image(operation, images):
    for image in images:
        ours = changed(np.asarray(image), operation)
        assert np.abs(ours.astype(int) - np.asarray(PAIRS[operation](image))).max() <= 1


@pytest.mark.parametrize("operation", PAIRS, ids=repr)
def test_floats_are_close_to_its_result_for_a_tensor(operation, images):
    # torchvision's red weighs 0.2989, and it equalizes 8-bit levels in steps of whole pixels.
    allowed = 0.025 if operation == aug.Equalize() else 2e-4
    for image in images:
        floats = np.asarray(image) / np.float32(255)
        theirs = PAIRS[operation](torch.from_numpy(floats).permute(2, 0, 1)).permute(1, 2, 0)
        np.testing.assert_allclose(changed(floats, operation), theirs, rtol=0, atol=allowed)


@pytest.mark.parametrize("sigma", [0.1, 0.5, 1.2, 2, 5, 11])
def test_blur_is_within_a_level(sigma, images):
    for image in images[:4]:
        theirs = np.asarray(F.gaussian_blur(image, 2 * math.ceil(4 * sigma) + 1, sigma))
        apart = np.abs(changed(np.asarray(image), aug.Blur(sigma)).astype(int) - theirs)
        assert apart.max() <= 1 and apart.mean() < 0.05


def statistics(images):
    """The mean and spread of each channel, and the mean chroma, as rows."""
    pixels = images.reshape(len(images), -1, 3).astype(float)
    return [*pixels.mean(axis=1).T, *pixels.std(axis=1).T, np.ptp(pixels, axis=2).mean(axis=1)]


@pytest.mark.parametrize("amounts", [(0.4, 0.4, 0.2, 0.1), (1.2, (1, 3), 0, (0, 0.4))])
def test_color_jitter_has_its_distribution(amounts, images):
    image, count = images[0].resize((24, 24)), 3000
    torch.manual_seed(0)
    jitter = v2.ColorJitter(*amounts)
    theirs = statistics(np.stack([jitter(image) for _ in range(count)]))

    def least_p_value(*amounts):
        process = Process(augment=[aug.ColorJitter(*amounts)])
        ours = statistics(apply(process, {"image": np.stack([image] * count)})["image"])
        pairs = zip(ours, theirs, strict=True)
        return min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in pairs)

    assert least_p_value(*amounts) > 0.001
    assert least_p_value(amounts[0] * 0.7, *amounts[1:]) < 0.001
