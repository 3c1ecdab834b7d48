"""Every format that the native decoder does not take, through Pillow."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from feedline._errors import VERIFY_OR_SKIP, ImageError, StorageError, is_machine_failure
from feedline._native import image as native
from feedline.image._errors import jpeg_error

# Not all of Pillow's: some of the rest have no signature, and one runs another program.
_COMMON = ("PNG", "JPEG", "GIF", "BMP", "PPM")
_RARE = ("WEBP", "TIFF", "JPEG2000", "AVIF")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_STRETCHED = {"L;2": 85, "L;4": 17}  # Pillow stretches these to 0..255


class PillowImage:
    """An encoded image whose header has been read. Its pixels can be taken once."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        with _as_image_error():
            self._image = image = _open(data)
            self.height, self.width = image.height, image.width
            self.channels = len(image.getbands())
            self.is_jpeg = image.format in ("JPEG", "MPO")
            self._tiff_orientation = self.orientation() if image.format == "TIFF" else 1
            #: The height and width of a TIFF's tiles, which can be larger than the image.
            self.tile = _tile(image) if image.format == "TIFF" else (1, 1)
            if self._tiff_orientation >= 5:
                self.height, self.width = self.width, self.height

    def orientation(self) -> int:
        """The EXIF orientation; 1 if there is none that makes sense."""
        try:
            # Not the PNG plugin's method, which decodes the pixels to look behind them.
            value = Image.Image.getexif(self._image).get(ExifTags.Base.Orientation, 1)
        except Exception:  # damaged metadata does not damage the pixels
            return 1
        return int(value) if value in range(1, 9) else 1

    def colours(self, channels: int, bits: int, wide: bool, on_white: bool = False) -> NDArray[Any]:
        """`(height, width, channels)` levels of `bits` bits. Alpha is dropped, or `on_white`.

        With `wide`, images of 32-bit or signed values give those, as float32.
        """
        with _as_image_error():
            pixels = self._on_white() if on_white and self._has_alpha() else self._levels(bits)
        if pixels.dtype not in (np.uint8, np.uint16):
            if not wide:
                raise ImageError(
                    f"the image holds {pixels.dtype} values, which are not levels of 8 or 16 bits",
                    'Pass dtype="float32" to get them as they are stored.',
                )
            pixels = pixels.astype(np.float32)
        elif pixels.itemsize * 8 > bits:
            pixels = (pixels >> 8).astype(np.uint8)
        elif pixels.itemsize * 8 < bits:
            pixels = pixels * np.uint16(257)
        if pixels.ndim == 3 and channels == 1:
            grey = pixels @ np.array([19595, 38470, 7471], np.uint32)
            pixels = ((grey + 0x8000) >> 16).astype(pixels.dtype)
        if pixels.ndim == 2:
            return np.broadcast_to(pixels[..., None], (*pixels.shape, channels))
        return pixels

    def indices(self) -> NDArray[Any]:
        """`(height, width)` values as stored: a palette's indices, not its colours."""
        with _as_image_error():
            image = self._image
            pixels: NDArray[Any]
            if image.mode in ("P", "PA", "1"):
                pixels = np.atleast_3d(self._load(image))[..., 0]
                if image.mode == "1":
                    pixels = (pixels != 0).astype(np.uint8)
                return pixels
            stretch, white = _STRETCHED.get(_raw_mode(image), 1), _declared_white(image)
            pixels = self._levels(16) // stretch
            if white:
                pixels = np.rint(pixels * (white / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)
        if pixels.ndim == 3 and (pixels != pixels[..., :1]).any():
            raise ImageError(
                "the mask has colours, where a palette or one channel of labels is needed",
                'Decode it as an image with interpolation="nearest", and map colours to labels.',
            )
        pixels = np.atleast_3d(pixels)[..., 0]
        return pixels

    def _levels(self, bits: int) -> NDArray[Any]:
        """Grey or RGB, with all its bits if `bits` is 16."""
        image = self._image
        if self.is_jpeg:
            _check_outline(self._data)
        if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
            return self._load(image).astype(np.uint16, copy=False)
        if image.mode in ("L", "I", "F"):
            return self._load(image)
        if bits == 16 and _has_deep_colour(image):
            return self._deep_colour()
        if self.is_jpeg and image.mode == "CMYK":
            # Pillow has inverted the inks, as is right for Adobe's files only.
            inks = self._load(image).astype(np.uint16) ^ (255 if "adobe" in image.info else 0)
            return (inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8)
        if image.mode not in ("RGB", "RGBA"):
            image.load()
            image.info.pop("transparency", None)
            return self._load(image.convert("L" if image.mode in ("1", "LA") else "RGB"))
        return self._load(image)[..., :3]

    def _has_alpha(self) -> bool:
        # Pillow would clip the levels of 16-bit grey.
        return self._image.has_transparency_data and not self._image.mode.startswith("I")

    def _on_white(self) -> NDArray[Any]:
        image = self._image.convert("RGBA")
        return self._load(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[
            ..., :3
        ]

    def _deep_colour(self) -> NDArray[np.uint16]:
        """Pillow keeps one byte of each sample, so a second pass has it keep the other."""
        mode = _raw_mode(self._image)
        if mode == "LA;16B":
            parts = self._load(_unpacked_as(self._image, "RGBA"))
            high, low = parts[..., 0], parts[..., 1]
        elif mode[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") and _interleaved(self._image):
            other = _unpacked_as(_open(self._data), mode[:-1] + _OTHER_BYTE[mode[-1]])
            high, low = self._load(self._image)[..., :3], self._load(other)[..., :3]
        else:
            raise ImageError(
                f"this kind of 16-bit {self._image.format} cannot be read with all its bits",
                "Convert it to a 16-bit PNG, or read it with bits=8.",
            )
        levels: NDArray[np.uint16] = high.astype(np.uint16) << 8 | low
        return levels

    def _load(self, image: Image.Image) -> NDArray[Any]:
        pixels = np.asarray(image)
        # Pillow turns a TIFF by itself; undo that, so that all formats are alike.
        turn = self._tiff_orientation
        flips = (turn - 1) % 4
        pixels = pixels[:: -1 if flips >= 2 else 1, :: -1 if flips in (1, 2) else 1]
        pixels = pixels.swapaxes(0, 1) if turn >= 5 else pixels
        if pixels.shape[:2] != (self.height, self.width):
            raise ImageError("the image has another size than its header gives", VERIFY_OR_SKIP)
        return pixels


def _open(data: bytes) -> ImageFile.ImageFile:
    """`Image.open`, without its limit on size: that is one global, and the caller has its own."""
    for names, register in ((_COMMON, Image.preinit), (_RARE, Image.init)):
        register()
        for name in names:
            factory, accepts = Image.OPEN.get(name, (None, None))
            if factory and accepts and accepts(data[:16]) is True:
                return factory(io.BytesIO(data), "")
    if not data:
        raise ImageError("the image is empty: it has 0 bytes", VERIFY_OR_SKIP)
    raise ImageError(
        f"the data is not a JPEG, PNG, WebP, TIFF, GIF or BMP image: it begins with {data[:16]!r}",
        "If it holds raw pixels, read it with fl.Raw and use fl.image.Process. " + VERIFY_OR_SKIP,
    )


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        remedy = "If that is as it should be, raise PIL.Image.MAX_IMAGE_PIXELS."
        raise ImageError(f"the image is past Pillow's own limit: {error}", remedy) from None
    except Exception as error:  # Pillow's plugins raise nearly every kind on damaged data
        if is_machine_failure(error):  # as when a plugin is loaded with no descriptor left
            raise StorageError(f"Pillow failed for a cause outside the image: {error}") from error
        detail = str(error) or type(error).__name__
        raise ImageError(f"the image cannot be decoded: {detail}", VERIFY_OR_SKIP) from None


def _check_outline(data: bytes) -> None:
    complete, scans = native.read_outline(np.frombuffer(data, np.uint8))
    if not complete:
        raise jpeg_error(native.Fault.CUT_SHORT)
    if scans > native.MOST_SCANS:
        raise jpeg_error(native.Fault.TOO_MANY_SCANS)


def _tile(image: ImageFile.ImageFile) -> tuple[int, int]:
    tags = image.getexif()
    return int(tags.get(ExifTags.Base.TileLength, 1)), int(tags.get(ExifTags.Base.TileWidth, 1))


def _raw_mode(image: ImageFile.ImageFile) -> str:
    arguments = image.tile[0].args if image.tile else None
    mode = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return mode if isinstance(mode, str) else ""


def _unpacked_as(image: ImageFile.ImageFile, mode: str) -> ImageFile.ImageFile:
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in image.tile
    ]
    return image


def _declared_white(image: ImageFile.ImageFile) -> int:
    """The largest value that a PGM or PPM declares, if Pillow will stretch it; else 0."""
    arguments = image.tile[0].args if image.format == "PPM" and image.mode != "F" else None
    return int(arguments[-1]) if isinstance(arguments, tuple) else 0


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    if image.format == "TIFF":
        return 16 in np.atleast_1d(image.getexif().get(ExifTags.Base.BitsPerSample, 1))
    if image.format == "PPM":
        return _declared_white(image) > 255
    return image.format == "PNG" and ";16" in _raw_mode(image)


def _interleaved(image: ImageFile.ImageFile) -> bool:
    return image.format != "TIFF" or image.getexif().get(ExifTags.Base.PlanarConfiguration) != 2
