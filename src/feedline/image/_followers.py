"""The columns that follow an image: masks, boxes with their entries, and points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._box_forms import Boxes, as_keys
from feedline.image._boxes import MovedBoxes
from feedline.image._canvas import PixelFormat
from feedline.image._doubts import Findings
from feedline.image._masks import MovedMasks
from feedline.image._moves import for_masks, warps_of
from feedline.image._objects import object_keys
from feedline.image._plans import Plans
from feedline.image._point_forms import Points
from feedline.image._points import MovedPoints
from feedline.image._sizes import Size


@dataclass(frozen=True)
class Followers:
    """The arguments have been checked."""

    masks: tuple[Key, ...]
    mask_dtype: np.dtype[Any]
    mask_fill: float
    boxes: Boxes | None
    per_box: tuple[Key, ...]
    points: tuple[Points, ...]
    padded: bool

    @property
    def keys(self) -> tuple[Key, ...]:
        return (
            *self.masks,
            *(as_keys("boxes", self.boxes.keys) if self.boxes else ()),
            *self._entries,
            *(points.key for points in self.points),
        )

    @property
    def drops_small_boxes(self) -> bool:
        return self.boxes is not None and self.boxes.min_size > 0

    @property
    def _entries(self) -> tuple[Key, ...]:
        """The `per_box` columns that are neither masks nor points."""
        moved = (*self.masks, *(points.key for points in self.points))
        return tuple(key for key in self.per_box if key not in moved)

    def follow(
        self,
        columns: dict[Any, Column],
        sizes: Indices,
        plans: Plans,
        fixed: Size | None,
        context: Context,
        findings: Findings,
    ) -> dict[Any, Column]:
        """The columns that go with images of these sizes, after these plans."""
        made: dict[Any, Column] = {}
        boxes, warps = None, warps_of(plans) if self.boxes or self.points else []
        if self.boxes is not None:
            boxes = MovedBoxes(self.boxes, columns, sizes, plans, warps, context, findings)
            made |= boxes.columns()
            for key in self._entries:
                made[key] = boxes.filter(key, columns[key])
        for points in self.points:
            key = points.key
            made[key] = MovedPoints(points, columns[key], sizes, context, findings).move(
                plans, warps
            )
            if boxes is not None and key in self.per_box:
                made[key] = boxes.filter(key, made[key])
            elif boxes is not None and object_keys([key], ()):
                made[key] = _of_kept_objects(points, made[key], boxes)
        for key in self.masks:
            fill = self.mask_fill if self.padded else None
            style = PixelFormat(native.Filter.NEAREST, self.mask_dtype, 1, "HW", fill=fill)
            made[key] = MovedMasks(key, columns[key], sizes, boxes, context).draw(
                style, for_masks(plans, self.mask_fill), fixed
            )
        return made


def _of_kept_objects(points: Points, column: Column, boxes: MovedBoxes) -> Ragged:
    """The points without those of dropped boxes, wherever their first axis is that of the boxes."""
    # Pairs count along the last axis but one, so that one is not the axis of the objects.
    axes = 3 if points.mirror_pairs else 2
    return Ragged(
        values[kept] if values.ndim >= axes and len(values) == len(kept) else values
        for values, kept in zip(column, boxes.kept, strict=True)
    )
