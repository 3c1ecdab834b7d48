"""Image folders for the commands."""

from collections.abc import Callable
from typing import cast

from feedline.formats._format import DataFiles, Format, OpenedDataset, VerifyReport
from feedline.formats.images._reader import IMAGE_SUFFIXES, ImageFileSource, read_images
from feedline.storage._file import File


class ImageFileFormat(Format):
    """A format whose source is an `ImageFileSource`."""

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        def read_past_unreadable(opened: OpenedDataset) -> int:
            cast(ImageFileSource, opened.dataset._node.origin).skips_unreadable = True
            return read_all(opened)

        super().verify(found, report, read_past_unreadable)


class ImageFolderFormat(ImageFileFormat):
    name, title, unit = "images", "Image folder", "folder"

    def matches(self, file: File) -> bool:
        return file.name.lower().endswith(IMAGE_SUFFIXES)

    def open(self, found: DataFiles, on_error: str) -> OpenedDataset:
        dataset = read_images(found.path, on_error=on_error)
        return OpenedDataset(dataset, found.python("read_images"))
