"""What holds for any list of operations in a pipeline."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import feedline as fl
from feedline import augment as aug
from feedline.image import (
    CenterPad,
    Decode,
    Process,
    RandomCrop,
    RandomResizedCrop,
    RandomScale,
    Views,
)
from support.images import apply, attempt, decoded, encode, picture, pillow
from support.processes import SIMD_LEVELS, run_python

FILES = [encode(picture(50 + 3 * n, 70 - n, n), "PNG" if n % 4 else "JPEG") for n in range(12)]
PLAIN = Decode(crop=RandomResizedCrop(33), mirror=True, interpolation="bicubic", layout="CHW")
BUSY = replace(
    PLAIN,
    normalize="torch",
    augment=[
        aug.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
        aug.RandAugment.timm("rand-m9-mstd0.5-inc1"),
        aug.OneOf([aug.TrivialAugment(), aug.Blur((0.1, 2)), aug.Rotate90((0, 3))]),
        aug.RandomErasing(0.5, fill="noise"),
    ],
)


def photos():
    return fl.from_arrays({"image/encoded": FILES, "n": np.arange(len(FILES))})


def images(dataset):
    return np.concatenate([batch["image"] for batch in dataset])


def test_batches_threads_and_ranks_change_nothing():
    expected = images(photos().map(BUSY).batch(12))
    np.testing.assert_array_equal(images(photos().batch(5).map(BUSY)), expected)
    np.testing.assert_array_equal(images(photos().map(BUSY).batch(1).prefetch(threads=3)), expected)
    for batch in photos().shuffle().shard(1, 3).map(pickle.loads(pickle.dumps(BUSY))).batch(2):
        np.testing.assert_array_equal(batch["image"], expected[batch["n"]])
    np.testing.assert_array_equal(BUSY(FILES[7], index=7), expected[7])


def test_every_vector_level_gives_the_same_bits(tmp_path):
    (tmp_path / "recipe").write_bytes(pickle.dumps((BUSY, FILES)))
    code = """
import hashlib, pickle, sys, feedline as fl
decode, files = pickle.load(open(sys.argv[1], "rb"))
batch = fl.from_arrays({"image/encoded": files * 20}).map(decode).batch(240)[0]
print(hashlib.sha256(batch["image"]).hexdigest())
"""
    digests = {run_python(code, tmp_path / "recipe", FEEDLINE_SIMD=level) for level in SIMD_LEVELS}
    assert len(digests) == 1


@pytest.mark.parametrize("decode", [BUSY, replace(BUSY, crop=33, mirror=False)])
def test_a_pass_resumes_exactly(decode):
    def make():
        mixup = aug.Mixup(12, mixup=0.8, cutmix=1.0, label="n")
        return photos().shuffle().map(decode).batch(4).map(mixup).repeat(2)

    whole = images(make())
    first = iter(make())
    for _ in range(4):
        next(first)
    second = iter(make())
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(images(second), whole[16:])
    first.close()


def test_augment_leaves_the_crops_as_they_were():
    plain = images(photos().map(PLAIN).batch(12))
    made = images(photos().map(replace(PLAIN, augment=[aug.Invert(p=0.5)])).batch(12))
    inverted = (made != plain).any(axis=(1, 2, 3))
    assert 0 < inverted.sum() < 12
    np.testing.assert_array_equal(made[inverted], 255 - plain[inverted])


def test_augment_leaves_the_crops_of_later_steps_as_they_were():
    def run(*operations):
        first, second = Decode(augment=operations), Process(augment=operations)
        return images(photos().map(first).map(second).map(Process(crop=RandomCrop(9))).batch(12))

    plain, made = run(), run(aug.Invert(p=0.5))
    inverted = (made != plain).any(axis=(1, 2, 3))
    assert inverted.any()  # The two steps would cancel if they had the same draws.
    np.testing.assert_array_equal(made[inverted], 255 - plain[inverted])


def test_augment_in_views_leaves_the_crops_of_later_steps_as_they_were():
    def run(*operations):
        views = Views({"image": Decode(augment=operations)})
        return images(photos().map(views).map(Process(crop=RandomCrop(9))).batch(12))

    np.testing.assert_array_equal(run(aug.Solarize((255.5, 256))), run())


def test_transforms_are_values():
    def make():
        decode = replace(BUSY, fill=[1, 2, 3], crop=RandomCrop(9, [0, 0]))
        return replace(decode, points=["a", "b"]), Views({"a": [decode] * 2})

    assert len({*make(), *pickle.loads(pickle.dumps(make()))}) == 2
    assert RandomCrop(9, (0, 0)) == RandomCrop(9)


def test_only_operations_that_draw_make_a_step_random():
    fixed = photos().map(Decode(crop=20, augment=[aug.Rotate(10)])).cache().batch(12)
    np.testing.assert_array_equal(images(fixed), images(fixed))
    random = photos().map(Decode(crop=20, augment=[aug.Rotate((0, 90))]))
    with pytest.raises(ValueError, match="random"):
        random.cache()
    batches = random.batch(12)
    assert not np.array_equal(images(batches), images(batches))


def test_functions_run_in_their_place_with_a_generator_for_each_example():
    def darken(image, rng):
        assert image.shape == (20, 24, 3)
        return image // rng.integers(2, 100, dtype=np.uint8)

    steps = [aug.VerticalFlip(), darken, aug.Invert(), lambda image, rng: image[..., ::-1]]
    decode = Decode(crop=(20, 24), augment=steps, pad=CenterPad(24), layout="CHW", dtype="float32")
    made = images(photos().map(decode).batch(5))
    np.testing.assert_array_equal(made, images(photos().map(decode).batch(12)))
    divisors = set()
    for crop, image in zip(decoded(Decode(crop=(20, 24)), *FILES), made, strict=True):
        result = image.transpose(1, 2, 0)[2:22]
        fits = [n for n in range(2, 100) if (result == 255 - crop[::-1, :, ::-1] // n).all()]
        divisors.add(fits[0])
    assert len(divisors) > 6
    assert not made[:, :, :2].any()


def test_a_function_sees_rgb_and_may_be_one_of_several():
    def reds(image, rng):
        return image * np.uint8([1, 0, 0])

    choice = aug.OneOf([reds, aug.Invert()])
    caffe = Decode(crop=8, augment=[choice], normalize=fl.image.Normalize(bgr=True))
    kinds = set()
    for image, crop in zip(decoded(caffe, *FILES), decoded(Decode(crop=8), *FILES), strict=True):
        expected = [reds(crop, None), 255 - crop]
        kinds.add([np.array_equal(image[..., ::-1], each) for each in expected].index(True))
    assert kinds == {0, 1}


@pytest.mark.parametrize("function", [lambda i, r: None, lambda i, r: i[1:], lambda i, r: i / 2])
def test_a_function_must_keep_the_shape_and_type(function):
    with pytest.raises(ValueError, match="same type and shape"):
        decoded(Decode(augment=[function]), FILES[0])


@pytest.mark.parametrize("pad", [None, 16])
def test_an_image_that_is_too_large_for_a_function_fails_alone(pad):
    steps = [aug.Rotate90(), lambda image, rng: image, aug.Rotate90(), lambda image, rng: image]
    decode = Decode(resize=RandomScale(1e6, 1e6), augment=steps, pad=pad)
    for transform in (decode, Views({"a": decode})):
        _, failures = attempt(transform, {"image/encoded": FILES[:2]})
        assert [type(error) for error in failures.values()] == [fl.ImageError] * 2


def test_the_advice_for_a_turned_image_that_outgrows_its_padding_works():
    decode = Decode(resize=fl.image.Fit((20, 40)), pad=(20, 40), augment=[aug.Rotate90()])
    with pytest.raises(fl.ImageError, match=r"resize=Fit\(20\)"):
        decode(FILES[0])
    assert replace(decode, resize=fl.image.Fit(20))(FILES[0]).shape == (20, 40, 3)


def test_all_keys_of_a_process_get_the_same_choices_at_their_scale():
    low = np.stack([picture(12, 12, n) for n in range(20)])
    steps = [aug.Rotate90((0, 3)), aug.Solarize((0, 255)), aug.RandomErasing(0.7)]
    process = Process(("low", "high"), scales=(1, 3), crop=RandomCrop(8, 2), augment=steps)
    made = apply(process, {"low": low, "high": low.repeat(3, axis=1).repeat(3, axis=2)})
    np.testing.assert_array_equal(made["high"], made["low"].repeat(3, axis=1).repeat(3, axis=2))


def test_a_turn_that_may_change_the_size_gives_a_ragged_column():
    always = decoded(Decode(crop=(8, 12), augment=[aug.Rotate90()]), *FILES)
    assert always.shape == (12, 12, 8, 3)
    sometimes = [aug.Rotate90(p=0.5)]
    stacked = apply(Process(augment=sometimes), {"image": np.zeros((12, 8, 12, 3))})["image"]
    for made in (decoded(Decode(crop=(8, 12), augment=sometimes), *FILES), stacked):
        assert {image.shape for image in made} == {(8, 12, 3), (12, 8, 3)}


def test_floats_beyond_white_are_refused_and_not_clipped():
    stack = np.stack([np.full((4, 4), level) for level in (0.25, 1.5, -0.1, np.nan)])
    made, failures = attempt(Process(augment=[aug.Brightness(2)]), {"image": stack})
    assert sorted(failures) == [1, 2, 3]
    assert "Brightness(2) needs floats from 0 to 1" in str(failures[1])
    assert (made["image"][0] == 0.5).all()
    tiff = encode(stack[1].astype(np.float32), "TIFF")
    with pytest.raises(fl.ImageError, match=r"Invert\(\) needs levels"):
        decoded(Decode(dtype="float32", augment=[aug.Invert()]), tiff)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_function_cannot_take_a_file_of_floats(dtype):
    decode = Decode(dtype=dtype, augment=[aug.OneOf([lambda image, rng: image])])
    with pytest.raises(fl.ImageError, match="augment it with Process"):
        decode(encode(np.ones((4, 4), np.float32), "TIFF"))


def test_a_fill_that_a_later_operation_would_clip_is_refused():
    image, turn = np.zeros((8, 8), np.float32), aug.Rotate(45, fill=128)
    assert Process(augment=[aug.Brightness(2), turn])(image).max() == 128
    with pytest.raises(ValueError, match=r"Rotate.*from 0 to 1"):
        Process(augment=[turn, aug.Blur(1), aug.Brightness(2)])(image)
    with pytest.raises(ValueError, match="crop's fill must be from 0 to 1"):
        Process(crop=RandomCrop(8, 2, fill=-1), augment=[aug.Brightness(2)])(image)


@pytest.mark.parametrize("fill", ["noise", "random_color"])
def test_noise_among_levels_is_refused(fill):
    erasing = [aug.RandomErasing(fill=fill)]
    with pytest.raises(ValueError, match="Pass normalize"):
        Decode(dtype="float32", augment=erasing)
    with pytest.raises(ValueError, match="Pass normalize"):
        Process(dtype="float32", augment=erasing)(picture(20, 20))
    assert Process(augment=erasing)(np.zeros((20, 20)), index=0).any()


def test_the_operation_that_cannot_take_complex_values_is_named():
    with pytest.raises(fl.FeatureError, match=r"Blur\(1\) cannot"):
        Process(augment=[aug.VerticalFlip(), aug.Blur(1)])(np.zeros((4, 4), complex))


def test_a_fill_that_would_be_rounded_is_refused():
    labels, turn = np.zeros((8, 8), np.int64), aug.Rotate(45, interpolation="nearest")
    assert Process(augment=[replace(turn, fill=2**53 - 1)])(labels).max() == 2**53 - 1
    with pytest.raises(ValueError, match=r"Rotate.*2\*\*53"):
        Process(augment=[replace(turn, fill=2**63 - 1)])(labels)
    with pytest.raises(ValueError, match=r"mask_fill.*2\*\*53"):
        Process(augment=[turn], masks="m", mask_dtype="int64", mask_fill=2**63 - 1)


def test_stacked_points_stay_an_array_without_rows():
    made = apply(replace(BUSY, points="p"), {"image/encoded": [], "p": np.zeros((0, 17, 3))})
    assert (made["p"].shape, made["p"].dtype) == ((0, 17, 3), np.float32)


def test_labels_are_moved_and_never_blended():
    labels = encode(np.arange(48, dtype=np.uint8).reshape(6, 8) * 5, "PNG")
    (made,) = decoded(Decode(channels="mask", augment=[aug.Rotate(30, fill=255)]), labels)
    assert {255} < set(made.ravel()) <= {255, *pillow(labels, "L").ravel()}
    with pytest.raises(ValueError, match="Invert"):
        Decode(channels="mask", augment=[aug.Invert()])


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        (True, "list of operations"),
        ([aug.Invert], r"write Invert\(\.\.\.\)"),
        (["invert"], "functions of"),
        ([lambda image: image], r"functions of \(image, rng\)"),
        ([aug.Mixup(10, mixup=1)], r"pass it to map\(\)"),
        ([aug.RandomErasing(0.5), aug.Invert()], "must follow Invert"),
    ],
)
def test_mistakes_are_refused(augment, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Decode(augment=augment)
