"""What an affine says of a volume's axes. The world's axes lead right, to the front and up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.formats._spacing import spacing_of

#: For each axis of the world, the letters of its low and high ends.
ENDS = ("LR", "PA", "IS")


def known_spacing(affine: NDArray[Any] | None, axes: int) -> list[float] | None:
    """The distance between voxels along each axis, if the affine gives one."""
    if affine is None or not np.isfinite(affine).all():
        return None
    lengths = spacing_of(affine)[:axes]
    return [float(f"{length:.6g}") for length in lengths] if lengths.all() else None


def directions_of(affine: NDArray[Any] | None) -> list[tuple[int, bool]] | None:
    """For each axis of a volume, the nearest axis of the world, and whether both run one way."""
    if affine is None or not (spacing := known_spacing(affine, 3)):
        return None
    left, scales, right = np.linalg.svd(affine[:3, :3] / spacing)
    if scales.min() < 1e-6:
        return None
    turn, found = left @ right, {}
    for _ in range(3):
        world, axis = divmod(int(np.abs(turn).argmax()), 3)
        found[axis] = world, bool(turn[world, axis] > 0)
        turn[world] = turn[:, axis] = 0
    return [found[axis] for axis in range(3)]


def orientation_of(affine: NDArray[Any] | None) -> str | None:
    """Where each axis leads, as in "RAS"."""
    directions = directions_of(affine)
    return "".join(ENDS[world][forward] for world, forward in directions) if directions else None
