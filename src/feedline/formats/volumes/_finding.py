"""The files of one column, each with the name of its case."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from feedline._errors import StorageError, warn
from feedline.formats.hdf5._detect import counts_as_hdf5
from feedline.formats.hdf5._file import DamagedFile, ForeignFile, Hdf5File
from feedline.formats.hdf5._wildcards import expand, is_pattern
from feedline.formats.volumes._names import (
    CHANNEL_NAME,
    NamePattern,
    below_common_folder,
    is_volume_name,
    joined_name,
    own_parts,
    without_suffix,
)
from feedline.storage._disk_search import absolute, local_path
from feedline.storage._file import File
from feedline.storage._left_out import data_kind
from feedline.storage._listing import find_files, without_file_scheme
from feedline.storage._patterns import entries_of
from feedline.storage._remote import Options, is_url, redact

GIVE_THE_DATASET = 'Give the dataset too, as in {"image": ("cases/*.h5", "image")}.'
_EXAMPLE = '{"image": "imagesTr/*.nii.gz", "label": "labelsTr/*.nii.gz"}'


class Column(NamedTuple):
    patterns: list[str]
    #: The path within HDF5 files, or one for each channel. Other formats have "".
    datasets: list[str]
    #: Whether the user gave a list, even of one path.
    is_list: bool


class Entry(NamedTuple):
    """One array of one case."""

    name: str
    file: File
    dataset: str
    #: Whether a wildcard or a folder led to it, and the user did not name the file itself.
    matched: bool
    #: What tells it from the case's other channels, if it is one.
    channel: str = ""
    #: For a listed file, its path without what all the list's paths share, and their last words.
    own_part: str = ""
    ending: str = ""

    @property
    def path(self) -> str:
        return f"{self.file.name}:{self.dataset}" if self.dataset else self.file.name


def checked_columns(columns: Any) -> dict[str, Column]:
    if not isinstance(columns, Mapping) or not all(isinstance(key, str) for key in columns):
        raise TypeError(
            f"columns must be a dict from names to paths, such as {_EXAMPLE}, "
            'or {"image": "scan.nii.gz"} for a single file'
        )
    if not columns:
        raise ValueError("columns is empty")
    return {key: _checked(value) for key, value in columns.items()}


def find_entries(column: Column, options: Options | None, stacked: bool) -> list[Entry]:
    """With `stacked`, each of several patterns is a channel, unless the files are numbered."""
    if len(column.datasets) > 1:
        return [
            entry._replace(channel=str(number))
            for number, dataset in enumerate(column.datasets)
            for entry in find_entries(column._replace(datasets=[dataset]), options, False)
        ]
    patterns = list(map(without_file_scheme, column.patterns))
    # pathlib's glob, unlike ours, lists the `._` files that macOS leaves beside others.
    patterns = [
        each for each in patterns if not os.path.basename(each).startswith("._")
    ] or patterns
    entries = _entries(patterns, column, options)
    if stacked and len(patterns) > 1 and not _are_numbered(entries):
        entries = [
            entry._replace(channel=str(number))
            for number, pattern in enumerate(patterns)
            for entry in _entries([pattern], column, options)
        ]
        if not any(entry.matched for entry in entries):  # These are the files of one case.
            _check_one_case([entry.file for entry in entries])
            entries = [entry._replace(name=entries[0].name) for entry in entries]
    return [each for entry in entries for each in _with_wildcards(entry)]


def _entries(patterns: list[str], column: Column, options: Options | None) -> list[Entry]:
    namers = [NamePattern(_whole(each)) for each in patterns]
    entries = []
    for pattern, namer in zip(patterns, namers, strict=True):
        for file in _files([pattern], column, options) if namer.has_names else ():
            name = namer.name_in(file.name) or _stem(file)
            entries.append(Entry(name, file, column.datasets[0], True))
    if named := [each for each, namer in zip(patterns, namers, strict=True) if not namer.has_names]:
        files = _files(named, column, options)
        # Files such as case_1/imaging.nii.gz go by the names of their folders.
        by_folder = len(set(map(_stem, files))) == 1
        outright = {posixpath.basename(without_suffix(each)) for each in named}
        parts, ending = own_parts(paths := below_common_folder([file.name for file in files]))
        for file, path, own in zip(files, paths, parts, strict=True):
            name = posixpath.dirname(path) * by_folder or _stem(file)
            matched = _stem(file) not in outright
            entries.append(Entry(name, file, column.datasets[0], matched, "", own, ending))
    return entries


def _check_one_case(files: list[File]) -> None:
    folders = {os.path.dirname(file.name) for file in files}
    if len(folders) > 1 and len(set(map(_stem, files))) > 1:
        warn(
            f"the {len(files):,} listed files become the channels of one case, though they lie in "
            "different folders. For several cases, list a pattern for each channel."
        )


def _are_numbered(entries: list[Entry]) -> bool:
    """Whether they have names of their own that end as nnU-Net's channels do."""
    return len({each.name for each in entries if CHANNEL_NAME.fullmatch(each.name)}) == len(entries)


def _checked(value: Any) -> Column:
    if isinstance(value, tuple | list) and len(value) == 2:
        # A configuration file has no tuples.
        is_pair = isinstance(value, tuple) or data_kind(str(value[0])) == "HDF5 file"
        names = value[1] if isinstance(value[1], list) else [value[1]]
        if is_pair and names and all(map(_may_be_a_dataset, names)):
            return _column(value[0], [name.strip("/") or "/" for name in names])
    if isinstance(value, list) and any(isinstance(each, tuple) for each in value):
        raise TypeError(
            'a column names its HDF5 datasets once, as in (paths, "image"), or for channels '
            '(paths, ["t1", "t2"])'
        )
    return _column(value, [""])


def _may_be_a_dataset(name: Any) -> bool:
    return isinstance(name, str) and not data_kind(name) and not is_volume_name(name)


def _column(paths: Any, datasets: list[str]) -> Column:
    return Column(entries_of(paths), datasets, not isinstance(paths, str | os.PathLike))


def _whole(pattern: str) -> str:
    return redact(pattern) if is_url(pattern) else absolute(local_path(pattern))


def _files(patterns: list[str], column: Column, options: Options | None) -> list[File]:
    if column.datasets[0]:
        return find_files(patterns, options, belongs=counts_as_hdf5, kind="HDF5 files")
    kinds = set()

    def belongs(file: File) -> bool:
        kinds.add(data_kind(file.name))
        return is_volume_name(file.name)

    try:
        files = find_files(patterns, options, belongs=belongs, kind="volumes")
    except StorageError as error:
        if "HDF5 file" in kinds:
            error.remedy += f" {GIVE_THE_DATASET}"
        raise
    # A pair of .hdr and .img is one volume.
    headers = {without_suffix(file.name) for file in files if _has_suffix(file, ".hdr")}
    return [f for f in files if not (_has_suffix(f, ".img") and without_suffix(f.name) in headers)]


def _has_suffix(file: File, suffix: str) -> bool:
    return file.name.lower().endswith((suffix, f"{suffix}.gz"))


def _stem(file: File) -> str:
    return posixpath.basename(without_suffix(file.name))


def _with_wildcards(entry: Entry) -> list[Entry]:
    """The entries that a `*` in the dataset's path stands for."""
    if "*" in entry.dataset:
        # A file that does not open stays one entry, which fails when it is opened again.
        with suppress(DamagedFile, ForeignFile), Hdf5File(entry.file).opened() as handle:
            if is_pattern(handle, entry.dataset):
                return list(_expanded(entry, handle))
    return [entry]


def _expanded(entry: Entry, handle: Any) -> Iterator[Entry]:
    for match, path in expand(handle, [entry.dataset], entry.file.name)[entry.dataset].items():
        name = joined_name([entry.name * entry.matched], match)
        yield entry._replace(name=name, dataset=path, matched=True, own_part="")
