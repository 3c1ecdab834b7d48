"""`RandomErasing`: covering boxes of the output."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import numpy as np

from feedline._arguments import integer, one_of
from feedline._native.order import erased_boxes
from feedline.augment._amounts import Amount, Fill, as_amount, as_fill, as_number, check_fill, ends
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting
from feedline.augment._steps import Kind, Steps, one_step
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold

_MOST_BOXES = 100
# In the order of `Erasure` in native/augment/step.h, where 0 is a plain fill.
Noise = Literal["noise", "random_color"]
_NOISES = {name: number for number, name in enumerate(get_args(Noise), 1)}


@dataclass(frozen=True, repr=False)
class RandomErasing(Operation):
    """Cover a random box of the image, as torchvision and timm do.

    It acts on normalised values, so it comes last in `augment`. Masks, boxes and points stay as
    they are. If ten draws give no box that is smaller than the image both ways, nothing is covered.

    Args:
        p: The probability that an image gets this operation.
        area: The box's share of the image, or a pair to draw it from.
        aspect: The box's width over its height, or a pair to draw it from on a logarithmic scale.
        fill: A value of the output, or one for each of its channels. "noise" is a standard normal
            draw for each value (timm's "pixel"), and "random_color" one for each channel (timm's
            "rand"). These two need `normalize`, or a `Process` from floats to floats.
        count: The number of boxes, or a pair to draw from that includes both ends. The boxes
            divide `area` among them.

    Example:
        >>> erase = fl.augment.RandomErasing(area=0.25, aspect=1)
        >>> print(fl.image.Process(augment=[erase])(np.ones((4, 4), np.uint8), index=0))
        [[1 1 0 0]
         [1 1 0 0]
         [1 1 1 1]
         [1 1 1 1]]
    """

    p: float = 1.0
    _: KW_ONLY
    area: Amount = (0.02, 1 / 3)
    aspect: Amount = (0.3, 1 / 0.3)
    fill: Fill | Noise = 0
    count: int | tuple[int, int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            area=as_amount("area", self.area, 0, 1),
            aspect=as_amount("aspect", self.aspect, 1e-6, 1e6),
            count=as_amount("count", self.count, 1, _MOST_BOXES),
        )
        for end in ends(self.count):
            integer("count", end)
        if isinstance(self.fill, str):
            one_of("a fill that is a text", self.fill, _NOISES)
        else:
            self._set(fill=as_fill("fill", self.fill))
            for value in np.ravel(self.fill).tolist():
                as_number("fill", value)

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        fewest, most = map(int, ends(self.count))
        counts = fewest + (draws.uniform(0) * (most - fewest + 1)).astype(np.int64)
        boxes = [self._box(sizes, counts, setting, draws.part(box)) for box in range(most)]
        steps = np.concatenate(boxes, axis=1)
        steps[np.arange(most) >= counts[:, None], 0] = Kind.NOTHING
        return steps

    def _box(self, sizes: Indices, counts: Indices, setting: Setting, draws: Draws) -> Steps:
        boxes, ranges = np.empty((len(sizes), 4), np.int64), (*ends(self.area), *ends(self.aspect))
        erased_boxes(fold(draws.keys, 0), sizes, counts, ranges, boxes)
        kind = (boxes[:, 0] >= 0) * int(Kind.ERASE)
        erasure, fill = (_NOISES[self.fill], 0) if isinstance(self.fill, str) else (0, self.fill)
        values = *boxes.T, erasure, draws.seed(1)
        return one_step(len(sizes), setting.channels, kind, *values, fill=fill)

    @property
    def _erases(self) -> bool:
        return True

    def _check(self, setting: Setting) -> None:
        output = setting.output
        if isinstance(self.fill, str):
            # Floats that come in may have been normalised by an earlier step.
            if output.kind != "f" or not (setting.normalized or setting.dtype.kind == "f"):
                raise ValueError(
                    f"{self!r} draws values around 0, which do not suit levels in {output}. "
                    "Pass normalize, or a level as the fill."
                )
            return
        check_fill(f"in {self!r}, fill", self.fill, output, setting.channels)
        if output.kind == "f":
            largest = float(np.finfo(np.float16 if output.itemsize == 2 else np.float32).max)
            if np.abs(self.fill).max() > largest:
                raise ValueError(f"in {self!r}, fill must be within ±{largest:g} for {output}")
