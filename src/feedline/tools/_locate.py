"""What kind of data a path on the command line names, and which of its files are at hand."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections import defaultdict
from itertools import islice
from typing import Literal, NamedTuple

from feedline._errors import FeedlineWarning, Location, StorageError, printable
from feedline.formats.hdf5._source import counts_as_hdf5
from feedline.formats.images._reader import IMAGE_SUFFIXES
from feedline.formats.tfrecord._open import holds_examples
from feedline.storage._listing import find_at_hand, joined
from feedline.storage._objects import File, name_of
from feedline.storage._patterns import ShardName, find_files, shard_name
from feedline.storage._remote import Options, is_url, redact, require_local

Format = Literal["tfrecord", "hdf5", "images", "coco"]

_MOST_MISSING = 100_000  # a name can claim any number of shards


class Located(NamedTuple):
    path: str
    format: Format
    #: For an image folder, the folder.
    files: list[File]
    #: The shards that numbered sets lack.
    missing: list[str]

    @property
    def names(self) -> list[str]:
        """The files, fit to be shown."""
        return list(map(name_of, self.files))


def locate(path: str, options: Options | None = None) -> Located:
    """Like a reader's `paths`, for any format. Missing shards are listed, and not an error."""
    path = path if "::" in path else path.removeprefix("file://")
    if is_url(path):
        return _locate_remote(path, options)
    local = os.path.expanduser(path)
    if os.path.isdir(local) and not _holds_data_files(local):
        _refuse_enclosing(local)
        return Located(path, "images", [os.path.abspath(local)], [])
    files = _at_hand(path)
    by_format = {_format(file): file for file in reversed(files)}
    if len(by_format) > 1 or ("coco" in by_format and len(files) > 1):
        names = list(by_format.values()) if len(by_format) > 1 else files
        raise _several_error(path, names)
    alone = os.path.isfile(local)  # one shard, named outright, stands for itself
    return Located(path, next(iter(by_format)), [*files], [] if alone else _missing(files))


def _locate_remote(url: str, options: Options | None) -> Located:
    def belongs(file: File) -> bool:
        image = name_of(file).lower().endswith(IMAGE_SUFFIXES)
        return not image and (holds_examples(file) or counts_as_hdf5(file))

    files = find_at_hand(url, options, belongs=belongs, kind="TFRecord or HDF5 files")
    names, shown = [file.name for file in files], redact(url)
    if names[0].lower().endswith(".json"):
        require_local(url)
    by_format: dict[Format, str] = {
        "tfrecord" if holds_examples(file) or not counts_as_hdf5(file) else "hdf5": file.name
        for file in reversed(files)
    }
    if len(by_format) > 1:
        raise _several_error(shown, list(by_format.values()))
    missing = [] if names == [shown] else _missing(names)
    return Located(shown, next(iter(by_format)), [*files], missing)


def _several_error(path: str, names: list[str]) -> StorageError:
    cause = f"this names more than one dataset: {printable(' and '.join(names[:2]))}."
    return StorageError(cause, "Name one file, or give a pattern in quotes.", Location(path))


def _format(file: str) -> Format:
    if file.lower().endswith(".json"):
        return "coco"
    if file.lower().endswith(".cfl") and not holds_examples(file):
        remedy = "Make an image with `feedline recon`, or read it with fl.read_kspace."
        raise StorageError("this seems to be an array of BART's.", remedy, Location(file))
    # Of a file that is neither, the reader of shards says what it seems to be.
    return "hdf5" if os.path.isfile(file) and counts_as_hdf5(file) else "tfrecord"


def _is_data(file: str) -> bool:
    if file.lower().endswith(IMAGE_SUFFIXES):
        return False
    return holds_examples(file) or (os.path.isfile(file) and counts_as_hdf5(file))


def _holds_data_files(folder: str) -> bool:
    with os.scandir(folder) as entries:
        files = [e.path for e in entries if not e.name.startswith(".") and not e.is_dir()]
    return any(map(_is_data, files))


def _refuse_enclosing(folder: str) -> None:
    """Refuse a folder that is not an image folder, but has a dataset further down."""
    if found := glob.glob(os.path.join(glob.escape(folder), "annotations", "*.json")):
        example = min(found, key=lambda name: ("instances" not in name, name))
        remedy = f"Name one annotation file, such as {printable(example)}, or a folder of images."
        raise StorageError("this seems to be a COCO dataset.", remedy, Location(folder))
    for below, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if any(name.lower().endswith(IMAGE_SUFFIXES) for name in names):
            return
        if _holds_data_files(below):
            remedy = f"Name the folder that holds the files, such as {printable(below)}."
            raise StorageError("the data lies in its subfolders.", remedy, Location(folder))


def _at_hand(path: str) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=FeedlineWarning):
        try:
            return find_files(path, belongs=_is_data)
        except StorageError:
            pattern = as_glob(path)
            matches = find_files(pattern, belongs=_is_data) if glob.glob(pattern) else []
            if not _missing(files := list(filter(_is_data, matches))):
                raise
            return files


def as_glob(path: str) -> str:
    """A pattern for the files of a folder or of `name@N`; "" for any other path."""
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        return os.path.join(glob.escape(path), "*")
    if match := re.fullmatch(r"(.*)@([0-9]+|\*)(\.[^/]*)?", path, re.DOTALL):
        total = match[2] if match[2] == "*" else match[2].zfill(5)
        return f"{glob.escape(match[1])}-*-of-{total}{glob.escape(match[3] or '') or '*'}"
    # Any other URL that lacks shards is a folder, unless it is a pattern already.
    return joined(path, "*") if is_url(path) and not glob.has_magic(path) else ""


def _missing(files: list[str]) -> list[str]:
    sets: dict[ShardName, dict[int, str]] = defaultdict(dict)
    for file in files:
        if name := shard_name(os.path.basename(file)):
            sets[name._replace(number="")][int(name.number)] = file
    missing: list[str] = []
    for (prefix, _, total, suffix), present in sets.items():
        first = int(int(total) in present and 0 not in present)  # some tools count from 1
        folder, base = os.path.split(present[min(present)])
        width = len(base) - len(f"{prefix}--of-{total}{suffix}")
        absent = (n for n in range(first, first + int(total)) if n not in present)
        names = (f"{prefix}-{n:0{width}}-of-{total}{suffix}" for n in absent)
        missing += (os.path.join(folder, name) for name in islice(names, _MOST_MISSING))
    return missing
