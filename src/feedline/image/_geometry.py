"""From the sizes of a batch's images to a plan for each. Touches no pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._errors import ImageError
from feedline._native.plans import Crop, Recipe, choose_windows
from feedline._threading import cached_property
from feedline.augment._amounts import Fill
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting, plan_in_order
from feedline.augment._steps import FIELDS
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, uniform
from feedline.image._plans import PLAN_FIELDS, Plans
from feedline.image._sizes import Fit, RandomCrop, RandomResizedCrop, RandomScale, Size
from feedline.image._timm_resize import TimmResize

# Each random choice has draws of its own, so that turning one on leaves the others as they were.
# Those below 100 belong to native/plans/window.cpp.
_SCALE_DRAW, _AUGMENT_DRAW = 100, 101


@dataclass(frozen=True)
class Geometry:
    """Resize, then crop, mirror, augment and pad. The arguments have been checked."""

    resize: int | Size | Fit | RandomScale | None
    crop: Size | RandomCrop | RandomResizedCrop | None
    mirror: bool
    pad: Size | None
    rounding: str
    centered: bool
    border_fill: Fill
    augment: tuple[Operation, ...]

    @property
    def has_random_window(self) -> bool:
        """Whether it draws for anything but `augment`."""
        random_crop = isinstance(self.crop, RandomCrop | RandomResizedCrop)
        return self.mirror or random_crop or isinstance(self.resize, RandomScale)

    @property
    def is_random(self) -> bool:
        return self.has_random_window or any(each._is_random for each in self.augment)

    @property
    def warps(self) -> bool:
        """Whether `augment` moves pixels."""
        return any(operation._moves_pixels for operation in self.augment)

    @property
    def moves_pixels(self) -> bool:
        return any((self.resize, self.crop, self.mirror, self.pad, self.warps))

    @property
    def moves_at_random(self) -> bool:
        warps = (each for each in self.augment if each._moves_pixels)
        return self.has_random_window or any(each._is_random for each in warps)

    @property
    def border(self) -> Size | None:
        """The padding of a random crop."""
        padding = getattr(self.crop, "padding", 0)
        return padding if isinstance(padding, tuple) else None

    @cached_property
    def fixed_size(self) -> Size | None:
        """The size of every output, if the arguments alone decide it."""
        for step in (getattr(self.crop, "size", self.crop), self.resize):
            if self.pad is None and isinstance(step, tuple):
                return self.only_size_after(step)
        return self.pad

    def sizes_after(self, size: Size) -> set[Size]:
        """The sizes that `augment` may make of this one."""
        sizes = {size}
        for operation in self.augment:
            sizes = {after for before in sizes for after in operation._sizes_after(before)}
        return sizes

    def only_size_after(self, size: Size) -> Size | None:
        sizes = self.sizes_after(size)
        return sizes.pop() if len(sizes) == 1 else None

    def plan(self, sizes: Indices, setting: Setting, context: Context) -> Plans:
        """Plans for images of these positive sizes; those that cannot have one go to `context`."""
        keys = context._random_keys() if self.is_random else np.zeros(len(sizes), np.int64)
        plans = self._windows(sizes, keys, setting.channels, context)
        if self.augment:
            draws = Draws(fold(keys, _AUGMENT_DRAW))
            tables = plan_in_order(self.augment, plans.final_size.copy(), setting, draws)
            tables = tables if plans.steps is None else [plans.steps, *tables]
            plans.steps, plans.functions = np.concatenate(tables, axis=1), setting.functions
            if self.fixed_size is None:
                plans.canvas[:] = plans.final_size
        if self.pad is not None:
            self._pad(self.pad, plans, context)
        return plans

    def _windows(self, sizes: Indices, keys: Indices, channels: int, context: Context) -> Plans:
        """Plans that resize, crop and mirror. A crop's padding is their only step."""
        plans, fill = Plans(np.empty((len(sizes), PLAN_FIELDS), np.int64)), []
        if self.border:
            plans.steps = np.empty((len(sizes), 1, FIELDS + channels))
            fill = np.full(channels, self.border_fill, np.float64).tolist()
        resized, wanted = self._resized(sizes, keys), self._crop_size
        ranges = (*getattr(self.crop, "area", (1, 1)), *getattr(self.crop, "aspect", (1, 1)))
        border = self.border or (0, 0)
        recipe = Recipe(self._crop_kind, wanted, border, ranges, self.mirror, self.fixed_size)
        too_small = choose_windows(recipe, keys, sizes, resized, fill, plans.table, plans.steps)
        for row in too_small if self.pad is None else ():
            state = "is" if self.resize is None else "is resized to"
            cause = (
                f"the image {state} {show(resized[row])}, too small for a crop of {show(wanted)}"
            )
            context.fail(row, ImageError(cause, f"Resize it to be larger, or pass pad={wanted}."))
        return plans

    @property
    def _crop_size(self) -> Size:
        size: Any = getattr(self.crop, "size", self.crop) or (0, 0)
        return int(size[0]), int(size[1])

    @property
    def _crop_kind(self) -> Crop:
        if isinstance(self.crop, RandomResizedCrop):
            return Crop.RANDOM_RESIZED
        if isinstance(self.crop, RandomCrop):
            return Crop.RANDOM
        if self.crop is None:
            return Crop.NONE
        return Crop.CENTRE_TO_EVEN if self.rounding == "torchvision" else Crop.CENTRE

    def _pad(self, pad: Size, plans: Plans, context: Context) -> None:
        size = plans.final_size
        for row in np.flatnonzero((size > plans.canvas).any(axis=1)).tolist():
            cause = f"the image is {show(size[row])}, larger than pad={pad}"
            upright = self.sizes_after(pad) == {pad}
            remedy = f"Pass resize=Fit({pad if upright else min(pad)}), or a crop."
            context.fail(row, ImageError(cause, remedy))
        if self.centered:
            plans.place[:] = np.maximum(plans.canvas - size, 0) // 2

    def _resized(self, sizes: Indices, keys: Indices) -> Indices:
        if self.resize is None:
            return sizes
        if isinstance(self.resize, tuple):
            return np.broadcast_to(np.array(self.resize, np.int64), sizes.shape)
        if isinstance(self.resize, TimmResize):
            resized = self.resize.resized(sizes)
        elif isinstance(self.resize, Fit):
            scale = (np.array(self.resize.size) / sizes).min(axis=1, keepdims=True)
            resized = np.rint(sizes * scale).astype(np.int64)
        elif isinstance(self.resize, RandomScale):
            low, high = self.resize.low, self.resize.high
            scale = low + (high - low) * uniform(keys, _SCALE_DRAW)[:, None]
            resized = np.rint(sizes * scale).astype(np.int64)
        elif self.rounding == "tensorflow":
            sides = sizes.astype(np.float32)
            scale = np.float32(self.resize) / sides.min(axis=1, keepdims=True)
            resized = (sides * scale).astype(np.int64)
        else:
            resized = sizes * self.resize // sizes.min(axis=1, keepdims=True)
        positive: Indices = np.maximum(resized, 1)
        return positive


def show(size: Indices | tuple[int, ...]) -> str:
    """A size for a message, height first."""
    return " x ".join(map(str, size))
