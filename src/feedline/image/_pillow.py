"""The images that Pillow decodes."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import VERIFY_OR_SKIP, ImageError
from feedline._native import image as native
from feedline.image import _png
from feedline.image._deep_colour import (
    declared_white,
    deep_samples,
    raw_mode,
    stored_bits,
    unpacked_as,
)
from feedline.image._errors import MAX_SAMPLES, MissingDecoderError, as_image_error, jpeg_error
from feedline.image._picture import LEVELS, Bands, Picture
from feedline.image._pillow_copy import Image, open_with_pillow
from feedline.image._signatures import image_format

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_ORIENTATION = 274
_STRETCHED = {"L;2": 85, "L;4": 17}  # Pillow stretches these to 0..255
# libtiff gives this machine's byte order, which Pillow would swap once more.
_AFTER_LIBTIFF = {"I": "I;32NS", "F": "F;32NF"}


class PillowImage(Picture):
    """A TIFF comes here only as `TiffPicture` prepares it."""

    def __init__(self, data: bytes, limit: int = MAX_SAMPLES) -> None:
        self._orienting: list[bytes] = []
        with as_image_error():
            if data.startswith(_png.SIGNATURE):
                data, self._orienting = _png.split_png(data)
            self._data, self._image = data, _open(data, limit)
            image = self._image
            self.height, self.width = image.height, image.width
            self.channels = len(image.getbands())
            self.is_jpeg = image.format in ("JPEG", "MPO")
            self._bits, self._white = stored_bits(image, data), declared_white(image)
            self._raw_mode = raw_mode(image)
            if image.mode in _AFTER_LIBTIFF and image.tile[0].codec_name == "libtiff":
                unpacked_as(image, _AFTER_LIBTIFF[image.mode])
            self._has_palette = image.mode in ("P", "PA")
            self._is_reduced = self._bits > 8 and not image.mode.startswith("I")
            self.has_alpha = image.has_transparency_data and (
                self._has_palette or self.channels in (2, 4)
            )
            self.bands = self._bands()

    def _bands(self) -> Bands:
        mode = self._image.mode
        if self._has_palette:
            return Bands(3 + self.has_alpha, LEVELS[0])
        if mode == "F" or (mode == "I" and self._image.format != "PPM"):
            return Bands(1, np.dtype(np.float32 if mode == "F" else np.int32))
        number = 2 if self._raw_mode == "LA;16B" else self.channels
        return Bands(number, LEVELS[self._bits > 8 or mode.startswith("I")])

    def orientation(self) -> int:
        for chunk in self._orienting or [b""]:
            with suppress(Exception):  # Damaged metadata does not damage the pixels.
                image = _open(_png.header_with(self._data, chunk)) if chunk else self._image
                # Not the PNG plugin's method, which decodes the pixels to look behind them.
                if (value := Image.Image.getexif(image).get(_ORIENTATION, 0)) in range(1, 9):
                    return int(value)
        return 1

    def has_more_frames(self) -> bool:
        try:
            return bool(getattr(_open(self._data), "is_animated", False))
        except Exception:  # Something follows the first frame, and is damaged.
            return True

    def _stored(self) -> NDArray[Any]:
        if self._has_palette:
            return self._load(self._image.convert("RGBA" if self.has_alpha else "RGB"))
        return np.atleast_3d(self._unstretched())

    def _labels(self) -> NDArray[Any]:
        if self._image.mode in ("CMYK", "LAB", "YCbCr"):
            return self._levels(16, 3)
        if self._is_reduced and self._image.format in ("JPEG2000", "AVIF"):
            return self._levels(8, 3)
        pixels = np.atleast_3d(self._unstretched())
        return pixels[..., : 3 if pixels.shape[-1] > 2 else 1]

    def _unstretched(self) -> NDArray[Any]:
        """The stored values, some of which Pillow spreads over the range of their type."""
        if self._is_reduced:
            return self._checked(deep_samples(self._image, self._data))
        pixels = self._load(self._image)
        if pixels.dtype == bool:
            return np.asarray(pixels.view(np.uint8) != 0, np.uint8)
        pixels = pixels.astype(self.bands.dtype, copy=False)
        if self._raw_mode[:3] in _STRETCHED:
            return np.asarray(pixels // _STRETCHED[self._raw_mode[:3]])
        if self._white:
            pixels = np.rint(pixels * (self._white / np.iinfo(pixels.dtype).max))
        elif self._image.format == "JPEG2000" and 8 < self._bits < 16:
            pixels = pixels >> (16 - self._bits)
        return pixels.astype(self.bands.dtype, copy=False)

    def _levels(self, bits: int, channels: int) -> NDArray[Any]:
        image = self._image
        if image.mode[0] in "IF" or image.mode == "L":
            pixels = self._load(image)
            return pixels if self._is_reduced else pixels.astype(self.bands.dtype, copy=False)
        if bits == 16 and self._is_reduced and image.format not in ("JPEG2000", "AVIF"):
            pixels = self._unstretched()
            if self._white:
                pixels = np.rint(pixels.clip(0, self._white) * (65535 / self._white)).astype("u2")
            return pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., 0]
        if self.is_jpeg and image.mode == "CMYK":
            # Pillow has inverted the inks, as is right for Adobe's files only.
            inks = self._load(image).astype(np.uint16) ^ (255 if "adobe" in image.info else 0)
            return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)
        if image.mode not in ("RGB", "RGBA"):
            image.load()
            image.info.pop("transparency", None)
            return self._load(image.convert("L" if image.mode in ("1", "LA") else "RGB"))
        return self._load(image)[..., :3]

    def _with_alpha(self) -> NDArray[np.uint8] | None:
        # Pillow would clip the levels of 16-bit grey.
        if not self._image.has_transparency_data or self._image.mode.startswith("I"):
            return None
        return self._load(self._image.convert("RGBA"))

    def _load(self, image: Image.Image) -> NDArray[Any]:
        return self._checked(np.asarray(_whole_jpeg(self._data) if self.is_jpeg else image))

    def _checked(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if pixels.shape[:2] != (self.height, self.width):
            raise ImageError("the image has another size than its header gives", VERIFY_OR_SKIP)
        return pixels


def _open(data: bytes, limit: int = MAX_SAMPLES) -> ImageFile:
    if image := open_with_pillow(data, limit):
        return image
    if not data:
        raise ImageError("the image is empty: it has 0 bytes", VERIFY_OR_SKIP)
    if (name := image_format(data)) in ("AVIF", "WebP"):
        raise MissingDecoderError(
            f"the image is {name}, which the installed Pillow cannot read. "
            "The wheels of Pillow 11.3 and later can."
        )
    raise ImageError(
        f"the data is not a JPEG, PNG or other known kind of image: it begins with {data[:16]!r}",
        "If it holds raw pixels, read it with fl.Raw and use fl.image.Process. " + VERIFY_OR_SKIP,
    )


def _whole_jpeg(data: bytes) -> ImageFile:
    """Open a JPEG that is not cut short, with an end marker in place of any trailer."""
    if end := native.find_unmarked_end(np.frombuffer(data, np.uint8)):
        data = data[:end] + b"\xff\xd9"
    complete, scans = native.read_outline(np.frombuffer(data, np.uint8))
    if not complete:
        raise jpeg_error(native.Fault.CUT_SHORT)
    if scans > native.MOST_SCANS:
        raise jpeg_error(native.Fault.TOO_MANY_SCANS)
    return _open(data)
