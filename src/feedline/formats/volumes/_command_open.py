"""Opening the volumes that a command was given, with the line of Python that does the same."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, cast

from feedline._arguments import OnError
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
from feedline.formats.volumes._command_layout import Paired
from feedline.formats.volumes._labels import count_labels
from feedline.formats.volumes._reader import read_patches
from feedline.formats.volumes._source import VolumeSource
from feedline.storage._listing import joined
from feedline.storage._remote import Options, redact
from feedline.storage._small_files import read_small

_ADDED = [ColumnInfo("name", "str", [], []), ColumnInfo("affine", "float64", [4, 4], [])]


def open_cases(found: DataFiles, on_error: OnError) -> OpenedDataset:
    layout, cases = cast(Paired, found.layout)
    # The reader's warnings are notes here.
    with warnings.catch_warnings(action="ignore", category=FeedlineWarning), layout.showing_guess():
        dataset = from_source(VolumeSource(cases, on_error, ()))
    sound = {
        index: Scan(case.name, case.shape, _stored_affine(case.volumes), case.volumes)
        for index, case in enumerate(cases.cases)
        if not case.error
    }
    names = _class_names(layout.described_in, found.storage_options) if layout.label else {}
    patches = partial(_open_patches, found)
    scans = Scans(sound, cases.dtypes, _ADDED, layout.label, names, count_labels, patches)
    lacks = [f"{layout.lack.location}: {layout.lack.cause}"] if layout.lack else []
    notes = [*lacks, *_faults(cases), *cases.warnings]
    return OpenedDataset(dataset, _python(found, "read_volumes"), notes, scans=scans)


def _open_patches(found: DataFiles, side: int) -> OpenedDataset:
    layout, cases = cast(Paired, found.layout)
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
    return OpenedDataset(dataset, python, [*found.notes, *_faults(cases)])


def _python(found: DataFiles, reader: str, **arguments: Any) -> str:
    layout, cases = cast(Paired, found.layout)
    columns = {
        key: column._replace(patterns=list(map(redact, column.patterns))).argument()
        for key, column in layout.columns.items()
    }
    on_error = "skip" if _faults(cases) else None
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
