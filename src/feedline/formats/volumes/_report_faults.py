"""`verify` for volumes: what pairing and the headers found, and then every voxel of every file."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from feedline._errors import FeedlineError
from feedline._machine import usable_cores
from feedline.formats._format import DataFiles, DataProblem, VerifyReport
from feedline.formats.volumes._cases import Case
from feedline.formats.volumes._command_open import Layout
from feedline.formats.volumes._finding import checked_columns, find_entries
from feedline.formats.volumes._headers import open_file
from feedline.formats.volumes._stored import Caches
from feedline.formats.volumes._volume import FileVolume
from feedline.storage._background import in_order
from feedline.storage._file import File

_FILES_FOR_A_CORE = 4


class _Part(NamedTuple):
    cases: Sequence[Case] = ()
    #: The files of the cases that lack others.
    strays: Sequence[File] = ()
    unpaired: Sequence[FeedlineError] = ()
    notes: Sequence[str] = ()


def parts_to_check(found: DataFiles) -> list[DataFiles]:
    layout: Layout = found.layout
    cases, step = layout.cases, _FILES_FOR_A_CORE * usable_cores()
    gaps = [case.affine_gap for case in cases.cases if case.affine_gap]
    notes = [*gaps, *(text for text in cases.warnings if not text.startswith(tuple(gaps)))]
    strays = _strays(found) if cases.unpaired else []
    parts = [
        _Part(unpaired=cases.unpaired, notes=notes),
        *(_Part(cases=cases.cases[at : at + step]) for at in range(0, len(cases.cases), step)),
        *(_Part(strays=strays[at : at + step]) for at in range(0, len(strays), step)),
    ]
    return [found._replace(files=[], notes=(), layout=part) for part in parts]


def check_part(found: DataFiles, report: VerifyReport) -> None:
    part: _Part = found.layout
    volumes = [[each for column in case.files.values() for each in column] for case in part.cases]
    files: list[FileVolume | File] = [*(each for case in volumes for each in case), *part.strays]
    damage = in_order((partial(_damage, each) for each in files), usable_cores())
    errors = list(part.unpaired)
    for case, own in zip(part.cases, volumes, strict=True):
        faults = [*case.errors, *filter(None, [next(damage) for _ in own])]
        report.examples += not faults
        errors += faults
    errors += filter(None, damage)
    # A file of HDF5 that does not open fails for each of its columns.
    report.problems += dict.fromkeys(DataProblem.of(error, found.path) for error in errors)
    report.notes += part.notes


def _strays(found: DataFiles) -> list[File]:
    layout: Layout = found.layout
    known = {file.name for file in found.files}
    known |= {error.path or "" for case in layout.cases.cases for error in case.errors}
    return [
        entry.file
        for column in checked_columns(layout.arguments()).values()
        if not column.datasets[0]
        for entry in find_entries(column, found.storage_options, False)
        if entry.file.name not in known
    ]


def _damage(file: FileVolume | File) -> FeedlineError | None:
    try:
        volume = open_file(file, Caches(0)) if isinstance(file, File) else file
        deque(volume.blocks() if all(volume.shape) else (), maxlen=0)
    except FeedlineError as error:
        return error.with_traceback(None)  # Its frames would hold the last block.
    return None
