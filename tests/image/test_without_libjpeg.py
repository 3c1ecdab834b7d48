"""JPEG in a build that found no libjpeg-turbo, or was made with FEEDLINE_JPEG=OFF."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline._native import image as native
from feedline.image import Decode, _encoded
from support.images import decoded, encode, picture


@pytest.fixture
def remove_library(monkeypatch):
    def remove():
        monkeypatch.setattr(native, "JPEG_LIBRARY_VERSION", 0)
        monkeypatch.setattr(native, "render_jpegs", lambda *_, **__: pytest.fail("not Pillow"))
        _encoded._announce_slow_route.cache_clear()

    return remove


def test_pillow_gives_the_same_pixels_and_that_is_said_once(remove_library, caplog):
    photos = [encode(Image.fromarray(picture(50, 70)).convert(m)) for m in ("RGB", "L", "CMYK")]
    transform = Decode(resize=32, crop=24, mirror=True, normalize="caffe")
    expected = decoded(transform, *photos)
    remove_library()
    caplog.clear()
    np.testing.assert_array_equal(decoded(transform, *photos), expected)
    assert fl.image.jpeg_library() is None
    assert ["without libjpeg-turbo" in message for message in caplog.messages] == [True]


def test_a_file_cut_short_still_fails_whatever_pillow_was_told(remove_library, monkeypatch):
    remove_library()
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(fl.ImageError, match="truncated"):
        decoded(Decode(crop=8), encode(picture(200, 40))[:-100])
