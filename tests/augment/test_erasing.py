"""`RandomErasing`, and its noise."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from feedline import augment as aug
from feedline.image import Boxes, CenterPad, Decode, Process
from support.policies import batch_of, outputs, textured
from support.processes import SIMD_LEVELS, run_python

IMAGE = textured(30, 43)
BLANK = np.full((30, 43, 3), 100, np.float32)


def box_of(changed):
    """The rows and columns of the changed pixels, which must be a whole rectangle."""
    y, x = np.nonzero(changed)
    box = slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)
    assert changed[box].all()
    return box


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    ("options", "fill"),
    [
        ({}, (1, 2, 255)),
        ({"dtype": "uint16"}, 60000),
        ({"dtype": "int32"}, -5),
        ({"normalize": "torch"}, 0),
        ({"normalize": "caffe"}, (0.25, -300, 7.5)),
        ({"normalize": "torch", "dtype": "float16"}, (0.1, -9, 7.5)),
    ],
)
def test_one_box_gets_the_fill_in_the_outputs_own_values(layout, options, fill):
    options = {**options, "layout": layout}
    made, plain = (
        outputs(each, IMAGE, 20, **options) for each in (aug.RandomErasing(fill=fill), [])
    )
    if layout == "CHW":
        made, plain = np.moveaxis(made, 1, -1), np.moveaxis(plain, 1, -1)
    for image, expected in zip(made, plain, strict=True):
        expected[box_of((image != expected).any(axis=2))] = fill
        np.testing.assert_array_equal(image, expected)


def test_numbers_are_exact_and_the_box_reaches_every_place():
    made = outputs(aug.RandomErasing(area=1 / 3, aspect=2), np.ones((4, 6), np.uint8), 200)
    boxes = [box_of(image == 0) for image in made]
    found = {(y.start, y.stop, x.start, x.stop) for y, x in boxes}
    assert found == {(y, y + 2, x, x + 4) for y in range(3) for x in range(3)}


def test_the_boxes_of_an_example_never_change():
    step, found = Process(augment=[aug.RandomErasing(fill=1, count=(1, 2))]), []
    for index in range(4):
        y, x, _ = np.nonzero(step(np.zeros((40, 60, 1), np.uint8), index=index))
        found.append((y.min(), x.min(), y.max(), x.max(), len(y)))
    expected = (0, 6, 29, 49, 244), (4, 27, 31, 45, 532), (7, 1, 17, 26, 286), (17, 2, 32, 59, 429)
    assert tuple(found) == expected


def test_p_is_the_first_argument():
    made = outputs(aug.RandomErasing(0.25), BLANK[..., 0], 1000)
    assert stats.binomtest(int((made == 0).any(axis=(1, 2)).sum()), 1000, 0.25).pvalue > 1e-3


def test_several_boxes_share_the_area():
    erasing = aug.RandomErasing(area=0.12, aspect=1, count=(1, 3), fill="random_color")
    made = outputs(erasing, np.zeros((50, 50), np.float32), 100)
    found = set()
    for image in made:
        _, pixels = np.unique(image[image != 0], return_counts=True)
        found.add((len(pixels), pixels.max()))
    assert found == {(1, 17 * 17), (2, 12 * 12), (3, 10 * 10)}


@pytest.mark.parametrize(
    ("erasing", "shape"),
    [
        (aug.RandomErasing(), (1, 1)),
        (aug.RandomErasing(fill="noise"), (1, 50)),
        (aug.RandomErasing(area=1), (8, 8)),
        (aug.RandomErasing(area=0), (8, 8)),
    ],
)
def test_nothing_is_covered_if_no_box_fits(erasing, shape):
    assert (outputs(erasing, np.ones(shape, np.float32), 50) == 1).all()


@pytest.mark.parametrize("fill", [7, "noise", "random_color"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_values_are_the_same_in_both_layouts_and_inside_padding(fill, dtype):
    erasing = aug.RandomErasing(fill=fill)
    expected = np.full((20, 40, 51, 3), -9, dtype)
    expected[:, 5:35, 4:47] = outputs(erasing, BLANK, 20)
    options = {"pad": CenterPad((40, 51)), "fill": -9, "dtype": dtype}
    np.testing.assert_array_equal(outputs(erasing, BLANK, 20, **options), expected)
    planes = outputs(erasing, BLANK, 20, layout="CHW", **options)
    np.testing.assert_array_equal(np.moveaxis(planes, 1, -1), expected)


def test_masks_and_boxes_stay():
    columns = {"image": IMAGE, "mask": IMAGE[..., 0], "box": np.float32([[1, 2, 9, 9]])}
    followers = {"masks": "mask", "boxes": Boxes("box", normalized=False)}
    made = batch_of(columns, 20, aug.RandomErasing(), **followers)
    assert (made["image"] == 0).any(axis=(1, 2, 3)).all()
    assert (made["mask"] == columns["mask"]).all()
    assert all(np.array_equal(box, columns["box"]) for box in made["box"])


def test_the_box_grows_with_an_images_scale():
    low = np.ones((12, 15), np.uint8)
    columns = {"low": low, "high": low.repeat(3, 0).repeat(3, 1)}
    made = batch_of(columns, 20, aug.RandomErasing(), keys=("low", "high"), scales=(1, 3))
    assert not made["low"].all()
    np.testing.assert_array_equal(made["high"], made["low"].repeat(3, 1).repeat(3, 2))


@cache
def noise():
    """Three million draws, as `(images, height, width, channels)`."""
    image = np.full((257, 257, 3), 100, np.float32)
    made = outputs(aug.RandomErasing(area=(256 / 257) ** 2, aspect=1, fill="noise"), image, 16)
    return made[made != 100].reshape(16, 256, 256, 3).astype(np.float64)


def test_noise_is_standard_normal():
    values = noise().ravel()
    assert stats.kstest(values, "norm").pvalue > 1e-3
    power = np.ones_like(values)
    for moment, variance in [(0, 1), (1, 2), (0, 15), (3, 96)]:
        power *= values
        assert abs(power.mean() - moment) < 4 * np.sqrt(variance / values.size)
    for bound in (3, 4, 4.5):
        beyond = int((abs(values) > bound).sum())
        assert stats.binomtest(beyond, values.size, 2 * stats.norm.sf(bound)).pvalue > 1e-3


@pytest.mark.parametrize("power", [1, 2])
def test_no_draw_is_correlated_with_any_other(power):
    values = noise()[:8] ** power
    values = (values - values.mean()) / values.std()
    # This gives the correlation at every distance along every axis, between images too.
    correlations = np.fft.ifftn(abs(np.fft.fftn(values)) ** 2).real.ravel()[1:] / values.size
    assert abs(correlations).max() * np.sqrt(values.size) < 6


def test_a_random_color_is_a_normal_draw_for_each_channel():
    made = outputs(aug.RandomErasing(fill="random_color"), BLANK[:10, :10], 1000)
    colors = made.min(axis=(1, 2))
    assert ((made == 100) | (made == colors[:, None, None])).all()
    assert stats.kstest(colors.ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(colors.T) - np.eye(3)).max() < 0.12


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_noise_has_the_same_bits_on_every_processor(level):
    code = """
        import zlib
        import numpy as np
        import feedline as fl
        from feedline.augment import RandomErasing

        process = fl.image.Process(augment=[RandomErasing(area=0.5, aspect=1, fill="noise")])
        images = fl.from_arrays({"image": np.zeros((4, 99, 99, 3), np.float32)})
        print(zlib.crc32(next(iter(images.map(process).batch(4)))["image"]))
    """
    # Users' results depend on these bits, so the checksum holds for later releases too.
    assert int(run_python(code, FEEDLINE_SIMD=level)) == 501284869


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"p": 2}, ValueError, "p must be from 0 to 1"),
        ({"area": (0.3, 0.1)}, ValueError, "area .* is reversed"),
        ({"area": (0.1, 2)}, ValueError, "area must be from 0 to 1"),
        ({"aspect": 0}, ValueError, "aspect must be from"),
        ({"count": 0}, ValueError, "count must be from 1"),
        ({"count": (1, 2.5)}, TypeError, "count must be an integer"),
        ({"fill": "pixel"}, ValueError, "'noise', 'random_color', not 'pixel'"),
        ({"fill": (0, np.nan, 0)}, ValueError, "fill must be finite"),
        ({"fill": None}, TypeError, "fill must be a number"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        aug.RandomErasing(**options)


@pytest.mark.parametrize(
    ("fill", "options", "message"),
    [
        ("noise", {}, "levels in uint8"),
        ("random_color", {"dtype": "uint16"}, "levels in uint16"),
        (0.5, {}, "not a value of uint8"),
        ((0, 0), {"normalize": "torch"}, "has 2 values"),
        (1e5, {"normalize": "torch", "dtype": "float16"}, "within ±65504"),
        (0, {"channels": "mask"}, "would change"),
    ],
)
def test_a_fill_that_the_output_cannot_hold_is_refused(fill, options, message):
    with pytest.raises(ValueError, match=f"RandomErasing.*{message}"):
        Decode(augment=[aug.RandomErasing(fill=fill)], **options)


def test_it_must_come_last():
    with pytest.raises(ValueError, match=r"RandomErasing\(\) .* must follow Invert"):
        Process(augment=[aug.RandomErasing(), aug.Invert()])
