"""`read_images`: a folder of image files as a dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from feedline._arguments import skips_errors
from feedline._buffers import hold
from feedline._errors import (
    ImageError,
    Location,
    StorageError,
    is_machine_failure,
    or_skip,
    printable,
    warn,
)
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._source import BuiltinSource, Column, Columns
from feedline.storage._file import is_file, system_error
from feedline.storage._links import Listing, list_once, listing_error
from feedline.storage._patterns import PathLike, natural_key
from feedline.storage._remote import require_local

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif"),
)
_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir", "lost+found")
_LARGEST_FILE = 2**31 - 1  # A record can hold no more.
_RESTORE = or_skip("Restore it")


def read_images(folder: PathLike, *, on_error: str = "raise") -> Dataset:
    """The image files in a folder and below it, still encoded, in natural order.

    Each example has `image/encoded` and `image/filename`, the path within the folder. If the
    images lie in subfolders, each of those is a class: `image/class/text` is its name, and
    `image/class/label` its place among the sorted names, from 0. Hidden files are passed over.
    """
    skip = skips_errors(on_error)
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"folder must be a str or a Path, not {folder!r:.80}")
    require_local(folder)
    return from_source(_ImageFolderSource(_resolved(os.path.expanduser(folder)), skip))


def read_image_file(path: str) -> bytes:
    """Give all of a file's bytes. A failure to read is a `StorageError`, which is never skipped."""
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > _LARGEST_FILE:
                raise ImageError("the file is past the limit of 2 GiB")
            hold(size)
            return file.read()
    except OSError as error:
        raise system_error(path, error.errno) from error


class ImageFileSource(BuiltinSource):
    """A source with a file for each example."""

    #: Whether a file that the system cannot read counts as damage, as it does for `verify`.
    skips_unreadable = False

    def _read_each(self, read: Callable[[int], None], context: Context, grain: int) -> None:
        """Call `read` for each row."""

        def as_damage(row: int) -> None:
            try:
                read(row)
            except StorageError as error:
                raise ImageError(error.cause, error.remedy) from error

        context._each_row(as_damage if self.skips_unreadable else read, grain=grain)


class _ImageFolderSource(ImageFileSource):
    def __init__(self, root: str, skip: bool) -> None:
        self.skips_errors = skip
        self._root = root
        self._broken_links: set[str] = set()  # on opening, by their names within the folder
        folders = list_once(root, self._entries)
        loose, self._classes = folders[""]
        groups = [list(_walk(folders, name)) for name in self._classes]
        nested = [name for group in groups for name in group]
        if loose and nested:
            raise StorageError(
                f"has images of its own ({printable(loose[0])}) as well as in subfolders "
                f"({printable(nested[0])}), so some would have no class.",
                "Move the loose ones into a subfolder, or name one of the subfolders.",
                Location(root),
            )
        if not loose and not nested:
            remedy = f"Files count if their names end in {', '.join(IMAGE_SUFFIXES)}, in any case."
            raise StorageError("this folder holds no images.", remedy, Location(root))
        # One array, because a million small strings would be copied into every forked worker.
        names = [os.fsencode(name) for name in loose or nested]
        self._names = b"".join(names)
        self._bounds = np.cumsum([0, *map(len, names)])
        self._class_ends = np.cumsum([len(group) for group in groups])
        self.keys = ("image/encoded", "image/filename")
        if nested:
            self.keys += ("image/class/label", "image/class/text")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        names = [self._name(index) for index in indices.tolist()]
        labels = np.searchsorted(self._class_ends, indices, side="right").astype(np.int64)
        makers: dict[str, Callable[[], Column]] = {
            "image/encoded": lambda: self._contents(names, context),
            "image/filename": lambda: Ragged(names),
            "image/class/label": lambda: labels,
            "image/class/text": lambda: Ragged(os.fsencode(self._classes[n]) for n in labels),
        }
        return {key: makers[key]() for key in keys}

    def locate(self, index: int) -> Location:
        return Location(self._path(self._name(index)), index, noun="image")

    def fingerprint(self) -> str:
        return digest([self._names])

    def _name(self, index: int) -> bytes:
        return self._names[self._bounds[index] : self._bounds[index + 1]]

    def _path(self, name: bytes) -> str:
        return os.path.join(self._root, os.fsdecode(name))

    def _contents(self, names: list[bytes], context: Context) -> Ragged:
        contents = [b""] * len(names)

        def read_file(row: int) -> None:
            path = self._path(names[row])
            if (
                self._broken_links
                and os.fsdecode(names[row]) in self._broken_links
                and not is_file(path)
            ):
                raise ImageError("the file cannot be read: it is a link to nothing.", _RESTORE)
            contents[row] = read_image_file(path)

        self._read_each(read_file, context, grain=8)
        return Ragged(contents)

    def _entries(self, folder: str, prefix: str) -> Listing:
        """The names of a folder's images, in natural order, and of its subfolders, sorted."""
        images, folders = [], []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or entry.name in _CLUTTER:
                        continue
                    broken = _is_broken_link(entry)
                    if not broken and entry.is_dir():
                        folders.append(entry.name)
                    # A broken link counts, so that it is reported. A pipe would block.
                    elif entry.name.lower().endswith(IMAGE_SUFFIXES) and (
                        broken or entry.is_file()
                    ):
                        images.append(entry.name)
                        if broken:
                            self._broken_links.add(prefix + entry.name)
        except OSError as error:
            raise listing_error(folder, error) from None
        return sorted(images, key=natural_key), sorted(folders)


def _walk(folders: Mapping[str, Listing], folder: str) -> Iterator[str]:
    images, inner = folders.get(folder, ((), ()))  # A second way to one folder has no entry.
    yield from (f"{folder}/{name}" for name in images)
    for name in sorted(inner, key=natural_key):
        yield from _walk(folders, f"{folder}/{name}")


def _is_broken_link(entry: os.DirEntry[str]) -> bool:
    """Whether it is a link that leads to nothing, or where the user may not go."""
    try:
        if entry.is_symlink():
            entry.stat()
    except PermissionError:
        if "." not in entry.name:  # It may be a class, without which the labels would shift.
            warn("this link is left out, since it may not be followed.", entry.path)
        return True
    except OSError as error:
        if is_machine_failure(error):
            raise
        return True
    return False


def _resolved(folder: str) -> str:
    try:
        return os.path.realpath(folder, strict=True)
    except OSError as error:
        raise listing_error(os.path.abspath(folder), error) from None
