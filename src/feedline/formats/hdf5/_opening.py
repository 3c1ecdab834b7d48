"""From a command's HDF5 files and options to a dataset, and to the Python that gives it."""

from __future__ import annotations

import bisect
import glob
import itertools
import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple, cast

from feedline._arguments import OnError
from feedline._errors import FeatureError, FeedlineError, Location, first_few, printable
from feedline.dataset._dataset import Dataset, merge
from feedline.formats._column_option import named_columns
from feedline.formats._format import DataFiles, OpenedDataset
from feedline.formats.hdf5._choice import Choice, choose
from feedline.formats.hdf5._detect import counts_as_hdf5
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._file_sets import (
    FileSet,
    names_that_the_first_lacks,
    one_set,
    require_pairs,
    sets_of,
    splits_in,
)
from feedline.formats.hdf5._group import read_hdf5_group
from feedline.formats.hdf5._outline import notes_on_values
from feedline.formats.hdf5._source import find_hdf5_files
from feedline.formats.hdf5._table import Per, read_hdf5
from feedline.formats.hdf5._wildcards import has_column
from feedline.storage._file import File
from feedline.storage._listing import as_paths, find_files
from feedline.storage._patterns import common_start
from feedline.storage._remote import redact

_MOST_OF = 3  # Files of one kind are the dataset if they outnumber all others this many times.
_LONGEST_LIST = 4  # More files are spelt as a glob, where one names exactly them.


class _Part(NamedTuple):
    """Files that one reader reads, and the `--column` options that are theirs."""

    found: DataFiles
    alike: FileSet
    columns: dict[str, str]


def open_files(found: DataFiles, on_error: OnError) -> OpenedDataset:
    options = found.options
    if options.group and (options.column or options.per):
        given = "--column for rows of datasets" if options.column else "--per for rows or files"
        raise ValueError(f"give {given}, or --group for one dataset each")
    sets = [one_set(found.files, on_error)] if options.group else sets_of(found.files, on_error)
    others = [file.name for each in sets[1:] for file in each.files]
    try:
        return _open_sets(found, sets, on_error)
    except FeatureError:
        if options.column or not 0 < _MOST_OF * len(others) <= len(sets[0].files):
            raise
    # The few other files hold no columns of these examples.
    opened = _open_sets(found, sets[:1], on_error)
    opened.notes.append(f"left out the files with other datasets: {first_few(others, 3)}.")
    return opened


def with_layout(found: DataFiles) -> DataFiles:
    """The files, with the layout that they have together as an option."""
    if found.options.per:
        return found
    try:
        alike = sets_of(found.files, "skip")[0]
    except FeedlineError:  # The check of each file reports this.
        return found
    choice = choose(alike.outlines, len(alike.files) > 1, None, {})
    if choice.refusal:
        return found
    options = replace(found.options, group=choice.group, per=None if choice.group else choice.per)
    return found._replace(options=options, notes=[*found.notes, *choice.doubts])


def _open_sets(found: DataFiles, sets: list[FileSet], on_error: OnError) -> OpenedDataset:
    options = found.options
    parts, notes = _parts(found, sets, on_error)
    values = [n for p in parts for n in notes_on_values(p.alike.outlines[0], options.complex)]
    opened: list[OpenedDataset] = []
    per, count = options.per, len(parts[0].alike.files)
    try:
        for part in parts:
            if opened:  # A single file beside many has a row for each of them.
                per = "file" if per == "file" and len(part.alike.files) == count else "row"
            choice = _choice(part, per, is_first=not opened)
            taken = [key for each in opened for key in each.dataset._info.keys or ()]
            opened.append(_open(part, choice, taken, on_error))
            per = per if len(opened) > 1 else choice.per
    except FeatureError as error:  # `inspect` then shows only this error.
        error.remedy += "".join(f" Also, {note}" for note in values)
        raise
    notes = list(dict.fromkeys([*notes, *(n for each in opened for n in each.notes), *values]))
    if len(opened) == 1:
        return OpenedDataset(opened[0].dataset, opened[0].python, notes)
    _require_one_length(parts, [each.dataset for each in opened])
    paired = [(p, o.dataset) for p, o in zip(parts, opened, strict=True) if p.alike in sets]
    _require_paired_lengths(paired, found.path)
    python = f"fl.merge([{', '.join(each.python for each in opened)}])"
    return OpenedDataset(merge([each.dataset for each in opened]), python, notes)


def _parts(
    found: DataFiles, sets: list[FileSet], on_error: OnError
) -> tuple[list[_Part], list[str]]:
    """The path's files by kind, then those of each `--merge`; and notes."""
    options, notes = found.options, []
    parts = [_Part(_narrowed(found, each.files), each, {}) for each in sets]
    for path in options.merge or ():
        files = find_hdf5_files(path, found.storage_options)
        named = found._replace(path=redact(path), pattern=redact(path), files=files)
        parts.append(_Part(named, one_set(files, on_error), {}))
    if columns := named_columns(options.column):
        for key, path in columns.items():
            holders = (part for part in parts if len(parts) > 1 and _holds(part, path))
            next(holders, parts[0]).columns[key] = path
        if unused := [part.alike.files[0].name for part in parts if not part.columns]:
            notes.append(f"left out the files that no --column is from: {first_few(unused, 3)}.")
        sets = [part.alike for part in parts[: len(sets)] if part.columns]
        parts = [part for part in parts if part.columns]
    if len(sets) > 1:
        require_pairs(sets, found.path)
        names = first_few([os.path.basename(each.files[0].name) for each in sets], 4)
        notes.append(
            f"files such as {names} hold different datasets, and are read side by side, as with "
            "--merge. To read one kind alone, name its files."
        )
    if len(splits := splits_in(parts[0].alike.files)) > 1 and len(parts[0].alike.files) > 1:
        notes.append(
            f"the files seem to be of several splits ({', '.join(splits)}), and are read as one. "
            "To keep them apart, name the files of one split."
        )
    return parts, notes


def _holds(part: _Part, path: str) -> bool:
    with Hdf5File(part.alike.outlines[0].file).opened() as handle:
        return has_column(handle, path)


def _narrowed(found: DataFiles, files: list[File]) -> DataFiles:
    """Some of the files, with the `paths` by which a reader finds just those."""
    if len(files) == len(found.files):
        return found
    names = [file.name for file in files]
    pattern: Any = names[0] if len(names) == 1 else names
    if len(names) > _LONGEST_LIST and not files[0].needs_copy:
        start = common_start(names)
        end = common_start([name[len(start) :][::-1] for name in names])[::-1]
        guess = f"{glob.escape(start)}*{glob.escape(end)}"
        if len({os.path.dirname(name) for name in names}) == 1:
            matched = find_files(guess, belongs=counts_as_hdf5, gaps=True)
            pattern = guess if [file.name for file in matched] == names else names
    return found._replace(files=files, pattern=cast(str, pattern))


def _choice(part: _Part, per: str | None, is_first: bool) -> Choice:
    if is_first and part.found.options.group:
        return Choice([], group=part.found.options.group)
    outlines = part.alike.outlines
    choice = choose(outlines, len(part.alike.files) > 1, per, part.columns)
    if choice.refusal:
        raise FeatureError(*choice.refusal, Location(outlines[0].file.name))
    # The reader warns of these only where it chooses the columns.
    chosen_here = not part.columns and (choice.columns or choice.group)
    if chosen_here and not isinstance(choice.columns, dict):
        names = first_few(names_that_the_first_lacks(outlines), 8)
        choice.notes.extend([f"left out what the first file lacks: {names}."] * bool(names))
    return choice


def _open(part: _Part, choice: Choice, taken: Collection[Any], on_error: OnError) -> OpenedDataset:
    """`taken` are the keys of the parts before this one."""
    found, paths, notes = part.found, as_paths(part.alike.files), list(choice.notes)
    complex = found.options.complex
    if choice.group:
        python = found.python("read_hdf5_group", group=choice.group.strip("/"), complex=complex)
        dataset = read_hdf5_group(paths, choice.group, complex=complex, on_error=on_error)
        return OpenedDataset(dataset, python, notes)
    columns = choice.columns
    named = columns or list(choice.datasets)
    named = named if isinstance(named, dict) else {name: name for name in named}
    if shared := [key for key in named if key in taken]:
        new = {key: _free_name(key, {*taken, *named}) for key in shared}
        columns = {new.get(key, key): path for key, path in named.items()}
        file = printable(part.alike.files[0].name)
        notes += [f"{k!r} of {file} is read as {new[k]!r}, since its name is taken." for k in new]
    per = cast(Per, choice.per)
    python = found.python("read_hdf5", columns=columns, per=per != "row" and per, complex=complex)
    dataset = read_hdf5(paths, columns, per=per, complex=complex, on_error=on_error)
    return OpenedDataset(dataset, python, notes)


def _free_name(key: str, used: set[Any]) -> str:
    return next(name for n in itertools.count(2) if (name := f"{key}_{n}") not in used)


def _require_one_length(parts: list[_Part], datasets: list[Dataset]) -> None:
    for part, dataset in zip(parts, datasets, strict=True):
        if len(dataset) != len(datasets[0]):
            ours, theirs = (_shown(each.alike.files) for each in (parts[0], part))
            damaged = any(each._node.origin.lost() for each in datasets)
            lost = ", without the damaged files" if damaged else ""
            raise FeatureError(
                f"the files cannot be merged: there are {len(datasets[0]):,} examples in {ours}, "
                f"and {len(dataset):,} in {theirs}{lost}.",
                "Name the files of one kind, and with --merge only those of the same examples.",
                Location(parts[0].found.path),
            )


def _require_paired_lengths(paired: list[tuple[_Part, Dataset]], path: str) -> None:
    """Files that were paired by their names must agree one by one, and not only in sum."""
    counts = [_examples_by_file(part.alike.files, dataset) for part, dataset in paired]
    for other in counts[1:]:
        for (ours, wanted), (theirs, count) in zip(counts[0], other, strict=True):
            if count != wanted:
                raise FeatureError(
                    f"the files cannot be paired: there are {wanted:,} examples in "
                    f"{_shown([ours])}, and {count:,} in {_shown([theirs])}.",
                    "If both kinds hold the same examples in the same order, name one kind, and "
                    "the other with --merge.",
                    Location(path),
                )


def _examples_by_file(files: list[File], dataset: Dataset) -> list[tuple[File, int]]:
    places = {file.name: place for place, file in enumerate(files)}

    def place_of(index: int) -> int:
        return places[str(dataset._node.origin.locate(index).path)]

    indices = range(len(dataset))
    ends = [0, *(bisect.bisect(indices, places[file.name], key=place_of) for file in files)]
    return [(file, ends[n + 1] - ends[n]) for n, file in enumerate(files)]


def _shown(files: list[File]) -> str:
    return first_few([os.path.basename(file.name) for file in files], 2)
