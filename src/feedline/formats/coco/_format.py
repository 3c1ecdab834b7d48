"""COCO for the commands."""

import glob
import os

from feedline._errors import Location, StorageError, printable
from feedline.dataset._dataset import from_source
from feedline.formats._format import DataFiles, OpenedDataset
from feedline.formats.coco._reader import CocoSource
from feedline.formats.images._format import ImageFileFormat
from feedline.storage._file import File


class CocoFormat(ImageFileFormat):
    name, title, unit = "coco", "COCO", "file"
    options, noun = ("images", "masks", "captions"), "a COCO file"

    def matches(self, file: File) -> bool:
        return file.name.lower().endswith(".json")

    def refuse(self, path: str) -> None:
        if files := glob.glob(os.path.join(glob.escape(path), "annotations", "*.json")):
            example = printable(min(files, key=lambda name: ("instances" not in name, name)))
            remedy = f"Name one annotation file, such as {example}, or a folder of images."
            raise StorageError("this seems to be a COCO dataset.", remedy, Location(path))

    def open(self, found: DataFiles, on_error: str) -> OpenedDataset:
        arguments = {name: getattr(found.options, name) for name in self.options}
        source = CocoSource(found.files[0].name, **arguments, skip=on_error == "skip")
        python = found.python("read_coco", **arguments)
        notes = ["keypoints are not kept."] * source.has_keypoints
        return OpenedDataset(from_source(source), python, notes, source.left_out, plain_lists=True)
