"""A column of images that are already arrays: their sizes first, and then their pixels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import VERIFY_OR_SKIP, FeatureError, ImageError, warn
from feedline.dataset._context import Context
from feedline.dataset._elements import mismatch
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._canvas import Canvas
from feedline.image._encoded import sound_rows


class ArrayImages:
    """A column of arrays, each seen as `(height, width, channels)`."""

    def __init__(self, key: Key, column: Column, layout: str, context: Context) -> None:
        self.key = key
        self.stacked = isinstance(column, np.ndarray) and not column.dtype.hasobject
        arrays = [np.asarray(value) for value in (column[:1] if self.stacked else column)]
        first = arrays[0]
        if first.ndim not in (2, 3) or first.dtype.kind not in "biufc":
            raise FeatureError(
                f"{key!r} holds {first.dtype.name} of shape {first.shape}, which is not an image",
                "An image has two or three axes. For encoded images, use fl.image.Decode.",
            )
        self.has_channels = first.ndim == 3
        if (
            layout == "HWC"
            and self.has_channels
            and 0 < len(first) <= 4
            and min(first.shape[1:]) >= 16
        ):
            # Mirroring alone would turn such an image upside down, and keep its shape.
            warn(
                f"{key!r} has shape {first.shape}, which is read as height x width x channels. "
                'If its channels come first, pass input_layout="CHW".'
            )
        self.dtype = first.dtype.newbyteorder("=")
        self.channels = max(self._seen(first, layout).shape[-1], 1)
        self.values: Any
        self.sizes: Indices
        if self.stacked:
            assert not isinstance(column, Ragged)
            self.values = self._seen(column, layout)
            self.sizes = np.tile(self.values.shape[1:3], (len(column), 1))
            empty = np.full(len(column), first.size == 0)
        else:
            for row, array in enumerate(arrays):
                alike = array.ndim == first.ndim and array.dtype.newbyteorder("=") == self.dtype
                if not alike or self._seen(array, layout).shape[-1] not in (0, self.channels):
                    raise mismatch(
                        row,
                        f"{key!r} mixes {first.dtype} {first.shape} "
                        f"and {array.dtype} {array.shape}",
                        "Its images need one dtype and one number of channels; check input_layout.",
                    )
            self.values = [self._seen(array, layout) for array in arrays]
            self.sizes = np.array([value.shape[:2] for value in self.values], np.int64)
            empty = np.array([array.size == 0 for array in arrays])
        for row in np.flatnonzero(empty).tolist():
            context.fail(row, ImageError(f"{key!r} has no pixels", VERIFY_OR_SKIP))

    def draw(self, canvas: Canvas, source: np.dtype[Any], context: Context) -> None:
        """Draw into the canvas, as `source`, every row that has not failed."""
        sound = sound_rows(context)
        whole, held = self.stacked and sound.all(), canvas.held_bytes(source)

        def draw_rows(start: int, stop: int) -> None:
            canvas.clear(start, stop)
            with context._decoding(held):
                if whole:
                    canvas.draw(start, np.asarray(self.values[start:stop], source))
                    return
                for row in (start + np.flatnonzero(sound[start:stop])).tolist():
                    canvas.draw(row, np.asarray(self.values[row], source)[None])

        samples = int(canvas.offsets[-1]) // context.rows
        context._parallel_native(context.rows, draw_rows, max(1, 1_000_000 // (samples + 1000)))

    def _seen(self, array: NDArray[Any], layout: str) -> NDArray[Any]:
        if not self.has_channels:
            return array[..., None]
        return np.moveaxis(array, -3, -1) if layout == "CHW" else array
