"""`read_coco`: COCO annotations and their images, under the Model Garden's keys."""

from __future__ import annotations

import errno
import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from feedline._arguments import skips_errors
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
from feedline.formats.coco._annotations import CocoFile, CocoImage, CocoObject
from feedline.formats.coco._masks import draw_mask, encloses_nothing, rasteriser
from feedline.formats.images._reader import ImageFileSource, read_image_file
from feedline.image._display import to_png
from feedline.image._pillow import PillowImage
from feedline.image._signatures import image_format
from feedline.storage._file import is_file, system_error
from feedline.storage._patterns import PathLike
from feedline.storage._remote import require_local

_SKIP = or_skip("Correct it", "leave this image out")
_MASK, _CAPTION = "image/object/mask", "image/caption"
_SIZES = ("image/height", "image/width")
_FROM_FILE = ("image/key/sha256", "image/encoded", "image/format")
_OF_IMAGE = (*_SIZES, "image/filename", "image/source_id", *_FROM_FILE)
# Each key's type, and its value from an object and its image's height and width.
_OF_OBJECT: dict[str, tuple[type, Callable[[CocoObject, int, int], Any]]] = {
    "image/object/bbox/xmin": (np.float32, lambda o, _, w: o.box[0] / w),
    "image/object/bbox/xmax": (np.float32, lambda o, _, w: (o.box[0] + o.box[2]) / w),
    "image/object/bbox/ymin": (np.float32, lambda o, h, _: o.box[1] / h),
    "image/object/bbox/ymax": (np.float32, lambda o, h, _: (o.box[1] + o.box[3]) / h),
    "image/object/area": (np.float32, lambda o, *_: o.area),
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
    on_error: str = "raise",
) -> Dataset:
    """One example for each image of a COCO file, with the keys of the TensorFlow Model Garden.

    Args:
        annotations: the JSON file, of instances or of captions.
        images: their folder; by default it is looked for in the usual places near the file.
        masks: whether to add `image/object/mask`, one PNG for each object.
        captions: a second JSON file, for `image/caption`.

    Boxes that have no area or pass the right or bottom edge are left out, with a warning.
    """
    source = CocoSource(annotations, images, masks, captions, skips_errors(on_error))
    for sentence in describe_left_out(source.left_out):
        warn(sentence, source.path)
    return from_source(source)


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
        file = CocoFile(self.path, masks)
        if captions is not None:
            file.add_captions(_absolute(captions))
        listed = list(file.images.values())
        self._namesakes = Counter(os.path.basename(image.filename) for image in listed)
        self.folder = self._find_folder(images, listed)
        self._absent: set[str] = set()  # on opening. Only these may be skipped for being missing.
        checking = tracked("Checking images", listed)
        self._images = [self._checked(image, file, masks) for image in checking]
        self.left_out, self.has_keypoints = file.left_out, file.has_keypoints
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

        def read_row(row: int) -> None:
            rows[row] = self._example(self._images[indices[row]], keys)

        self._read_each(read_row, context, grain=1 if _MASK in keys else 4)
        values = {key: [row[key] for row in rows] for key in keys}
        return {k: np.array(v, np.int64) if k in _SIZES else Ragged(v) for k, v in values.items()}

    def locate(self, index: int) -> Location:
        return Location(self.path, index, name=self._images[index].filename, noun="image")

    def blocks(self) -> Indices:
        return np.arange(len(self) + 1)

    def fingerprint(self) -> str:
        facts = [(image.id, image.filename, len(image.objects)) for image in self._images]
        return digest([ascii(facts)])

    def _find_folder(self, given: PathLike | None, listed: list[CocoImage]) -> str:
        here = os.path.dirname(self.path)
        split = os.path.splitext(os.path.basename(self.path))[0].rpartition("_")[2]
        # A split's own folder comes first, since splits may use the same file names.
        places = [split, f"images/{split}", f"../{split}", f"../images/{split}"]
        places += [".", "images", "data", "../images", ".."]
        folders = [os.path.normpath(os.path.join(here, place)) for place in places]
        for folder in folders if given is None else [_absolute(given)]:
            if given is None and not os.access(folder, os.X_OK):
                continue
            if any(self._file_of(image, folder) for image in listed[:: len(listed) // 50 + 1]):
                return folder
        where = "near it" if given is None else f"in {os.fspath(given)}"
        cause = printable(f"its images, such as {listed[0].filename}, are not {where}.")
        remedy = naming("Name their folder with {}.", "images=", "--images")
        raise StorageError(cause, remedy, Location(self.path))

    def _file_of(self, image: CocoImage, folder: str) -> str | None:
        """Tools often save the path that an image had on the machine where it was labelled."""
        if not os.path.isabs(image.filename) and is_file(path := f"{folder}/{image.filename}"):
            return path
        base = os.path.basename(image.filename)
        names = [image.filename, *[base] * (self._namesakes[base] == 1)]
        names += [name.strip() for name in names]
        # macOS spells accents in two characters, where other systems use one.
        names += [unicodedata.normalize(form, name) for name in names for form in ("NFC", "NFD")]
        paths = (os.path.join(folder, name) for name in dict.fromkeys(names))
        return next((path for path in paths if _is_image(path, folder)), None)

    def _contents(self, image: CocoImage) -> bytes:
        if (path := self._file_of(image, self.folder)) is None:
            if image.filename not in self._absent:
                raise system_error(os.path.join(self.folder, image.filename), errno.ENOENT)
            raise ImageError(f"there is no such file in {printable(self.folder)}.", _SKIP)
        return read_image_file(path)

    def _checked(self, image: CocoImage, file: CocoFile, masks: bool) -> CocoImage:
        """Give the image with its size, and with only the objects that can be stored."""
        if self._file_of(image, self.folder) is None:
            self._absent.add(image.filename)
        if image.size is None:
            with suppress(ImageError):  # reading the example will raise it
                picture = PillowImage(self._contents(image))
                image = image._replace(size=(picture.height, picture.width))
        kept = []
        for each in image.objects if image.size else ():
            (left, top, across, down), (height, width) = each.box, image.size or (0, 0)
            if across <= 0 or down <= 0:
                file.leave_out("the box has no area", each.id, image.id)
            elif round(left + across, 6) > width or round(top + down, 6) > height:
                file.leave_out("the box passes the image's edge", each.id, image.id)
            elif masks and not each.segmentation:
                file.leave_out("the object has no mask", each.id, image.id)
            elif masks and encloses_nothing(each.segmentation):
                file.leave_out("no polygon of the mask has three corners", each.id, image.id)
            else:
                kept.append(each)
        return image._replace(objects=kept)

    def _example(self, image: CocoImage, keys: tuple[str, ...]) -> dict[str, Any]:
        height, width = image.size or (0, 0)
        example: dict[str, Any] = {
            "image/height": height,
            "image/width": width,
            "image/filename": image.filename.encode(),
            "image/source_id": image.id.encode(),
            _CAPTION: list(image.captions),
        }
        if image.size is None or not {*_FROM_FILE, _MASK}.isdisjoint(keys):
            example["image/encoded"] = data = self._contents(image)
            _check_size(PillowImage(data), height, width)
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


def _is_image(path: str, folder: str) -> bool:
    """A path of another machine may lead into somebody else's home here, and is then no file."""
    try:
        return is_file(path)
    except StorageError as error:
        if path.startswith(f"{folder}/") or not isinstance(error.__cause__, PermissionError):
            raise
        return False


def _check_size(picture: PillowImage, height: int, width: int) -> None:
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
