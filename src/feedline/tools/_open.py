"""From a path on the command line to its files and their format, and then to a dataset."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from functools import partial

from feedline._errors import Location, StorageError, first_few, or_skip, printable
from feedline.formats._format import DataFiles, Format, OpenedDataset, ReadOptions
from feedline.formats._registry import formats, layouts
from feedline.storage._braces import as_braces, has_braces
from feedline.storage._disk_search import absolute, local_path
from feedline.storage._file import File, LocalFile
from feedline.storage._folders import Folder
from feedline.storage._left_out import count_by_kind, data_kind, is_clutter, stem, suffix_kind
from feedline.storage._listing import (
    Found,
    folder_at,
    joined,
    passed_over,
    search,
    subfolders_with_data,
    without_file_scheme,
)
from feedline.storage._patterns import AT_COUNT
from feedline.storage._remote import Options, is_url, redact, require_local
from feedline.storage._search import refuse_unfinished
from feedline.storage._zip import inside_zip
from feedline.tools._choose_format import (
    choose_format,
    is_data,
    is_example,
    matches,
    several_datasets,
)
from feedline.tools._survey import survey

_FILES_LOOKED_INTO = 8  # Some may be damaged, or other data.
_DESCRIPTIONS = ("dataset_info.json", "features.json")
_TABLES = (".csv", ".tsv", ".jsonl")


def find_to_verify(path: str, options: ReadOptions, storage: Options | None = None) -> DataFiles:
    """Like `find_dataset`, for a check that takes one file at a time and needs no labels."""
    found = find_dataset(path, options, storage, to_verify=True)
    if options.column and found.format.unit != "cases":
        raise ValueError("verify checks every column: its --column is only to name volumes' files")
    return found.format.with_layout(found)


def find_dataset(
    path: str,
    options: ReadOptions,
    storage: Options | None = None,
    *,
    to_verify: bool = False,
    to_convert: bool = False,
) -> DataFiles:
    """Like a reader's `paths`, for any format. Missing shards are listed, and are no error."""
    known = list(formats())
    path = without_file_scheme(path)
    named = (each.gather_columns(_given_path(each, path, options, storage)) for each in known)
    found = next(filter(None, named), None) or _find(
        known, path, options, storage, to_verify, to_convert
    )
    format, given = found.format, _given(options)
    if format.unit == "file" and not format.takes_urls:
        require_local(path)
    for layout in layouts() if set(given) - set(format.options) and not found.folder else ():
        if set(given) <= set(layout.options) and any(matches(layout, f) for f in found.files):
            format = layout
    for option in given:
        if option not in format.options:
            takers = (each for each in (*layouts(), *known) if option in each.options)
            nouns = " or ".join(dict.fromkeys(each.noun for each in takers))
            raise ValueError(f"--{option} is only for {nouns}")
    return found._replace(format=format)


def by_layout(found: DataFiles, names_a_key: bool = False) -> DataFiles:
    """The files as a format that is stored inside theirs, unless an option says what to read."""
    if found.format.unit == "files" and not _given(found.options):
        some = found.files[:: len(found.files) // _FILES_LOOKED_INTO + 1]
        for layout in layouts():
            fits = not (names_a_key and layout.has_own_keys)
            if fits and any(matches(layout, file) for file in some):
                return found._replace(format=layout)
    return found


def open_dataset(found: DataFiles, *, skip: bool = True, raw: bool = False) -> OpenedDataset:
    """With `skip`, damage and missing shards are passed over. For `raw`, see `Format.open_raw`."""
    names = first_few(list(map(os.path.basename, found.missing)), 3)
    gap = f"missing shards ({len(found.missing):,}): {names}" + "." * (len(found.missing) <= 3)
    if found.missing and not skip and found.pattern != found.path:  # A glob takes what there is.
        remedy = or_skip("Restore them", "read the shards at hand")
        raise StorageError(gap, remedy, Location(found.path))
    method = found.format.open_raw if raw else found.format.open
    opened = method(found, "skip" if skip else "raise")
    opened.notes = [*found.notes, *opened.notes, *[gap] * bool(found.missing)]
    return opened


def _given(options: ReadOptions) -> list[str]:
    return [option for option, value in vars(options).items() if value]


def _given_path(
    format: Format, path: str, options: ReadOptions, storage: Options | None
) -> DataFiles:
    """A path in which nothing has been found yet. Its `folder` keeps any credentials."""
    return DataFiles(redact(path), format, [], [], options, storage, redact(path), folder=path)


def _find(
    known: list[Format],
    path: str,
    options: ReadOptions,
    storage: Options | None,
    to_verify: bool = False,
    to_convert: bool = False,
) -> DataFiles:
    images, shown = next(each for each in known if each.unit == "folder"), redact(path)
    parent, name = os.path.split(path)
    describes = name in _DESCRIPTIONS or any(each.describes_folder(path, storage) for each in known)
    if describes and (is_url(path) or os.path.isfile(local_path(path))):
        found = _find(known, parent or os.curdir, options, storage)
        return found._replace(notes=[f"{name} describes its folder, which is read.", *found.notes])
    if not inside_zip(path, storage):
        if not (folder := folder_at(path, storage)):
            return _find_files(known, path, None, options, storage)
        seen = survey(known, folder, wants_data=not set(_given(options)) <= set(images.options))
        if seen.data == [""]:
            return _find_files(known, path, folder, options, storage)
        if len(seen.data) == 1 and seen.complete:
            found = _find(known, joined(path, seen.data[0]), options, storage)
            note = f"the data lies in the subfolder {printable(seen.data[0])}."
            return found._replace(notes=[note, *found.notes, *_beside(folder, seen.data[0])])
        for format in known if not seen.data else ():
            given = _given_path(format, path, options, storage)._replace(whole=to_convert)
            if cases := format.gather(given, seen.folders):
                return cases
        for format in known if not is_url(path) else ():
            format.refuse(folder.name, to_verify)
        if seen.data:
            cause = f"the data lies in its subfolders: {first_few(seen.data, 5)}"
            example = printable(joined(shown, seen.data[0]))
            remedy = f"Name the folder that holds the files, such as {example}."
            raise StorageError(cause + "." * (len(seen.data) <= 5), remedy, Location(shown))
    # If there are no images either, their reader says what the folder holds.
    whole = path if is_url(path) else absolute(local_path(path))
    stand_in = LocalFile(redact(whole))  # Only its name is used.
    return DataFiles(shown, images, [stand_in], [], options, storage, shown, folder=whole)


def _find_files(
    known: list[Format],
    path: str,
    folder: Folder | None,
    options: ReadOptions,
    storage: Options | None,
) -> DataFiles:
    def belongs(file: File) -> bool:
        if is_data(known, file):
            data.append(file)
        elif folder or not is_example(known, file.name):
            unknown.append(file)
            return False
        return True

    def descends(name: str) -> bool:
        return any(each.descends(name) for each in known)

    shown = redact(path)
    data: list[File] = []
    unknown: list[File] = []
    kind = " or ".join(each.title for each in known if each.unit == "files") + " files"
    look: Callable[..., Found] = partial(search, path, storage, kind=kind, gaps=True)
    found = look(belongs=belongs, descend=descends)
    for each in known if not folder and not data else ():
        files = list({file.name: file for file in (*found.files, *unknown)}.values())
        if cases := each.gather(
            _given_path(each, path, options, storage)._replace(files=files), {}
        ):
            return cases
    refuse_unfinished(file.name for file in found.files[:1] if not file.needs_copy)
    format, files = choose_format(known, found.files, shown, _given(options))
    names = {file.name for file in files}
    others = [file for file in found.files if file.name not in names]
    inner = [os.path.basename(each.name.rstrip("/")) for each in found.folders[1:]]
    if others or not all(map(format.descends, filter(descends, inner))):
        # What is missing, and which subfolders count, depends on the format.
        found = look(belongs=lambda file: file.name in names, descend=format.descends)
        if named := [file for file in found.files if file.name not in names]:
            raise several_datasets([files[0], *named], shown)
    pattern = _pattern(shown, found) if found.missing else shown
    if format.unit == "folder":  # Among images, any other file may be one that we cannot read.
        others += {file.name: file for file in unknown if not is_clutter(file.name)}.values()
    notes = _left_out(format, found, [] if folder else others)
    return DataFiles(shown, format, found.files, found.missing, options, storage, pattern, notes)


def _left_out(format: Format, found: Found, others: list[File]) -> list[str]:
    """A note on the data beside the files that are read, and on the files that describe them."""
    stems = {stem(os.path.basename(file.name)) for file in found.files}

    def is_of_note(name: str) -> bool:
        describes = stem(name) in stems or re.split("[_.]", name)[0] in stems
        is_data = data_kind(name) or name.lower().endswith(_TABLES)
        return bool(is_data or (describes and not is_clutter(name)))

    names = list(filter(is_of_note, passed_over(found.folders, found.files)))
    names += [os.path.basename(file.name) for file in others]
    said = _in_words(names, subfolders_with_data(found.folders))
    return [f"this is read as {format.title}, which leaves out {said}."] * bool(said)


def _beside(folder: Folder, read: str) -> list[str]:
    """A note on the data in a folder, of which only the subfolder `read` is read."""
    names = [name for name in folder.files if data_kind(name) or name.lower().endswith(_TABLES)]
    others = [name for name in subfolders_with_data([folder]) if not f"{read}/".startswith(name)]
    return [f"left out {_in_words(names, others)}."] * bool(names or others)


def _in_words(files: list[str], folders: list[str]) -> str:
    counts = count_by_kind((suffix_kind(name), name) for name in files)
    return " and ".join(
        filter(None, [counts, f"the data in {first_few(folders, 3)}" * bool(folders)])
    )


def _pattern(path: str, found: Found) -> str:
    """Where shards are missing, what a reader takes for the rest. A glob stays as it is."""
    whole = path if is_url(path) else local_path(path)
    if has_braces(path) and not os.path.isdir(whole):
        return as_braces([file.name for file in found.files])
    if found.folders:
        return joined(whole, "**" if len(found.folders) > 1 else "*")
    folder, name = os.path.split(whole)
    if match := AT_COUNT.fullmatch(name):
        total = match[2] if match[2] == "*" else match[2].zfill(5)
        suffix = glob.escape(match[3] or "") or "*"
        return os.path.join(folder, f"{glob.escape(match[1])}-*-of-{total}{suffix}")
    return path
