"""Our own decoding of JPEG against libjpeg's: the same pixels, and the same faults."""

import struct
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline._native import image as native
from feedline.dataset._ragged import byte_spans
from feedline.image._canvas import Canvas, PixelFormat
from feedline.image._plans import Plans
from support.images import encode, picture
from support.jpeg_kinds import KINDS
from support.processes import SIMD_LEVELS, run_python

pytestmark = pytest.mark.skipif(not fl.image.jpeg_library(), reason="built without libjpeg-turbo")

SIZE = 48, 64
# Whether the DCT is the fast one, and whether upsampling is fancy.
PILLOWS, TENSORFLOWS = (False, True), (True, False)
either_setting = pytest.mark.parametrize("setting", [PILLOWS, TENSORFLOWS], ids=["pillow", "tf"])


def render(images, size, starts, options, channels):
    spans, plans = byte_spans(images), Plans.whole(np.array([size] * len(images)))
    plans.start[:] = starts
    canvas = Canvas(PixelFormat(native.Filter.NEAREST, np.dtype("uint8"), channels, "HWC"), plans)
    source = (spans.buffer, spans.starts, spans.ends, np.arange(len(images)))
    faults = native.render_jpegs(*source, options, canvas.target(np.dtype("uint8")))
    return np.delete(canvas.column(size), [row for row, _, _ in faults], 0), faults


def faults_of_both(images, setting, size=SIZE, starts=0, channels=3):
    """Checks that the two decoders agree on a region of each image, and gives the faults."""
    (ours, our_faults), (theirs, their_faults) = (
        render(images, size, starts, native.JpegOptions(*setting, False, own), channels)
        for own in (True, False)
    )
    assert our_faults == their_faults
    np.testing.assert_array_equal(ours, theirs)
    return our_faults


def halved_in_height(height, width):
    """4:4:0, which Pillow cannot write. Its units hold as many blocks as those of 4:2:2."""
    data = bytearray(encode(picture(8 * -(-height // 16), 16 * -(-width // 8)), subsampling=1))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", height, width)
    data[frame + 11] = 0x12
    return bytes(data)


def check_regions():
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (5, 3), (16, 64), (37, 141)]:
        image = picture(*shape)
        files = [encode(image, **options) for options in KINDS.values()]
        files += [encode(image[..., 0]), halved_in_height(*shape)]
        images = fl.Ragged(files * 3)
        for setting in [PILLOWS, TENSORFLOWS, (True, True), (False, False)]:
            for size in [shape, *(tuple(rng.integers(shape) + 1) for _ in range(4))]:
                starts = rng.integers(np.subtract(shape, size) + 1, size=(len(images), 2))
                for channels in (1, 3):
                    assert faults_of_both(images, setting, size, starts, channels) == []


def check_black_and_white():
    """Some of these blocks overflow the fast DCT's words."""
    rng = np.random.default_rng(0)
    dots = 255 * rng.integers(2, size=(8, *SIZE), dtype=np.uint8)
    kinds = [{"quality": 10}, {"quality": 100, "restart_marker_blocks": 5}]
    images = fl.Ragged([encode(each, **options) for each in dots for options in kinds])
    assert faults_of_both(images, TENSORFLOWS, (30, 40), 9) == []


def run_check(name, **variables):
    code = """
        import runpy, sys
        sys.path.insert(0, sys.argv[2])
        runpy.run_path(sys.argv[1])[sys.argv[3]]()
    """
    run_python(code, __file__, Path(__file__).parents[1], name, **variables)


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_regions_with_every_setting(level):
    run_check("check_regions", FEEDLINE_SIMD=level)


def test_sharp_patterns_with_and_without_the_librarys_vector_code():
    check_black_and_white()
    run_check("check_black_and_white", JSIMD_FORCENONE="1")


@either_setting
@pytest.mark.parametrize("kind", ["420", "finest", "own codes", "restarts"])
def test_damaged_scans(kind, setting):
    data, rng = encode(picture(*SIZE), **KINDS[kind]), np.random.default_rng(0)
    images = np.tile(np.frombuffer(data, np.uint8), (400, 1))
    places = rng.integers(data.index(b"\xff\xc4"), len(data), 400)
    images[np.arange(400), places] = rng.integers(0, 256, 400)
    assert 0 < len(faults_of_both(images, setting)) < 400


@either_setting
def test_damage_to_each_byte_of_the_tables_and_the_scans_header(setting):
    data = encode(picture(*SIZE), optimize=True)
    sizes = range(data.index(b"\xff\xc0") + 5, data.index(b"\xff\xc0") + 9)
    images = [
        data[:place] + bytes([byte % 256]) + data[place + 1 :]
        for place in range(data.index(b"\xff\xdb"), data.index(b"\xff\xda") + 14)
        for byte in (0, 3, 0x44, data[place] + 1, data[place] - 1, data[place] + 16)
        if place not in sizes
    ]
    assert 0 < len(faults_of_both(fl.Ragged(images), setting)) < len(images)


@either_setting
def test_a_frame_of_a_video_has_the_standard_codes_without_stating_them(setting):
    data = encode(picture(*SIZE))
    bare = data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]
    assert faults_of_both(fl.Ragged([bare]), setting) == []


@either_setting
@pytest.mark.parametrize("quantizer", [1, 9, 40, 255])
def test_coefficients_out_of_range(quantizer, setting):
    images = []
    for noise in (0, 3, 30, 255):
        data = bytearray(encode(picture(*SIZE, noise=noise), quality=100, subsampling=0))
        table = data.index(b"\xff\xdb") + 5
        data[table : table + 64] = bytes([quantizer] * 64)
        images.append(bytes(data))
    assert faults_of_both(fl.Ragged(images), setting) == []
