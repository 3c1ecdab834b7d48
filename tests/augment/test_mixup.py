"""Mixup's pixels and labels, against NumPy, and its answers to bad input."""

import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.augment import Mixup
from support.processes import SIMD_LEVELS, run_python
from support.warned import warnings_of

DTYPES = ["uint8", "uint16", "float16", "float32", "float64"]


def noise(shape, dtype="float32"):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "u":
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.normal(size=shape).astype(dtype)


def numbered(rows, shape=(3, 9, 11), **more):
    """A batch in which each image is filled with its own label."""
    images = np.arange(rows, dtype="float32").repeat(np.prod(shape)).reshape(rows, *shape)
    return {"image": images, "label": np.arange(rows), **more}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(6, 3, 9, 11), (5, 1, 1), (1, 7, 5, 3), (2, 37)])
def test_a_blend_is_the_nearest_value_to_the_weighted_sum(dtype, shape):
    images = noise(shape, dtype)
    mixup = Mixup(6, mixup=4.0)
    share = mixup({"image": np.eye(shape[0]), "label": np.arange(shape[0])}, index=3)["image"][0, 0]
    mixed = mixup({"image": images, "label": np.arange(shape[0])}, index=3)["image"]
    exact = images.astype(float) * share + images[::-1].astype(float) * (1 - share)
    assert mixed.dtype == dtype and (0.05 < share < 0.95 or shape[0] == 1)
    step = 1 if mixed.dtype.kind == "u" else np.spacing(np.abs(mixed)).astype(float)
    assert (np.abs(mixed - exact) <= 0.51 * step + (1e-15 if dtype == "float64" else 5e-7)).all()


def test_every_level_of_vector_code_gives_numpys_bits_for_every_half():
    code = """
        import numpy as np
        from feedline._native import mix

        values = np.arange(2**16, dtype=np.uint16).view(np.float16)
        others = np.random.default_rng(0).permutation(values)
        for partner in (values, others, np.zeros_like(values)):
            for dtype in ("float16", "float32"):
                with np.errstate(all="ignore"):
                    pair = np.stack([values, partner]).astype(dtype)
                    wide = pair.astype(np.float32)
                    expected = (wide * 0.3 + wide[::-1] * (1 - 0.3)).astype(dtype)
                rows = pair.view(np.uint8)
                mix.blend(rows, np.array([[0, 1]]), rows, mix.Sample[dtype.upper()], 0.3)
                np.testing.assert_array_equal(pair, expected)
    """
    for level in SIMD_LEVELS:
        run_python(code, FEEDLINE_SIMD=level)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_cutmix_exchanges_one_box_in_every_layout(dtype):
    planes, labels, mixup = noise((4, 3, 9, 11), dtype), np.arange(4), Mixup(4, cutmix=1.0)
    for index in range(20):
        marks = mixup(numbered(4), index=index)
        inside = marks["image"][0, 0] == 3
        assert (inside == np.outer(inside.any(axis=1), inside.any(axis=0))).all()
        assert marks["label"][0, 3] == pytest.approx(inside.mean())
        expected = np.where(inside, planes[::-1], planes)
        for form in (
            lambda x: x,
            lambda x: x.transpose(0, 2, 3, 1),
            lambda x: x[:, 0],
            lambda x: np.stack([x] * 5, axis=1),
        ):
            mixed = mixup({"image": form(planes), "label": labels}, index=index)
            np.testing.assert_array_equal(mixed["image"], form(expected), strict=True)


@pytest.mark.parametrize("shape", [(3, 8, 3), (13, 8, 8)])
def test_an_unclear_layout_must_be_given(shape):
    batch = numbered(2, shape)
    with pytest.raises(fl.FeatureError, match='Pass layout="CHW" or layout="HWC"'):
        Mixup(2, mixup=1, cutmix=1, p=0)(batch)
    assert Mixup(2, mixup=1)(batch)["image"].shape == (2, *shape)
    for layout, channels in (("CHW", 0), ("HWC", 2)):
        image = Mixup(2, cutmix=50, layout=layout)(batch, index=0)["image"][0]
        assert image.any() and not np.ptp(image, axis=channels).any()


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_labels_have_the_shares_of_the_pixels(rows):
    mixup = Mixup(7, mixup=0.8, cutmix=1.0, smoothing=0.1)
    for index in range(20):
        mixed = mixup(numbered(rows), index=index)
        labels = mixed["label"]
        assert labels.dtype == np.float32 and labels.shape == (rows, 7)
        np.testing.assert_allclose(labels.sum(axis=1), 1, atol=1e-6)
        np.testing.assert_allclose(labels[:, 5:], 0.1 / 7, atol=1e-7)
        means = mixed["image"].mean(axis=(1, 2, 3))
        np.testing.assert_allclose((labels - 0.1 / 7) / 0.9 @ np.arange(7), means, atol=1e-5)


def test_p_is_the_share_of_batches_that_are_mixed():
    mixup, batch = Mixup(2, mixup=5.0, p=0.25), numbered(2, (1, 1))
    mixed = [mixup(batch, index=index) for index in range(400)]
    assert 70 < sum(each["image"][0].any() for each in mixed) < 130
    assert all(each["image"][0].any() == each["label"][0, 1].any() for each in mixed)


def test_soft_labels_are_mixed_as_they_are():
    soft = np.random.default_rng(0).random((2, 4))
    mixed = Mixup(4, mixup=5.0, smoothing=0.1)(numbered(2) | {"label": soft})
    taken = mixed["image"][0, 0, 0, 0]
    np.testing.assert_allclose(mixed["label"], soft * (1 - taken) + soft[::-1] * taken, atol=1e-6)


@pytest.mark.parametrize(
    "labels",
    [[2, 0], np.uint8([[2], [0]]), np.float32([2, 0]), fl.Ragged([np.array([2]), np.array([0])])],
)
def test_the_forms_of_a_class(labels):
    mixed = Mixup(3, mixup=1.0, p=0)(numbered(2) | {"label": labels})
    assert mixed["label"].tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("arguments", [{"mixup": 5.0}, {"cutmix": 50.0}])
def test_padding_rows_mix_with_nothing(arguments):
    batch = numbered(5, valid=np.array([True, False, True, True, False]))
    batch["image"][[1, 4]], batch["label"][[1, 4]] = np.nan, (-1, 99)
    mixed = Mixup(4, smoothing=0.1, **arguments)(batch, index=0)
    means = mixed["image"].mean(axis=(1, 2, 3))
    assert 0 < means[0] < 3 and means[0] + means[3] == pytest.approx(3) and means[2] == 2
    assert np.isnan(mixed["image"][[1, 4]]).all()
    np.testing.assert_allclose(mixed["label"].sum(axis=1), batch["valid"], atol=1e-6)


def test_tuples():
    batch, valid = numbered(3), np.array([True, True, False])
    expected = Mixup(3, mixup=1.0)(batch | {"valid": valid}, index=0)
    mixed = Mixup(3, mixup=1.0, image=0, label=1, valid=2)((*batch.values(), valid), index=0)
    assert type(mixed) is tuple
    listed = Mixup(3, mixup=1.0, image=0, label=1, valid=2)([*batch.values(), valid], index=0)
    np.testing.assert_equal(listed, mixed)
    np.testing.assert_equal(mixed, tuple(expected.values()))
    with pytest.raises(fl.FeatureError, match="image=0, label=1"):
        Mixup(3, mixup=1.0)(tuple(batch.values()))


@pytest.mark.parametrize("value", [-1, 4, 2**40, 1.5, np.nan])
def test_a_label_that_is_no_class_is_named(value):
    data = fl.from_arrays(numbered(4) | {"label": np.array([0, 1, value, 3])})
    with pytest.raises(fl.FeatureError, match=f"'label' is {value}, but the classes .* are 0 to 3"):
        list(data.batch(4).map(Mixup(4, mixup=1.0)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": fl.Ragged([np.zeros((4, 4, 3))] * 2)}, "'image' is a Ragged.*\n.*crop"),
        ({"image": np.zeros((2, 8, 8), "int16")}, "holds int16"),
        ({"image": np.zeros((2, 64))}, "a height and a width"),
        ({"image": np.zeros(2)}, "a batch of images"),
        ({"label": np.zeros((2, 5))}, r"or 2 shares, but 'label' holds float64 \(5,\)"),
        ({"label": ["cat", "dog"]}, "holds text"),
        ({"label": fl.Ragged([np.array([1]), np.array([0, 1])])}, "values of the shapes"),
        ({"label": np.arange(3)}, "2 images, but 3 labels"),
        ({"valid": np.array([0.5, 1])}, "mark of padding"),
    ],
)
def test_bad_batches(change, message):
    with pytest.raises(fl.FeatureError, match=message):
        Mixup(2, cutmix=1.0)(numbered(2) | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mixup": 0}, "would mix nothing"),
        ({"mixup": -1}, "mixup must be at least 0"),
        ({"cutmix": np.inf}, "cutmix must be finite"),
        ({"smoothing": 1.5}, "smoothing must be from 0 to 1"),
        ({"p": 2}, "p must be from 0 to 1"),
        ({"classes": 1}, "classes must be at least 2"),
        ({"layout": "NCHW"}, "layout must be one of"),
        ({"label": "image"}, "three different keys"),
        ({"label": None}, "label must be a key"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Mixup(**{"classes": 10, "mixup": 1.0} | arguments)


def test_mistakes_in_building_a_pipeline():
    mixup = Mixup(2, mixup=1.0)
    with pytest.raises(ValueError, match=r"map it after batch\(\)"):
        fl.from_arrays(numbered(2)).map(mixup)
    with pytest.raises(TypeError, match="a whole batch, not one example"):
        mixup({"image": np.zeros((8, 8, 3)), "label": 1})
    with pytest.raises(TypeError, match="a step of its own"):
        fl.image.Decode(augment=[mixup])
    stored = fl.from_arrays({"image": np.zeros((2, 8, 8)), "image/class/label": np.arange(2)})
    for data in (stored, stored.map(dict)):
        with pytest.raises(fl.FeatureError, match='Pass label="image/class/label"'):
            list(data.batch(2).map(mixup))


def test_it_prints_and_pickles():
    mixup = Mixup(1000, mixup=0.8, cutmix=1.0, label="y")
    assert repr(mixup) == "Mixup(1000, mixup=0.8, cutmix=1.0, label='y')"
    assert pickle.loads(pickle.dumps(mixup)) == mixup


@pytest.mark.parametrize("key", ["mask", "boxes", "image/object/mask", "keypoints"])
def test_one_warning_that_targets_do_not_follow(key):
    data = fl.from_arrays(numbered(6, **{key: np.ones((6, 9, 4)), "mask_count": np.ones(6)}))
    for batches in (data.batch(2), data.filter(bool).batch(2)):
        mixed = batches.map(Mixup(6, mixup=1.0)).prefetch(0)
        (warning,) = warnings_of(lambda mixed=mixed: [list(mixed), list(mixed)])
        assert f"points in {key!r} do not follow" in warning
        assert len(list(batches.map(Mixup(6, mixup=1.0)).select("image", "label"))) == 3
