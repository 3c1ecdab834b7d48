"""`verify` for volumes: what pairing and the headers found, and then every voxel of every file."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, cast

from feedline._errors import (
    FeatureError,
    FeedlineError,
    IncompleteExampleError,
    Location,
    printable,
)
from feedline._machine import usable_cores
from feedline.formats._format import DataFiles, DataProblem, VerifyReport
from feedline.formats._scan_threads import on_all_cores
from feedline.formats.volumes._cases import Case
from feedline.formats.volumes._command_layout import Layout, Paired
from feedline.formats.volumes._finding import checked_columns, find_entries
from feedline.formats.volumes._headers import open_file
from feedline.formats.volumes._stored import Caches
from feedline.formats.volumes._volume import FileVolume
from feedline.storage._file import File

_FILES_FOR_A_CORE = 4


class _Part(NamedTuple):
    cases: Sequence[Case] = ()
    #: The files that belong to no whole case.
    strays: Sequence[File] = ()
    problems: Sequence[DataProblem] = ()
    notes: Sequence[str] = ()


def parts_to_check(found: DataFiles) -> list[DataFiles]:
    layout, cases = cast(Paired, found.layout)
    splits = [(layout, cases)]
    problems = [layout.lack] if layout.lack else []
    files: list[File] = []
    for each in layout.other_splits:
        try:
            splits.append((each, each.pair(found.storage_options)))
        except FeatureError as error:  # Two files have one name.
            problems.append(DataProblem.of(error, found.path))
            files += _files_of(each, found)
    notes = [f"another split is checked too, where {each.guess}." for each in layout.other_splits]
    whole: list[Case] = []
    for each, cases in splits:
        for key in cases.keys:
            cases.keep_usual_channels(key)
        problems += (DataProblem.of(error, found.path) for error in cases.unpaired)
        notes += filter(None, [*(case.affine_gap for case in cases.cases), cases.spacing_gap])
        whole += [] if each.lack else cases.cases
        files += _files_of(each, found) if cases.unpaired or each.lack else []
    for path, make_file in layout.left_out.items():
        try:
            files.append(make_file())
        except FeedlineError as error:  # A web server's link may be dead.
            problems.append(DataProblem.of(error, path))
    if layout.left_out:
        notes.append("the volumes that are left out are read too.")
    known = {volume.stored.file.name for case in whole for volume in _volumes_of(case)}
    known |= {error.path or "" for case in whole for error in case.errors}
    strays = list({file.name: file for file in files if file.name not in known}.values())
    step = _FILES_FOR_A_CORE * usable_cores()
    parts = [
        _Part(problems=problems, notes=notes),
        *(_Part(cases=whole[at : at + step]) for at in range(0, len(whole), step)),
        *(_Part(strays=strays[at : at + step]) for at in range(0, len(strays), step)),
    ]
    return [found._replace(files=[], notes=(), layout=part) for part in parts]


def check_part(found: DataFiles, report: VerifyReport) -> None:
    part: _Part = found.layout
    volumes = list(map(_volumes_of, part.cases))
    files: list[FileVolume | File] = [*(each for case in volumes for each in case), *part.strays]
    damage = on_all_cores(_read_through, files)
    problems = list(part.problems)
    report.notes += part.notes
    for case, own in zip(part.cases, volumes, strict=True):
        errors = [*case.errors, *filter(None, [next(damage) for _ in own])]
        faults = [DataProblem.of(error, found.path) for error in errors]
        for stored in (volume.stored for volume in own):
            faults += (DataProblem(Location(stored.file.name), cause) for cause in stored.faults)
            if unwritten := stored.unwritten():
                report.notes.append(printable(f"{stored.path}: {unwritten}"))
        report.examples += not faults
        problems += faults
    # An array of text or objects that lies beside the volumes is not damaged.
    errors = [each for each in damage if each and not isinstance(each, IncompleteExampleError)]
    problems += (DataProblem.of(error, found.path) for error in errors)
    # A file of HDF5 that does not open fails for each of its columns.
    report.problems += dict.fromkeys(problems)


def _volumes_of(case: Case) -> list[FileVolume]:
    return [volume for column in case.files.values() for volume in column]


def _files_of(layout: Layout, found: DataFiles) -> list[File]:
    return [
        entry.file
        for column in checked_columns(layout.arguments()).values()
        if not column.datasets[0]
        for entry in find_entries(column, found.storage_options, False)
    ]


def _read_through(file: FileVolume | File) -> None:
    volume = open_file(file, Caches(0)) if isinstance(file, File) else file
    deque(volume.blocks() if all(volume.shape) else (), maxlen=0)
