"""The native decoder of PNG: it gives what Pillow gives, and leaves all that is odd to Pillow."""

import random
import zlib
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import augment as aug
from feedline._buffers import charged_to
from feedline.dataset._budget import Account, Share
from feedline.dataset._ragged import byte_spans
from feedline.dataset._threads import ThreadPool
from feedline.image import (
    Decode,
    RandomCrop,
    RandomResizedCrop,
    Views,
    _headers,
    _masks,
    _open_picture,
)
from support.images import attempt, decoded, encode, picture, pillow
from support.peers import corpus
from support.pngs import CHANNELS, assemble, chunks_of, every_kind, png

KINDS = list(every_kind(13, 19))
FLOATS = {"normalize": "caffe", "layout": "CHW"}
TRANSFORMS = [
    Decode(),
    Decode(channels=1),
    Decode(bits=16),
    Decode(bits=16, channels=1, resize=(7, 30), dtype="float32"),
    Decode(dtype="uint16", resize=(7, 9), interpolation="bicubic", layout="CHW"),
    Decode(alpha_on_white=True),
    Decode(exif=True, fast=True, resize=4),
    Decode(max_samples=13 * 19 * 3, channels=1),
    Decode(crop=RandomCrop(12, padding=4), mirror=True),
    Decode(crop=RandomResizedCrop(8), mirror=True, antialias=False, **FLOATS),
    Decode(resize=(9, 9), antialias=True, pad=(12, 12), augment=[aug.RandAugment()], **FLOATS),
    Decode(augment=[lambda image, _: image // 2]),
    *(Decode(channels="all", bits=bits) for bits in (None, 8, 16)),
    *(Decode(channels="all", dtype=t) for t in ("uint8", "uint16", "int8", "float16", "float64")),
    Decode(channels="all", resize=(6, 6), dtype="float32", layout="CHW"),
    *(Decode(channels="mask", dtype=t) for t in ("u1", "i1", "u2", "i2", "i4", "i8", "f4", "?")),
    Decode(channels="mask", dtype="int16", crop=RandomCrop(12, padding=4), fill=-1),
    Views({"a": [Decode(crop=RandomResizedCrop(8), **FLOATS)] * 2, "b": Decode(mirror=True)}),
    Views({"a": [Decode(channels="all", crop=RandomCrop(8))] * 2}),
]


@pytest.fixture
def opened(monkeypatch):
    """The files that have gone to Pillow."""
    files, open_picture = [], _open_picture.open_picture

    def noting(data, *limit):
        files.append(data)
        return open_picture(data, *limit)

    monkeypatch.setattr(_open_picture, "open_picture", noting)
    return files


def outcome(transform, columns):
    """For each row its error, or the types, shapes and bytes of its results."""
    rows = range(len(columns["image/encoded"]))
    try:
        made, failures = attempt(transform, columns)
    except fl.FeatureError as error:
        return [repr(error) for _ in rows]
    return [
        repr(failures[row])
        if row in failures
        else [(each[row].dtype, each[row].shape, each[row].tobytes()) for each in made.values()]
        for row in rows
    ]


def assert_as_pillow(transform, files, **others):
    columns = {"image/encoded": files, **others}
    ours = outcome(transform, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_headers, "libdeflate", lambda: None)
        theirs = outcome(transform, columns)
    assert [row for row in range(len(files)) if ours[row] != theirs[row]] == []
    return ours


@pytest.mark.parametrize("size", [(1, 1), (5, 2), (7, 5), (6, 33), (40, 67)])
def test_every_kind_gives_what_was_stored_without_pillow(size, opened):
    kinds = [
        one for one in every_kind(*size) if not ("type 3" in one.name and "extras" in one.name)
    ]
    images = decoded(Decode(channels="all"), *(one.data for one in kinds))
    for one, image in zip(kinds, images, strict=True):
        assert np.array_equal(image, one.bands), one.name
    assert not opened


@pytest.mark.parametrize("colour", [0, 2, 4, 6])
@pytest.mark.parametrize("kind", range(5))
def test_each_filter_with_near_ties_and_extremes(colour, kind, opened):
    levels = np.random.default_rng(kind).choice([0, 1, 2, 3, 4, 6, 128, 253, 254, 255], (64, 64, 4))
    samples = levels[..., : CHANNELS[colour]]
    data = png(samples, colour, 8, [kind])
    assert np.array_equal(fl.image.decode(data, channels="all"), samples)
    assert np.array_equal(fl.image.decode(data), pillow(data))
    assert not opened


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_every_option_gives_what_pillow_gives(transform):
    files = [one.data for one in KINDS]
    if "'all'" in repr(transform):  # One kind that does not fit would fail the whole call.
        for data in files:
            assert_as_pillow(transform, [data, data])
    else:
        results = assert_as_pillow(transform, [*files, encode(picture(13, 19))])
        assert sum(not isinstance(result, str) for result in results) > 3


@pytest.mark.parametrize("transform", [TRANSFORMS[n] for n in (0, 1, 2, 6, 8, 9, 10, -2)])
def test_the_usual_options_need_no_pillow(transform, opened):
    _, failures = attempt(transform, {"image/encoded": [one.data for one in KINDS]})
    assert not failures and not opened


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int64", "float32"])
def test_masks_follow_as_with_pillow(dtype):
    transform = Decode(crop=RandomCrop(12, padding=2), mirror=True, masks="m", mask_dtype=dtype)
    masks = [one.data for one in KINDS]
    masks += [next(every_kind(19, 13)).data, masks[0][:60], np.ones((13, 19), int), masks[:3]]
    results = assert_as_pillow(transform, [encode(picture(13, 19))] * len(masks), m=masks)
    assert 15 < sum(not isinstance(result, str) for result in results) < len(masks) - 2


def test_masks_of_labels_need_no_pillow(opened):
    labels = np.arange(13 * 19).reshape(13, 19, 1)
    columns = {"image/encoded": [KINDS[0].data], "m": [png(labels, 0, 8)]}
    made, _ = attempt(Decode(masks="m", mask_dtype="int64"), columns)
    assert np.array_equal(made["m"][0], labels[..., 0]) and not opened


def test_the_files_of_other_programs():
    files = [path.read_bytes() for path in sorted(corpus("images").glob("pngsuite*"))]
    assert len(files) > 6
    for transform in TRANSFORMS:
        for data in files:
            assert_as_pillow(transform, [data])


def test_orientation_and_animation_are_left_to_pillow(opened):
    exif, image = Image.Exif(), Image.fromarray(picture(5, 7))
    exif[274] = 6
    turned = encode(image, "PNG", exif=exif)
    assert fl.image.decode(turned).shape == (5, 7, 3) and not opened
    assert fl.image.decode(turned, exif=True).shape == (7, 5, 3)
    animated = encode(image, "PNG", save_all=True, append_images=[image.rotate(180)])
    assert np.array_equal(fl.image.decode(animated), image)
    assert opened == [turned, animated]


def test_a_call_that_runs_out_of_time_is_continued(monkeypatch):
    monkeypatch.setattr(_headers, "_LONGEST_CALL_SECONDS", 0)
    assert_as_pillow(Decode(), [KINDS[0].data, KINDS[1].data[:-30], KINDS[2].data, KINDS[3].data])


def test_a_call_does_not_begin_an_image_that_would_take_too_long(rng):
    flat, noise = (png(rng.integers(n, size=(1000, 1000, 1)), 0, 8, [0]) for n in (1, 256))
    options = _masks._HEADER_OPTIONS
    seconds = [_headers.Headers(byte_spans([x]), options)._native.seconds for x in (flat, noise)]
    assert seconds[1] > 3 * seconds[0]
    headers = _headers.Headers(byte_spans([KINDS[0].data, noise]), options)
    calls = []

    def render_pngs(rows, request, targets, _):
        calls.append(len(rows))
        return headers._native.render_pngs(rows, request, targets, seconds[1])

    with pytest.MonkeyPatch.context() as patch:
        draw = _headers.Headers.draw_pngs
        stand_in = SimpleNamespace(_native=SimpleNamespace(render_pngs=render_pngs))
        patch.setattr(_headers.Headers, "draw_pngs", lambda _, *given: draw(stand_in, *given))
        decoded(Decode(channels="mask"), KINDS[0].data, noise)
    assert calls == [2, 1]


def test_no_call_follows_the_end_of_the_pass():
    pool, calls = ThreadPool(1), []

    def render_pngs(rows, *_):
        calls.append(len(rows))
        if len(calls) == 2:
            pool.close()
        return 1, []

    headers = _headers.Headers(byte_spans([KINDS[0].data] * 5), _masks._HEADER_OPTIONS)
    headers._native = SimpleNamespace(render_pngs=render_pngs)
    with pytest.raises(CancelledError):
        headers.draw_pngs(np.arange(5), None, [], fl.Context(5, pool))
    assert calls == [5, 4]


@pytest.mark.parametrize(
    ("blocks", "chunks", "is_left"), [(100, 100, False), (4000, 0, True), (0, 2000, True)]
)
def test_a_stream_far_longer_than_its_rows_is_left_to_pillow(blocks, chunks, is_left, opened):
    header, (name, stream), end = chunks_of(png(np.full((1, 1, 1), 7), 0, 8))
    padded = stream[:2] + b"\0\0\0\xff\xff" * blocks + stream[2:]
    data = assemble([header, *[(name, b"")] * chunks, (name, padded), end])
    assert fl.image.decode(data).tolist() == [[[7, 7, 7]]]
    assert len(opened) == is_left


@pytest.mark.parametrize(("size", "is_left"), [((2040, 2048), False), ((2050, 2048), True)])
def test_a_stream_of_over_4_mib_is_left_to_pillow(size, is_left, opened, rng):
    levels = rng.integers(256, size=size, dtype=np.uint8)
    data = encode(Image.fromarray(levels), "PNG", compress_level=0)
    assert np.array_equal(fl.image.decode(data, channels=1)[..., 0], levels)
    assert len(opened) == is_left


@pytest.mark.parametrize(
    ("kind", "dtype", "is_joined"),
    [("PNG", "u1", True), ("PNG", "f4", False), ("BMP", "u1", False), ("TIFF", "u1", False)],
)
def test_only_masks_for_native_code_are_joined_and_they_count(
    kind, dtype, is_joined, rng, monkeypatch
):
    labels, joined = rng.integers(256, size=(48, 48), dtype=np.uint8), []
    masks = [encode(Image.fromarray(labels), kind)] * 8

    def headers(spans, options):
        joined.append((len(spans.buffer), account.held))
        return _headers.Headers(spans, options)

    monkeypatch.setattr(_masks, "Headers", headers)
    columns = {"image/encoded": [encode(picture(48, 48))] * 8, "m": masks}
    with charged_to(account := Account(Share(1 << 30), 0, 1)):
        made, _ = attempt(Decode(masks="m", mask_dtype=dtype), columns)
    assert all(np.array_equal(mask, labels) for mask in made["m"])
    assert joined == [(sum(map(len, masks)) * is_joined,) * 2]


def changed(data, rng):
    """One byte changed, or some taken out, put in or cut off."""
    at, new = (
        rng.randrange(len(data) + 1),
        bytes([rng.choice([0, 1, 3, 5, 16, rng.randrange(256)])]),
    )
    ends = [new + data[at + 1 :]] * 3 + [data[at + rng.randint(1, 3) :], new + data[at:], b""]
    return data[:at] + rng.choice(ends)


def mutated(data, rng):
    """Most changes get right checksums, so that they reach the later checks."""
    chunks, way = chunks_of(data), rng.randrange(6)
    at = rng.randrange(len(chunks))
    if way == 0:
        return changed(data, rng)
    if way == 1:
        chunks[at] = chunks[at][0], changed(chunks[at][1], rng)
    elif way == 2:
        chunks.insert(
            rng.randrange(len(chunks) + 1), rng.choice([chunks.__getitem__, chunks.pop])(at)
        )
    elif way == 3:
        del chunks[at]
    elif way == 4:
        names = b"PLTE tRNS acTL fcTL fdAT eXIf iCCP IDAT IEND DDAT ABCD abcd ab1d a_cd".split()
        chunks.insert(at, (rng.choice(names), rng.randbytes(rng.choice([0, 1, 2, 6, 8, 26]))))
    else:
        rows = zlib.decompress(b"".join(body for name, body in chunks if name == b"IDAT"))
        chunks = [chunk for chunk in chunks if chunk[0] != b"IDAT"]
        chunks.insert(-1, (b"IDAT", zlib.compress(changed(rows, rng))))
    return assemble(chunks)


@pytest.mark.parametrize(
    "options", [{}, {"channels": "all"}, {"channels": "mask"}, {"alpha_on_white": True}]
)
def test_damage_gives_what_it_gives_with_pillow(options):
    rng, kinds = random.Random(str(options)), list(every_kind(3, 5))
    files = [mutated(rng.choice(kinds).data, rng) for _ in range(600)]
    results = assert_as_pillow(Decode(exif=True, max_samples=10_000, **options), files)
    assert 120 < sum(isinstance(result, str) for result in results) < 480
