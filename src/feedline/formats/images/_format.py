"""Images for the commands: a folder, a zip, or files."""

import os
from collections.abc import Callable
from typing import Any, cast

from feedline._arguments import OnError
from feedline.dataset._dataset import from_source
from feedline.formats._format import Code, DataFiles, Format, OpenedDataset, VerifyReport
from feedline.formats.images._find import FileList, find_images
from feedline.formats.images._layout import choose_layout
from feedline.formats.images._reader import open_images
from feedline.formats.images._source import ImageFileSource
from feedline.formats.images._tree import Tree, image_suffixes, zip_tree
from feedline.image._signatures import image_format
from feedline.storage._file import File
from feedline.storage._file_types import HEAD
from feedline.storage._left_out import data_kind
from feedline.storage._listing import joined
from feedline.storage._zip import is_zip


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
    options, noun = ("split",), "a folder of images"

    def __init__(self) -> None:
        self._suffixes = image_suffixes()

    def counts(self, name: str) -> bool:
        return name.lower().endswith(self._suffixes)

    def matches(self, file: File) -> bool:
        if self.counts(file.name) or file.name.lower().endswith(".zip"):
            return True
        return not data_kind(file.name) and (is_zip(file) or bool(image_format(file.peek(0, HEAD))))

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        skip, first = on_error == "skip", found.files[0]
        images: Tree | FileList
        if not found.folder and not self.counts(first.name) and is_zip(first):
            images = zip_tree(first, "")
        else:
            given: Any = found.folder or found.files
            images = find_images("folder", given, found.storage_options or {}, skip)
        if isinstance(images, Tree):
            return _open_tree(found, images, skip)
        if found.options.split:
            raise ValueError("--split is for a folder of images, not for files")
        source, notes = open_images(images, None, None, {}, skip)
        # A file that was named by itself need not have an image's suffix, if it is in a list.
        is_named = os.path.basename(found.pattern) == os.path.basename(first.name)
        python = found.python("read_images", [found.pattern] if is_named else "")
        return OpenedDataset(from_source(source), python, notes)

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        def with_notes(opened: OpenedDataset) -> int:
            report.notes += opened.notes
            return read_all(opened)

        super().verify(found._replace(whole=True), report, with_notes)


def _open_tree(found: DataFiles, tree: Tree, skip: bool) -> OpenedDataset:
    def path_of(folder: str) -> str:
        return joined(found.pattern, tree.wrapper + folder) if folder else found.pattern

    layout = choose_layout(tree, found.options.split, found.whole)
    masks = None if layout.masks is None else tree.within(layout.masks)
    source, notes = open_images(tree.within(layout.folder), layout.classes, masks, {}, skip)
    python = found.python(
        "read_images",
        path_of(layout.folder),
        classes=Code("False") if layout.classes is False else layout.classes,
        masks=layout.masks and path_of(layout.masks),
        on_error="skip" * layout.lacks_masks,
    )
    return OpenedDataset(from_source(source), python, layout.notes + notes)
