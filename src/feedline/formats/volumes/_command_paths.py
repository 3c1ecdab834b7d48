"""From a folder or a glob to the columns of `read_volumes`."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from feedline._errors import Location, StorageError, counted, first_few, printable
from feedline.formats._format import DataFiles, DataProblem
from feedline.formats.volumes._command_layout import CHOOSE, Layout, Paths, path_in, with_cases
from feedline.formats.volumes._detect import volumes_in
from feedline.formats.volumes._detect_folders import FolderContents
from feedline.formats.volumes._layout_groups import has_channel_numbers
from feedline.formats.volumes._layout_splits import empty_partner, held_out_splits
from feedline.formats.volumes._layouts import Guess, SeveralDatasets, guess_columns
from feedline.formats.volumes._names import is_volume_name, without_suffix
from feedline.storage._listing import find_files, joined
from feedline.storage._remote import is_url, is_web, redact

_WILDCARD = re.compile(r"[*?[{]")


def by_folder(given: DataFiles, contents: FolderContents) -> DataFiles:
    try:
        guess = guess_columns(list(contents.volumes))
    except SeveralDatasets as several:
        names = list(several.args)
        cause = f"the data lies in its subfolders: {first_few(names, 5)}" + "." * (len(names) <= 5)
        remedy = f"Name one of them, such as {printable(joined(given.path, names[0]))}."
        raise StorageError(cause, remedy, Location(given.path)) from None
    return _as_guessed(given, given.folder, guess, contents)


def by_files(given: DataFiles) -> DataFiles:
    """A glob may match images and labels alike. Otherwise it is one column, as a file is."""
    files = {file.name: file for file in given.files}
    names = volumes_in(list(files))
    folder, depth = _fixed_part(given.folder)
    notes = []
    if depth and len(names) > 1:
        paths = ["/".join(name.split("/")[-depth:]) for name in names]
        paths = list(map(unquote, paths)) if is_web(given.path) else paths
        try:
            guess = guess_columns(paths)
        except SeveralDatasets:
            guess = Guess({}, [], {})
        if len(guess.columns) > 1:
            if _matches_no_more(given, folder, guess):
                volumes = {p: files[name].latest for p, name in zip(paths, names, strict=True)}
                return _as_guessed(given, folder, guess, FolderContents(volumes, []), False)
            notes.append(f"all these files are taken as one column. {CHOOSE}")
    is_numbered = has_channel_numbers(map(without_suffix, names))
    layout = Layout(
        {"image": Paths([given.folder])}, ["image"] * is_numbered, None, "", is_numbered
    )
    return with_cases(given, layout, notes)


def _as_guessed(
    given: DataFiles, folder: str, guess: Guess, contents: FolderContents, is_whole: bool = True
) -> DataFiles:
    """`is_whole` says that `contents` are all that the folder holds, and not a glob's matches."""
    splits, rest = _other_splits(folder, guess.left_out) if is_whole else ([], guess.left_out)
    layout = _layout_of(folder, guess, list(contents.volumes))._replace(
        other_splits=splits,
        left_out={path: contents.volumes[path] for path in rest},
        lack=_lack(folder, guess, contents.empty_folders),
    )
    beside = [(contents.images, "image"), (contents.others, "other data file")]
    said = " and ".join(counted(*each) for each in beside if each[0])
    notes = [f"this is read as volumes, which leaves out {said}."] * bool(said)
    if len(guess.columns) > 1 or guess.left_out or layout.lack:
        notes.append(f"going by the files' names, {layout.guess}. {CHOOSE}")
    if guess.left_out:
        some = first_few(guess.left_out, 2)
        notes.append(f"this leaves out {counted(len(guess.left_out), 'volume')}: {some}")
    for pattern, count in guess.rare.items():
        notes.append(printable(f"{pattern} is no column, since only {count:,} cases have it."))
    if not (layout.label or layout.lack) and "imagesTr" in layout.guess:
        notes.append("there are no labels for imagesTr.")
    return with_cases(given, layout, notes)


def _layout_of(folder: str, guess: Guess, paths: Sequence[str]) -> Layout:
    columns = {
        key: Paths([path_in(folder, pattern) for pattern in patterns])
        for key, patterns in guess.columns.items()
    }
    taken = map(without_suffix, {*paths} - {*guess.left_out})
    is_numbered = len(columns) == 1 and has_channel_numbers(taken)
    label = "label" if "label" in columns else None
    # dataset.json lies beside the folder of labels.
    above = os.path.dirname(os.path.dirname(guess.columns[label][0])) if label else ""
    described = path_in(folder, above) if above and not glob.has_magic(above) else folder
    said = ", ".join(f"{key} is {first_few(each, 2)}" for key, each in guess.columns.items())
    return Layout(
        columns, list(columns) * is_numbered, label, described, is_numbered, printable(said)
    )


def _other_splits(folder: str, left_out: Sequence[str]) -> tuple[list[Layout], list[str]]:
    """The splits for validation and tests that have images and labels, and the other volumes."""
    layouts, taken = [], set()
    for paths in held_out_splits(left_out):
        with suppress(SeveralDatasets):
            guess = guess_columns(paths)
            if "label" in guess.columns and len(guess.columns) > 1:
                layouts.append(_layout_of(folder, guess, paths))
                taken |= {*paths} - {*guess.left_out}
    return layouts, [path for path in left_out if path not in taken]


def _lack(folder: str, guess: Guess, empty_folders: Sequence[str]) -> DataProblem | None:
    """Labels that lie in the folder itself may be all that the user wants to look at."""
    key, (pattern, *_) = next(iter(guess.columns.items()))
    if len(guess.columns) == 1 and (empty := empty_partner(pattern, empty_folders)):
        cause = printable(f"this folder is empty, so nothing pairs with {pattern}.")
        return DataProblem(Location(redact(path_in(folder, empty))), cause)
    if key == "label" and "/" in pattern:
        cause = printable(f"there are no images for the labels {pattern}.")
        return DataProblem(Location(redact(folder)), cause)
    return None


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
    patterns = [path_in(folder, each) for column in guess.columns.values() for each in column]
    files = find_files(patterns, given.storage_options, belongs=lambda f: is_volume_name(f.name))
    return {file.name for file in files} <= {file.name for file in given.files}
