"""From a folder, a glob or `--column` options to the columns of `read_volumes`."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from feedline._errors import Location, StorageError, counted, first_few, printable
from feedline.formats._format import DataFiles
from feedline.formats.volumes._command_open import Paths, with_cases
from feedline.formats.volumes._detect import split_dataset, volumes_in
from feedline.formats.volumes._layouts import (
    Guess,
    SeveralDatasets,
    guess_columns,
    has_channel_numbers,
    is_label,
)
from feedline.formats.volumes._names import is_volume_name
from feedline.storage._background import for_each
from feedline.storage._disk_search import local_path
from feedline.storage._folders import Folder
from feedline.storage._listing import find_files, folder_at, joined
from feedline.storage._patterns import natural_key
from feedline.storage._remote import is_url, is_web

_DEEPEST = 5
_WILDCARD = re.compile(r"[*?[{]")
_CHOOSE = "--column NAME=PATTERN chooses others."


def by_folder(given: DataFiles, folders: Mapping[str, Folder]) -> DataFiles:
    paths = _volumes_below(folders)
    try:
        guess = guess_columns(paths)
    except SeveralDatasets as several:
        names = list(several.args)
        cause = f"the data lies in its subfolders: {first_few(names, 5)}" + "." * (len(names) <= 5)
        remedy = f"Name one of them, such as {printable(joined(given.path, names[0]))}."
        raise StorageError(cause, remedy, Location(given.path)) from None
    return _as_guessed(given, given.folder, guess, paths)


def by_files(given: DataFiles) -> DataFiles:
    """A glob may match images and labels alike. Otherwise it is one column, as a file is."""
    names = volumes_in([file.name for file in given.files])
    folder, depth = _fixed_part(given.folder)
    notes = []
    if depth and len(names) > 1:
        paths = ["/".join(name.split("/")[-depth:]) for name in names]
        paths = list(map(unquote, paths)) if is_web(given.path) else paths
        try:
            guess = guess_columns(paths)
        except SeveralDatasets:
            guess = Guess({}, [])
        if len(guess.columns) > 1:
            if _matches_no_more(given, folder, guess):
                return _as_guessed(given, folder, guess, paths)
            notes.append(f"all these files are taken as one column. {_CHOOSE}")
    stack = ("image",) * has_channel_numbers(names)
    return with_cases(given, {"image": Paths([given.folder])}, stack, None, "", notes)


def by_columns(given: DataFiles) -> DataFiles:
    """A name that is given twice is a column with a channel for each pattern."""
    if not folder_at(given.folder, given.storage_options):
        raise ValueError(
            f"with --column NAME=PATTERN, PATH is the folder that holds the files, not {given.path}"
        )
    columns: dict[str, Paths] = {}
    for option in given.options.column or ():
        key, _, value = option.partition("=")
        pattern, dataset = split_dataset(value)
        if not key or not pattern:
            raise ValueError(f"for volumes, --column takes NAME=PATTERN, not {option!r}")
        column = columns.setdefault(key, Paths([], dataset))
        if column.dataset != dataset:
            raise ValueError(f"the --column options for {key!r} name different datasets")
        column.patterns.append(_placed(given.folder, pattern))
    stack = [key for key, column in columns.items() if len(column.patterns) > 1]
    label = next(filter(is_label, columns), None)
    return with_cases(given, columns, stack, label, given.folder, [])


def _as_guessed(given: DataFiles, folder: str, guess: Guess, paths: Sequence[str]) -> DataFiles:
    notes = []
    if len(guess.columns) > 1 or guess.left_out:
        said = ", ".join(f"{key} is {first_few(each, 2)}" for key, each in guess.columns.items())
        notes.append(printable(f"going by the files' names, {said}. {_CHOOSE}"))
    if guess.left_out:
        some = first_few(guess.left_out, 2)
        notes.append(f"this leaves out {counted(len(guess.left_out), 'volume')}: {some}")
    columns = {
        key: Paths([_joined(folder, pattern) for pattern in patterns])
        for key, patterns in guess.columns.items()
    }
    taken = sorted({*paths} - {*guess.left_out})
    stack = list(columns) if len(columns) == 1 and has_channel_numbers(taken) else []
    label = "label" if "label" in columns else None
    # dataset.json lies beside the folder of labels.
    above = os.path.dirname(os.path.dirname(guess.columns[label][0])) if label else ""
    described = _joined(folder, above) if above and not glob.has_magic(above) else folder
    return with_cases(given, columns, stack, label, described, notes)


def _volumes_below(seen: Mapping[str, Folder]) -> list[str]:
    """The paths of a folder's volumes within it. The folders in `seen` are listed already."""
    paths: list[str] = []
    level, visited = {"": seen[""]}, {seen[""].identity}
    for _ in range(_DEEPEST):
        for_each(lambda folder, _: folder.files, list(level.values()), "Finding files")
        above, level = level, {}
        for path, folder in above.items():
            paths += (os.path.join(path, name) for name in volumes_in(folder.files))
            for name in folder.folders:
                inner = seen.get(within := os.path.join(path, name)) or folder.folder(name)
                if inner.identity not in visited:
                    visited.add(inner.identity)
                    level[within] = inner
    return sorted(paths, key=natural_key)


def _fixed_part(pattern: str) -> tuple[str, int]:
    """The folder above a glob's first wildcard, and the parts after it; 0 if they may vary."""
    path, mark, query = pattern.partition("?") if is_web(pattern) else (pattern, "", "")
    parts = path.split("/")
    for count, part in enumerate(parts):
        is_name = not is_url(path) and os.path.exists("/".join(parts[: count + 1]))
        if _WILDCARD.search(part) and not is_name and "**" not in path:
            folder = "/".join(parts[:count]) or ("/" if count else os.curdir)
            return folder + mark + query, len(parts) - count
    return "", 0


def _matches_no_more(given: DataFiles, folder: str, guess: Guess) -> bool:
    """Whether the guessed patterns keep within the files that the user's own glob matches."""
    patterns = [_joined(folder, each) for column in guess.columns.values() for each in column]
    files = find_files(patterns, given.storage_options, belongs=lambda f: is_volume_name(f.name))
    return {file.name for file in files} <= {file.name for file in given.files}


def _placed(folder: str, pattern: str) -> str:
    """A pattern lies within the folder, unless it is whole or fits only the working folder."""
    if is_url(pattern) or os.path.isabs(os.path.expanduser(pattern)):
        return pattern
    inside = _joined(folder, pattern)
    if is_url(inside) or next(glob.iglob(local_path(inside), recursive=True), None):
        return inside
    return pattern if next(glob.iglob(pattern, recursive=True), None) else inside


def _joined(folder: str, pattern: str) -> str:
    return pattern if folder == os.curdir else joined(folder, pattern)
