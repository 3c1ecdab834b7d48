"""`Decode`'s geometry and normalisation, for images that are already arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from feedline._arguments import integer, one_of
from feedline._errors import FeatureError
from feedline.augment._amounts import check_fill
from feedline.augment._operation import LAYOUTS, ImageFunction, Layout, Operation
from feedline.dataset._context import Context
from feedline.dataset._elements import is_array_like
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._arrays import ArrayImages
from feedline.image._augmenting import Drawing
from feedline.image._box_forms import as_keys
from feedline.image._canvas import COMPUTED, OUTPUT_DTYPES, PixelFormat, converted
from feedline.image._doubts import Doubts, Findings
from feedline.image._encoded import sound_rows
from feedline.image._geometry import show
from feedline.image._levels import check_levels, levels_kind
from feedline.image._normalize import Normalize, as_normalize
from feedline.image._plans import Plans
from feedline.image._point_forms import Points
from feedline.image._sizes import RandomScale, Size, set_fields
from feedline.image._subclasses import sharing_names
from feedline.image._transform import ImageTransform, as_dtype


@sharing_names
@dataclass(frozen=True)
class Process(ImageTransform):
    """Resize, crop, mirror, augment, normalise and pad images that are already arrays.

    This is `Decode` without the decoding. An image is `(height, width)`, or has a third axis with
    any number of channels. A size is `(height, width)`, or one number for a square.

    Cropping, mirroring, padding and nearest neighbour keep values of any type exactly, complex ones
    included. Other resizing, normalising and a change of `dtype` are done in `float32`.

    Args:
        keys: The column of images, or several columns that all get the same random choices. Masks,
            boxes and points belong to the first.
        resize: A number is the new length of the short side, and a pair is the new size. It may
            also be `Fit(size)` or `RandomScale(low, high)`. None keeps the size.
        crop: A size gives a centre crop. It may also be `RandomCrop(size)` or
            `RandomResizedCrop(size)`. Without `pad`, an image smaller than the crop is an error.
        mirror: Whether to flip half of the images left to right, at random.
        augment: A list of operations from `feedline.augment`, or of functions of `(image, rng)`.
            They run in order.
        pad: A size to reach by extending the image below and to the right. `CenterPad(size)`
            extends it on all sides.
        fill: The value of the padding, after normalising. It is one number, or one for each
            channel.
        normalize: "unit", "tf", "torch" or "caffe" as in `Decode`, or a `Normalize(mean, std)`.
            The names take 255 as white, or 65,535 for `uint16`. None keeps the values.
        input_layout: "HWC" if the input has its channels last, and "CHW" if it has them first.
            With "HWC", a shape such as `(3, 32, 32)` draws a warning.
        layout: The layout of the output. None keeps the input's.
        dtype: The type of the output. None means the input's, or `float32` with `normalize`. An
            integer result is rounded and clipped to its type, and is not rescaled.
        scales: For each key, its resolution as a multiple of the one that the sizes refer to. So
            `keys=("low", "high"), scales=(1, 4), crop=RandomCrop(48)` gives 48 and 192 pixels. None
            means that all keys have the same size.
        interpolation: The filter for resizing: "bilinear", "bicubic", "lanczos" or "nearest".
        antialias: True gives Pillow's bilinear filter, which smooths as it shrinks. False gives
            TensorFlow's, which does not. Bicubic and Lanczos need True.
        rounding: "floor" rounds down the long side and a centre crop's corner. "tensorflow" and
            "torchvision" round as those libraries do.
        masks: The columns of masks that get the image's geometry. They may be encoded or arrays.
        mask_dtype: The type of the masks that come out. A label that does not fit is an error.
        mask_fill: The label of a mask's new pixels, such as its padding.
        boxes: The column of boxes that move with the image, or four columns. They hold left, top,
            right and bottom as fractions of the image; for other forms, pass a `Boxes`. A box with
            no area left is dropped.
        per_box: The columns with one entry for each box. An entry is dropped with its box.
        points: The columns of points that move with the image, as x and y in pixels. For fractions,
            or for pairs of left and right points, pass a `Points`.
        seed: With the epoch and the example's index, it decides every random choice.
        max_samples: The largest height x width x channels that a result may have.

    Example:
        >>> images = fl.from_arrays({"image": np.arange(16, dtype=np.uint8).reshape(1, 4, 4)})
        >>> images.map(fl.image.Process(crop=2))[0]["image"].tolist()
        [[5, 6], [9, 10]]
    """

    keys: Key | Sequence[Key] = "image"
    _: KW_ONLY
    input_layout: Layout = "HWC"
    layout: Layout | None = None
    scales: Sequence[int] | None = None
    augment: Sequence[Operation | ImageFunction] = ()
    points: Key | Points | Sequence[Key | Points] | None = None

    def __post_init__(self) -> None:
        keys = as_keys("keys", self.keys)
        if not keys:
            raise ValueError("keys must name at least one column")
        one_of("input_layout", self.input_layout, LAYOUTS)
        one_of("layout", self.layout, (None, *LAYOUTS))
        if self.scales is not None:
            if not isinstance(self.scales, tuple | list) or len(self.scales) != len(keys):
                raise ValueError(f"scales must have a number for each key, not {self.scales!r}")
            set_fields(self, scales=tuple(integer("scales", scale, 1) for scale in self.scales))
        dtype = as_dtype("dtype", "float32" if self.dtype is None else self.dtype)
        check_fill("fill", self.fill, dtype)
        if self.normalize is not None and dtype.kind != "f":
            raise ValueError(f"normalize needs a dtype of floats, not {dtype}")
        set_fields(self, keys=keys)
        self._set_up(keys, keys)

    @property
    def _image_keys(self) -> tuple[Key, ...]:
        return as_keys("keys", self.keys)

    @property
    def _feedline_new_outputs(self) -> tuple[Key, ...]:
        return self._image_keys

    def _size_of(self, value: Any) -> Size | None:
        if not isinstance(value, np.ndarray) and not is_array_like(value):
            return None
        shape = np.shape(value)
        if len(shape) not in (2, 3):
            return None
        first = len(shape) - 2 if self.input_layout == "CHW" else 0
        return shape[first], shape[first + 1]

    def _apply(
        self, columns: dict[Any, Column], context: Context, findings: Findings
    ) -> dict[Any, Column]:
        if not context.rows:
            return self._apply_to_nothing(columns)
        keys = self._image_keys
        scales = self.scales or (1,) * len(keys)
        inputs = [ArrayImages(key, columns[key], self.input_layout, context) for key in keys]
        sizes = np.maximum(inputs[0].sizes // scales[0], 1)
        for images, scale in zip(inputs, scales, strict=True):
            for row in np.flatnonzero((images.sizes != sizes * scale).any(axis=1)).tolist():
                cause = (
                    f"{images.key!r} is {show(images.sizes[row])}, "
                    f"where {show(sizes[row] * scale)} would go with {keys[0]!r}"
                )
                context.fail(row, FeatureError(cause, "For different resolutions, pass scales."))
        made: dict[Any, Column] = {}
        for images, scale in zip(inputs, scales, strict=True):
            normalize = self._normalize_for(images.dtype)
            setting = self._setting(
                images.channels, images.dtype, self._dtype_for(images), normalize
            )
            plans = self._plan(sizes, setting, context).magnified(scale)
            fixed: Size | None = None
            if self._geometry.fixed_size or (inputs[0].stacked and self._keeps_sizes_alike(plans)):
                fixed = int(plans.canvas[0, 0]), int(plans.canvas[0, 1])
            if not made:
                follow = self._followers.follow
                made |= follow(columns, sizes * scale, plans, fixed, context, findings)
            self._check_range(images, context)
            made[images.key] = self._draw(images, plans, fixed, context)
            if self.normalize is not None and findings.doubts.is_open(levels_kind(images.key)):
                self._check_levels(images, context, findings)
        return made

    def _keeps_sizes_alike(self, plans: Plans) -> bool:
        """Whether images of one size, as these are, always give results of one size."""
        height, width = plans.size[0].tolist()
        is_scaled = isinstance(self.resize, RandomScale)
        return not is_scaled and self._geometry.only_size_after((height, width)) is not None

    def _apply_to_nothing(self, columns: dict[Any, Column]) -> dict[Any, Column]:
        """A batch that lost every example still needs the shapes and types of the others."""
        stacked = {key: column for key, column in columns.items() if isinstance(column, np.ndarray)}
        if len(stacked) < len(columns):
            return {key: columns[key] for key in self.outputs}
        blank = {key: np.zeros((1, *c.shape[1:]), c.dtype) for key, c in stacked.items()}
        made = self._apply({**blank}, Context(1), Findings(Doubts()))
        return {key: column[:0] for key, column in made.items()}

    def _normalize_for(self, stored: np.dtype[Any]) -> Normalize | None:
        return as_normalize(self.normalize, 65535 if stored == np.uint16 else 255)

    def _dtype_for(self, images: ArrayImages) -> np.dtype[Any]:
        if self.dtype is not None:
            return np.dtype(self.dtype)
        return np.dtype("float32" if self.normalize else images.dtype)

    def _check_range(self, images: ArrayImages, context: Context) -> None:
        """Fail the images of floats that an operation would clip."""
        operation = next((each for each in self._geometry.augment if each._needs_white), None)
        if operation is None or images.dtype.kind != "f":
            return
        for row in np.flatnonzero(sound_rows(context)).tolist():
            low, high = images.values[row].min(), images.values[row].max()
            if not 0 <= low <= high <= 1:
                cause = (
                    f"{operation!r} needs floats from 0 to 1, "
                    f"but {images.key!r} has values from {low:g} to {high:g}"
                )
                context.fail(row, FeatureError(cause, "Scale the image to that range first."))

    def _check_levels(self, images: ArrayImages, context: Context, findings: Findings) -> None:
        normalize = self._normalize_for(images.dtype)
        assert normalize is not None
        for row in np.flatnonzero(sound_rows(context))[:1].tolist():
            image = np.asarray(images.values[row], images.dtype)
            check_levels(images.key, image, normalize, findings)

    def _draw(
        self, images: ArrayImages, plans: Plans, fixed: Size | None, context: Context
    ) -> Column:
        stored = images.dtype
        normalize = self._normalize_for(stored)
        dtype = self._dtype_for(images)
        computing = [op for op in self._geometry.augment if not op._keeps_bits(self.interpolation)]
        source, drawn = stored, dtype
        if self._blends or computing or normalize or dtype != stored:
            if stored.kind == "c":
                limit = "it can only be cropped, mirrored and padded"
                limit = f"{computing[0]!r} cannot take it" if computing else limit
                raise FeatureError(
                    f"{images.key!r} is complex, so {limit}",
                    "Make its real and imaginary parts two channels.",
                )
            source = stored if stored in COMPUTED else np.dtype(np.float32)
            drawn = dtype if dtype in OUTPUT_DTYPES else np.dtype(np.float32)
        layout = self.layout or self.input_layout
        if self.pad:
            check_fill("fill", self.fill, dtype, images.channels)
        style = PixelFormat(
            self._filter,
            drawn,
            images.channels,
            layout if images.has_channels else "HW",
            normalize,
            self.fill if self.pad else None,
        )
        drawing = Drawing(style, plans, source, sound_rows(context))
        images.draw(drawing.first, source, context)
        canvas = drawing.finish(sound_rows(context), context)
        if drawn != dtype:
            canvas.values = converted(canvas.values, dtype)
        return canvas.column(fixed)
