"""The columns that follow an image: masks, boxes with their entries, and points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._box_forms import Boxes, as_keys
from feedline.image._boxes import MovedBoxes
from feedline.image._canvas import PixelFormat
from feedline.image._doubts import Findings
from feedline.image._masks import MovedMasks
from feedline.image._plans import Plans
from feedline.image._point_forms import Points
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
            *(key for key in self.per_box if key not in self.masks),
        )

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
        boxes = None
        if self.boxes is not None:
            boxes = MovedBoxes(self.boxes, columns, sizes, plans, context, findings)
            made |= boxes.columns()
            for key in self.per_box:
                if key not in self.masks:
                    made[key] = boxes.filter(key, columns[key])
        for key in self.masks:
            fill = self.mask_fill if self.padded else None
            style = PixelFormat(native.Filter.NEAREST, self.mask_dtype, 1, "HW", fill=fill)
            made[key] = MovedMasks(key, columns[key], sizes, boxes, context).draw(
                style, plans, fixed
            )
        return made
