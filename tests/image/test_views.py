"""`Views` gives what each `Decode` would, from one decoding."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import augment as aug
from feedline._native import image as native
from feedline.image import CenterPad, Decode, Fit, RandomCrop, RandomResizedCrop, Views
from support.images import apply, attempt, decoded, encode, picture, pillow


def turned(image, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(image, format, exif=exif)


FILES = [
    encode(picture(90, 130)),
    encode(picture(75, 64, 1), "PNG"),
    encode(picture(101, 83, 2), progressive=True),
    turned(picture(70, 99, 3), "JPEG"),
    turned(picture(70, 99, 4), "PNG"),
    encode(picture(66, 80, 5)[..., 0]),
]
SMALL = Decode(crop=RandomResizedCrop(16, area=(0.05, 0.4)), mirror=True)


def photos(count=12):
    return fl.from_arrays({"image/encoded": (FILES * count)[:count], "label": np.arange(count)})


def views_of(views, files=FILES):
    return apply(Views(views), {"image/encoded": files})


@pytest.mark.parametrize("shared", [{}, {"exif": True}, {"channels": 1}, {"bits": 16}])
def test_each_view_is_what_its_decode_gives(shared):
    floats = {"dtype": "float32", **shared}
    views = {
        "stack": [
            Decode(resize=40, crop=32, interpolation="bicubic", **floats),
            Decode(crop=32, augment=[aug.Rotate(20), aug.Invert()], **floats),
            Decode(resize=Fit(30), pad=CenterPad(32), fill=9, **floats),
            Decode(resize=Fit(30), pad=CenterPad(32), fill=9, **floats),
        ],
        "planes": Decode(crop=(20, 30), normalize="tf", layout="CHW", **shared),
        "ragged": Decode(resize=24, **shared),
    }
    made = views_of(views)
    assert list(made) == list(views)
    for place, decode in enumerate(views["stack"]):
        np.testing.assert_array_equal(made["stack"][:, place], decoded(decode, *FILES))
    for name in ("planes", "ragged"):
        for ours, theirs in zip(made[name], decoded(views[name], *FILES), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


# Pillow's filters get the decoded photo as planes, and TensorFlow's as interleaved pixels.
@pytest.mark.parametrize("antialias", [True, False])
def test_views_may_differ_in_the_order_of_their_channels(antialias):
    rgb = Decode(resize=50, crop=32, antialias=antialias, normalize="torch", augment=[aug.Hue(0.2)])
    bgr = replace(rgb, normalize="caffe")
    made = views_of({"both": [rgb, bgr]})["both"]
    np.testing.assert_array_equal(made[:, 0], decoded(rgb, *FILES))
    np.testing.assert_array_equal(made[:, 1], decoded(bgr, *FILES))


def test_random_views_are_different_windows_of_the_photo():
    made = views_of({"windows": [Decode(crop=RandomCrop(12))] * 5})["windows"]
    for data, views in zip(FILES, made, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(pillow(data), (12, 12, 3))[:, :, 0]
        places = {tuple(np.argwhere((windows == v).all(axis=(2, 3, 4)))[0]) for v in views}
        assert len(places) == 5


def test_a_view_draws_by_its_name_and_place_alone():
    first = views_of({"a": [SMALL] * 2, "b": SMALL})
    second = views_of({"c": SMALL, "b": SMALL, "a": [SMALL] * 3})
    np.testing.assert_array_equal(first["a"], second["a"][:, :2])
    np.testing.assert_array_equal(first["b"], second["b"])
    assert not np.array_equal(second["b"], second["c"])
    assert not np.array_equal(views_of({"b": replace(SMALL, seed=1)})["b"], first["b"])


def test_a_photo_is_decoded_once(monkeypatch):
    from feedline.image._headers import Headers
    from feedline.image._pillow import PillowImage

    seen = []
    render, colours, draw = native.render_jpeg_views, PillowImage.colours, Headers.draw_pngs

    def count_jpegs(*arguments, **options):
        seen.extend(arguments[3].tolist())
        return render(*arguments, **options)

    monkeypatch.setattr(native, "render_jpegs", None)
    monkeypatch.setattr(native, "render_jpeg_views", count_jpegs)
    monkeypatch.setattr(Headers, "draw_pngs", lambda *given: seen.extend(given[1]) or draw(*given))
    monkeypatch.setattr(PillowImage, "colours", lambda *given: seen.append(0) or colours(*given))
    views_of({"a": [SMALL] * 4, "b": SMALL})
    assert len(seen) == len(FILES)


@pytest.mark.skipif(not fl.image.jpeg_library(), reason="only libjpeg-turbo shrinks")
def test_fast_shrinks_as_far_as_the_largest_view_allows():
    photo = encode(picture(400, 480, noise=5))
    large, small = Decode(resize=(100, 120), fast=True), Decode(resize=(25, 30), fast=True)
    made = views_of({"large": large, "small": small}, [photo])
    np.testing.assert_array_equal(made["large"], decoded(large, photo))
    smaller = Image.fromarray(made["large"][0]).resize((30, 25), Image.BILINEAR)
    np.testing.assert_array_equal(made["small"][0], smaller)


def test_a_function_gets_each_view():
    noted = replace(SMALL, augment=[lambda image, rng: 255 - image])
    made = views_of({"a": [SMALL, noted, noted]})["a"]
    plain = views_of({"a": [SMALL] * 3})["a"]
    np.testing.assert_array_equal(made[:, 0], plain[:, 0])
    np.testing.assert_array_equal(made[:, 1:], 255 - plain[:, 1:])


def test_a_bad_image_costs_only_its_example():
    files = [FILES[0], FILES[0][:900], b"no image", encode(picture(8, 8)), FILES[1]]
    views = Views({"a": [Decode(crop=16)] * 3, "b": SMALL})
    made, failures = attempt(views, {"image/encoded": files})
    assert sorted(failures) == [1, 2, 3]
    assert "too small for a crop" in str(failures[3])
    np.testing.assert_array_equal(made["a"][[0, 4], 2], decoded(Decode(crop=16), *FILES[:2]))


def test_in_a_pipeline_batches_do_not_matter_and_epochs_do():
    views = pickle.loads(pickle.dumps(Views({"global": [SMALL] * 2, "local": [SMALL] * 8})))
    before, after = photos().map(views).batch(5), photos().batch(3).map(views)
    first = np.concatenate([batch["local"] for batch in before])
    assert first.shape == (12, 8, 16, 16, 3)
    np.testing.assert_array_equal(first, np.concatenate([batch["local"] for batch in after]))
    assert not np.array_equal(first, np.concatenate([batch["local"] for batch in before]))
    np.testing.assert_array_equal(views(FILES[3], index=3)["local"], first[3])
    assert set(before[0]) == {"global", "local", "label"}


def test_no_rows_give_empty_columns():
    assert views_of({"a": [SMALL] * 2}, [])["a"].shape == (0, 2, 16, 16, 3)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([SMALL], "dict of names"),
        ({}, "dict of names"),
        ({"a": []}, "a Decode or a list"),
        ({"a": fl.image.Process()}, "a Decode or a list"),
        ({"a": [SMALL, Decode(crop=8)]}, r"uint8 \(16, 16, 3\) and uint8 \(8, 8, 3\)"),
        ({"a": [Decode(resize=8)]}, "needs a crop"),
        ({"a": SMALL, "b": Decode(exif=True)}, "the same exif"),
        ({"a": SMALL, "b": Decode("jpeg")}, "the same key"),
        ({"a": Decode(masks="mask")}, "masks, boxes or points"),
    ],
)
def test_mistakes_are_refused(views, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Views(views)
