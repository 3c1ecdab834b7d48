"""The work of one call of `Decode`, once the headers have been read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.image._augmenting import Drawing
from feedline.image._canvas import PixelFormat
from feedline.image._doubts import Findings
from feedline.image._encoded import EncodedImages, sound_rows, still_sound
from feedline.image._picture import Bands
from feedline.image._rendering import only_bands

if TYPE_CHECKING:
    from feedline.image._decode import Decode


def decode_batch(
    decode: Decode,
    images: EncodedImages,
    columns: dict[Any, Column],
    context: Context,
    findings: Findings,
) -> dict[Any, Column]:
    """Give the images, and the columns that follow them."""
    fixed = decode._geometry.fixed_size
    followers: dict[Any, Column] = {}

    def draw(bands: Bands | None, rows: NDArray[np.bool_]) -> Column:
        rendering = decode._rendering(bands)
        plans = decode._plan(images.sizes, rendering.setting, context)
        if not followers:  # The geometry does not depend on the bands, so they follow once.
            follow = decode._followers.follow
            followers.update(follow(columns, images.sizes, plans, fixed, context, findings))
        if decode.exif:
            plans.orientation[:] = images.orientations
        if decode.fast and rendering.style.filter != native.Filter.NEAREST:
            plans.reduce(np.where(images.native, plans.most_shrink(), 1))
        if bands and not fixed:
            plans.canvas[~rows] = 1
        rows = still_sound(rows, context)
        drawing = Drawing(rendering.style, plans, rendering.source, rows)
        images.draw((drawing.first, rendering.prepare), rows)
        canvas = drawing.finish(still_sound(rows, context), context)
        canvas.values = rendering.finish(canvas.values)
        return canvas.column(fixed)

    if decode.channels != "all":
        made = draw(None, sound_rows(context))
    elif not (kinds := images.by_bands()):
        made = blank_column(decode, context.rows)
        followers = {key: columns[key] for key in decode._followers.keys}
    elif fixed or len(kinds) == 1:
        made = draw(only_bands(kinds), sound_rows(context))
    else:
        drawn = [np.empty(0)] * context.rows
        for bands, rows in kinds.items():
            column = draw(bands, np.isin(np.arange(context.rows), rows))
            for row in rows:
                drawn[row] = column[row]
        made = Ragged(drawn)
    return {decode.to: made, **followers}


def blank_column(decode: Decode, rows: int, *views: int) -> Column:
    """For channels="all" where every row has failed, so that nothing tells the bands."""
    size, dtype = decode._geometry.fixed_size, decode._dtype
    shape = PixelFormat(decode._filter, dtype, 0, decode.layout).shape(*size or (0, 0))
    blank = np.empty((rows, *views, *shape), dtype)
    return blank if size else Ragged(blank)
