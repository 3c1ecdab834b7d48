"""The root sum of squares of a 2-D grid, with only the work that its crop and its columns need."""

import numpy as np

from feedline._machine import default_threads
from feedline.mri._arrays import Array

# Squares in single precision are sound for images whose peak lies between these.
_PEAKS = 1e-12, 1e15
# All bits of a complex64 but the two signs, so that -0.0 counts as zero.
_UNSIGNED = np.uint64(0x7FFF_FFFF_7FFF_FFFF)


def zero_filled(
    grid: Array, mask: Array | None, window: tuple[slice, ...], scale: float
) -> Array | None:
    """`scale * rss` of the unscaled inverse transform of `(coils, height, width)`, in `window`.

    Only cells in `mask` count. It returns None if the values are not finite, or far from 1.
    """
    import scipy.fft

    grid = np.ascontiguousarray(grid, np.complex64)
    _, height, width = grid.shape
    if mask is None:
        bits = np.bitwise_or.reduce(grid.view(np.uint64).reshape(-1, width), axis=0)
        columns, cells = np.flatnonzero(bits & _UNSIGNED), None
    else:
        mask = np.broadcast_to(np.atleast_2d(mask), (len(np.atleast_2d(mask)), width))
        columns = np.flatnonzero(mask.any(axis=0))
        cells = None if len(mask) == 1 else mask[:, columns]
    # A shift of k-space changes only the phase, so only the image is shifted, by these indices.
    down, across = (
        np.fft.fftshift(np.arange(n))[w] for n, w in zip((height, width), window, strict=True)
    )
    lines = np.zeros((len(down), width), np.complex64)
    total, workers = np.zeros((len(down), 2 * width), np.float32), default_threads()
    with np.errstate(all="ignore"):
        for coil in grid:
            measured = coil.take(columns, axis=1)
            if cells is not None:
                measured[~cells] = 0
            lines[:, columns] = scipy.fft.ifft(measured, None, 0, "forward", True, workers)[down]
            parts = scipy.fft.ifft(lines, None, 1, "forward", False, workers).view(np.float32)
            total += np.square(parts, out=parts)
        image = np.sqrt((total[:, ::2] + total[:, 1::2])[:, across])
    return image * np.float32(scale) if _PEAKS[0] < image.max() < _PEAKS[1] else None
