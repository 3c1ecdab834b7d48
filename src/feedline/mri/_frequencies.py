"""Places in k-space: their units, and those of a grid."""

import functools
import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import one_of
from feedline._buffers import allocate
from feedline.mri._arrays import Array
from feedline.mri._checks import require_memory

Units = Literal["radians/pixel", "radians", "cycles/pixel", "cycles/fov"]
UNITS = get_args(Units)


def in_radians(om: ArrayLike, shape: tuple[int, ...], units: str) -> Array:
    """A checked, read-only float64 copy of `om`: `(M, ndim)`, in radians per pixel."""
    one_of("units", units, UNITS)
    given, ndim = np.asarray(om), len(shape)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"om must hold real numbers, one column for each axis, not {given.dtype}")
    if given.ndim == 1 and (ndim == 1 or given.size == 0):
        given = given.reshape(len(given), ndim)
    if given.ndim != 2 or given.shape[1] != ndim:
        message = f"om must have shape (M, {ndim}) for images of shape {shape}, not {given.shape}."
        if given.ndim == 2 and len(given) == ndim:
            message += " It seems to be transposed: pass om.T."
        elif given.ndim > 2 and given.shape[-1] == ndim:
            message += f" Pass om.reshape(-1, {ndim})."
        raise ValueError(message)
    require_memory(8 * given.size, f"planning {len(given):,} points", "Use fewer.")
    radians = allocate(given.shape, np.float64)
    with np.errstate(over="ignore"):
        radians[...] = given
        if units.startswith("cycles"):
            radians *= 2 * np.pi / (np.array(shape) if units == "cycles/fov" else 1)
    # Narrower numbers cannot overflow on the way, and are quicker to check.
    if not np.isfinite(given if given.itemsize < 8 else radians).all():
        row = int(np.argmin(np.isfinite(radians).all(axis=1)))
        raise ValueError(f"om must be finite, but om[{row}] is {given[row].tolist()}")
    radians.flags.writeable = False
    return radians


def centred_indices(shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return each axis's indices, counted from `size // 2`, as arrays that broadcast to `shape`."""
    return np.ix_(*(np.arange(size) - size // 2 for size in shape))


@functools.lru_cache(4)
def grid_frequencies(shape: tuple[int, ...]) -> Array:
    """The read-only `om` of every cell of a centred grid, in C order."""
    axes = [(np.arange(size) - size // 2) * (2 * math.pi / size) for size in shape]
    om = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(shape))
    om.flags.writeable = False
    return om
