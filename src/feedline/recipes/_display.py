"""From arrays of any type to levels that a screen shows, and from bytes to what they hold."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Longer than the formats' own signatures, which raw pixels and text can have by chance.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe]",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II\*\0|MM\0\*",
    "BMP": rb"BM....\0\0\0\0..\0\0",
}
_FORMAT = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), text) for name, text in _SIGNATURES.items()),
    re.DOTALL,
)
_NOT_FINITE = (255, 0, 0, 255)


def as_encoded(value: Any) -> bytes | None:
    """A byte string, or a row of `uint8` as HDF5 keeps one; None for any other value."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1:
        return value.tobytes()
    return value if isinstance(value, bytes) else None


def image_format(value: Any) -> str | None:
    """The name of the format, if the value begins like an encoded image."""
    match = _FORMAT.match(as_encoded(value) or b"")
    return match.lastgroup if match else None


def to_levels(image: NDArray[Any]) -> NDArray[np.uint8]:
    """A `(height, width, channels)` image as `uint8`, scaled as by TensorFlow 1's `summary.image`.

    Zero is black and the largest value white. If any is negative, zero is mid-grey. Pixels that
    are not finite are red, or white in a grey image.
    """
    if image.dtype == np.uint8:
        return image
    values = np.abs(image) if image.dtype.kind == "c" else image
    finite = np.isfinite(values).all(axis=-1, keepdims=True)
    values = np.where(finite, values, 0).astype(np.float64)
    reach, zero = (127, 128) if values.min() < 0 else (255, 0)
    levels: NDArray[np.uint8] = (values / (np.abs(values).max() or 1) * reach + zero).astype("u1")
    levels[~finite[..., 0]] = _NOT_FINITE[: image.shape[-1]]
    return levels


def to_picture(levels: NDArray[np.uint8]) -> Image.Image:
    """Levels with one, three or four channels last."""
    return Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)


def to_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
