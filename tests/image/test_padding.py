"""Random scales, crops with a border, centred padding and fills."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import feedline as fl
from feedline.image import CenterPad, Decode, Fit, Process, RandomCrop, RandomScale
from support.images import apply, decoded, encode, picture, pillow

IMAGE = picture(9, 11)


def processed(image, count=1, **options):
    return apply(Process(**options), {"image": np.stack([image] * count)})["image"]


def place_in(whole, part):
    windows = np.lib.stride_tricks.sliding_window_view(whole, part.shape)[:, :, 0]
    return [tuple(place) for place in np.argwhere((windows == part).all(axis=(2, 3, 4)))]


@pytest.mark.parametrize(("size", "padding"), [((9, 11), 2), ((4, 5), (1, 0)), ((12, 12), 2)])
def test_a_padded_crop_is_any_window_of_the_padded_image(size, padding):
    above, beside = np.broadcast_to(padding, 2)
    padded = np.pad(IMAGE, ((above, above), (beside, beside), (0, 0)), constant_values=7)
    made = processed(IMAGE, 600, crop=RandomCrop(size, padding=padding), fill=7)
    places = {place_in(padded, crop)[0] for crop in made}
    assert len(places) == np.prod(np.subtract(padded.shape[:2], size) + 1)


def test_a_mirror_turns_the_border_too():
    crop = RandomCrop(8, padding=3)
    plain, mirrored = (processed(IMAGE, 40, crop=crop, mirror=flag) for flag in (False, True))
    same = (plain == mirrored).all(axis=(1, 2, 3))
    assert 10 < same.sum() < 30
    np.testing.assert_array_equal(mirrored[~same], plain[~same, :, ::-1])


def test_a_window_may_miss_the_image():
    made = processed(np.ones((2, 2), np.int64), 300, crop=RandomCrop(2, 4), fill=-5, mirror=True)
    assert set(made.sum(axis=(1, 2))) == {-20, -14, -8, 4}


def test_the_border_is_a_level_before_normalising():
    photo = encode(picture(20, 20))
    for fill, level in ((None, 0), ((10, 20, 30), (10, 20, 30))):
        crop = RandomCrop(24, padding=2, fill=fill)
        (made,) = decoded(Decode(crop=crop, normalize="caffe"), photo)
        levels = np.full((24, 24, 3), level, np.float64)
        levels[2:-2, 2:-2] = pillow(photo)
        np.testing.assert_allclose(made, levels[..., ::-1] - (103.939, 116.779, 123.68), atol=1e-4)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_centred_padding_with_a_fill_for_each_channel(layout):
    expected = np.full((12, 16, 3), (1, 2, 3), np.uint8)
    expected[1:10, 2:13] = IMAGE
    options = {"pad": CenterPad((12, 16)), "fill": [1, 2, 3], "layout": layout}
    for made in (processed(IMAGE, **options), decoded(Decode(**options), encode(IMAGE, "PNG"))):
        np.testing.assert_array_equal(np.moveaxis(made[0], layout.index("C"), 2), expected)


def test_a_letterbox_is_pillows():
    photo = encode(picture(60, 100))
    expected = Image.new("RGB", (50, 50), (114, 114, 114))
    expected.paste(Image.fromarray(pillow(photo)).resize((50, 30), Image.BILINEAR), (0, 10))
    made = decoded(Decode(resize=Fit(50), pad=CenterPad(50), fill=114), photo)
    np.testing.assert_array_equal(made[0], expected)


def test_a_random_scale_is_even_and_keeps_the_aspect():
    made = processed(np.zeros((400, 200), np.uint8), 500, resize=RandomScale(0.25, 1.25))
    heights, widths = np.array([image.shape for image in made]).T
    assert isinstance(made, fl.Ragged)
    assert np.abs(heights - 2 * widths).max() <= 1
    assert stats.kstest(heights / 400, stats.uniform(0.25, 1).cdf).pvalue > 0.01


def test_a_random_scale_is_pillows_resize():
    for image in processed(IMAGE, 5, resize=RandomScale(0.01, 3), interpolation="bicubic"):
        expected = Image.fromarray(IMAGE).resize(image.shape[1::-1], Image.BICUBIC)
        np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RandomScale(2, 1), "low <= high"),
        (lambda: RandomScale(0, 1), "0 < low"),
        (lambda: RandomCrop(8, padding=-1), "padding must be at least 0"),
        (lambda: Decode(pad=8, fill=(1, 2)), "2 values, but the images have 3 channels"),
        (lambda: Decode(pad=8, fill=(1, 2, 300)), "not a value of uint8"),
        (lambda: Decode(crop=RandomCrop(8, 1, fill=0.5), normalize="tf"), "not a value of uint8"),
        (lambda: Decode(resize=(8, 8), crop=RandomCrop(11, 1)), "does not fit"),
        (lambda: Decode(crop=9, pad=CenterPad(8)), "smaller than the image"),
        (lambda: Decode(interpolation="bicubic", antialias=False), "needs antialias=True"),
        (lambda: processed(IMAGE, pad=12, fill=(1, 2)), "2 values"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
