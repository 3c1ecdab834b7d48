"""Boxes under rotation and shear."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline.image._box_forms import EDGE_SLACK
from feedline.image._moves import Values, Warp


def warp_boxes(corners: Values, warps: list[Warp]) -> Values:
    """The box around each box's moved corners, clipped to the image. One that is gone is empty.

    `corners` are `(box, near or far corner, y or x)`, and each warp has a row for each box.
    """
    last = warps[-1]
    moved = last.move(corners[:, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1]])
    around = np.stack([moved.min(axis=1), moved.max(axis=1)], axis=1).clip(0, last.size[:, None])
    # A box without area would gain some by turning.
    shown = (corners[:, 1, 0] > corners[:, 0, 0]) & (corners[:, 1, 1] > corners[:, 0, 1])
    centres = corners.mean(axis=1, keepdims=True)
    central = np.ones(len(corners), bool)
    for warp in warps:
        centre = warp.move(centres)[:, 0]
        central &= ((centre > 0) & (centre < warp.size)).all(axis=1)
    if (doubtful := np.flatnonzero(shown & ~central)).size:
        shown[doubtful] = _shows(corners[doubtful], [warp.select(doubtful) for warp in warps])
    around[~shown] = 0
    return around


def _shows(corners: Values, warps: list[Warp]) -> NDArray[np.bool_]:
    """Whether any part of each box stays in the image through all the warps.

    The box around a turned box can overlap the image when the turned box does not. And what one
    warp has cut off is gone, even if the next brings its place back.
    """
    # A point stays if `normal . point <= limit` for each edge of the box and of the images.
    upright = np.broadcast_to(np.eye(2), (len(corners), 2, 2))
    sides = [(upright, corners[:, 1]), (-upright, -corners[:, 0])]
    for linear, shift, size in warps:
        sides += [(linear, size - shift - EDGE_SLACK), (-linear, shift - EDGE_SLACK)]
    normals, limits = (np.concatenate(parts, axis=1) for parts in zip(*sides, strict=True))
    lengths = np.linalg.norm(normals, axis=2)
    normals, limits = normals / lengths[..., None], limits / lengths
    # If there is such a part, then a stretch of some edge satisfies all the others.
    along = normals[..., ::-1] * [1, -1]
    slopes = along @ normals.swapaxes(1, 2)
    room = limits[:, None] - limits[..., None] * (normals @ normals.swapaxes(1, 2))
    parallel = abs(slopes) < 1e-12
    reach = room / np.where(parallel, 1, slopes)
    first = np.where(~parallel & (slopes < 0), reach, -np.inf).max(axis=2)
    last = np.where(~parallel & (slopes > 0), reach, np.inf).min(axis=2)
    barred = (parallel & (room < -EDGE_SLACK / 100)).any(axis=2)
    shows: NDArray[np.bool_] = ((first < last) & ~barred).any(axis=1)
    return shows
