"""The colour operations, against Pillow on 8 bits and against their formulas on other types."""

import colorsys
import pickle
import platform

import numpy as np
import pytest
from scipy import ndimage, stats

from feedline import FeatureError
from feedline import augment as aug
from feedline.augment._operation import Operation
from feedline.augment._steps import Kind, one_step
from feedline.image import Decode, Process
from support.colors import SIZES, by_pillow, changed, color_cube, dull, noise
from support.images import apply, decoded, encode, picture, pillow
from support.processes import SIMD_LEVELS, run_python

BLENDS = [aug.Brightness, aug.Contrast, aug.Saturation, aug.Sharpness]
TABLES = [
    aug.Brightness(0.6),
    aug.Brightness(1.7),
    aug.Contrast(0.4),
    aug.Contrast(1.9),
    aug.Invert(),
    aug.Posterize(3),
    aug.Solarize(100),
    aug.Equalize(),
    aug.AutoContrast(),
]
OTHERS = [aug.Saturation(1.3), aug.Sharpness(1.8), aug.Hue(0.2), aug.Grayscale()]
EDGE_CASES = [
    *(blend(factor) for blend in BLENDS for factor in (0, 1, 0.1, 64, 300, 1e30)),
    *map(aug.Hue, (-0.5, -0.003, 0, 0.5)),
    *map(aug.Posterize, (1, 8)),
    *map(aug.Solarize, (0, 178.5, 255, 256)),
]


def assert_as_pillow(image, *operations):
    ours, theirs = changed(image, *operations), by_pillow(image, *operations)
    assert ours.shape == theirs.shape and ours.dtype == np.uint8
    # Elsewhere, Pillow's compiler may fuse a multiplication with an addition.
    allowed = 0 if platform.machine() == "x86_64" else 1
    assert (np.maximum(ours, theirs) - np.minimum(ours, theirs)).max() <= allowed, operations


@pytest.mark.parametrize("operation", TABLES + OTHERS + EDGE_CASES, ids=repr)
def test_each_operation_gives_pillows_levels(operation):
    for size in SIZES:
        for image in noise(*size, 3), dull(*size), np.full((*size, 3), (9, 255, 130), np.uint8):
            assert_as_pillow(image, operation)
            assert_as_pillow(image[..., 0], operation)


@pytest.mark.parametrize("blend", BLENDS)
def test_round_and_drawn_factors_give_pillows_levels(blend):
    image = noise(64, 64, 3)
    for factor in [*np.arange(200) / 100, *np.random.default_rng(0).uniform(0, 3, 200)]:
        assert_as_pillow(image, blend(factor))


def test_every_color_gets_pillows_hue_saturation_and_luma():
    cube = color_cube()
    for operation in aug.Hue(-0.07), aug.Saturation(1.137), aug.Grayscale():
        assert_as_pillow(cube, operation)


def test_every_shift_gives_pillows_hue():
    image = noise(48, 48, 3)
    for steps in range(-127, 128):
        assert_as_pillow(image, aug.Hue(steps / 254))


@pytest.mark.parametrize("channels", [1, 3])
def test_joined_steps_equal_the_steps_in_turn(channels):
    rng = np.random.default_rng(1)
    for seed in range(150):
        image = one_by_one = dull(37, 41, seed)[..., :channels]
        operations = [TABLES[n] for n in rng.integers(len(TABLES), size=rng.integers(2, 6))]
        for operation in operations:
            one_by_one = changed(one_by_one, operation)
        np.testing.assert_array_equal(changed(image, *operations), one_by_one, repr(operations))


@pytest.mark.parametrize("operation", [aug.Contrast(0.3), *OTHERS], ids=repr)
def test_decode_applies_an_operation_to_red_green_and_blue(operation):
    data = encode(dull(30, 45), "PNG")
    expected = changed(pillow(data), operation)
    np.testing.assert_array_equal(decoded(Decode(augment=[operation]), data)[0], expected)


def test_every_vector_level_gives_the_same_bits():
    code = """
        import hashlib
        import numpy as np
        from feedline import Context, augment as aug
        from feedline.image import Process

        rng, digest = np.random.default_rng(0), hashlib.sha256()
        blends = aug.Brightness, aug.Contrast, aug.Saturation, aug.Sharpness
        operations = [blend(factor) for blend in blends for factor in ((0, 3), 1.2, 0.7, 100)]
        operations += [aug.Hue((-0.5, 0.5)), aug.Grayscale(), aug.Equalize(), aug.AutoContrast()]
        operations += [aug.Posterize((0, 8)), aug.Blur((0, 3)), aug.Blur((3, 14))]
        for size in (1, 1), (2, 33), (31, 3), (50, 67):
            levels = rng.integers(0, 256, (24, *size, 3), np.uint8)
            for images in levels, levels[:2] * np.uint16(257), levels[:2] / np.float32(255):
                for operation in operations:
                    process = Process(augment=[operation])
                    made = process.apply({"image": images}, Context(len(images)))
                    digest.update(made["image"].tobytes())
        print(digest.hexdigest())
    """
    assert len({run_python(code, FEEDLINE_SIMD=level) for level in SIMD_LEVELS}) == 1


class SolarizeAdd(Operation):
    """The step that only timm's policy uses: 150 of 255 is added to the levels under 128."""

    def _choose(self, sizes, setting, draws):
        level = setting.white / 255
        return one_step(len(sizes), setting.channels, Kind.SOLARIZE_ADD, 150 * level, 128 * level)


def test_levels_under_a_threshold_are_raised_up_to_white():
    levels = np.array([[0, 100, 127, 128, 200]], np.uint8)
    for unit in np.uint8(1), np.uint16(257), np.float32(1 / 255):
        made = changed(levels * unit, SolarizeAdd())
        np.testing.assert_allclose(made / unit, [[150, 250, 255, 128, 200]], 1e-6)


def test_no_bits_give_black():
    for image in noise(5, 5, 3), np.full((2, 2), 65535, np.uint16), np.ones((2, 2), np.float32):
        assert not changed(image, aug.Posterize(0)).any()


def test_a_range_of_bits_includes_both_ends():
    white = np.full((2000, 1, 1), 255, np.uint8)
    made = apply(Process(augment=[aug.Posterize((2, 5))]), {"image": white})["image"]
    levels, counts = np.unique(made, return_counts=True)
    assert levels.tolist() == [0b11000000, 0b11100000, 0b11110000, 0b11111000]
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_range_is_drawn_evenly_and_p_leaves_some_images_alone():
    gray = np.full((2000, 1, 1), 0.5, np.float32)
    operation = aug.Brightness((1.2, 1.8), p=0.7)
    factors = 2 * apply(Process(augment=[operation]), {"image": gray})["image"].ravel()
    assert stats.binomtest((factors != 1).sum(), len(factors), 0.7).pvalue > 0.001
    assert stats.kstest(factors[factors != 1], stats.uniform(1.2, 0.6).cdf).pvalue > 0.001


def luma(image):
    return (image @ [0.299, 0.587, 0.114])[..., None]


def smoothed(image):
    weights = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]])[..., None] / 13
    result = image.copy()
    result[1:-1, 1:-1] = ndimage.convolve(image, weights)[1:-1, 1:-1]
    return result


def turned(pixel, shift):
    hue, *others = colorsys.rgb_to_hsv(*pixel)
    return colorsys.hsv_to_rgb((hue + shift) % 1, *others)


def equalized(image):
    darker = stats.rankdata(image.reshape(-1, 3), "min", axis=0) - 1
    return (darker / darker.max(axis=0)).reshape(image.shape)


#: Each takes and gives levels from 0 to 1.
FORMULAS = {
    aug.Brightness(1.6): lambda x: 1.6 * x,
    aug.Contrast(1.9): lambda x: 1.9 * x - 0.9 * luma(x).mean(),
    aug.Saturation(2.5): lambda x: 2.5 * x - 1.5 * luma(x),
    aug.Sharpness(3): lambda x: 3 * x - 2 * smoothed(x),
    aug.Hue(-0.3): lambda x: np.apply_along_axis(turned, 2, x, -0.3),
    aug.Hue(0.5): lambda x: np.apply_along_axis(turned, 2, x, 0.5),
    aug.Grayscale(): lambda x: luma(x).repeat(3, axis=2),
    aug.Invert(): lambda x: 1 - x,
    aug.Equalize(): equalized,
    aug.AutoContrast(): lambda x: (x - x.min(axis=(0, 1))) / np.ptp(x, axis=(0, 1)),
}


@pytest.mark.parametrize("operation", FORMULAS, ids=repr)
def test_16_bits_and_floats_keep_their_precision(operation):
    deep = np.random.default_rng(2).integers(3000, 60000, (19, 23, 3), np.uint16)
    deep[0, 0] = 30000
    expected = FORMULAS[operation](deep / 65535).clip(0, 1)
    whole, floats = changed(deep, operation), changed(deep / np.float32(65535), operation)
    assert (whole.dtype, floats.dtype) == (np.uint16, np.float32)
    np.testing.assert_allclose(whole, expected * 65535, rtol=0, atol=0.501)
    np.testing.assert_allclose(floats, expected, rtol=0, atol=1e-6)


def test_bits_and_thresholds_follow_the_type():
    deep = np.array([[0, 16383, 16384, 40000, 65535]], np.uint16)
    assert changed(deep, aug.Posterize(2)).tolist() == [[0, 0, 16384, 32768, 49152]]
    assert changed(deep, aug.Solarize(40000)).tolist() == [[0, 16383, 16384, 25535, 0]]
    assert changed(deep, aug.Solarize(65536)).tolist() == deep.tolist()
    floats = np.array([[0, 0.24, 0.25, 0.7, 1]], np.float32)
    assert changed(floats, aug.Posterize(2)).tolist() == [[0, 0, 0.25, 0.5, 0.75]]
    np.testing.assert_allclose(changed(floats, aug.Solarize(0.7)), [[0, 0.24, 0.25, 0.3, 0]], 1e-6)


@pytest.mark.parametrize("level", [np.uint16(777), np.uint16(65535), np.float32(0.3)])
def test_flat_deep_images_stay_as_they_are(level):
    flat = [aug.Equalize(), aug.AutoContrast(), aug.Contrast(2), *OTHERS]
    for shape in (1, 1, 3), (20, 20, 3), (4, 5):
        assert (changed(np.full(shape, level), *flat) == level).all()


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_other_channel_counts_work_one_by_one_or_are_refused(channels):
    image = noise(24, 25, channels) // 2
    for operation in TABLES + OTHERS:
        if isinstance(operation, aug.Contrast | aug.Saturation | aug.Hue | aug.Grayscale):
            with pytest.raises(ValueError, match=rf"{type(operation).__name__}.*{channels} chann"):
                changed(image, operation)
        else:
            alone = [changed(image[..., c], operation) for c in range(channels)]
            np.testing.assert_array_equal(changed(image, operation), np.dstack(alone))


@pytest.mark.parametrize("operation", [*TABLES[:6], *TABLES[7:], *OTHERS[:2]], ids=repr)
def test_levels_without_a_white_are_refused_by_name(operation):
    name = type(operation).__name__
    with pytest.raises(ValueError, match=f"{name}.*not int16"):
        changed(picture(4, 4).astype(np.int16), operation)
    with pytest.raises(FeatureError, match=f"{name}.*floats from 0 to 1"):
        changed(picture(4, 4).astype(np.float32), operation)


@pytest.mark.parametrize("operation", [aug.Hue(0.2), aug.Grayscale()], ids=repr)
def test_hue_and_grayscale_take_floats_of_any_range(operation):
    image = picture(9, 9) / np.float32(255)
    expected = changed(image, operation) * 1000 - 300
    np.testing.assert_allclose(changed(image * 1000 - 300, operation), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("threshold", "dtype"),
    [(128, "float32"), ((0, 2), "float32"), (257, "uint8"), (0.5, "uint8"), (0.5, "uint16")],
)
def test_a_threshold_in_other_units_is_refused(threshold, dtype):
    with pytest.raises(ValueError, match=f"Solarize.*own levels.*{dtype}"):
        changed(np.zeros((2, 2), dtype), aug.Solarize(threshold))


@pytest.mark.parametrize(
    ("make", "amount", "error", "cause"),
    [
        (aug.Brightness, -0.1, ValueError, "at least 0"),
        (aug.Contrast, (1.5, 0.5), ValueError, "reversed"),
        (aug.Saturation, float("nan"), ValueError, "finite"),
        (aug.Sharpness, "1", TypeError, "a number"),
        (aug.Hue, 30, ValueError, "in turns.*-0.5 to 0.5"),
        (aug.Posterize, 9, ValueError, "0 to 8"),
        (aug.Posterize, (2, 4.5), ValueError, "whole"),
        (aug.Solarize, -1, ValueError, "from 0"),
        (aug.Blur, -1, ValueError, "at least 0"),
        (aug.Blur, (1, 2, 3), ValueError, "lowest, highest"),
    ],
)
def test_a_bad_amount_is_refused_when_the_operation_is_made(make, amount, error, cause):
    with pytest.raises(error, match=f"{make.__name__}.*{cause}"):
        make(amount)
    with pytest.raises(ValueError, match="p must be from 0 to 1"):
        make(0, p=1.5)


@pytest.mark.parametrize(
    ("text", "is_random"),
    [
        ("Brightness(1.2)", False),
        ("Contrast((0.5, 1.5))", True),
        ("Saturation((2, 2))", False),
        ("Sharpness(2, p=0.5)", True),
        ("Hue((-0.1, 0.1))", True),
        ("Grayscale(p=0.2)", True),
        ("Invert()", False),
        ("Posterize((4, 8))", True),
        ("Solarize(128)", False),
        ("Equalize()", False),
        ("AutoContrast()", False),
        ("Blur((0.1, 2.0), p=0.5)", True),
        ("ColorJitter()", False),
        ("ColorJitter(contrast=(2, 2))", False),
        ("ColorJitter(brightness=(2, 2), contrast=(2, 2))", True),
        ("ColorJitter(brightness=0.4, hue=(0, 0.1), p=0.8)", True),
    ],
)
def test_an_operation_is_a_value(text, is_random):
    operation = eval(text, vars(aug).copy())
    assert operation._is_random == is_random
    copy = pickle.loads(pickle.dumps(operation))
    assert (repr(copy), copy, hash(copy)) == (text, operation, hash(operation))
