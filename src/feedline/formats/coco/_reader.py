"""`read_coco`: COCO annotations and their images, under the Model Garden's keys."""

from __future__ import annotations

import errno
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from feedline._arguments import OnError, skips_errors
from feedline._errors import (
    CorruptRecordError,
    FeatureError,
    ImageError,
    Location,
    StorageError,
    naming,
    or_skip,
    printable,
    warn,
)
from feedline._progress import tracked
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import Columns
from feedline.formats._format import describe_left_out
from feedline.formats._reader_names import shown_as
from feedline.formats.coco._annotations import CocoFile, CocoImage, CocoObject
from feedline.formats.coco._boxes import clipped, doubts_about_boxes, fault_of, passes_far_edge
from feedline.formats.coco._image_files import ImageFolder, annotation_files
from feedline.formats.coco._masks import draw_mask, encloses_nothing, rasteriser
from feedline.formats.images._batch_reader import BatchReader
from feedline.formats.images._files import read_image_file
from feedline.formats.images._names import Names
from feedline.formats.images._source import ImageFileSource
from feedline.image._display import to_png
from feedline.image._open_picture import open_picture
from feedline.image._picture import Picture
from feedline.image._signatures import image_format
from feedline.storage._file import system_error
from feedline.storage._patterns import PathLike
from feedline.storage._remote import require_local

_SKIP = or_skip("Correct it", "leave this image out")
_ENCODED, _MASK, _CAPTION = "image/encoded", "image/object/mask", "image/caption"
_SIZES = ("image/height", "image/width")
_FROM_FILE = ("image/key/sha256", _ENCODED, "image/format")
_OF_IMAGE = (*_SIZES, "image/filename", "image/source_id", *_FROM_FILE)
# Each key's type, and its value from an object and its image's height and width.
_OF_OBJECT: dict[str, tuple[type, Callable[[CocoObject, int, int], Any]]] = {
    "image/object/bbox/xmin": (np.float32, lambda o, h, w: clipped(o.box, h, w)[0] / w),
    "image/object/bbox/xmax": (np.float32, lambda o, h, w: clipped(o.box, h, w)[2] / w),
    "image/object/bbox/ymin": (np.float32, lambda o, h, w: clipped(o.box, h, w)[1] / h),
    "image/object/bbox/ymax": (np.float32, lambda o, h, w: clipped(o.box, h, w)[3] / h),
    "image/object/area": (np.float32, lambda o, h, w: _area(o, h, w)),
    "image/object/class/label": (np.int64, lambda o, *_: o.label),
    "image/object/class/text": (bytes, lambda o, *_: o.text),
    "image/object/is_crowd": (np.int64, lambda o, *_: o.is_crowd),
}


def read_coco(
    annotations: PathLike,
    images: PathLike | None = None,
    *,
    masks: bool = False,
    captions: PathLike | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """Read a COCO annotation file, with one example for each image.

    Boxes are clipped to their image. An annotation that cannot be used, such as a box with no area,
    is left out with a warning.

    Args:
        annotations: The local JSON file, which lists objects or captions.
        images: The local folder of the images. None looks in the usual places near the JSON file.
        masks: Whether to add `image/object/mask`, with a PNG of 0 and 1 for each object. Masks
            that are stored as polygons need the extra `coco`.
        captions: A second JSON file, whose captions become `image/caption`.
        on_error: With "raise", an image that is missing or damaged is an error. With "skip", it is
            left out.

    Returns:
        A `Dataset` with the columns of the TensorFlow Model Garden. `image/encoded` holds the
        image file's bytes. `image/object/bbox/xmin`, `xmax`, `ymin` and `ymax` are float32
        fractions of the image's sides, and `image/object/class/label` is int64. Each column under
        `image/object/` has one entry for each object. Text, such as a class's name, is `bytes`.

    Example:
        >>> import json, pathlib, PIL.Image
        >>> PIL.Image.new("RGB", (200, 100)).save("a.jpg")
        >>> dog = {"id": 1, "image_id": 1, "category_id": 18, "bbox": [100, 25, 50, 50]}
        >>> content = {
        ...     "images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}],
        ...     "categories": [{"id": 18, "name": "dog"}],
        ...     "annotations": [dog],
        ... }
        >>> _ = pathlib.Path("instances.json").write_text(json.dumps(content))
        >>> example = fl.read_coco("instances.json")[0]
        >>> example["image/object/class/text"], example["image/object/bbox/xmin"].tolist()
        ([b'dog'], [0.5])
    """
    source = CocoSource(annotations, images, masks, captions, skips_errors(on_error))
    for sentence in source.doubts + describe_left_out(source.left_out):
        warn(sentence, source.path)
    return shown_as(from_source(source), "read_coco", annotations)


class CocoSource(ImageFileSource):
    def __init__(
        self,
        annotations: PathLike,
        images: PathLike | None,
        masks: bool,
        captions: PathLike | None,
        skip: bool,
    ) -> None:
        self.skips_errors = skip
        self.path = _absolute(annotations)
        if os.path.isdir(self.path) and (files := annotation_files(self.path)):
            remedy = f"Name one annotation file, such as {printable(files[0])}."
            raise StorageError("this is a folder.", remedy, Location(self.path))
        file = CocoFile(self.path, masks)
        if captions is not None:
            file.add_captions(_absolute(captions))
        listed = list(file.images.values())
        self._folder = ImageFolder(self.path, None if images is None else _absolute(images), listed)
        self._absent: set[str] = set()  # on opening. Only these may be skipped for being missing.
        found = list(map(self._find, tracked("Checking images", listed)))
        listed = [image for image, _ in found]
        self._batches = BatchReader("", Names(path for _, path in found))
        self.doubts = doubts_about_boxes(listed)
        # The checkpoints of release 0.1.0 count the boxes that end inside each image.
        self._counts: list[int] = []
        self._images = [self._usable(image, file, masks) for image in listed]
        self.left_out, self.not_kept = file.left_out, sorted(file.not_kept)
        self.keys = _OF_IMAGE
        if any(image.objects for image in listed):
            self.keys += (*_OF_OBJECT, *[_MASK] * bool(masks))
        if any(image.captions for image in listed):
            self.keys += (_CAPTION,)
        if masks:
            forms = {
                type(o.segmentation) for image in listed for o in image.objects if o.segmentation
            }
            if not forms:
                cause = "no annotation has a segmentation, so there are no masks."
                remedy = naming("Leave out {}.", "masks=True", "--masks")
                raise FeatureError(cause, remedy, Location(self.path))
            if list in forms:
                rasteriser()

    def __len__(self) -> int:
        return len(self._images)

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        blank = {key: 0 if key in _SIZES else b"" for key in keys}
        rows: list[dict[str, Any]] = [blank] * len(indices)
        files, is_whole = None, False
        if not {*_FROM_FILE, _MASK}.isdisjoint(keys):
            files, refused = self._batches.read(indices, context)
            is_whole = not refused

        def read_row(row: int) -> None:
            image, data = self._images[indices[row]], None
            if files is not None or image.size is None:
                # A file that was refused is empty here. Reading it alone finds the cause.
                data = (files[row] if files else b"") or self._contents(image)
            rows[row] = self._example(image, keys, data)
            if is_whole:
                rows[row][_ENCODED] = b""  # The column will be `files`, so no copy is kept.

        self._read_each(read_row, range(len(indices)), context, grain=1 if _MASK in keys else 4)
        columns: Columns = {}
        for key in keys:
            values = [row[key] for row in rows]
            columns[key] = np.array(values, np.int64) if key in _SIZES else Ragged(values)
        if files is not None and is_whole and _ENCODED in keys:
            columns[_ENCODED] = files
        return columns

    def locate(self, index: int) -> Location:
        return Location(self.path, index, name=self._images[index].filename, noun="image")

    def blocks(self) -> Indices:
        return np.arange(len(self) + 1)

    def fingerprint(self) -> str:
        pairs = zip(self._images, self._counts, strict=True)
        facts = [(image.id, image.filename, count) for image, count in pairs]
        return digest([ascii(facts)])

    def _contents(self, image: CocoImage) -> bytes:
        if (path := self._folder.find(image)) is None:
            if image.id not in self._absent:
                raise system_error(os.path.join(self._folder.path, image.filename), errno.ENOENT)
            raise ImageError(f"there is no such file in {printable(self._folder.path)}.", _SKIP)
        return read_image_file(path)

    def _find(self, image: CocoImage) -> tuple[CocoImage, str]:
        """Give the image with its size, and its file's path, which is empty if it is absent."""
        if (path := self._folder.find(image)) is None:
            self._absent.add(image.id)
        if image.size is None:
            with suppress(ImageError):  # reading the example will raise it
                picture = open_picture(self._contents(image))
                image = image._replace(size=(picture.height, picture.width))
        return image, path or ""

    def _usable(self, image: CocoImage, file: CocoFile, masks: bool) -> CocoImage:
        """Give the image with only the objects that can be stored, and count the others."""
        kept, counted = [], 0
        for each in image.objects if image.size else ():
            height, width = image.size or (0, 0)
            of_box, of_mask = fault_of(each.box, height, width), _mask_fault(each) if masks else ""
            if of_box or of_mask:
                file.leave_out(of_box or of_mask, each.id, image.id)
            else:
                kept.append(each)
            has_area = min(each.box[2:]) > 0
            counted += has_area and not of_mask and not passes_far_edge(each.box, height, width)
        self._counts.append(counted)
        return image._replace(objects=kept)

    def _example(
        self, image: CocoImage, keys: tuple[str, ...], data: bytes | None
    ) -> dict[str, Any]:
        height, width = image.size or (0, 0)
        example: dict[str, Any] = {
            "image/height": height,
            "image/width": width,
            "image/filename": image.filename.encode(),
            "image/source_id": image.id.encode(),
            _CAPTION: list(image.captions),
        }
        if data is not None:
            example[_ENCODED] = data
            _check_size(open_picture(data), height, width)
            name = (image_format(data) or "").lower()
            example["image/format"] = name.replace("jpeg", "jpg").encode()
            if "image/key/sha256" in keys:
                example["image/key/sha256"] = hashlib.sha256(data).hexdigest().encode()
        for key in _OF_OBJECT.keys() & keys:
            kind, value_of = _OF_OBJECT[key]
            values = [value_of(each, height, width) for each in image.objects]
            example[key] = values if kind is bytes else np.array(values, kind)
        if _MASK in keys:
            example[_MASK] = [_encoded_mask(each, height, width) for each in image.objects]
        return example


def _absolute(path: PathLike) -> str:
    require_local(path)
    return os.path.abspath(os.path.expanduser(path))


def _area(each: CocoObject, height: int, width: int) -> float:
    if each.area is not None:
        return each.area
    left, top, right, bottom = clipped(each.box, height, width)
    return (right - left) * (bottom - top)


def _mask_fault(each: CocoObject) -> str:
    if not each.segmentation:
        return "the object has no mask"
    return "no polygon of the mask has three corners" * encloses_nothing(each.segmentation)


def _check_size(picture: Picture, height: int, width: int) -> None:
    if (picture.height, picture.width) != (height, width):
        turned = picture.orientation() >= 5 and (picture.width, picture.height) == (height, width)
        raise ImageError(
            f"the file is {picture.height} x {picture.width}, but its annotations are for "
            f"{height} x {width}" + ", as its EXIF orientation shows it" * turned + ".",
            "Save it upright, as PIL.ImageOps.exif_transpose gives it." if turned else _SKIP,
        )


def _encoded_mask(each: CocoObject, height: int, width: int) -> bytes:
    try:
        return to_png(Image.fromarray(draw_mask(each.segmentation, height, width)))
    except ValueError as error:
        cause = printable(f"the mask of annotation {each.id} cannot be drawn: {error}.")
        raise CorruptRecordError(cause, _SKIP) from None
