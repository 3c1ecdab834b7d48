import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.image import Decode, Normalize, Process, RandomCrop, RandomResizedCrop
from support.hdf5_files import make
from support.images import apply, attempt, bilinear, decoded, encode, picture

BATCH = np.stack([picture(24, 36, seed) for seed in range(6)])


def arranged(batch, layout):
    return np.ascontiguousarray(batch.transpose(0, 3, 1, 2)) if layout == "CHW" else batch


@pytest.mark.parametrize("source", ["HWC", "CHW"])
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    "options",
    [
        {"crop": RandomCrop(9), "mirror": True},
        {"crop": RandomResizedCrop(20), "mirror": True, "normalize": "caffe"},
        {"resize": 50, "crop": 40, "antialias": False, "normalize": "torch", "dtype": "float16"},
        {"resize": (7, 9), "pad": 10, "fill": 3},
    ],
    ids=str,
)
def test_arrays_give_what_encoded_images_give(source, layout, options):
    expected = decoded(Decode(layout=layout, **options), *(encode(i, "PNG") for i in BATCH))
    transform, images = (
        Process(input_layout=source, layout=layout, **options),
        arranged(BATCH, source),
    )
    for column in (images, list(images), np.asfortranarray(images)):
        got = apply(transform, {"image": column})["image"]
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "i8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 5)])
def test_moving_keeps_every_bit_of_any_type(dtype, shape):
    images = (np.random.default_rng(0).normal(size=(4, *shape)) * 30).astype(dtype)
    got = apply(Process(crop=4, mirror=True), {"image": images})["image"]
    assert got.dtype == images.dtype.newbyteorder("=")
    for crop, expected in zip(got, images[:, 1:5, 2:6], strict=True):
        assert np.array_equal(crop, expected) or np.array_equal(crop, expected[:, ::-1])


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float32", "float64"])
def test_resizing_other_types(dtype):
    images = (BATCH[:1, ..., :2] * 100.0 - (0 if dtype == "uint16" else 9000)).astype(dtype)
    tolerance = 0.01 if dtype.startswith("float") else 0.51
    got = apply(Process(resize=(10, 50), antialias=False), {"image": images})["image"]
    assert got.dtype == dtype
    np.testing.assert_allclose(got[0], bilinear(images[0], 10, 50), atol=tolerance, rtol=0)
    got = apply(Process(resize=(10, 50)), {"image": images[..., 0]})["image"]
    plane = Image.fromarray(images[0, ..., 0].astype(np.float32))
    np.testing.assert_allclose(
        got[0], plane.resize((50, 10), Image.BILINEAR), atol=tolerance, rtol=0
    )


def test_a_nan_stays_where_it_is():
    image = np.ones((1, 8, 8), np.float32)
    image[0, 3, 3] = np.nan
    for options in ({"normalize": Normalize(1)}, {"resize": (8, 16)}):
        got = apply(Process(**options), {"image": image})["image"][0]
        assert np.isnan(got).any(axis=1).tolist() == [row == 3 for row in range(8)]


def test_paired_patches_of_different_resolutions():
    high = BATCH.repeat(4, axis=1).repeat(4, axis=2)
    transform = Process(("low", "grey", "high"), scales=(1, 1, 4), crop=RandomCrop(8), mirror=True)
    made = apply(transform, {"low": BATCH, "grey": BATCH[..., 1] / 2, "high": high})
    np.testing.assert_array_equal(made["high"], made["low"].repeat(4, axis=1).repeat(4, axis=2))
    np.testing.assert_array_equal(made["grey"], made["low"][..., 1] / 2)


def test_a_pair_of_two_sizes_fails():
    columns = {"a": list(BATCH[:2]), "b": [BATCH[0, :20], BATCH[1]]}
    _, failures = attempt(Process(("a", "b"), crop=4), columns)
    assert list(failures) == [0]
    assert "'b' is 20 x 36, where 24 x 36" in str(failures[0])


def test_stacked_images_stay_stacked():
    assert apply(Process(resize=12), {"image": BATCH})["image"].shape == (6, 12, 18, 3)
    assert isinstance(apply(Process(resize=12), {"image": list(BATCH)})["image"], fl.Ragged)


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        ([b"encoded"], fl.FeatureError, "use fl.image.Decode"),
        (np.zeros((2, 784)), fl.FeatureError, r"shape \(784,\)"),
        (np.zeros((2, 4, 4), complex), fl.FeatureError, "complex"),
        ([BATCH[0], BATCH[0, ..., :2]], fl.FeatureError, "mixes"),
        (np.zeros((2, 0, 4)), fl.ImageError, "no pixels"),
        ([BATCH[0], BATCH[0, :0]], fl.ImageError, "no pixels"),
    ],
)
def test_what_is_not_an_image(column, error, message):
    with pytest.raises(error, match=message):
        apply(Process(resize=(2, 2)), {"image": column})


def test_in_a_dataset_of_tuples():
    pairs = fl.from_generator(lambda: ((image, 1) for image in BATCH))
    images, labels = next(iter(pairs.map(Process(0, crop=8, layout="CHW")).batch(6)))
    np.testing.assert_array_equal(images, arranged(BATCH[:, 8:16, 14:22], "CHW"))
    assert labels.tolist() == [1] * 6


def test_a_batch_that_lost_every_example_has_the_usual_shape():
    made = apply(Process(crop=8, normalize="tf", layout="CHW"), {"image": BATCH[:0]})["image"]
    assert (made.shape, made.dtype) == ((0, 3, 8, 8), np.float32)


def test_channels_that_seem_to_come_first_draw_a_warning():
    digits = fl.from_arrays({"image": np.zeros((2, 1, 28, 28), np.uint8)})
    with pytest.warns(fl.FeedlineWarning, match=r'\(1, 28, 28\).* input_layout="CHW"'):
        digits.map(Process(mirror=True))[0]
    assert digits.map(Process(crop=20, input_layout="CHW"))[0]["image"].shape == (1, 20, 20)


@pytest.mark.parametrize(
    ("transform", "second", "message"),
    [
        (Process(crop=2), np.ones((4, 4), "u1"), r"dataset 1 \(b\): 'image' mixes"),
        (Process("name"), np.ones((4, 4, 3), "u1"), r"dataset 0 \(a\): .* not an image"),
        (fl.image.Decode("image"), np.ones((4, 4, 3), "u1"), r"dataset 0 \(a\): .* encoded image"),
    ],
)
def test_a_column_that_a_transform_refuses_is_traced_to_its_file(
    tmp_path, transform, second, message
):
    path = make(tmp_path / "a.h5", {"a": np.ones((4, 4, 3), "u1"), "b": second})
    with pytest.raises(fl.FeatureError, match=rf"a\.h5: {message}"):
        list(fl.read_hdf5_group(path).map(transform).batch(2))
