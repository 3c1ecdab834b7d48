"""Opening the volumes that a command was given, with the line of Python that does the same."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from feedline._errors import FeedlineWarning, StorageError, counted
from feedline.dataset._dataset import from_source
from feedline.formats._format import (
    Code,
    ColumnInfo,
    DataFiles,
    OpenedDataset,
    Scan,
    Scans,
    literal,
)
from feedline.formats.volumes._cases import Cases
from feedline.formats.volumes._labels import count_labels
from feedline.formats.volumes._reader import read_patches
from feedline.formats.volumes._source import VolumeSource
from feedline.storage._listing import joined
from feedline.storage._remote import Options, redact
from feedline.storage._small_files import read_small

_ADDED = [ColumnInfo("name", "str", [], []), ColumnInfo("affine", "float64", [4, 4], [])]


class Paths(NamedTuple):
    """The files of one column."""

    patterns: list[str]
    #: The path within HDF5 files, or "".
    dataset: str = ""

    def argument(self) -> Any:
        paths = self.patterns[0] if len(self.patterns) == 1 else self.patterns
        return (paths, self.dataset) if self.dataset else paths


class Layout(NamedTuple):
    columns: Mapping[str, Paths]
    stack: Sequence[str]
    label: str | None
    #: The folder that may have a dataset.json, or "".
    described_in: str
    cases: Cases

    def arguments(self) -> dict[str, Any]:
        return {key: column.argument() for key, column in self.columns.items()}


def with_cases(
    given: DataFiles,
    columns: Mapping[str, Paths],
    stack: Sequence[str],
    label: str | None,
    described_in: str,
    notes: Sequence[str],
) -> DataFiles:
    """Pair the files and read their headers."""
    arguments = {key: column.argument() for key, column in columns.items()}
    storage = given.storage_options
    cases = Cases(arguments, stack=stack, storage_options=storage, skips=True, cache_bytes=0)
    parts = (part for case in cases.cases for column in case.files.values() for part in column)
    files = {part.stored.file.name: part.stored.file for part in parts}
    if stack and not given.options.column:
        notes = [*notes, "files that end in _0000, _0001 and so on are the channels of one case."]
    layout = Layout(columns, stack, label, described_in, cases)
    return given._replace(files=list(files.values()), notes=notes, folder="", layout=layout)


def open_cases(found: DataFiles, on_error: str) -> OpenedDataset:
    layout: Layout = found.layout
    cases = layout.cases
    with warnings.catch_warnings(action="ignore", category=FeedlineWarning):  # They are notes.
        dataset = from_source(VolumeSource(cases, on_error, ()))
    sound = {
        index: Scan(case.name, case.shape, _stored_affine(case.volumes), case.volumes)
        for index, case in enumerate(cases.cases)
        if not case.error
    }
    names = _class_names(layout.described_in, found.storage_options) if layout.label else {}
    patches = partial(_open_patches, found)
    scans = Scans(sound, cases.dtypes, _ADDED, layout.label, names, count_labels, patches)
    notes = [*_faults(cases), *cases.warnings]
    return OpenedDataset(dataset, _python(found, "read_volumes"), notes, scans=scans)


def _open_patches(found: DataFiles, side: int) -> OpenedDataset:
    layout: Layout = found.layout
    with warnings.catch_warnings(action="ignore", category=FeedlineWarning):
        dataset = read_patches(
            layout.arguments(),
            side,
            foreground=layout.label,
            stack=layout.stack,
            on_error="skip",
            storage_options=found.storage_options,
        )
    python = _python(found, "read_patches", size=Code(side), foreground=layout.label)
    return OpenedDataset(dataset, python, [*found.notes, *_faults(layout.cases)])


def _python(found: DataFiles, reader: str, **arguments: Any) -> str:
    layout: Layout = found.layout
    columns = {
        key: column._replace(patterns=list(map(redact, column.patterns))).argument()
        for key, column in layout.columns.items()
    }
    on_error = "skip" if _faults(layout.cases) else None
    return found.python(
        reader, Code(literal(columns)), **arguments, stack=list(layout.stack), on_error=on_error
    )


def _faults(cases: Cases) -> list[str]:
    """A note on the cases that lack a file, and one on those that cannot be read."""
    broken = [case.error for case in cases.cases if case.error]
    kinds = ("left out {} without all files", cases.unpaired), ("cannot read {}", broken)
    return [
        f"{words.format(counted(len(errors), 'case'))}, which `feedline verify` lists. "
        f"The first is {errors[0]._location}: {errors[0].cause}"
        for words, errors in kinds
        if errors
    ]


def _stored_affine(volumes: Mapping[str, Any]) -> Any:
    return next((each.affine for each in volumes.values() if each.affine is not None), None)


def _class_names(folder: str, storage: Options | None) -> dict[int, str]:
    """The Decathlon's dataset.json gives a name for each label, and nnU-Net's the reverse."""
    names = {}
    with suppress(StorageError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        labels = json.loads(read_small(joined(folder, "dataset.json"), storage))["labels"]
        for key, value in labels.items():
            if isinstance(value, str) and key.isdecimal():
                names[int(key)] = value
            elif str(value).isdecimal():  # A list is a region of several classes.
                names[int(value)] = key
    return names
