"""COCO for the commands."""

import os
from collections.abc import Callable
from typing import cast

from feedline._arguments import OnError
from feedline._errors import Location, StorageError, printable
from feedline.dataset._dataset import from_source
from feedline.formats._format import DataFiles, OpenedDataset, VerifyReport
from feedline.formats.coco._image_files import annotation_files
from feedline.formats.coco._reader import CocoSource
from feedline.formats.images._format import ImageFileFormat
from feedline.storage._file import File


class CocoFormat(ImageFileFormat):
    name, title, unit = "coco", "COCO", "file"
    options, noun = ("images", "masks", "captions"), "a COCO file"

    def matches(self, file: File) -> bool:
        return file.name.lower().endswith(".json")

    def refuse(self, path: str, to_verify: bool = False) -> None:
        # A folder of images that has one such file among them can still be read as images.
        files = [file for file in annotation_files(path) if not _lies_in(file, path)]
        if to_verify:  # So can Roboflow's folders, where the labels do not matter.
            files = [file for file in files if _lies_in(file, os.path.join(path, "annotations"))]
        if files:
            example = printable(files[0])
            remedy = f"Name one annotation file, such as {example}, or a folder of images."
            raise StorageError("this seems to be a COCO dataset.", remedy, Location(path))

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        def read_with_notes(opened: OpenedDataset) -> int:
            report.notes += cast(CocoSource, opened.dataset._node.origin).doubts
            return read_all(opened)

        super().verify(found, report, read_with_notes)

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        arguments = {name: getattr(found.options, name) for name in self.options}
        source = CocoSource(found.files[0].name, **arguments, skip=on_error == "skip")
        python = found.python("read_coco", **arguments)
        notes = source.doubts + [f"{kind} are not kept." for kind in source.not_kept]
        return OpenedDataset(from_source(source), python, notes, source.left_out, plain_lists=True)


def _lies_in(file: str, folder: str) -> bool:
    return os.path.relpath(file, folder) == os.path.basename(file)
