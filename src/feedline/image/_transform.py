"""What `Decode` and `Process` share: the arguments, and the columns that follow the image."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from feedline._arguments import integer, one_of
from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.image._box_forms import Boxes, as_boxes, as_keys
from feedline.image._boxes import MovedBoxes
from feedline.image._canvas import PixelFormat
from feedline.image._doubts import Doubts, Findings
from feedline.image._encoded import past_limit
from feedline.image._errors import MAX_SAMPLES, too_large
from feedline.image._geometry import Geometry, Plans
from feedline.image._masks import MovedMasks
from feedline.image._normalize import Normalize, as_normalize
from feedline.image._sizes import (
    Fit,
    RandomCrop,
    RandomResizedCrop,
    Size,
    as_side,
    as_size,
    set_fields,
)

if TYPE_CHECKING:
    from feedline.dataset._map_transform import MapTransform

LAYOUTS = ("HWC", "CHW")


@dataclass(frozen=True, kw_only=True)
class ImageTransform(Transform):
    resize: int | Size | Fit | None = None
    crop: int | Size | RandomCrop | RandomResizedCrop | None = None
    mirror: bool = False
    pad: int | Size | None = None
    fill: float = 0
    interpolation: str = "bilinear"
    antialias: bool = True
    rounding: str = "floor"
    normalize: str | Normalize | None = None
    dtype: DTypeLike | None = None
    masks: Key | Sequence[Key] = ()
    mask_dtype: DTypeLike = "uint8"
    mask_fill: float = 0
    boxes: Key | Sequence[Key] | Boxes | None = None
    per_box: Key | Sequence[Key] = ()
    seed: int = 0
    max_samples: int = MAX_SAMPLES

    def _set_up(self, inputs: tuple[Key, ...], outputs: tuple[Key, ...]) -> None:
        """Check the shared arguments, given the keys of the images."""
        one_of("interpolation", self.interpolation, ("bilinear", "nearest"))
        check_flags(self, "mirror", "antialias")
        as_normalize(self.normalize)
        check_fill("mask_fill", self.mask_fill, as_dtype("mask_dtype", self.mask_dtype))
        boxes = as_boxes(self.boxes)
        masks, per_box = as_keys("masks", self.masks), as_keys("per_box", self.per_box)
        if per_box and boxes is None:
            raise ValueError("per_box needs boxes")
        followers = (
            *masks,
            *(as_keys("boxes", boxes.keys) if boxes else ()),
            *(key for key in per_box if key not in masks),
        )
        for keys in (inputs + followers, outputs + followers):
            if twice := [key for key in keys if keys.count(key) > 1]:
                raise ValueError(f"the column {twice[0]!r} is named twice")
        geometry, seed = self._geometry, integer("seed", self.seed)
        if math.prod(geometry.fixed_size or ()) > integer("max_samples", self.max_samples, 1):
            raise ValueError(f"a size of {geometry.fixed_size} is past max_samples")
        set_fields(
            self,
            masks=masks,
            boxes=boxes,
            per_box=per_box,
            inputs=inputs + followers,
            outputs=outputs + followers,
            seed=seed,
            random=geometry.is_random,
        )

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        findings = Findings(self._doubts)
        made = self._apply(columns, context, findings)
        findings.tell()
        return made

    @abstractmethod
    def _apply(
        self, columns: dict[Any, Column], context: Context, findings: Findings
    ) -> dict[Any, Column]:
        """Do the work of `apply`, and leave the warnings to the caller."""

    @abstractmethod
    def _size_of(self, value: Any) -> Size | None:
        """The size of one example's image as it comes in, or None if it is no sound image."""

    @property
    @abstractmethod
    def _image_keys(self) -> tuple[Key, ...]:
        """The inputs that are images, and not masks or boxes that go with them."""

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        from feedline.image._stage import ImageStage

        if type(self).apply is not ImageTransform.apply:  # A subclass's own must be called.
            return super()._feedline_stage(before, seed)
        return ImageStage(before, self, seed)

    @cached_property
    def _doubts(self) -> Doubts:
        """The doubts of calls outside a pipeline. A step of a pipeline has its own."""
        return Doubts()

    @cached_property
    def _geometry(self) -> Geometry:
        resize, crop = self.resize, self.crop
        if isinstance(resize, tuple | list):
            resize = as_size("resize", resize)
        elif resize is not None and not isinstance(resize, Fit):
            resize = as_side("resize", resize)
        if crop is not None and not isinstance(crop, RandomCrop | RandomResizedCrop):
            crop = as_size("crop", crop)
        pad = None if self.pad is None else as_size("pad", self.pad)
        window = crop and as_size("crop", getattr(crop, "size", crop))
        known = resize if isinstance(resize, tuple) else None
        if isinstance(crop, RandomResizedCrop) and resize is not None:
            raise ValueError("RandomResizedCrop does its own resizing: leave resize out")
        bound = resize.size if isinstance(resize, Fit) else resize
        if window and bound and not pad:
            too_wide = np.greater(window, bound)
            if too_wide.all() if isinstance(bound, int) else too_wide.any():
                raise ValueError(f"a crop of {window} does not fit resize={resize}")
        last = tuple(map(min, window, known)) if window and known else window or known
        if pad and last and np.greater(last, pad).any():
            raise ValueError(f"pad={pad} is smaller than the image, which will be {last}")
        rounding = one_of("rounding", self.rounding, ("floor", "tensorflow", "torchvision"))
        set_fields(self, resize=resize, crop=crop, pad=pad)
        return Geometry(resize, crop, bool(self.mirror), pad, rounding)

    @property
    def _filter(self) -> native.Filter:
        if self.interpolation == "nearest":
            return native.Filter.NEAREST
        return native.Filter.ANTIALIAS if self.antialias else native.Filter.BILINEAR

    def _plan(self, sizes: Indices, channels: int, context: Context) -> Plans:
        plans = self._geometry.plan(sizes, context)
        if self._geometry.fixed_size is None:
            for row in np.flatnonzero(
                past_limit(plans.canvas, channels, self.max_samples)
            ).tolist():
                height, width = plans.canvas[row]
                context.fail(row, too_large("would be", height, width, channels, self.max_samples))
                plans.canvas[row] = 1
        return plans

    def _follow(
        self,
        columns: dict[Any, Column],
        sizes: Indices,
        plans: Plans,
        fixed: Size | None,
        context: Context,
        findings: Findings,
    ) -> dict[Any, Column]:
        """The masks, the boxes and the boxes' entries of images that have these plans."""
        made: dict[Any, Column] = {}
        masks = as_keys("masks", self.masks)
        boxes = None
        if isinstance(self.boxes, Boxes):
            boxes = MovedBoxes(self.boxes, columns, sizes, plans, context, findings)
            made |= boxes.columns()
            for key in as_keys("per_box", self.per_box):
                if key not in masks:
                    made[key] = boxes.filter(key, columns[key])
        for key in masks:
            fill = self.mask_fill if self.pad else None
            style = PixelFormat(
                native.Filter.NEAREST, np.dtype(self.mask_dtype), 1, "HW", fill=fill
            )
            made[key] = MovedMasks(key, columns[key], sizes, boxes, context).draw(
                style, plans, fixed
            )
        return made


def as_dtype(name: str, value: Any) -> np.dtype[Any]:
    """A dtype of real numbers."""
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except TypeError:
        raise TypeError(f"{name} must be a NumPy dtype, not {value!r}") from None
    if dtype.kind not in "biuf" or not dtype.isnative:
        raise ValueError(f"{name} must be a type of real numbers in native order, not {dtype}")
    return dtype


def check_flags(options: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(options, name), bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}")


def check_fill(name: str, value: Any, dtype: np.dtype[Any]) -> None:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    with np.errstate(all="ignore"):
        if dtype.kind in "biu" and np.array(value).astype(dtype) != value:
            raise ValueError(f"{name}={value!r} is not a value of {dtype}")
