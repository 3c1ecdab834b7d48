"""The headers of a column of encoded images, as native code reads them, and drawing its PNGs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._libdeflate import libdeflate
from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans

_SHORTEST_SLICE_SECONDS = 0.001
_LARGE_IMAGE_SECONDS = 0.004
_LONGEST_CALL_SECONDS = 0.075


class Headers:
    """Says which images are JPEGs and PNGs that native code takes. The rest are `others`.

    Of those, only a JPEG's `bits` are known. `oversized` are the JPEGs past the limit.
    """

    def __init__(self, spans: Spans, options: native.HeaderOptions) -> None:
        table, self.is_jpeg = np.empty((len(spans), 5), np.int64), np.empty(len(spans), bool)
        self._native = headers = native.Headers(
            spans.buffer, spans.starts, spans.ends, options, libdeflate(), table, self.is_jpeg
        )
        self.sizes = table[:, :2]
        self.orientations, self.bands, self.bits = table[:, 2], table[:, 3], table[:, 4]
        self.others, self.oversized, self.sort = headers.others, headers.oversized, headers.sort

    def in_slices(self, body: Callable[[int, int], object], context: Context) -> None:
        """Call `body(start, stop)` on slices of all rows, in parallel."""
        rows = len(self.sizes)
        seconds = self._native.seconds / rows if rows else 1
        # The time of earlier slices says little about large images, whose grain is always one.
        parallel = context._parallel_native if seconds < _LARGE_IMAGE_SECONDS else context.parallel
        parallel(rows, body, max(1, int(_SHORTEST_SLICE_SECONDS / seconds)))

    def draw_pngs(
        self,
        rows: Indices,
        request: native.PngRequest,
        targets: Sequence[native.Target],
        context: Context,
    ) -> list[int]:
        """Draw these rows, and return those that prove odd and so are left to Pillow."""
        left = []
        while len(rows):
            done, refused = self._native.render_pngs(rows, request, targets, _LONGEST_CALL_SECONDS)
            rows = rows[done:]
            left += refused
            if context._pool is not None:
                context._pool.check()
        return left


def labels_request(dtype: np.dtype[Any]) -> native.PngRequest | None:
    """What asks a PNG for labels of this type, if native code can write it."""
    if dtype.kind not in "iu" or not dtype.isnative:
        return None
    largest = min(np.iinfo(dtype).max, 65535)
    return native.PngRequest(native.Reading.LABELS, 1, dtype.itemsize, largest)
