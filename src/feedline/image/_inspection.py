"""For the commands that check and show images."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.image._decode import Decode, decode_with

# Every row is decoded, but little is kept. Floats take images of any depth.
_WHOLE = Decode(resize=(1, 1), dtype="float32")
_TURNED = Decode(exif=True)


def check_image(data: bytes) -> tuple[int, int, int]:
    """Decode all of an image, or raise `ImageError`. Gives its stored height and width, and its
    EXIF orientation (1 if it has none)."""
    decode_with(_WHOLE, data)
    headers = _TURNED._read_headers(Ragged([data]), _TURNED._style(), Context(1))
    height, width = headers.sizes[0].tolist()
    orientation = int(headers.orientations[0])
    return (width, height, orientation) if orientation >= 5 else (height, width, orientation)


def displayable(transform: Decode, images: NDArray[Any]) -> NDArray[np.uint8]:
    """An image or a batch that `transform` made, as `uint8` RGB or grey with channels last."""
    style = transform._style()
    if style.layout == "HW":
        return images.clip(0, 255).astype(np.uint8)[..., None]
    levels = (np.moveaxis(images, -3, -1) if style.layout == "CHW" else images).astype(np.float64)
    if style.normalize is not None:
        levels = style.normalize._undo(levels)
    levels *= 255 / (2**transform._bits - 1)
    pixels: NDArray[np.uint8] = np.rint(levels).clip(0, 255).astype(np.uint8, order="C")
    return pixels
