"""Decoding images: the transform, and a function for one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._arguments import one_of
from feedline._errors import ImageError
from feedline._native import image as native
from feedline._threading import cached_property
from feedline.augment._amounts import check_fill
from feedline.augment._operation import LAYOUTS, ImageFunction, Layout, Operation, Setting
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._augmenting import needing_levels
from feedline.image._box_forms import as_keys
from feedline.image._canvas import OUTPUT_DTYPES, PixelFormat
from feedline.image._decode_batch import decode_batch
from feedline.image._decode_options import DecodeOptions
from feedline.image._doubts import Findings
from feedline.image._encoded import EncodedImages, encoded_spans, is_encoded, sound_rows
from feedline.image._errors import MAX_SAMPLES
from feedline.image._levels import are_levels, check_levels, levels_kind
from feedline.image._normalize import Normalize, as_normalize
from feedline.image._picture import Bands
from feedline.image._point_forms import Points
from feedline.image._rendering import Rendering, rendering_of_bands
from feedline.image._sizes import Size
from feedline.image._subclasses import sharing_names
from feedline.image._transform import ImageTransform, as_dtype, check_flags

Channels = Literal[1, 3, "mask", "all"]
Bits = Literal[8, 16]
Dct = Literal["accurate", "fast"]
_SAMPLE_SIZE = (64, 64)  # This many pixels of one image show the range of its levels.


@sharing_names
@dataclass(frozen=True)
class Decode(ImageTransform):
    """Turn a column of encoded images into the arrays that a model takes.

    It decodes, resizes, crops, mirrors, augments, normalises and pads, in that order. With no
    arguments it gives RGB `uint8` at the stored size. A batch is one array if the arguments fix
    the size, and otherwise a `Ragged`. A size is `(height, width)`, or one number for a square. A
    level is a pixel's value before normalising, such as 0 to 255.

    Some TIFF files need the extra `tiff`, and HEIC files need the extra `heic`.

    Args:
        key: The column with the bytes of the image files.
        to: The column of decoded images, which replaces `key`.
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
        normalize: "unit" gives 0 to 1, and "tf" gives -1 to 1. "torch" standardises with ImageNet's
            mean and deviation. "caffe" gives BGR minus ImageNet's mean. `Normalize(mean, std)`
            takes your own numbers, and None keeps the levels.
        layout: "HWC" puts the channels last, and "CHW" puts them first.
        channels: 3 gives RGB, and 1 gives grey. "mask" gives the stored labels, such as a palette's
            indices, as `(height, width)` and resized by nearest neighbour. "all" gives every stored
            band, on its own scale and by default in its own type.
        dtype: `uint8`, `uint16`, `float16` or `float32`. None means `float32` with `normalize`,
            `uint16` with `bits=16`, and otherwise `uint8`, or the stored type for `channels="all"`.
            With `channels="mask"` or `"all"`, it may be any type of real numbers.
        bits: 8 gives levels up to 255, and 16 up to 65,535. None means 16 for `dtype="uint16"`, the
            stored depth for `channels="all"`, and otherwise 8. Pass 16 to keep all bits in floats.
        interpolation: The filter for resizing: "bilinear", "bicubic", "lanczos" or "nearest".
        antialias: True gives Pillow's bilinear filter, which smooths as it shrinks. False gives
            TensorFlow's, which does not. Bicubic and Lanczos need True.
        rounding: "floor" rounds down the long side and a centre crop's corner. "tensorflow" finds
            the size in `float32`, so a side is sometimes one pixel short. "torchvision" rounds a
            centre crop's corner to even.
        masks: The columns of masks that get the image's geometry. They may be encoded or arrays.
        mask_dtype: The type of the masks that come out. A label that does not fit is an error.
        mask_fill: The label of a mask's new pixels, such as its padding.
        boxes: The column of boxes that move with the image, or four columns. They hold left, top,
            right and bottom as fractions of the image; for other forms, pass a `Boxes`. A box with
            no area left is dropped.
        per_box: The columns with one entry for each box. An entry is dropped with its box.
        points: The columns of points that move with the image, as x and y in pixels. For fractions,
            or for pairs of left and right points, pass a `Points`.
        exif: Whether to turn each image as its EXIF orientation says, before all else.
        alpha_on_white: Whether to blend transparent 8-bit images onto white. Otherwise the alpha
            channel is dropped.
        dct: How a JPEG's inverse DCT is computed. "accurate" gives Pillow's pixels, and "fast"
            those of `tf.io.decode_jpeg` with its defaults.
        fancy_upsampling: True interpolates a JPEG's subsampled colour, as Pillow does, and False
            repeats it.
        fast: Lets a JPEG be decoded at 1/2, 1/4 or 1/8 of its size if the output is that much
            smaller. This changes the pixels.
        seed: With the epoch and the example's index, it decides every random choice.
        max_samples: The largest height x width x channels to accept, stored or made. It is checked
            before any memory is taken.

    Example:
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48), "orange").save("photo.png")
        >>> decode = fl.image.Decode(resize=40, crop=32, normalize="unit", layout="CHW")
        >>> images = fl.read_images(["photo.png"]).map(decode).batch(1)[0]["image"]
        >>> images.shape, images.dtype.name
        ((1, 3, 32, 32), 'float32')
        >>> images[0, :, 0, 0].astype(float).round(2).tolist()
        [1.0, 0.65, 0.0]
    """

    key: Key = "image/encoded"
    to: Key = "image"
    _: KW_ONLY
    channels: Channels = 3
    layout: Layout = "HWC"
    bits: Bits | None = None
    exif: bool = False
    dct: Dct = "accurate"
    fancy_upsampling: bool = True
    fast: bool = False
    alpha_on_white: bool = False
    augment: Sequence[Operation | ImageFunction] = ()
    points: Key | Points | Sequence[Key | Points] | None = None

    def __post_init__(self) -> None:
        one_of("channels", self.channels, get_args(Channels))
        one_of("layout", self.layout, LAYOUTS)
        one_of("bits", self.bits, (None, *get_args(Bits)))
        one_of("dct", self.dct, get_args(Dct))
        check_flags(self, "exif", "fancy_upsampling", "fast", "alpha_on_white")
        if self.alpha_on_white and (self._bits != 8 or self.channels in ("mask", "all")):
            raise ValueError(
                'alpha_on_white is for 8-bit images, and not for 16 bits, masks or channels="all"'
            )
        self._set_up(as_keys("key", [self.key]), as_keys("to", [self.to]))
        if self.channels == "all":  # The files decide the rest.
            if self._dtype.kind != "f" and self.normalize is not None:
                raise ValueError(f"normalize needs a dtype of floats, not {self._dtype}")
            return
        style = self._style()
        check_fill("fill", self.fill, style.dtype, style.channels)
        if self.channels == "mask":
            if self.normalize is not None:
                raise ValueError('channels="mask" gives labels, which cannot be normalised')
            for operation in self._geometry.augment:
                if not operation._keeps_bits("nearest"):
                    raise ValueError(
                        f'channels="mask" gives labels, which {operation!r} would change'
                    )
            self._setting_of(style)
            return
        one_of("dtype", style.dtype.name, [dtype.name for dtype in OUTPUT_DTYPES])
        if style.normalize is not None:
            style.normalize._affine(style.channels)
            if style.dtype.kind != "f":
                raise ValueError(f"normalize needs float16 or float32, not {style.dtype}")
        elif self._bits == 16 and style.dtype in (np.uint8, np.float16):
            raise ValueError(f"{style.dtype} cannot hold levels of 16 bits")
        self._setting_of(style)

    @property
    def _bits(self) -> int:
        """0 stands for as many as each file stores."""
        if self.channels == "all":
            return self.bits or 0
        return self.bits or (16 if self.dtype is not None and self._dtype == np.uint16 else 8)

    @property
    def _dtype(self) -> np.dtype[Any]:
        if self.dtype is not None:
            return as_dtype("dtype", self.dtype)
        return np.dtype("float32" if self.normalize else "uint16" if self.bits == 16 else "uint8")

    def _style(self) -> PixelFormat:
        fill = self.fill if self.pad else None
        if self.channels == "mask":
            return PixelFormat(native.Filter.NEAREST, self._dtype, 1, "HW", fill=fill)
        normalize = as_normalize(self.normalize, 2**self._bits - 1)
        return PixelFormat(
            self._filter, self._dtype, int(self.channels), self.layout, normalize, fill
        )

    def _rendering(self, bands: Bands | None) -> Rendering:
        """`bands` are those of the images, with channels="all"."""
        if bands is not None:
            return rendering_of_bands(self, bands)
        usual = self._usual_rendering
        if not self._geometry.augment:
            return usual
        return usual._replace(setting=replace(usual.setting, functions=[]))

    @cached_property
    def _usual_rendering(self) -> Rendering:
        setting = self._setting_of(style := self._style())
        return Rendering(style, setting, setting.dtype, style.dtype)

    def _setting_of(self, style: PixelFormat) -> Setting:
        if self.channels == "mask":
            return replace(
                self._setting(1, style.dtype, style.dtype, None), interpolation="nearest"
            )
        levels = np.dtype(np.uint16 if self._bits == 16 else np.uint8)
        return self._setting(style.channels, levels, style.dtype, style.normalize)

    @cached_property
    def _options(self) -> DecodeOptions:
        drawn_from_bytes = self.channels != "all" or self._dtype in ("uint8", "float16", "float32")
        return DecodeOptions(
            self.dct == "fast",
            bool(self.fancy_upsampling),
            self.max_samples,
            self._bits,
            self.exif,
            self.channels,
            needing_levels(self._geometry.augment, knows_type=self.channels == "all"),
            self.alpha_on_white,
            self.channels != "mask" and self._bits < 16 and drawn_from_bytes,
        )

    def _read_headers(self, column: Column, context: Context) -> EncodedImages:
        return EncodedImages(encoded_spans(self.key, column), self._options, context)

    @property
    def _image_keys(self) -> tuple[Key, ...]:
        return (self.key,)

    @property
    def _feedline_new_outputs(self) -> tuple[Key, ...]:
        return (self.to,)

    def _size_of(self, value: Any) -> Size | None:
        if not is_encoded(value):
            return None
        context = Context(1)
        height, width = self._read_headers(Ragged([value]), context).sizes[0]
        return None if context._errors else (int(height), int(width))

    def _apply(
        self, columns: dict[Any, Column], context: Context, findings: Findings
    ) -> dict[Any, Column]:
        images = self._read_headers(columns[self.key], context)
        made = decode_batch(self, images, columns, context, findings)
        self._judge_normalize(columns[self.key], images, context, findings)
        return made

    def _judge_normalize(
        self, column: Column, images: EncodedImages, context: Context, findings: Findings
    ) -> None:
        if self.normalize and findings.doubts.is_open(levels_kind(self.key)):
            # A name always suits a JPEG.
            unsure = ~images.native | isinstance(self.normalize, Normalize)
            for row in np.flatnonzero(sound_rows(context) & unsure)[:1].tolist():
                self._check_levels(column[row], findings)

    def _check_levels(self, data: Any, findings: Findings) -> None:
        sample = Decode(
            resize=_SAMPLE_SIZE,
            interpolation="nearest",
            channels=self.channels,
            dtype=None if self.channels == "all" else "float32",
            bits=self.bits,
            max_samples=max(self.max_samples, MAX_SAMPLES),
        )
        try:
            levels = decode_with(sample, data)
        except ImageError:  # The damage lies outside the crop.
            return
        normalize = as_normalize(self.normalize, 65535 if levels.dtype == np.uint16 else 255)
        if self.channels != "all":
            normalize = self._style().normalize
            # A file of floats gives the numbers that it stores, on whatever scale.
            if are_levels(levels, self._bits):
                levels = levels.astype(f"uint{self._bits}")
        assert normalize is not None
        check_levels(self.key, levels, normalize, findings, encoded=self.channels != "all")


def decode(
    data: bytes | bytearray | memoryview | NDArray[np.uint8],
    *,
    channels: Channels = 3,
    dtype: DTypeLike | None = None,
    exif: bool = False,
    max_samples: int = MAX_SAMPLES,
) -> NDArray[Any]:
    """Decode one image at its stored size.

    In a pipeline, use `Decode`. Some TIFF files need the extra `tiff`, and HEIC files need the
    extra `heic`.

    Args:
        data: The bytes of an image file.
        channels: 3 gives RGB, and 1 gives grey. "mask" gives the stored labels, such as a palette's
            indices. "all" gives every stored band.
        dtype: The type of the result. None means `uint8`, or the stored type with `channels="all"`.
            `uint16` keeps all bits of a 16-bit file.
        exif: Whether to turn the image as its EXIF orientation says.
        max_samples: The largest height x width x channels to accept.

    Returns:
        An array of shape `(height, width, channels)`, or `(height, width)` for a mask.

    Raises:
        ImageError: The bytes are no image, or the image is damaged or too large.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48), "orange").save("photo.png")
        >>> image = fl.image.decode(Path("photo.png").read_bytes())
        >>> image.shape, image[0, 0].tolist()
        ((48, 64, 3), [255, 165, 0])
    """
    return decode_with(
        Decode(channels=channels, dtype=dtype, exif=exif, max_samples=max_samples), data
    )


def decode_with(transform: Decode, data: object) -> NDArray[Any]:
    """One image through `transform`, on this thread."""
    if not is_encoded(data):
        raise TypeError(f"data must be the bytes of an image, not {type(data).__name__}")
    context = Context(1)
    image: NDArray[Any] = transform.apply({transform.key: Ragged([data])}, context)[transform.to][0]
    if context._errors:
        raise context._errors[0]
    return image


# Every row is decoded, but little is kept. Floats take images of any depth.
_WHOLE = Decode(resize=(1, 1), dtype="float32")
_TURNED = Decode(exif=True)


def check_image(data: bytes) -> tuple[int, int, int]:
    """Decode all of an image, or raise `ImageError`. Gives its stored height and width, and its
    EXIF orientation (1 if it has none)."""
    decode_with(_WHOLE, data)
    headers = _TURNED._read_headers(Ragged([data]), Context(1))
    height, width = headers.sizes[0].tolist()
    orientation = int(headers.orientations[0])
    return (width, height, orientation) if orientation >= 5 else (height, width, orientation)
