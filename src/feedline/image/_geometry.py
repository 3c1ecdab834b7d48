"""From the sizes of a batch's images to a plan for each. Touches no pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feedline._errors import ImageError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, uniform
from feedline.image._sizes import Fit, RandomCrop, RandomResizedCrop, Size

_ATTEMPTS = 10
# Each random choice has draws of its own, so that turning one on leaves the others as they were.
_MIRROR_DRAW, _PLACE_DRAW, _WINDOW_DRAW = 0, 1, 3


class Plans:
    """A table with a row for each image, laid out as `Plan` in native/image/plan.h.

    The window of `length` pixels at `start` is resized to `resized`. Of that, `size` pixels at
    `offset` are kept, perhaps mirrored, and put in the top left corner of `canvas`. Each of these
    is a view with a column for y and one for x.
    """

    def __init__(self, table: Indices) -> None:
        self.table = table
        self.start, self.length, self.resized, self.offset, self.size = (
            table[:, field:10:5] for field in range(5)
        )
        self.mirror = table[:, 10]
        self.canvas = table[:, 11:13]
        self.shrink = table[:, 13]
        self.orientation = table[:, 14]

    @classmethod
    def whole(cls, sizes: Indices) -> Plans:
        """Plans that change nothing."""
        plans = cls(np.zeros((len(sizes), 15), np.int64))
        plans.length[:] = plans.resized[:] = plans.size[:] = plans.canvas[:] = sizes
        plans.shrink[:] = plans.orientation[:] = 1
        return plans

    def select(self, rows: Indices) -> Plans:
        """A copy of these rows."""
        return Plans(self.table[rows])

    def magnified(self, factor: int) -> Plans:
        """The same geometry for images with `factor` times the resolution."""
        plans = Plans(self.table.copy())
        plans.table[:, :10] *= factor
        plans.canvas *= factor
        return plans

    def reduce(self, rows: Indices) -> None:
        """Have these JPEGs decoded at 1/2, 1/4 or 1/8, as far as that needs no enlarging."""
        room = (self.length[rows] // self.resized[rows]).min(axis=1)
        shrink = np.select([room >= 8, room >= 4, room >= 2], [8, 4, 2], 1)[:, None]
        end = (self.start[rows] + self.length[rows] + shrink // 2) // shrink
        self.start[rows] = (self.start[rows] + shrink // 2) // shrink
        self.length[rows] = end - self.start[rows]
        self.shrink[rows] = shrink[:, 0]


@dataclass(frozen=True)
class Geometry:
    """Resize, then crop, then mirror, then pad. The arguments have been checked."""

    resize: int | Size | Fit | None
    crop: Size | RandomCrop | RandomResizedCrop | None
    mirror: bool
    pad: Size | None
    rounding: str

    @property
    def is_random(self) -> bool:
        return self.mirror or isinstance(self.crop, RandomCrop | RandomResizedCrop)

    @property
    def fixed_size(self) -> Size | None:
        """The size of every output, if the arguments alone decide it."""
        for step in (self.pad, getattr(self.crop, "size", self.crop), self.resize):
            if isinstance(step, tuple):
                return step
        return None

    def plan(self, sizes: Indices, context: Context) -> Plans:
        """Plans for images of these positive sizes; those that cannot have one go to `context`."""
        plans = Plans.whole(sizes)
        keys = context._random_keys() if self.is_random else np.empty(0, np.int64)
        if isinstance(self.crop, RandomResizedCrop):
            plans.length[:] = _random_windows(sizes, self.crop, keys, plans.start)
            plans.resized[:] = plans.size[:] = self.crop.size
        else:
            plans.resized[:] = plans.size[:] = self._resized(sizes)
            if self.crop is not None:
                self._crop(plans, keys, context)
        if self.mirror:
            plans.mirror[:] = uniform(keys, _MIRROR_DRAW) < 0.5
        plans.canvas[:] = self.fixed_size or plans.size
        if self.pad is not None:
            for row in np.flatnonzero((plans.size > plans.canvas).any(axis=1)).tolist():
                cause = f"the image is {show(plans.size[row])}, larger than pad={self.pad}"
                context.fail(row, ImageError(cause, f"Pass resize=Fit({self.pad}), or a crop."))
        return plans

    def _resized(self, sizes: Indices) -> Indices | Size:
        if self.resize is None:
            return sizes
        if isinstance(self.resize, tuple):
            return self.resize
        if isinstance(self.resize, Fit):
            scale = (np.array(self.resize.size) / sizes).min(axis=1, keepdims=True)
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
        plans.size[:] = np.minimum(plans.resized, wanted)
        spare = plans.resized - plans.size
        if isinstance(self.crop, RandomCrop):
            plans.offset[:] = _random_places(spare, keys)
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


def _random_places(spare: Indices, keys: Indices) -> Indices:
    draws = np.stack([uniform(keys, _PLACE_DRAW + axis) for axis in range(2)], axis=1)
    places: Indices = (draws * (spare + 1)).astype(np.int64)
    return places


def _random_windows(
    sizes: Indices, crop: RandomResizedCrop, keys: Indices, starts: Indices
) -> Indices:
    """The sizes of the windows; their corners go into `starts`."""
    count = len(sizes)
    numbers = np.tile(_WINDOW_DRAW + np.arange(2 * _ATTEMPTS), count)
    draws = uniform(fold(np.repeat(keys, 2 * _ATTEMPTS), numbers), 0).reshape(count, 2, _ATTEMPTS)
    (least, most), (narrowest, widest) = crop.area, crop.aspect
    area = sizes.prod(axis=1, keepdims=True) * (least + (most - least) * draws[:, 0])
    aspect = narrowest * (widest / narrowest) ** draws[:, 1]
    tried = np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=2)))
    fits = ((tried >= 1) & (tried <= sizes[:, None])).all(axis=2)
    found = fits.any(axis=1, keepdims=True)
    central = np.rint(np.minimum(sizes, sizes[:, ::-1] * [1 / narrowest, widest])).clip(1)
    windows = np.where(found, tried[np.arange(count), fits.argmax(axis=1)], central)
    spare = sizes - windows.astype(np.int64)
    starts[:] = np.where(found, _random_places(spare, keys), spare // 2)
    return sizes - spare
