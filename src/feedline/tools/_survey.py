"""A first look at a folder: whether it is mostly images, and where its other data lies."""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from feedline._errors import StorageError
from feedline.formats._format import Format
from feedline.storage._file import File
from feedline.storage._folders import Folder
from feedline.storage._left_out import data_kind, stem
from feedline.storage._remote import MissingError
from feedline.tools._choose_format import STRAY, examples_prevail, is_example, matches

_MOST_FOLDERS = 64
_MOST_KINDS = 16
_LOOKED_INTO = 3  # of the files of one kind in one folder

_Files = list[Callable[[], File]]


class Survey(NamedTuple):
    #: The folders that each hold a dataset's files, by their paths within the one that was named.
    #: There are none if it is mostly images.
    data: list[str]
    #: Whether every folder was seen.
    complete: bool
    #: The folders that were seen, by their paths.
    folders: dict[str, Folder]


def survey(known: list[Format], top: Folder, wants_data: bool) -> Survey:
    """With `wants_data`, any other data comes before the images."""
    images: _Files = []
    data: dict[str, _Files] = defaultdict(list)
    seen: set[str] = set()
    folders: dict[str, Folder] = {}
    # Each has its path, and the path of the folder above a run of partitions.
    waiting = deque([("", "", top)])
    while waiting and len(seen) < _MOST_FOLDERS:
        path, above, folder = waiting.popleft()
        if folder.identity in seen or (path and not _can_be_listed(folder)):
            continue
        seen.add(folder.identity)
        folders[path] = folder
        examples = [name for name in folder.files if is_example(known, name)]
        images += (partial(folder.file, name) for name in examples)
        for format, names in _data_in(known, folder, examples):
            owner = above if format and format.descends(os.path.basename(path)) else path
            data[owner] += (partial(folder.file, name) for name in names)
        partitions = [name for name in folder.folders if any(f.descends(name) for f in known)]
        # Two partitions stand for all, and are followed down first.
        waiting.extendleft((os.path.join(path, n), above, folder.folder(n)) for n in partitions[:2])
        for name in folder.folders:
            if name not in partitions:
                waiting.append((inner := os.path.join(path, name), inner, folder.folder(name)))
        if not wants_data and len(images) >= STRAY * max(1, sum(map(len, data.values()))):
            break
    files = data.get("") or [file for group in data.values() for file in group]
    if not wants_data and examples_prevail(images, files):
        return Survey([], not waiting, folders)
    return Survey([""] if "" in data else sorted(data), not waiting, folders)


def _data_in(
    known: list[Format], folder: Folder, examples: list[str]
) -> list[tuple[Format | None, list[str]]]:
    """Its files of data, by kind. A few of each kind are looked into, and stand for the rest."""
    stems, taken = set(map(stem, examples)), set(examples)
    kinds = defaultdict(list)
    for name in folder.files:
        # A label file beside each image must not cost a look each.
        if name not in taken and (data_kind(name) or stem(name) not in stems):
            suffix = os.path.splitext(name)[1]
            kinds[re.sub("[0-9]+", "", suffix or name)].append(name)
    found = []
    for names in sorted(kinds.values(), key=lambda n: (not data_kind(n[0]), -len(n)))[:_MOST_KINDS]:
        for name in names[:: (len(names) - 1) // _LOOKED_INTO + 1]:
            if answers := _answers(known, folder, name):
                found.append((next((format for format in answers if answers[format]), None), names))
                break
    return found


def _answers(known: list[Format], folder: Folder, name: str) -> dict[Format, bool | None]:
    """The format that matches a file, or those that cannot say because it cannot be read."""
    try:
        file = folder.file(name)
    except MissingError:  # A web server's link may be dead.
        return {}
    answers: dict[Format, bool | None] = {}
    for format in (each for each in known if each.unit == "files"):
        if (answer := matches(format, file)) is not False:
            answers[format] = answer
        if answer:
            break
    return answers


def _can_be_listed(folder: Folder) -> bool:
    """A reader that needs the folder will say why it cannot be."""
    try:
        return folder.files is not None
    except StorageError:
        return False
