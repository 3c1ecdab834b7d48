import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.image import Decode, RandomCrop
from support.images import apply, attempt, decoded, encode, picture, pillow
from support.jpeg_kinds import KINDS
from support.processes import SIMD_LEVELS, run_python

needs_turbo = pytest.mark.skipif(not fl.image.jpeg_library(), reason="built without libjpeg-turbo")


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (17, 33), (83, 101)])
def test_whole_images_equal_pillows(options, size):
    data = encode(picture(*size), **options)
    np.testing.assert_array_equal(fl.image.decode(data), pillow(data), strict=True)


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("fancy", [True, False])
def test_a_region_equals_that_part_of_the_whole(options, mode, fancy):
    data = encode(Image.fromarray(picture(83, 101)).convert(mode), **options)
    whole = decoded(Decode(fancy_upsampling=fancy), data)[0]
    for size in [(1, 1), (16, 16), (30, 7), (83, 50)]:
        crop = RandomCrop(size)
        expected = apply(fl.image.Process(crop=crop), {"image": [whole] * 20})["image"]
        got = decoded(Decode(crop=crop, fancy_upsampling=fancy), *[data] * 20)
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.parametrize("scans", [1, 4])
def test_a_region_of_a_progressive_file_without_its_last_scans(subsampling, scans):
    data = encode(picture(83, 141), progressive=True, subsampling=subsampling)
    data = b"\xff\xda".join(data.split(b"\xff\xda")[: scans + 1]) + b"\xff\xd9"
    crop, whole = RandomCrop((20, 30)), fl.image.decode(data)
    expected = apply(fl.image.Process(crop=crop), {"image": [whole] * 20})["image"]
    np.testing.assert_array_equal(decoded(Decode(crop=crop), *[data] * 20), expected)


@given(st.integers(1, 100), st.integers(0, 255), st.booleans(), st.integers(0, 2))
def test_any_quality_and_noise(quality, noise, optimize, subsampling):
    image = picture(40, 56, quality, noise)
    data = encode(image, quality=quality, optimize=optimize, subsampling=subsampling)
    np.testing.assert_array_equal(
        decoded(Decode(crop=(20, 8)), data)[0], pillow(data)[10:30, 24:32]
    )
    np.testing.assert_array_equal(fl.image.decode(data), pillow(data))


@pytest.mark.parametrize("adobe", [True, False])
def test_cmyk(adobe):
    inks = np.dstack([picture(24, 32), picture(24, 32, 1)[..., 0]])
    data = encode(Image.frombytes("CMYK", (32, 24), inks.tobytes()))
    stored = 255 - pillow(data, "CMYK").astype(int)
    if not adobe:
        data, stored = data.replace(b"Adobe", b"Other"), 255 - stored
    expected = stored[..., :3] * stored[..., 3:] // 255
    np.testing.assert_array_equal(fl.image.decode(data), expected)
    bgr = Decode(normalize=fl.image.Normalize(bgr=True))
    np.testing.assert_array_equal(decoded(bgr, data)[0], expected[..., ::-1])
    grey = Image.fromarray(expected.astype(np.uint8)).convert("L")
    np.testing.assert_array_equal(fl.image.decode(data, channels=1)[..., 0], grey)


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
def test_a_file_cut_short_fails_though_the_crop_is_in_what_is_left(options):
    data = encode(picture(400, 48), **options)
    start = data.index(b"\xff\xda") + 14
    cuts = [data[: start + int((len(data) - start) * share)] for share in (0.1, 0.7, 0.97)]
    _, failures = attempt(Decode(crop=8), {"image/encoded": [data, *cuts]})
    assert list(failures) == [1, 2, 3]
    assert all("truncated" in str(error) for error in failures.values())


def test_a_thumbnails_end_is_not_the_images_end():
    thumbnail, data = encode(picture(8, 8)), encode(picture(400, 48))
    data = data[:2] + b"\xff\xe2" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + data[2:]
    assert fl.image.decode(data).shape == (400, 48, 3)
    with pytest.raises(fl.ImageError, match="truncated"):
        decoded(Decode(crop=8), data[:-200])


@needs_turbo
def test_harmless_flaws_are_read():
    data = encode(picture(64, 48))
    scan = data.index(b"\xff\xda")
    for flawed in (
        data[:-2],
        data + b"trailer\xff\xd8\xff",
        data[:-2] + b"\xff\xff\xff\xd9",
        data[:-2] + b"\0\0\0\xff\xd9",
        data[:scan] + b"stray" + data[scan:],
    ):
        np.testing.assert_array_equal(fl.image.decode(flawed), pillow(data))


@needs_turbo
def test_missing_data_before_an_end_marker_is_not_painted_grey():
    data = encode(picture(200, 48))
    with pytest.raises(fl.ImageError, match="premature end"):
        fl.image.decode(data[: len(data) // 2] + b"\xff\xd9")


def test_endless_scans_are_refused():
    data = encode(picture(16, 16), progressive=True)
    last = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(fl.ImageError, match="more than 500 scans"):
        fl.image.decode(data[:-2] + last * 500 + b"\xff\xd9")


@pytest.mark.parametrize("kind", ["420", "progressive"])
def test_damaged_headers_give_an_image_or_an_error(kind):
    exif = Image.Exif()
    exif[274] = 6
    data, rng = encode(picture(24, 24), exif=exif, **KINDS[kind]), np.random.default_rng(1)
    images = [data[:end] for end in range(0, len(data), 3)]
    for place in range(data.index(b"\xff\xda") + 14):
        images.append(data[:place] + bytes([rng.integers(256)]) + data[place + 1 :])
    transform = Decode(resize=(8, 8), exif=True, max_samples=10**6)
    _, failures = attempt(transform, {"image/encoded": images})
    assert {type(error) for error in failures.values()} == {fl.ImageError}
    assert set(range(len(data) // 3 - 1)) < set(failures)


@needs_turbo
def test_fast_is_close_on_large_photos_and_exact_on_small_ones():
    large, small = (encode(picture(*size, noise=0), quality=95) for size in [(403, 610), (60, 70)])
    for options in ({"resize": 48, "crop": 40}, {"crop": fl.image.RandomResizedCrop(40)}):
        exact, fast = (decoded(Decode(fast=f, **options), large, small) for f in (False, True))
        assert 0 < np.abs(exact[0].astype(int) - fast[0]).mean() < 12
        np.testing.assert_array_equal(exact[1], fast[1])


@needs_turbo
@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_vivid_colours_are_pillows_at_every_level_of_vector_code(level, tmp_path):
    rng = np.random.default_rng(0)
    for n, (height, width) in enumerate([(5, 5), (16, 64), (31, 65), (33, 127), (200, 530)] * 3):
        colours = Image.frombytes("YCbCr", (width, height), rng.bytes(height * width * 3))
        (tmp_path / str(n)).write_bytes(encode(colours, quality=100 - n, subsampling=n // 5))
    code = """
        import pathlib, sys, numpy as np, feedline as fl
        from PIL import Image
        for path in pathlib.Path(sys.argv[1]).iterdir():
            np.testing.assert_array_equal(fl.image.decode(path.read_bytes()), Image.open(path))
            print(path.name)
    """
    assert len(run_python(code, tmp_path, FEEDLINE_SIMD=level).split()) == 15


def test_every_level_of_vector_code_gives_the_same_bits(tmp_path):
    (tmp_path / "photo").write_bytes(encode(picture(90, 131), quality=96))
    code = """
        import hashlib, itertools, sys, feedline as fl
        data, digest = open(sys.argv[1], "rb").read(), hashlib.sha256()
        for resize, antialias, layout, channels, (dtype, normalize) in itertools.product(
            (None, 37, 150), (True, False), ("HWC", "CHW"), (1, 3),
            (("uint8", None), ("float16", "tf"), ("float16", fl.image.Normalize(9, 1e7)),
             ("float32", "tf")),
        ):
            digest.update(fl.image.Decode(
                resize=resize, antialias=antialias, layout=layout, channels=channels,
                dtype=dtype, normalize=normalize)(data))
        print(digest.hexdigest())
    """
    digests = {run_python(code, tmp_path / "photo", FEEDLINE_SIMD=level) for level in SIMD_LEVELS}
    assert len(digests) == 1


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_file_whose_second_half_is_zeros_is_truncated(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encode(picture(200, 48), quality=100, exif=exif)
    with pytest.raises(fl.ImageError, match="truncated"):
        fl.image.decode(data[: len(data) // 2].ljust(2 * len(data), b"\0"), exif=True)
