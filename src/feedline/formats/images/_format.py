"""Image folders for the commands."""

from feedline.formats._format import DataFiles, Format, OpenedDataset
from feedline.formats.images._reader import IMAGE_SUFFIXES, read_images
from feedline.storage._file import File


class ImageFolderFormat(Format):
    name, title, unit = "images", "Image folder", "folder"

    def matches(self, file: File) -> bool:
        return file.name.lower().endswith(IMAGE_SUFFIXES)

    def open(self, found: DataFiles, on_error: str) -> OpenedDataset:
        dataset = read_images(found.path, on_error=on_error)
        return OpenedDataset(dataset, found.python("read_images"))
