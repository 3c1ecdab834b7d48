"""Points that follow their image."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column
from feedline.image._box_forms import LARGEST_FRACTION
from feedline.image._doubts import Doubt, Findings
from feedline.image._encoded import sound_rows
from feedline.image._geometry import show
from feedline.image._moves import Values, Warp, are_inside, into_crop
from feedline.image._plans import Plans
from feedline.image._point_forms import Points

_SHAPES = (
    "Points have the shape (..., 2) for x and y, or (..., 3) with a visibility. "
    "Reshape COCO's flat lists to (objects, -1, 3)."
)


class MovedPoints:
    """One column of points."""

    def __init__(
        self, points: Points, column: Column, sizes: Indices, context: Context, findings: Findings
    ) -> None:
        self._points, self._sizes, self._context = points, sizes, context
        self._pairs = np.array(points.mirror_pairs, np.int64).reshape(-1, 2)
        self._needed = int(self._pairs.max(initial=-1)) + 1
        stacked = isinstance(column, np.ndarray) and column.dtype.kind in "iuf"
        self._shape = np.shape(column) if stacked else None
        self._arrays = [self._array(row, value) for row, value in enumerate(column)]
        counts = [array.size and array.size // array.shape[-1] for array in self._arrays]
        self._owners = np.repeat(np.arange(len(counts)), counts)
        self._bounds = list(pairwise(np.cumsum([0, *counts]).tolist()))
        #: The x, y and visibility of all points.
        self._table = np.ones((len(self._owners), 3))
        for array, (start, stop) in zip(self._arrays, self._bounds, strict=True):
            if array.size:
                self._table[start:stop, : array.shape[-1]] = array.reshape(stop - start, -1)
        self._labelled = np.isfinite(self._table).all(axis=1) & (self._table[:, 2] > 0)
        self._table[~self._labelled] = 0
        self._check_unit(findings)

    def move(self, plans: Plans, warps: list[Warp]) -> Column:
        """The points after these plans, in the shapes in which they came."""
        table, seen = self._moved(plans, warps)
        flipped = (plans.mirror != 0) ^ (warps[-1].flips if warps else False)
        marked = np.where(seen[:, None], table, 0).astype(np.float32)
        plain = np.where(seen[:, None], marked[:, :2], np.float32(np.nan))
        made = []
        for array, (start, stop), swaps in zip(self._arrays, self._bounds, flipped, strict=True):
            values = (plain if array.shape[-1] == 2 else marked)[start:stop].reshape(array.shape)
            if swaps and self._needed and values.size:
                values[..., self._pairs, :] = values[..., self._pairs[:, ::-1], :]
            made.append(values)
        if self._shape and all(values.shape == self._shape[1:] for values in made):
            return np.array(made, np.float32).reshape(self._shape)
        return Ragged(made)

    def _moved(self, plans: Plans, warps: list[Warp]) -> tuple[Values, NDArray[np.bool_]]:
        """The new table, and which of its points are seen."""
        owners = self._owners
        plans = Plans(plans.table[owners])
        points = self._table[:, None, 1::-1]
        if self._points.normalized:
            points = points * self._sizes[owners, None]
        points = into_crop(points, plans)
        seen = self._labelled & are_inside(points, plans.size)[:, 0]
        points[~seen] = 0
        mirrored = plans.mirror != 0
        points[mirrored, :, 1] = plans.size[mirrored, 1:] - points[mirrored, :, 1]
        moved = points
        for warp in (each.select(owners) for each in warps):
            moved = warp.move(points)
            seen &= are_inside(moved, warp.size)[:, 0]
        places = moved[:, 0] + plans.place
        if self._points.normalized:
            places /= plans.canvas
        return np.column_stack([places[:, ::-1], self._table[:, 2]]), seen

    def _array(self, row: int, value: Any) -> NDArray[Any]:
        """One example's points. If they are none, the row fails."""
        key = self._points.key
        try:
            array = np.asarray(value)
        except (TypeError, ValueError):
            error = FeatureError(f"{key!r} is not one array of points", _SHAPES)
        else:
            has_points = array.ndim > 0 and array.shape[-1] in (2, 3)
            count = array.shape[-2] if array.ndim > 1 else 1
            if array.dtype.kind not in "iuf" or not (has_points or array.size == 0):
                cause = f"these are not points: {key!r} is {array.dtype} {array.shape}"
                error = FeatureError(cause, _SHAPES)
            elif array.size and count < self._needed:
                cause = (
                    f"mirror_pairs names the point {self._needed - 1}, "
                    f"but {key!r} of shape {array.shape} has only {count}"
                )
                error = FeatureError(cause, "Places count from 0, along the last axis but one.")
            else:
                return array
        self._context.fail(row, error)
        return np.empty((0, 2))

    def _check_unit(self, findings: Findings) -> None:
        """Notice fractions that were read as pixels, and the reverse."""
        key, owners, places = self._points.key, self._owners, self._table[:, :2]
        checked = self._labelled & sound_rows(self._context)[owners]
        large = np.unique(owners[checked & (places > LARGEST_FRACTION).any(axis=1)])
        if self._points.normalized:
            for row in large.tolist():
                reach = places[owners == row].max()
                cause = f"the points in {key!r} reach {reach:g}, so they are not fractions"
                remedy = "For points in pixels, leave out normalized=True."
                self._context.fail(row, FeatureError(cause, remedy))
            return
        if not findings.doubts.is_open(kind := f"fractions in {key!r}"):
            return
        # The centre of the first pixel is a likely point in pixels too.
        suspects = checked & ((places > 0) & (places < 1) & (places != 0.5)).any(axis=1)
        suspects &= ~np.isin(owners, large) & (self._sizes[owners] > 4).all(axis=1)
        if suspects.any():
            place = int(suspects.argmax())
            (x, y), row = places[place], int(owners[place])
            text = (
                f"the points in {key!r}, such as ({x:.4g}, {y:.4g}), are read as pixels, and all "
                f"lie in the corner of an image of {show(self._sizes[row])}. If they are fractions "
                f"of the image, pass points=fl.image.Points({key!r}, normalized=True). "
                "This step warns of that only once."
            )
            findings.raised.append(Doubt(kind, row, text))
