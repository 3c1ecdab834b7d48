"""What to make of each image of a batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from feedline.augment._operation import ImageFunction
from feedline.augment._steps import Steps, magnified, sizes_after
from feedline.dataset._ragged import Indices

PLAN_FIELDS = 17


class Plans:
    """A table with a row for each image, laid out as `Plan` in native/image/plan.h.

    The window of `length` pixels at `start` is resized to `resized`. Of that, `size` pixels at
    `offset` are kept, perhaps mirrored, changed by `steps`, and put at `place` in `canvas`. Each of
    these but the steps is a view with a column for y and one for x.
    """

    def __init__(
        self, table: Indices, steps: Steps | None = None, functions: Sequence[ImageFunction] = ()
    ) -> None:
        self.table, self.steps, self.functions = table, steps, functions
        self.start, self.length, self.resized, self.offset, self.size = (
            table[:, field:10:5] for field in range(5)
        )
        self.mirror = table[:, 10]
        self.canvas = table[:, 11:13]
        self.shrink = table[:, 13]
        self.orientation = table[:, 14]
        self.place = table[:, 15:17]

    @classmethod
    def whole(cls, sizes: Indices) -> Plans:
        """Plans that change nothing."""
        plans = cls(np.zeros((len(sizes), PLAN_FIELDS), np.int64))
        plans.length[:] = plans.resized[:] = plans.size[:] = plans.canvas[:] = sizes
        plans.shrink[:] = plans.orientation[:] = 1
        return plans

    @property
    def final_size(self) -> Indices:
        """The size of each image after its steps, without padding."""
        return self.size if self.steps is None else sizes_after(self.steps, self.size)

    def select(self, rows: Indices) -> Plans:
        """A copy of these rows."""
        steps = None if self.steps is None else self.steps[rows]
        return Plans(self.table[rows], steps, self.functions)

    def unpadded(self, steps: Steps) -> Plans:
        """A copy with other steps, whose canvas is just what those make."""
        plans = Plans(self.table.copy(), np.ascontiguousarray(steps))
        plans.canvas[:], plans.place[:] = plans.final_size, 0
        return plans

    def magnified(self, factor: int) -> Plans:
        """The same geometry for images with `factor` times the resolution."""
        if factor == 1:
            return self
        steps = None if self.steps is None else magnified(self.steps, factor)
        plans = Plans(self.table.copy(), steps, self.functions)
        plans.table[:, :10] *= factor
        plans.canvas *= factor
        plans.place *= factor
        return plans

    def most_shrink(self) -> Indices:
        """By how much of 1, 2, 4 and 8 each JPEG may shrink, so that it needs no enlarging."""
        room = (self.length // self.resized).min(axis=1)
        return np.select([room >= 8, room >= 4, room >= 2], [8, 4, 2], 1)

    def reduce(self, shrink: Indices) -> None:
        """Have the images decoded at `1 / shrink` of their size."""
        self.shrink[:], shrink = shrink, shrink[:, None]
        end = (self.start + self.length + shrink // 2) // shrink
        self.start[:] = (self.start + shrink // 2) // shrink
        self.length[:] = end - self.start
