"""RandAugment and TrivialAugment. tests/peers/vision compares them with the originals."""

import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import stats

import feedline as fl
from feedline import augment as aug
from feedline.augment._draws import Draws
from feedline.image import Boxes, Decode, Normalize, Process
from support.images import encode
from support.policies import batch_of, outputs, textured

IMAGE = textured(24, 35)
timm = aug.RandAugment.timm
POLICIES = [aug.RandAugment(), aug.TrivialAugment(), timm("rand-m9-mstd0.5-inc1")]


def holds(images, image):
    return (images == np.asarray(image)).reshape(len(images), -1).all(axis=1)


def test_a_config_gives_pillows_changes_with_timms_amounts():
    made = outputs(timm("rand-n1-p1-m5-inc1", interpolation="nearest"), IMAGE, 1500)
    source, fill = Image.fromarray(IMAGE), {"fillcolor": (124, 116, 104)}
    unsigned = [ImageOps.posterize(source, 2), ImageOps.solarize(source, 128)]
    unsigned += [np.where(IMAGE < 128, IMAGE + 55, IMAGE), ImageOps.equalize(source)]
    signed = [source.rotate(15, **fill), source.rotate(-15, **fill)]
    for matrix in [(1, 0.15, 0, 0, 1, 0), (1, 0, 0, 0, 1, -0.225 * 24)]:
        signed.append(source.transform(source.size, Image.Transform.AFFINE, matrix, **fill))
    for images, share in [(unsigned, 1 / 15), (signed, 1 / 30)]:
        for image in images:
            assert stats.binomtest(int(holds(made, image).sum()), 1500, share).pvalue > 1e-4


@pytest.mark.parametrize(
    ("words", "distribution"),
    [("m5-mstd0.5", stats.norm(5, 0.5)), ("m7-mstd101", stats.uniform(0, 7))],
)
def test_mstd_spreads_the_magnitude(words, distribution):
    tenths = timm(f"rand-{words}")._draw(Draws(np.arange(10000))).magnitudes
    assert stats.kstest(10 * tenths.ravel(), distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(tenths.T)[0, 1]) < 0.04


def test_weighted_changes_are_never_drawn_twice():
    places = timm("rand-n15-p1-tweights")._draw(Draws(np.arange(100))).places
    assert (np.sort(places) == np.arange(15)).all()


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_results_do_not_depend_on_the_batch_size(policy):
    dataset = fl.from_arrays({"image": np.stack([IMAGE] * 30)}).batch
    process = Process(augment=[policy, aug.RandomErasing(0.5, fill="noise")], normalize="torch")
    whole, *parts = (
        np.concatenate([batch["image"] for batch in dataset(size).map(process)])
        for size in (30, 1, 7)
    )
    assert len(np.unique(whole, axis=0)) > 10
    assert all(np.array_equal(part, whole) for part in parts)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_the_interpolation_is_the_transforms_unless_given(interpolation):
    inherited = outputs(aug.RandAugment(), IMAGE, 40, interpolation=interpolation)
    for own in ("nearest", "bilinear", "bicubic"):
        given = outputs(aug.RandAugment(interpolation=own), IMAGE, 40)
        assert np.array_equal(given, inherited) == (
            own == interpolation.replace("lanczos", "bicubic")
        )


@pytest.mark.parametrize(
    "policy", [aug.TrivialAugment(), timm("rand-n1-p1-m6-mstd3"), timm("rand-n1-m9-inc1")], ids=repr
)
@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 65535), (np.float32, 1)])
def test_deeper_images_get_the_same_changes_in_their_own_levels(policy, dtype, white):
    # Pillow's Equalize is coarse on few pixels.
    image = textured(120, 128)
    deep = outputs(policy, (image * float(white) / 255).astype(dtype), 100, interpolation="nearest")
    plain = outputs(policy, image, 100, interpolation="nearest")
    assert deep.dtype == dtype
    assert (abs(deep * (255 / white) - plain) < 4).mean(axis=(1, 2, 3)).min() > 0.98


@pytest.mark.parametrize(
    ("image", "normalize", "levels"),
    [
        (IMAGE, None, (124, 116, 104)),
        (IMAGE, "torch", (124, 116, 104)),
        (IMAGE, "tf", (128, 128, 128)),
        (IMAGE, "unit", (124, 116, 104)),
        (IMAGE, Normalize(0.5, 0.226, scale=1 / 255), (128, 128, 128)),
        (IMAGE, Normalize((10.4, 20, 29.6), bgr=True), (30, 20, 10)),
        (IMAGE, Normalize(-3), (124, 116, 104)),
        (IMAGE / np.float32(255), Normalize(1.5), (124 / 255, 116 / 255, 104 / 255)),
        (IMAGE[..., :1], None, (117,)),
        (IMAGE.astype(np.uint16) * 257, None, (124 * 257, 116 * 257, 104 * 257)),
        (IMAGE.astype(np.uint16) * 257, "tf", (32768,) * 3),
        (IMAGE / np.float32(255), None, (124 / 255, 116 / 255, 104 / 255)),
        (IMAGE / np.float32(255), Normalize(0.45, 0.2), (0.45,) * 3),
    ],
)
def test_timms_fill_is_the_mean_if_that_is_a_level(image, normalize, levels):
    made, expected, other = (
        outputs(timm("rand-p1", fill=fill), image, 30, normalize=normalize)
        for fill in (None, levels, 0)
    )
    np.testing.assert_allclose(made, expected, atol=1e-6)
    assert not np.allclose(made, other)


@pytest.mark.parametrize("make", [aug.RandAugment, lambda **more: timm("rand-p1-n1", **more)])
def test_masks_and_boxes_follow_and_a_mask_has_its_own_fill(make):
    mask = np.zeros((40, 48), np.uint8)
    mask[12:28, 16:36] = 7
    columns = {"image": mask * 30, "mask": mask, "box": np.float32([[16, 12, 36, 28]])}
    followers = {"masks": "mask", "mask_fill": 255, "boxes": Boxes("box", normalized=False)}
    made = batch_of(columns, 100, make(fill=9, interpolation="bicubic"), **followers)
    assert set(np.unique(made["mask"])) == {0, 7, 255}
    assert len(np.unique(made["mask"], axis=0)) > 8
    for moved, boxes in zip(made["mask"], made["box"], strict=True):
        y, x = np.nonzero(moved == 7)
        if y.min() > 0 and x.min() > 0 and y.max() < 39 and x.max() < 47:
            around = x.min(), y.min(), x.max() + 1, y.max() + 1
            np.testing.assert_allclose(boxes[0], around, atol=2)


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 9, 3), (7, 1, 1)])
def test_the_smallest_images_keep_their_shape(policy, shape):
    made = outputs(policy, np.full(shape, 90, np.uint8), 200)
    assert made.shape == (200, *shape)
    assert (made == 90).any() and (made != 90).any()


def test_decode_gives_what_process_gives():
    data, options = encode(IMAGE, "PNG"), {"crop": 20, "augment": POLICIES, "normalize": "caffe"}
    dataset = fl.from_arrays({"image": np.stack([IMAGE] * 20)})
    encoded = fl.from_arrays({"image/encoded": [data] * 20})
    processed = next(iter(dataset.map(Process(**options)).batch(20)))
    decoded = next(iter(encoded.map(Decode(**options)).batch(20)))
    np.testing.assert_array_equal(decoded["image"], processed["image"])


@pytest.mark.parametrize(
    "call",
    [
        "RandAugment()",
        "RandAugment(ops=3, magnitude=5, p=0.5, interpolation='nearest', fill=(1, 2, 3))",
        "TrivialAugment(fill=128)",
        "RandAugment.timm('rand-m9-mstd0.5-inc1')",
        "RandAugment.timm('rand', p=0.5, interpolation='bicubic', fill=0)",
        "RandomErasing(p=0.25, fill='noise')",
        "RandomErasing(area=0.1, aspect=(1, 2), fill=(1, 2, 3), count=(1, 3))",
        "OneOf([Invert(), OneOf([TrivialAugment()])], weights=[1, 2.5], p=0.5)",
    ],
)
def test_an_operation_prints_as_its_call_and_pickles(call):
    operation = eval(call, vars(aug).copy())
    copy = pickle.loads(pickle.dumps(operation))
    assert repr(operation) == repr(copy) == call
    assert copy == operation and hash(copy) == hash(operation)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("augmix-m5", 'begins with "rand"'),
        ("rand-m9-x3", "'x3' in 'rand-m9-x3' is not a word"),
        ("rand-m9.5", "'m9.5' .* is not a word"),
        ("rand-inc", "'inc' .* is not a word"),
        ("rand-m9-", "'' .* is not a word"),
        ("rand-tother", "'tother' .* is not a word"),
        ("rand-t3a", "'t3a' .* is not supported"),
        ("rand-w0", "tweights"),
        ("rand-mstdinf", "mstd101"),
        ("rand-m9-m7", "'m7' .* an earlier word"),
        ("rand-p1.5", "p in 'rand-p1.5' must be from 0 to 1"),
        ("rand-n0", "n in 'rand-n0' must be from 1"),
        ("rand-n16-tweights", "at most 15"),
    ],
)
def test_a_bad_config_is_refused_when_the_operation_is_made(config, message):
    with pytest.raises(ValueError, match=message):
        timm(config)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: aug.RandAugment(0), ValueError, "ops must be at least 1"),
        (lambda: aug.RandAugment(10**9), ValueError, "ops must be from 1 to 100"),
        (lambda: aug.RandAugment(2, 31), ValueError, "magnitude must be from 0 to 30"),
        (lambda: aug.RandAugment(2, 0.5), TypeError, "magnitude must be an integer"),
        (lambda: aug.RandAugment("rand-m9"), TypeError, r"RandAugment.timm\('rand-m9'\)"),
        (lambda: aug.TrivialAugment(p=1.5), ValueError, "p must be from 0 to 1"),
        (lambda: aug.TrivialAugment(interpolation="box"), ValueError, "interpolation must be"),
        (lambda: aug.TrivialAugment(fill="grey"), TypeError, "fill must be a number"),
        (lambda: timm(None), TypeError, "config must be a text"),
    ],
)
def test_bad_arguments_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("policy", "image", "message"),
    [
        (aug.RandAugment(), np.zeros((4, 4, 4), np.uint8), r"RandAugment\(\) needs grey or RGB"),
        (timm("rand"), np.zeros((4, 4), np.int16), r"RandAugment.timm\('rand'\) needs uint8"),
        (aug.TrivialAugment(), np.full((4, 4), 2.0), r"TrivialAugment\(\) needs floats from 0"),
        (aug.RandAugment(fill=300), IMAGE, r"RandAugment\(fill=300\).* not a value of uint8"),
        (aug.RandAugment(fill=(1, 2)), IMAGE, "RandAugment.* has 2 values"),
        (aug.RandAugment(fill=128), IMAGE / 255, "RandAugment.* must be from 0 to 1"),
    ],
)
def test_images_that_a_policy_cannot_take_are_refused_by_its_name(policy, image, message):
    with pytest.raises((ValueError, fl.FeatureError), match=message):
        outputs(policy, image, 1)
