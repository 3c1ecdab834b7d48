"""What a set of volumes holds, from all its headers and a sample of its labels."""

from __future__ import annotations

import math
from collections import Counter
from itertools import zip_longest

import numpy as np

from feedline._arguments import one_of
from feedline._errors import FeedlineError, counted
from feedline._progress import tracked
from feedline.formats._format import ColumnInfo, OpenedDataset, Scan, Scans
from feedline.formats._scan_threads import on_all_cores
from feedline.tools._inspect_report import ClassBalance, Geometry, InspectReport
from feedline.tools._orientation import known_spacing, orientation_of

_COUNTED_VOXELS = 500 * 10**6
_CASE_COST = 10**6  # Opening a case takes about as long as counting this many voxels.


def inspect_scans(
    opened: OpenedDataset, scans: Scans, size: int | None, label: str | None, count_all: bool
) -> InspectReport:
    cases, notes = list(scans.cases.values()), list(opened.notes)
    label = scans.label if label is None else one_of("--label", label, list(scans.dtypes))
    notes += [
        f"the cases differ in the channels of {key}, and read_patches takes only the usual ones. "
        "`feedline verify` lists the others."
        for key in scans.dtypes
        if len(_channels(cases, key)) > 1
    ]
    balance = None
    if label and cases:
        balance = _balance(scans, label, cases if count_all else _sample(cases), notes)
    columns = [
        ColumnInfo(key, str(dtype), _common_shape([case.volumes[key].shape for case in cases]), [])
        for key, dtype in scans.dtypes.items()
    ]
    columns += scans.other_columns
    geometry = list(map(_geometry, cases))
    total = len(opened.dataset)
    return InspectReport(size, [], notes, total, columns, balance, opened.python, geometry)


def _geometry(case: Scan) -> Geometry:
    orientation = orientation_of(case.affine) if len(case.shape) == 3 else None
    return Geometry(case.name, case.shape, known_spacing(case.affine, len(case.shape)), orientation)


def _common_shape(shapes: list[tuple[int, ...]]) -> list[int | None]:
    """An axis whose length varies, or which some cases lack, is None."""
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip_longest(*shapes)]


def _channels(cases: list[Scan], key: str) -> set[tuple[int, ...]]:
    return {case.volumes[key].shape[len(case.shape) :] for case in cases}


def _sample(cases: list[Scan]) -> list[Scan]:
    """As many cases as can be counted in a few seconds, and at least one."""
    order = np.random.default_rng(0).permutation(len(cases))
    costs = np.cumsum([float(math.prod(cases[place].shape) + _CASE_COST) for place in order])
    return [cases[place] for place in order[: max(1, int((costs <= _COUNTED_VOXELS).sum()))]]


def _balance(scans: Scans, label: str, cases: list[Scan], notes: list[str]) -> ClassBalance | None:
    """Count the voxels of each class. What stands in the way goes into `notes`."""
    voxels: Counter[int] = Counter()
    present: Counter[int | str] = Counter()
    damaged = 0
    results = on_all_cores(lambda case: scans.count_labels(case.volumes[label]), cases)
    for counts in tracked("Counting classes", results, len(cases)):
        if counts is None:
            notes.append(f"{label} has too many values to be labels, so they are not counted.")
            return None
        if isinstance(counts, FeedlineError):
            damaged += 1
        else:
            voxels.update(counts)
            present.update(value for value in counts if counts[value])
    if damaged:
        notes.append(
            f"the labels of {counted(damaged, 'case')} are damaged: run `feedline verify`."
        )
    names = scans.class_names if label == scans.label else {}
    if (channels := max(map(math.prod, _channels(cases, label)))) > 1:
        notes.append(
            f"the {channels} channels of {label} are counted together. If each is one class, the "
            "counts are of values, and not of classes."
        )
        names = {}
    order = sorted(+voxels, key=lambda value: (-voxels[value], value))
    classes: list[tuple[int | str, str | None, int]] = [(n, names.get(n), voxels[n]) for n in order]
    return ClassBalance(label, len(cases) - damaged, classes, present)
