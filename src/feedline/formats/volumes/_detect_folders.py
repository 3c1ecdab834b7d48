"""Listing the volumes below a folder, unless it turns out to hold images or other data."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from feedline._errors import StorageError
from feedline.formats.volumes._detect import count_kinds, volumes_in, volumes_prevail
from feedline.storage._background import for_each
from feedline.storage._disk_search import absolute
from feedline.storage._file import File, LocalFile
from feedline.storage._folders import Folder
from feedline.storage._patterns import natural_key

_DEEPEST = 32  # A web server's folders may go on for ever.
_LISTED_AT_ONCE = 32
# While volumes do not prevail, the walk ends at so many images, or further folders.
_MOST_IMAGES, _MOST_IN_DOUBT = 100, 96

#: Files by their paths within a folder. At a URL, making one may cost a request.
FilesByPath = Mapping[str, Callable[[], File]]


class FolderContents(NamedTuple):
    #: These are in natural order.
    volumes: FilesByPath
    empty_folders: list[str]
    #: The numbers of images, and of other files of data.
    images: int = 0
    others: int = 0


def volumes_below(seen: Mapping[str, Folder], ignores_others: bool) -> FolderContents | None:
    """None if the folder is not one of volumes. The folders in `seen` are listed already."""
    counts = count_kinds([os.path.join(path, name) for path in seen for name in seen[path].files])
    volumes: dict[str, Callable[[], File]] = {}
    empty, errors = [], []
    listed: list[str] = []

    def is_open() -> bool:
        return counts["image"] < _MOST_IMAGES and len(listed) < _MOST_IN_DOUBT

    # The walk goes down first, so that it soon ends in a large folder of images.
    waiting, visited = [("", seen[""])], {seen[""].identity}
    while waiting and (ignores_others or volumes_prevail(counts) or is_open()):
        some, waiting = waiting[:_LISTED_AT_ONCE], waiting[_LISTED_AT_ONCE:]
        below = []
        for (path, folder), error in zip(some, for_each(_list, some, "Finding files"), strict=True):
            if error:
                errors.append(error)
                continue
            if path not in seen:
                counts += count_kinds(folder.files)
                listed.append(path)
            for name in volumes_in(folder.files):
                volumes[os.path.join(path, name)] = partial(_file, folder, name)
            empty += [path] * (not folder.files and not folder.folders)
            for name in folder.folders if path.count("/") < _DEEPEST else ():
                inner = seen.get(within := os.path.join(path, name)) or folder.folder(name)
                if inner.identity not in visited:
                    visited.add(inner.identity)
                    below.append((within, inner))
        waiting[:0] = below
    if not volumes or not (ignores_others or volumes_prevail(counts)):
        return None
    if errors:
        raise errors[0]
    ordered = {path: volumes[path] for path in sorted(volumes, key=natural_key)}
    return FolderContents(ordered, empty, counts["image"], counts["other"])


def _file(folder: Folder, name: str) -> File:
    """A local file goes by its absolute path, as those of the reader do."""
    file = folder.file(name)
    return LocalFile(absolute(file.name)) if isinstance(file, LocalFile) else file


def _list(entry: tuple[str, Folder], _: object) -> StorageError | None:
    try:
        entry[1].files  # noqa: B018
    except StorageError as error:
        return error
    return None
