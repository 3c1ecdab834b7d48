import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.augment._operation import Setting
from feedline.image import Decode, Fit, Normalize, RandomCrop, RandomResizedCrop, preset
from support.images import attempt, bilinear, decoded, encode, picture, pillow

RGB = picture(40, 60)
PNG, JPEG = encode(RGB, "PNG"), encode(RGB)
sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))

BYTES = Setting(3, np.dtype("uint8"), np.dtype("uint8"), "bilinear")


@given(sizes, sizes, st.sampled_from([1, 3]))
def test_resizing(stored, size, channels):
    image = Image.fromarray(picture(*stored)).convert("RGB" if channels == 3 else "L")
    data = encode(image, "PNG")

    def resized(**options):
        return decoded(Decode(resize=size, channels=channels, **options), data)[0]

    # Pillow may take the two passes in either order; across first is what feedline does.
    across = image.resize((size[1], stored[0]), Image.BILINEAR)
    np.testing.assert_array_equal(
        resized(), np.atleast_3d(across.resize(size[::-1], Image.BILINEAR))
    )
    nearest = np.atleast_3d(image.resize(size[::-1], Image.NEAREST))
    np.testing.assert_array_equal(resized(interpolation="nearest"), nearest)
    np.testing.assert_array_equal(resized(interpolation="nearest", dtype="float32"), nearest)
    expected = bilinear(np.atleast_3d(image), *size)
    np.testing.assert_array_equal(resized(antialias=False, dtype="float32"), expected)
    assert np.abs(resized(antialias=False) - expected).max() <= 0.5001


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("short_side", [13, 100])
def test_a_crop_is_that_part_of_the_resized_image(antialias, short_side):
    whole = decoded(Decode(resize=short_side, antialias=antialias), JPEG)[0]
    assert whole.shape == (short_side, short_side * 3 // 2, 3)
    top, left = (whole.shape[0] - 6) // 2, (whole.shape[1] - 9) // 2
    part = decoded(Decode(resize=short_side, crop=(6, 9), antialias=antialias), JPEG)[0]
    np.testing.assert_array_equal(part, whole[top : top + 6, left : left + 9])


@pytest.mark.parametrize(("rounding", "short_side"), [("floor", 256), ("tensorflow", 255)])
def test_tensorflows_short_side_can_fall_short(rounding, short_side):
    image = decoded(Decode(resize=256, rounding=rounding), encode(picture(282, 300)))[0]
    assert image.shape[0] == short_side


def test_the_arguments_decide_between_an_array_and_a_ragged():
    for options in ({}, {"resize": 8}, {"resize": Fit(8)}):
        assert isinstance(decoded(Decode(**options), PNG, JPEG), fl.Ragged)
    for options in ({"resize": (8, 8)}, {"crop": 8}, {"resize": Fit(8), "pad": 8}):
        batch = decoded(Decode(**options), PNG, JPEG)
        assert batch.shape == (2, 8, 8, 3)
        assert batch.flags.writeable and batch.flags.c_contiguous
        assert decoded(Decode(**options)).shape == (0, 8, 8, 3)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("normalize", "formula"),
    [
        ("caffe", lambda x: x[..., ::-1] - [103.939, 116.779, 123.68]),
        ("tf", lambda x: x / 127.5 - 1),
        ("torch", lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("unit", lambda x: x / 255),
        (Normalize(3, (1, 2, 4), scale=2), lambda x: (2.0 * x - 3) / [1, 2, 4]),
    ],
)
def test_normalisation_layout_and_dtype(normalize, formula, dtype, layout):
    transform = Decode(normalize=normalize, dtype=dtype, layout=layout, crop=(40, 60))
    batch = decoded(transform, PNG, JPEG)
    expected = formula(np.stack([RGB, pillow(JPEG)]))
    assert batch.dtype == dtype
    batch = batch.transpose(0, 2, 3, 1) if layout == "CHW" else batch
    np.testing.assert_allclose(batch, expected, rtol=np.finfo(dtype).eps, atol=2e-5)


def test_random_crops_reach_every_place_and_half_are_mirrored():
    places = np.arange(20, dtype=np.uint8).reshape(4, 5)
    transform = Decode(crop=RandomCrop((2, 3)), mirror=True, channels=1)
    crops = decoded(transform, *[encode(places, "PNG")] * 400)[..., 0]
    windows = np.lib.stride_tricks.sliding_window_view(places, (2, 3)).reshape(-1, 2, 3)
    assert {c.tobytes() for c in crops} == {w.tobytes() for w in (*windows, *windows[..., ::-1])}
    assert 160 < (crops[:, 0, 0] > crops[:, 0, 2]).sum() < 240


def test_random_resized_crops_have_the_stated_area_and_aspect():
    transform = Decode(crop=RandomResizedCrop(32))
    plans = transform._plan(
        np.array([[375, 500]] * 2000 + [[10, 900], [1, 1]]), BYTES, fl.Context(2002)
    )
    (height, width), ends = plans.length[:2000].T, (plans.start + plans.length)[:2000]
    area, aspect = height * width / (375 * 500), width / height
    assert 0.078 < area.min() < 0.09 and area.max() > 0.95
    assert 0.74 < aspect.min() < 0.76 and 1.32 < aspect.max() < 1.35
    assert plans.start.min(axis=0).tolist() == [0, 0] and ends.max(axis=0).tolist() == [375, 500]
    assert plans.length[2000:].tolist() == [[10, 13], [1, 1]]
    assert plans.start[2000].tolist() == [0, 443]


def test_a_random_resized_crop_is_a_crop_and_then_a_resize():
    transform = preset("efficientnet_b0", augment=True)
    plans = transform._plan(np.array([[40, 60]] * 6), BYTES, fl.Context(6))
    assert set(plans.mirror) == {0, 1}
    for row, image in enumerate(decoded(transform, *[PNG] * 6)):
        (top, left), (height, width) = plans.start[row], plans.length[row]
        expected = bilinear(RGB[top : top + height, left : left + width], 224, 224)
        np.testing.assert_array_equal(image, expected[:, ::-1] if plans.mirror[row] else expected)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_padding(layout):
    batch = decoded(Decode(crop=50, pad=(52, 51), fill=7, layout=layout), PNG, JPEG)
    expected = np.full((2, 52, 51, 3), 7)
    expected[:, :40, :50] = np.stack([RGB, pillow(JPEG)])[:, :, 5:55]
    np.testing.assert_array_equal(
        batch.transpose(0, 2, 3, 1) if layout == "CHW" else batch, expected
    )
    assert decoded(Decode(resize=Fit((30, 30))), PNG)[0].shape == (20, 30, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": 50}, "40 x 60, too small for a crop of 50 x 50"),
        ({"pad": 55}, r"40 x 60, larger than pad=\(55, 55\)"),
    ],
)
def test_an_image_that_does_not_fit_fails_alone(options, message):
    fitting = encode(picture(50, 50), "PNG")
    made, failures = attempt(Decode(**options), {"image/encoded": [JPEG, fitting, PNG]})
    assert list(failures) == [0, 2]
    np.testing.assert_array_equal(made["image"][1, :50, :50], pillow(fitting))
    with pytest.raises(fl.ImageError, match=message):
        raise failures[0]


@pytest.mark.parametrize(
    "options",
    [
        {"resize": 0},
        {"resize": 1.5},
        {"resize": (1, 2, 3)},
        {"resize": 8, "crop": 9},
        {"resize": (8, 20), "crop": 9},
        {"resize": 8, "crop": RandomResizedCrop(8)},
        {"crop": "centre"},
        {"crop": 9, "pad": 8},
        {"crop": 2**20},
        {"mirror": 0.5},
        {"interpolation": "cubic"},
        {"channels": 4},
        {"layout": "NCHW"},
        {"dtype": "int8"},
        {"dtype": "no such type"},
        {"normalize": "imagenet"},
        {"normalize": (0.5, 0.5)},
        {"normalize": "tf", "dtype": "uint8"},
        {"normalize": "torch", "channels": 1},
        {"normalize": "tf", "channels": "mask"},
        {"bits": 16, "dtype": "float16"},
        {"pad": 9, "fill": -1},
        {"mask_fill": 256},
        {"per_box": ["label"]},
        {"masks": ["image"]},
        {"boxes": ("a", "b")},
        {"key": None},
    ],
    ids=str,
)
def test_wrong_arguments_raise_at_once(options):
    with pytest.raises((ValueError, TypeError)):
        Decode(**options)


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"resnet_v1.*torchvision"):
        preset("vgg")


def test_a_column_of_arrays_is_pointed_to_process():
    with pytest.raises(fl.FeatureError, match=r"shape \(40, 60, 3\)[\s\S]*Process"):
        decoded(Decode(), RGB)


def test_a_decode_is_a_value():
    transform = dataclasses.replace(preset("resnet_v1", True), boxes="b", masks=["m"], seed=3)
    copy = pickle.loads(pickle.dumps(transform))
    assert copy == transform and hash(copy) == hash(transform)
    assert (copy.inputs, copy.random, copy.seed) == (("image/encoded", "m", "b"), True, 3)


def test_pixels_depend_on_epoch_and_seed_but_not_on_threads_or_batching():
    source = fl.from_arrays({"image/encoded": [JPEG, PNG] * 10})
    transform = Decode(crop=RandomResizedCrop(8), mirror=True)

    def pixels(dataset):
        return np.concatenate([batch["image"] for batch in dataset])

    dataset = source.map(transform).batch(7).prefetch(threads=1)
    first = pixels(dataset)
    np.testing.assert_array_equal(pixels(source.batch(3).map(transform).prefetch(threads=8)), first)
    assert (pixels(dataset) != first).any()
    assert (pixels(source.map(dataclasses.replace(transform, seed=1)).batch(7)) != first).any()
