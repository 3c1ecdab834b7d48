"""Masks that follow their image."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import hold
from feedline._errors import VERIFY_OR_SKIP, FeatureError, ImageError
from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged, byte_spans
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._boxes import MovedBoxes
from feedline.image._canvas import Canvas, PixelFormat
from feedline.image._decode_options import as_labels
from feedline.image._encoded import is_encoded, sound_rows
from feedline.image._geometry import show
from feedline.image._headers import Headers, labels_request
from feedline.image._plans import Plans

# A mask must have its image's size, so it needs no limit of its own.
_HEADER_OPTIONS = native.HeaderOptions(
    native.Reading.LABELS, takes_jpeg=False, exif=False, alpha_on_white=False, max_samples=math.inf
)


class MovedMasks:
    """One column of masks. Each example has one, or a list of them with one for each object."""

    def __init__(
        self, key: Key, column: Column, sizes: Indices, boxes: MovedBoxes | None, context: Context
    ) -> None:
        self._key, self._sizes, self._context = key, sizes, context
        values = [
            value[..., 0] if getattr(value, "shape", None) == (*size, 1) else value
            for value, size in zip(column, sizes.tolist(), strict=True)
        ]
        # Stacks of masks stay stacked, unless some of them may be dropped.
        self._stacked = isinstance(column, np.ndarray) and column.ndim == 4 and boxes is None
        self._listed = [not _is_one_mask(value) for value in values]
        self._masks: list[Any] = []
        counts = []
        for row, (value, listed) in enumerate(zip(values, self._listed, strict=True)):
            masks = self._entries(row, value) if listed else [value]
            if listed and boxes is not None and boxes.agrees(row, key, len(masks)):
                masks = [mask for mask, kept in zip(masks, boxes.kept[row], strict=True) if kept]
            self._masks += masks
            counts.append(len(masks))
        self._owners = np.repeat(np.arange(len(values)), counts)
        self._bounds = np.cumsum([0, *counts])

    def draw(self, style: PixelFormat, plans: Plans, fixed: tuple[int, int] | None) -> Column:
        """`(height, width)` for one mask, and `(count, height, width)` for a list."""
        canvas, context = Canvas(style, plans.select(self._owners)), self._context
        request = labels_request(style.dtype)
        headers, pngs = self._read_pngs(wanted=request is not None)

        def draw_masks(start: int, stop: int) -> None:
            canvas.clear(start, stop)
            _, places, left, held = headers.sort(pngs, start, stop, request, 0)
            if len(places) and request is not None:
                targets = [canvas.target(style.dtype)]
                with context._decoding(held):
                    left += headers.draw_pngs(places, request, targets, context)
            for place in sorted([*left, *(start + np.flatnonzero(~pngs[start:stop])).tolist()]):
                self._draw_mask(place, canvas)

        if headers.others:
            context.parallel(len(self._masks), draw_masks, _grain=2)
        else:
            headers.in_slices(draw_masks, context)
        if not any(self._listed):
            return canvas.column(fixed)
        if self._stacked and fixed:
            return canvas.values.reshape(context.rows, len(self._masks) // context.rows, *fixed)
        ends = canvas.offsets[self._bounds].tolist()
        return Ragged(
            canvas.values[ends[row] : ends[row + 1]].reshape((-1,) * listed + tuple(size))
            for row, (listed, size) in enumerate(zip(self._listed, plans.canvas, strict=True))
        )

    def _read_pngs(self, wanted: bool) -> tuple[Headers, NDArray[np.bool_]]:
        """The masks' headers, and which of them have the size of an image that has not failed."""
        pngs = [mask if wanted and _is_png(mask) else b"" for mask in self._masks]
        hold(sum(map(len, pngs)))  # Joining them makes a copy.
        headers = Headers(byte_spans(pngs), _HEADER_OPTIONS)
        fit = (headers.sizes == self._sizes[self._owners]).all(axis=1)
        return headers, fit & sound_rows(self._context)[self._owners]

    def _draw_mask(self, place: int, canvas: Canvas) -> None:
        context, row = self._context, int(self._owners[place])
        if row in context._errors:
            return
        try:
            mask, size = self._masks[place], self._sizes[row]
            # Pillow's image, the array made from it, and that array in the output's type.
            with context._decoding(int(size.prod()) * 4 * is_encoded(mask)):
                labels = as_labels(_labels(mask, size), canvas.style.dtype)
                canvas.draw(place, labels[None, ..., None])
                del labels
        except ImageError as error:
            context.fail(row, ImageError(f"in {self._key!r}, {error.cause}", error.remedy))

    def _entries(self, row: int, value: Any) -> list[Any]:
        if isinstance(value, list | tuple | Ragged) or getattr(value, "ndim", 0) > 0:
            masks = list(value)
            if all(map(_is_one_mask, masks)):
                return masks
        remedy = "A mask is an encoded image or a (height, width) array; or give a list of these."
        self._context.fail(row, FeatureError(f"{self._key!r} does not hold masks", remedy))
        return []


def _is_png(mask: Any) -> bool:
    return type(mask) is bytes and mask.startswith(b"\x89PNG")


def _is_one_mask(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return value.dtype.kind in "biuf"
    return is_encoded(value)


def _labels(mask: Any, size: Indices) -> NDArray[Any]:
    if not is_encoded(mask):
        _check_size(mask.shape, size)
        return np.asarray(mask)
    from feedline.image._open_picture import open_picture

    picture = open_picture(bytes(mask))
    # Before decoding, so that the image's limit holds for its masks too.
    _check_size((picture.height, picture.width), size)
    return picture.indices()


def _check_size(shape: tuple[int, ...], size: Indices) -> None:
    if shape != tuple(size):
        raise ImageError(f"a mask is {show(shape)}, but its image is {show(size)}", VERIFY_OR_SKIP)
