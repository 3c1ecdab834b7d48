"""Checking an HDF5 file: every dataset is read, whether or not it belongs to the examples."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from feedline._errors import FeatureError, Location
from feedline.formats._format import DataFiles, DataProblem, OpenedDataset, VerifyReport
from feedline.formats.hdf5._choice import Choice, choose, of_group
from feedline.formats.hdf5._describe import Hdf5Summary, describe
from feedline.formats.hdf5._group import read_hdf5_group
from feedline.formats.hdf5._outline import outline_of
from feedline.formats.hdf5._table import Per, read_hdf5
from feedline.storage._listing import as_paths

_MOST_NOTES = 20  # This limits the notes of one kind on one file.


def verify_file(
    found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
) -> None:
    (file,), paths = found.files, as_paths(found.files)
    outline, info, path = outline_of(file), describe(file), file.name
    group = found.options.group
    choice = of_group(outline, group) if group else None
    if not choice or not all(choice.datasets.values()):
        choice = choose([outline], False, found.options.per, {})
    report.problems += [DataProblem(Location(path), cause) for cause in outline.problems]
    report.notes += _notes(path, info, choice)
    if choice.refusal:
        report.notes.append(f"{path}: its data is checked, but not counted: {choice.refusal[0]}")

    def count_sound(name: str, per: str) -> int:
        with report.catching(path):
            try:
                dataset = read_hdf5(paths, [name], per=cast(Per, per), on_error="skip")
            except FeatureError as error:  # A URL, for one, does not lead to linked files.
                report.notes.append(f"not checked: {error}".partition("\n")[0])
                return 0
            return read_all(OpenedDataset(dataset))
        return 0

    done, counts = set(info.mostly_unwritten), []
    for column, layouts in choice.datasets.items():
        names = [layout.name for layout in layouts if layout.name not in done]
        done.update(names)
        if choice.group:
            with report.catching(path):
                examples = read_hdf5_group(paths, choice.group, on_error="skip")
                counts.append(read_all(OpenedDataset(examples)))
        elif len(names) == len(layouts) and len({(a.native, a.kind) for a in layouts}) == 1:
            counts.append(count_sound(column, choice.per))  # One pass serves all of its groups.
        elif names:
            counts.append(sum(count_sound(name, choice.per) for name in names))
    for layout in outline.arrays + outline.scalars:
        if layout.name not in done:
            count_sound(layout.name, "row" if layout.shape else "file")
    report.examples = min(counts, default=0)


def _notes(path: str, info: Hdf5Summary, choice: Choice) -> list[str]:
    unwritten = [each for each in info.datasets if each.unwritten][:_MOST_NOTES]
    notes = [f"{path}: {each.name!r}: {each.unwritten}" for each in unwritten]
    if choice.per == "row" and not choice.group:
        lengths = {sum(a.rows for a in layouts): name for name, layouts in choice.datasets.items()}
        if len(lengths) > 1:
            listed = ", ".join(f"{name!r} has {rows:,} rows" for rows, name in lengths.items())
            notes.append(f"{path}: the datasets differ in length: {listed}.")
    for name in info.mostly_unwritten[:_MOST_NOTES]:
        notes.append(f"not checked: {path}: {name!r} is nearly all fill values.")
    return notes
