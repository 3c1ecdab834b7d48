"""From the sizes of a batch's images to a plan for each. Touches no pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feedline._errors import ImageError
from feedline._native.order import random_windows
from feedline._threading import cached_property
from feedline.augment._amounts import Fill
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting, plan_in_order
from feedline.augment._steps import Kind, Steps, warp_step
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, uniform, uniforms
from feedline.image._plans import Plans
from feedline.image._sizes import Fit, RandomCrop, RandomResizedCrop, RandomScale, Size
from feedline.image._timm_resize import TimmResize

# Each random choice has draws of its own, so that turning one on leaves the others as they were.
_MIRROR_DRAW, _PLACE_DRAW, _WINDOW_DRAW, _SCALE_DRAW, _AUGMENT_DRAW = 0, 1, 3, 100, 101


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
        plans = Plans.whole(sizes)
        keys = context._random_keys() if self.is_random else np.zeros(len(sizes), np.int64)
        if self.mirror:
            plans.mirror[:] = uniform(keys, _MIRROR_DRAW) < 0.5
        if isinstance(self.crop, RandomResizedCrop):
            windows, ranges = np.empty((len(sizes), 4), np.int64), self.crop.area + self.crop.aspect
            random_windows(keys, sizes, ranges, _WINDOW_DRAW, _PLACE_DRAW, windows)
            plans.start[:], plans.length[:] = windows[:, :2], windows[:, 2:]
            plans.resized[:] = plans.size[:] = self.crop.size
        else:
            plans.resized[:] = plans.size[:] = self._resized(sizes, keys)
            if self.crop is not None:
                self._crop(plans, keys, context)
        draws = Draws(fold(keys, _AUGMENT_DRAW)) if self.augment else Draws(keys)
        tables = plan_in_order(self.augment, plans.size.copy(), setting, draws)
        if self.border:
            tables.insert(0, _add_border(plans, setting.channels, self.border_fill))
        if tables:
            plans.steps, plans.functions = np.concatenate(tables, axis=1), setting.functions
        self._pad(plans, context)
        return plans

    def _pad(self, plans: Plans, context: Context) -> None:
        plans.canvas[:] = self.fixed_size or plans.final_size
        if self.pad is None:
            return
        size = plans.final_size
        for row in np.flatnonzero((size > plans.canvas).any(axis=1)).tolist():
            cause = f"the image is {show(size[row])}, larger than pad={self.pad}"
            upright = self.sizes_after(self.pad) == {self.pad}
            remedy = f"Pass resize=Fit({self.pad if upright else min(self.pad)}), or a crop."
            context.fail(row, ImageError(cause, remedy))
        if self.centered:
            plans.place[:] = np.maximum(plans.canvas - size, 0) // 2

    def _resized(self, sizes: Indices, keys: Indices) -> Indices | Size:
        if self.resize is None:
            return sizes
        if isinstance(self.resize, tuple):
            return self.resize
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

    def _crop(self, plans: Plans, keys: Indices, context: Context) -> None:
        wanted = np.array(getattr(self.crop, "size", self.crop))
        border = np.array(self.border or 0)
        plans.size[:] = np.minimum(plans.resized + 2 * border, wanted)
        spare = plans.resized + 2 * border - plans.size
        if isinstance(self.crop, RandomCrop):
            places = uniforms(keys, 2, _PLACE_DRAW) * (spare + 1)
            plans.offset[:] = places.astype(np.int64) - border
        else:
            plans.offset[:] = np.rint(spare / 2) if self.rounding == "torchvision" else spare // 2
        if self.pad is None:
            for row in np.flatnonzero((plans.size < wanted).any(axis=1)).tolist():
                state = "is" if self.resize is None else "is resized to"
                cause = (
                    f"the image {state} {show(plans.resized[row])}, "
                    f"too small for a crop of {show(wanted)}"
                )
                remedy = f"Resize it to be larger, or pass pad={tuple(wanted.tolist())}."
                context.fail(row, ImageError(cause, remedy))


def show(size: Indices | tuple[int, ...]) -> str:
    """A size for a message, height first."""
    return " x ".join(map(str, size))


def _add_border(plans: Plans, channels: int, fill: Fill) -> Steps:
    """Narrow each window to the image, and return a step that adds the rest of it as a border."""
    window, corner = plans.size.copy(), plans.offset.copy()
    # A window that misses the image keeps one pixel, which the step leaves outside.
    plans.offset[:] = corner.clip(0, plans.resized - 1)
    plans.size[:] = np.maximum(np.minimum(corner + window, plans.resized) - plans.offset, 1)
    top, left = (plans.offset - corner).T
    left = np.where(plans.mirror, window[:, 1] - left - plans.size[:, 1], left)
    steps = warp_step((1, 0, -left, 0, 1, -top), window, channels, "nearest", fill)
    steps[(plans.size == window).all(axis=1) & (top == 0) & (left == 0), :, 0] = Kind.NOTHING
    return steps
