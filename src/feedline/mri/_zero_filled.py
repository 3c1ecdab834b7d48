"""The root sum of squares of a 2-D grid, with only the work that its crop and its columns need."""

import numpy as np

from feedline._buffers import allocate
from feedline._native.nufft import Cartesian32
from feedline.mri._arrays import Array
from feedline.mri._crop import Window

# Squares in single precision are sound for images whose peak lies between these.
_PEAKS = 1e-12, 1e15
# All bits of a complex64 but the two signs, so that -0.0 counts as zero.
_UNSIGNED = np.uint64(0x7FFF_FFFF_7FFF_FFFF)


@np.errstate(all="ignore")
def zero_filled(grid: Array, mask: Array | None, window: Window, scale: float) -> Array | None:
    """`scale * rss` of the unscaled inverse transform of `(coils, height, width)`, in `window`.

    Only cells in `mask` count. It returns None if the values are not finite, or far from 1.
    """
    grid = np.ascontiguousarray(grid, np.complex64)
    _, height, width = grid.shape
    if mask is None:
        bits = np.bitwise_or.reduce(grid.view(np.uint64).reshape(-1, width), axis=0)
        mask = bits & _UNSIGNED != 0
    cells = np.ascontiguousarray(np.broadcast_to(mask, (height, width)))
    if not cells.any():
        return None
    # The measured columns are transformed first, and then only the rows that the crop keeps.
    plan, (rows, columns) = Cartesian32(cells.view(np.uint8), []), window
    squares = allocate((rows.stop - rows.start, width), np.float32)
    workspace = allocate((plan.workspace_bytes(1, 1),), np.uint8)
    plan.sum_of_squares(grid, np.flatnonzero(cells), rows.start, squares, workspace)
    image = np.sqrt(squares[:, columns])
    return image * np.float32(scale) if _PEAKS[0] < image.max() < _PEAKS[1] else None
