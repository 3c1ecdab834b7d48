"""Where plans take the points of an image. Points are (y, x), and a pixel's centre is at 0.5."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.augment._steps import FIELDS, MATRIX, RESAMPLING, SIZE, Kind
from feedline.dataset._ragged import Indices
from feedline.image._box_forms import EDGE_SLACK
from feedline.image._plans import Plans

Values = NDArray[np.float64]
_IDENTITY = (1, 0, 0, 0, 1, 0)


class Warp(NamedTuple):
    """For each row, the map from the crop to the image after some steps, and that image's size."""

    linear: Values  # (rows, 2, 2)
    shift: Values
    size: Values

    def select(self, rows: Indices) -> Warp:
        return Warp(self.linear[rows], self.shift[rows], self.size[rows])

    def move(self, points: Values) -> Values:
        """Move `(rows, count, 2)` points."""
        linear = self.linear[:, None]
        moved = linear[..., 0] * points[..., :1] + linear[..., 1] * points[..., 1:]
        return snapped(moved + self.shift[:, None], self.size)

    @property
    def flips(self) -> NDArray[np.bool_]:
        """Whether left and right have changed places."""
        linear = self.linear
        return linear[:, 0, 0] * linear[:, 1, 1] < linear[:, 0, 1] * linear[:, 1, 0]


def warps_of(plans: Plans) -> list[Warp]:
    """The map up to and including each step at which any image is warped."""
    if plans.steps is None:
        return []
    warps: list[Warp] = []
    size, whole = plans.size.astype(float), np.eye(3)
    for step in _warping(plans.steps).swapaxes(0, 1):
        chosen = step[:, :1] == Kind.WARP
        a, b, c, d, e, f = np.where(chosen, step[:, MATRIX], _IDENTITY).T
        # The step maps its result to its source, with x first. This is the way back, with y first.
        scale, zero = a * e - b * d, np.zeros(len(a))
        rows = [[a, -d, c * d - a * f], [-b, e, b * f - c * e], [zero, zero, scale]]
        whole = (np.array(rows) / scale).transpose(2, 0, 1) @ whole
        size = np.where(chosen, step[:, SIZE], size)
        warps.append(Warp(whole[:, :2, :2], whole[:, :2, 2], size))
    return warps


def for_masks(plans: Plans, fill: float) -> Plans:
    """The same geometry for one channel of labels, which no step may blend or recolour."""
    if plans.steps is None:
        return plans
    steps = _warping(plans.steps)[..., : FIELDS + 1]
    steps[steps[..., 0] != Kind.WARP] = Kind.NOTHING
    steps[..., RESAMPLING], steps[..., FIELDS] = 0, fill
    return Plans(plans.table, np.ascontiguousarray(steps))


def into_crop(points: Values, plans: Plans) -> Values:
    """From pixels of the source to those of the crop, for `(rows, count, 2)` points."""
    zoom = plans.resized / plans.length
    points = (points - plans.start[:, None]) * zoom[:, None] - plans.offset[:, None]
    return snapped(points, plans.size)


def snapped(points: Values, sizes: Values | Indices) -> Values:
    """Put points on the edges that they miss only through rounding."""
    for edge in (0, sizes[:, None]):
        points = np.where(abs(points - edge) < EDGE_SLACK, edge, points)
    return points


def are_inside(points: Values, sizes: Values | Indices) -> NDArray[np.bool_]:
    """Which of `(rows, count, 2)` points lie in their image, or on its edge."""
    within = (points >= 0) & (points <= sizes[:, None])
    return within[..., 0] & within[..., 1]


def _warping(steps: Values) -> Values:
    """A copy of the steps at which any image is warped."""
    return steps[:, (steps[..., 0] == Kind.WARP).any(axis=0)]
