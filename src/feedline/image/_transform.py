"""What `Decode` and `Process` share: the arguments, and the columns that follow the image."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import DTypeLike

from feedline._arguments import integer, numpy_dtype, one_of
from feedline._native import image as native
from feedline._threading import cached_property
from feedline.augment._amounts import Fill, as_fill, check_fill
from feedline.augment._operation import Setting
from feedline.augment._steps import check_exact
from feedline.dataset._context import Context
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.image._augmenting import as_operations
from feedline.image._box_forms import Boxes, as_boxes, as_keys
from feedline.image._doubts import Doubts, Findings
from feedline.image._encoded import past_limit
from feedline.image._errors import MAX_SAMPLES, too_large
from feedline.image._followers import Followers
from feedline.image._geometry import Geometry
from feedline.image._normalize import Normalize, NormalizeName, as_normalize
from feedline.image._plans import Plans
from feedline.image._point_forms import as_points
from feedline.image._sizes import (
    CenterPad,
    Fit,
    RandomCrop,
    RandomResizedCrop,
    RandomScale,
    Size,
    as_side,
    as_size,
    set_fields,
)
from feedline.image._subclasses import release_name

if TYPE_CHECKING:
    from feedline.dataset._map_transform import MapTransform

_T = TypeVar("_T")
Interpolation = Literal["bilinear", "nearest", "bicubic", "lanczos"]
Rounding = Literal["floor", "tensorflow", "torchvision"]
_FILTERS: dict[Interpolation, native.Filter] = {
    "bilinear": native.Filter.ANTIALIAS,
    "nearest": native.Filter.NEAREST,
    "bicubic": native.Filter.BICUBIC,
    "lanczos": native.Filter.LANCZOS,
}


@dataclass(frozen=True, kw_only=True)
class ImageTransform(Transform):
    resize: int | Size | Fit | RandomScale | None = None
    crop: int | Size | RandomCrop | RandomResizedCrop | None = None
    mirror: bool = False
    pad: int | Size | CenterPad | None = None
    fill: Fill = 0
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    rounding: Rounding = "floor"
    normalize: NormalizeName | Normalize | None = None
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
        one_of("interpolation", self.interpolation, get_args(Interpolation))
        check_flags(self, "mirror", "antialias")
        if not self.antialias and self.interpolation in ("bicubic", "lanczos"):
            raise ValueError(f"{self.interpolation} is Pillow's, which needs antialias=True")
        as_normalize(self.normalize)
        mask_dtype = as_dtype("mask_dtype", self.mask_dtype)
        if not isinstance(self.mask_fill, Real):
            raise TypeError(f"mask_fill must be a number, not {self.mask_fill!r}")
        check_fill("mask_fill", self.mask_fill, mask_dtype)
        boxes = as_boxes(self.boxes)
        masks, per_box = as_keys("masks", self.masks), as_keys("per_box", self.per_box)
        if per_box and boxes is None:
            raise ValueError("per_box needs boxes")
        set_fields(self, masks=masks, boxes=boxes, per_box=per_box)
        set_fields(self, fill=as_fill("fill", self.fill))
        followers = self._followers.keys
        for keys in (inputs + followers, outputs + followers):
            if twice := [key for key in keys if keys.count(key) > 1]:
                raise ValueError(f"the column {twice[0]!r} is named twice")
        geometry, seed = self._geometry, integer("seed", self.seed)
        if geometry.warps or geometry.border:
            check_exact("mask_fill", self.mask_fill, mask_dtype)
        if math.prod(geometry.fixed_size or ()) > integer("max_samples", self.max_samples, 1):
            raise ValueError(f"a size of {geometry.fixed_size} is past max_samples")
        set_fields(
            self,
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

    @property
    def _has_later_arguments(self) -> bool:
        """Whether it uses a way of changing images that release 0.1.0 did not have."""
        geometry = self._geometry
        scales = isinstance(geometry.resize, RandomScale)
        return any(
            (geometry.augment, geometry.border, geometry.centered, scales, self._followers.points)
        )

    @cached_property
    def _doubts(self) -> Doubts:
        """The doubts of calls outside a pipeline. A step of a pipeline has its own."""
        return Doubts()

    @cached_property
    def _followers(self) -> Followers:
        return Followers(
            as_keys("masks", self.masks),
            np.dtype(self.mask_dtype),
            self.mask_fill,
            as_boxes(self.boxes),
            as_keys("per_box", self.per_box),
            self._later_argument("points", as_points),
            self.pad is not None,
        )

    @cached_property
    def _geometry(self) -> Geometry:
        resize, crop = self.resize, self.crop
        if isinstance(resize, tuple | list):
            resize = as_size("resize", resize)
        elif resize is not None and not isinstance(resize, Fit | RandomScale):
            resize = as_side("resize", resize)
        if crop is not None and not isinstance(crop, RandomCrop | RandomResizedCrop):
            crop = as_size("crop", crop)
        pad = None if self.pad is None else as_size("pad", getattr(self.pad, "size", self.pad))
        window = crop and as_size("crop", getattr(crop, "size", crop))
        known = resize if isinstance(resize, tuple) else None
        if isinstance(crop, RandomResizedCrop) and resize is not None:
            raise ValueError("RandomResizedCrop does its own resizing: leave resize out")
        fill = getattr(crop, "fill", None)
        if fill is None:
            fill = 0 if self.normalize else self.fill
        rounding = one_of("rounding", self.rounding, get_args(Rounding))
        centered = isinstance(self.pad, CenterPad)
        augment = self._later_argument("augment", as_operations)
        geometry = Geometry(resize, crop, bool(self.mirror), pad, rounding, centered, fill, augment)
        bound = resize.size if isinstance(resize, Fit) else resize
        if window and isinstance(bound, int | tuple) and not pad:
            too_wide = np.greater(window, np.add(bound, np.multiply(geometry.border or 0, 2)))
            if too_wide.all() if isinstance(bound, int) else too_wide.any():
                raise ValueError(f"a crop of {window} does not fit resize={resize}")
        last = window or known
        if window and known and not geometry.border:
            last = min(window[0], known[0]), min(window[1], known[1])
        for size in geometry.sizes_after(last) if last else ():
            if pad and np.greater(size, pad).any():
                raise ValueError(f"pad={pad} is smaller than the image, which will be {size}")
        set_fields(self, resize=resize, crop=crop, pad=self.pad if centered else pad)
        return geometry

    def _later_argument(self, name: str, check: Callable[[Any], tuple[_T, ...]]) -> tuple[_T, ...]:
        """`augment` or `points`, checked.

        They are the last fields of `Decode` and `Process`, since a subclass's field of the same
        name takes their place in the order of the arguments.
        """
        if release_name(self, name):
            return ()
        entries = check(given := getattr(self, name))
        set_fields(self, **{name: None if given is None else entries})
        return entries

    @property
    def _filter(self) -> native.Filter:
        if self.interpolation == "bilinear" and not self.antialias:
            return native.Filter.BILINEAR
        return _FILTERS[self.interpolation]

    @property
    def _blends(self) -> bool:
        """Whether it resizes by arithmetic."""
        resizes = self.resize is not None or isinstance(self.crop, RandomResizedCrop)
        return resizes and self._filter != native.Filter.NEAREST

    def _setting(
        self,
        channels: int,
        dtype: np.dtype[Any],
        output: np.dtype[Any],
        normalize: Normalize | None,
    ) -> Setting:
        """Describe such images to the operations, or raise if one of them cannot take these."""
        interpolation = "bicubic" if self.interpolation == "lanczos" else self.interpolation
        mean = None
        if normalize is not None and np.any(normalize.mean):
            mean = tuple(normalize._undo(np.zeros(channels)).tolist())
        setting = Setting(channels, dtype, output, interpolation, mean, normalize is not None)
        for operation in reversed(self._geometry.augment):
            if operation._needs_white and not setting.clipped:
                setting = replace(setting, clipped=True)
            operation._check(setting)
        if self._geometry.border:
            setting.check_fill("the crop's fill", self._geometry.border_fill)
        return setting

    def _plan(self, sizes: Indices, setting: Setting, context: Context) -> Plans:
        geometry, channels = self._geometry, setting.channels
        plans = geometry.plan(sizes, setting, context)
        if geometry.fixed_size is None:
            for row in np.flatnonzero(
                past_limit(plans.canvas, channels, self.max_samples)
            ).tolist():
                height, width = plans.canvas[row]
                context.fail(row, too_large("would be", height, width, channels, self.max_samples))
                plans.canvas[row] = 1
        return plans


def as_dtype(name: str, value: Any) -> np.dtype[Any]:
    """A dtype of real numbers."""
    dtype = numpy_dtype(name, value)
    if dtype.kind not in "biuf" or not dtype.isnative:
        raise ValueError(f"{name} must be a type of real numbers in native order, not {dtype}")
    return dtype


def check_flags(options: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(options, name), bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}")
