"""Pillow's filters against Pillow, and TensorFlow's against its formula."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline.image import Decode, Normalize, Process
from support.images import apply, bilinear, decoded, encode, picture, pillow
from support.processes import SIMD_LEVELS, run_python

FILTERS = ["bilinear", "bicubic", "lanczos"]
# Lengths on either side of the vectors' widths, and reductions on either side of their windows.
LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 50, 63, 64, 65, 97, 130, 139, 150, 301]


def resized(image, size, interpolation):
    """Pillow's resize of each channel, with its two passes in the order that feedline takes."""
    (height, width), (new_height, new_width) = image.shape[:2], size
    down_first = interpolation != "bilinear" and height - new_height > max(
        2 * (width - new_width), 0
    )
    halfway = (width, new_height) if down_first else (new_width, height)
    resample = Image.Resampling[interpolation.upper()]
    planes = [
        Image.fromarray(plane).resize(halfway, resample).resize(size[::-1], resample)
        for plane in np.moveaxis(image, 2, 0)
    ]
    return np.stack(planes, axis=2)


def processed(image, source="HWC", layout="HWC", **options):
    """What `Process` makes of eight copies, which are mirrored at random, with channels last."""
    batch = np.stack([image if source == "HWC" else np.moveaxis(image, 2, 0)] * 8).copy("C")
    out = apply(Process(input_layout=source, layout=layout, **options), {"image": batch})["image"]
    return out if layout == "HWC" else np.moveaxis(out, 1, 3)


def harsh(rng, shape):
    """Noise with much black and white, which makes negative weights overshoot."""
    return rng.integers(-200, 456, shape).clip(0, 255).astype(np.uint8)


def check_random_sizes():
    rng, sides = np.random.default_rng(0), set()
    shapes = [tuple(int(n) for n in rng.choice(LENGTHS, 4)) for _ in range(240)]
    shapes += [(1, 1, 1, 1), (3, 9000, 2, 1), (9000, 3, 1, 2), (5, 3000, 4, 21)] * 3
    # Each horizontal kernel at the strongest reduction that it takes, and just past that.
    shapes += [
        (20, 33 * times + more, 20, 33) for times in (4, 8, 12) for more in (-1, 0, 1, 4, 11) * 3
    ]
    for case, (height, width, *size) in enumerate(shapes):
        size = tuple(size) if case % 4 or case >= 240 else (height, width)
        image = harsh(rng, (height, width, rng.choice([1, 2, 3, 3, 3, 4, 5])))
        options = {"resize": size, "interpolation": FILTERS[case % 3], "mirror": True}
        expected = resized(image, size, options["interpolation"])
        dtype = rng.choice(["uint8", "uint16", "float16", "float32"])
        if dtype.startswith("float") and rng.integers(2):
            mean = np.arange(image.shape[2]) + 100
            options["normalize"] = Normalize(tuple(mean.tolist()), 64)
            expected = (expected - mean) / 64
        expected = expected.astype(dtype)
        for got in processed(
            image, *map(str, rng.choice(["HWC", "CHW"], 2)), dtype=dtype, **options
        ):
            mirrored = not np.array_equal(got, expected)
            assert not mirrored or np.array_equal(got[:, ::-1], expected), (image.shape, options)
            sides.add(mirrored)
    assert sides == {False, True}


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 13])
def test_bilinear_bytes_without_antialiasing_at_any_reduction(channels):
    # Vectors take their bytes from a window, which stronger reductions no longer fit in.
    rng = np.random.default_rng(0)
    for new_width in (1, 3, 8, 21):
        for width in range(1, 7 * new_width + 2, 1 + new_width // 5):
            image = harsh(rng, (3, width, channels))
            expected = bilinear(image, 2, new_width)
            options = {"resize": (2, new_width), "antialias": False, "mirror": True}
            for got in processed(image, dtype="float32", **options):
                assert np.array_equal(got, expected) or np.array_equal(got[:, ::-1], expected)


STRIDED = {
    "channels reversed": lambda x: x[..., ::-1],
    "all reversed": lambda x: x[:, ::-1, ::-1, ::-1],
    "turned": lambda x: x.swapaxes(1, 2)[:, :, ::-1],
    "fewer channels": lambda x: x[..., 1:],
    "fewer channels reversed": lambda x: x[..., :0:-1],
    "one column repeated": lambda x: np.broadcast_to(x[:, :, :1], x.shape),
}


@pytest.mark.parametrize("view", STRIDED.values(), ids=STRIDED)
@pytest.mark.parametrize("channels", [2, 3, 4, 9])
def test_bytes_with_any_strides_are_pillows(view, channels):
    batch = view(harsh(np.random.default_rng(0), (1, 45, 70, channels)))
    for size in [batch.shape[1:3], (20, 33)]:
        (got,) = apply(Process(resize=size, antialias=True, layout="CHW"), {"image": batch})[
            "image"
        ]
        np.testing.assert_array_equal(np.moveaxis(got, 0, 2), resized(batch[0], size, "bilinear"))


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_bytes_are_pillows_at_every_level_of_vector_code(level):
    code = """
        import runpy, sys
        sys.path.insert(0, sys.argv[2])
        runpy.run_path(sys.argv[1])["check_random_sizes"]()
    """
    run_python(code, __file__, Path(__file__).parents[1], FEEDLINE_SIMD=level)


@pytest.mark.skipif(int(Image.__version__.split(".")[0]) < 13, reason="it always goes across first")
@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(29, 35), (30, 35), (31, 35), (39, 60), (41, 60), (9, 40)])
def test_the_passes_come_in_pillows_order(interpolation, size):
    image = harsh(np.random.default_rng(1), (40, 40, 3))
    expected = Image.fromarray(image).resize(size[::-1], Image.Resampling[interpolation.upper()])
    got = processed(image, resize=size, interpolation=interpolation)[0]
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(1, 1), (7, 61), (23, 5), (60, 37), (50, 90)])
def test_floats_and_words_are_pillows_floats(interpolation, size):
    words = harsh(np.random.default_rng(2), (23, 37, 2)).astype(np.uint16) * 257
    floats = words.astype(np.float32)
    expected = resized(floats, size, interpolation)
    options = {"resize": size, "interpolation": interpolation}
    np.testing.assert_allclose(processed(floats, **options)[0], expected, atol=0.05)
    levels = expected.clip(0, 65535)
    np.testing.assert_allclose(processed(words, **options)[0], levels, atol=0.55)
    np.testing.assert_allclose(processed(words, dtype="float32", **options)[0], levels, atol=0.05)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("size", [(40, 100), (90, 44), (200, 300), (22, 24)])
def test_a_crop_of_a_jpeg_is_that_part_of_the_whole_resize(interpolation, size):
    data = encode(picture(131, 150))
    top, left = (size[0] - 10) // 2, (size[1] - 20) // 2
    expected = resized(pillow(data), size, interpolation)[top : top + 10, left : left + 20]
    got = decoded(Decode(resize=size, crop=(10, 20), interpolation=interpolation), data)[0]
    np.testing.assert_array_equal(got, expected)
