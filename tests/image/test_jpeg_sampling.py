"""Crops that some releases of libjpeg-turbo get wrong. tests/install runs these on several."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.image import Decode, Process, RandomCrop
from support.images import apply, decoded, encode, picture
from support.processes import run_python

pytestmark = pytest.mark.skipif(not fl.image.jpeg_library(), reason="no libjpeg-turbo")

HEIGHT, WIDTH = 192, 576  # whole units at every sampling


def split(grey):
    """A grey JPEG's tables and its coded blocks."""
    data = encode(grey, quality=90)
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda")
    return data[:frame] + data[frame + 13 : scan], data[scan + 10 : -2]


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def sampled_jpeg(across, down, interleaved):
    """A colour JPEG with a sampling that Pillow cannot write, made of grey JPEGs' blocks."""
    small = HEIGHT // down, WIDTH // across
    if interleaved:
        # Each block's mean is coded as a step from the last one's. These blocks are dealt out to
        # three components, so their means must be close for the colours to stay in range.
        count = (HEIGHT * WIDTH + 2 * small[0] * small[1]) // 64
        rng = np.random.default_rng(0)
        blocks = np.kron(rng.uniform(-50, 50, (count, 2, 2)), np.ones((4, 4)))
        blocks += rng.normal(128, 0.5, (count, 1, 1)) - blocks.mean((1, 2), keepdims=True)
        scans = {(1, 2, 3): np.hstack(blocks.round().astype(np.uint8))}
    else:
        sizes = {(1,): (HEIGHT, WIDTH), (2,): small, (3,): small}
        scans = {ids: picture(*size, seed=ids[0])[..., 0] for ids, size in sizes.items()}
    components = bytes([1, 16 * across + down, 0, 2, 0x11, 0, 3, 0x11, 0])
    data = segment(0xC0, struct.pack(">BHHB", 8, HEIGHT, WIDTH, 3) + components)
    for ids, grey in scans.items():
        tables, coded = split(grey)
        header = bytes([len(ids), *(byte for id in ids for byte in (id, 0)), 0, 63, 0])
        data += segment(0xDA, header) + coded
    return tables + data + b"\xff\xd9"


def scaled_by_pillow(data, size):
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", size[::-1])
    return np.asarray(image)


SAMPLINGS = [(across, down) for across in (1, 2, 3, 4) for down in (1, 2, 3, 4)]
# An interleaved scan has at most ten blocks to a unit.
LAYOUTS = [(*each, False) for each in SAMPLINGS] + [
    (across, down, True) for across, down in SAMPLINGS if across * down <= 8
]


@pytest.mark.parametrize(("across", "down", "interleaved"), LAYOUTS)
def test_a_scaled_crop_equals_that_part_of_the_whole(across, down, interleaved):
    data = sampled_jpeg(across, down, interleaved)
    for shrink in (1, 2, 4, 8):
        size = HEIGHT // shrink, WIDTH // shrink
        for fancy in (True, False):
            options = {"resize": size, "fast": True, "fancy_upsampling": fancy}
            whole = decoded(Decode(**options), data)[0]
            if fancy:  # Pillow has no other mode.
                np.testing.assert_array_equal(whole, scaled_by_pillow(data, size))
            for crop in map(RandomCrop, [(1, 1), (9, 40)]):
                expected = apply(Process(crop=crop), {"image": [whole] * 8})["image"]
                got = decoded(Decode(crop=crop, **options), *[data] * 8)
                np.testing.assert_array_equal(got, expected, f"1/{shrink}, {fancy=}")


def test_a_narrow_crop_of_a_wide_image_stays_in_its_buffer(tmp_path):
    # With no end marker, decoding goes on below the crop. After an odd number of rows, it begins
    # with a row that the merged upsampler has kept, and old releases copy that one uncropped.
    (tmp_path / "wide").write_bytes(encode(picture(32, 60_000), subsampling=2)[:-2])
    code = """
        import sys, numpy as np, feedline as fl
        data = open(sys.argv[1], "rb").read()
        whole = fl.image.Decode(fancy_upsampling=False)(data)
        for height in (2, 4, 6, 8):
            part = fl.image.Decode(crop=(height, 8), fancy_upsampling=False)(data)
            top = 16 - height // 2
            np.testing.assert_array_equal(part, whole[top : top + height, 29_996:30_004])
    """
    run_python(code, tmp_path / "wide")
