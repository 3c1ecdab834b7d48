"""What is asked of an encoded image, and the pixels that answer it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import ImageError
from feedline._native import image as native
from feedline.image._canvas import PixelFormat
from feedline.image._picture import LEVELS, Bands, Picture, with_bits

_READINGS: dict[int | str, native.Reading] = {
    "all": native.Reading.BANDS,
    "mask": native.Reading.LABELS,
}


class DecodeOptions(NamedTuple):
    """How to turn bytes into pixels."""

    fast_dct: bool
    fancy_upsampling: bool
    max_samples: int
    bits: int = 8  # 0 for as many as are stored
    exif: bool = False
    channels: int | str = 3
    needs_levels: str = ""  # the operation that cannot take a file of floats
    alpha_on_white: bool = False
    native_jpeg: bool = True  # whether the native decoder can draw what is wanted of a JPEG

    def jpeg(self, bgr: bool) -> native.JpegOptions:
        return native.JpegOptions(
            self.fast_dct, self.fancy_upsampling, bgr, own_entropy_decoder=True
        )

    @property
    def reading(self) -> native.Reading:
        return _READINGS.get(self.channels, native.Reading.COLORS)

    def headers(self) -> native.HeaderOptions:
        takes_jpeg = bool(self.native_jpeg and native.JPEG_LIBRARY_VERSION)
        limit = min(self.max_samples, 2**63)
        return native.HeaderOptions(
            self.reading, takes_jpeg, bool(self.exif), bool(self.alpha_on_white), float(limit)
        )

    def bands_of(self, stored: Bands) -> Bands:
        """What `pixels_of` gives with channels="all"."""
        number, dtype = stored
        return Bands(number, LEVELS[self.bits > 8] if self.bits and dtype in LEVELS else dtype)

    def pixels_of(self, picture: Picture, styles: Sequence[PixelFormat]) -> NDArray[Any]:
        """`(height, width, channels)`, to be drawn in each of these styles."""
        if self.channels == "mask":
            return as_labels(picture.indices(), styles[0].dtype)[..., None]
        if self.channels == "all":
            pixels = with_bits(picture.stored(), self.bits) if self.bits else picture.stored()
        else:
            wide = all(style.dtype.kind == "f" for style in styles)
            wide |= bool(self.needs_levels)  # The error below has the cure that works.
            pixels = picture.colours(styles[0].channels, self.bits, wide, self.alpha_on_white)
        if pixels.dtype not in LEVELS and self.needs_levels:
            raise ImageError(
                f"{self.needs_levels} needs levels, but the file holds measurements",
                "Decode it, scale it to lie from 0 to 1, and then augment it with Process.",
            )
        return pixels


def as_labels(mask: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A mask in another type, if that changes none of its values."""
    with np.errstate(all="ignore"):
        labels = mask.astype(dtype, copy=False)
    if not np.can_cast(mask.dtype, dtype) and not np.array_equal(labels, mask):
        wider = "float32" if mask.dtype.kind == "f" else "int32"
        raise ImageError(
            f"the mask's values, from {mask.min()} to {mask.max()}, do not fit {dtype}",
            f'Pass a wider mask_dtype, such as "{wider}" (with channels="mask", a wider dtype).',
        )
    return labels
