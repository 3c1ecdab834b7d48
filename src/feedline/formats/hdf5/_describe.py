"""What an HDF5 file holds, how it is chunked, and how best to read it."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import h5py

from feedline._errors import FeedlineError, first_few, printable
from feedline._progress import tracked
from feedline.dataset._source import AccessPattern
from feedline.formats._format import StoredArray
from feedline.formats.hdf5._absent import (
    broken_links,
    is_mostly_unwritten,
    unwritten,
)
from feedline.formats.hdf5._advice import access_advice
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._dependencies import Dependencies
from feedline.formats.hdf5._file import DamagedFile, Hdf5File
from feedline.formats.hdf5._layout import DatasetLayout, filter_problem, layout_of
from feedline.formats.hdf5._table import default_columns
from feedline.storage._file import File

_FEWEST_EXAMPLES = 3  # two numbered datasets are as likely to be columns
_NEAR = 0.1  # lengths this close were more likely meant to be equal than to be different things
_NUMBERED_GROUPS = (
    "an example here is one row across all groups. "
    "If each group is an example, read them with h5py and fl.from_generator."
)


class Hdf5Summary(NamedTuple):
    datasets: list[StoredArray]
    #: The argument of `read_hdf5_group`, if the file seems to hold one dataset an example.
    group: str | None
    #: The argument of `read_hdf5`: the largest datasets that share a length, or nearly do.
    columns: list[str]
    #: A sentence for each link or virtual dataset whose data is missing.
    problems: list[str]
    #: Large datasets that are nearly all fill values, which could take for ever to read.
    mostly_unwritten: list[str]


def describe(file: File) -> Hdf5Summary:
    """Looks at the structure only, so it works without the filters that the data needs."""
    with (opened := Hdf5File(file)).opened() as handle:
        names, layouts, datasets, problems = default_columns(handle), [], [], broken_links(handle)
        growing, mostly_unwritten = True, []
        for name in tracked("Looking at datasets", names):
            layouts.append(layout_of(dataset := handle[name], name, handle))
            needs = Dependencies(opened, handle, dataset, name)
            missing = filter_problem(name, needs.filters, file.name)
            datasets.append(_info(layouts[-1], dataset, missing))
            problems += needs.faults
            mostly_unwritten += [name] * is_mostly_unwritten(dataset)
            growing &= dataset.maxshape[0] is None
    weights: Counter[int] = Counter()
    for layout in layouts:
        weights[layout.rows] += layout.rows * layout.row_bytes
    rows = max(weights, key=weights.__getitem__, default=0)
    # So labels that are a few short are an error, and are not left out.
    columns = [each.name for each in layouts if abs(each.rows - rows) <= _NEAR * rows]
    # Datasets that grew in step, as those of write_hdf5 do, are columns whatever their names.
    group = None if growing and len(weights) == 1 else _group_of_examples(layouts)
    return Hdf5Summary(datasets, group, columns, problems, mostly_unwritten)


def choose_examples(
    files: list[File], on_error: str
) -> tuple[str | None, list[str] | None, list[str]]:
    """Choose a group for `read_hdf5_group`, or else columns for `read_hdf5`, and give notes."""
    info = _first_description(files, on_error)
    # Rows of varying length are examples, however their datasets are named.
    of_rows = any(each.dtype.startswith("variable-length") for each in info.datasets)
    group = None if of_rows else info.group
    left_out = [
        each.name
        for each in info.datasets
        if (f"/{each.name.rpartition('/')[0]}" != group if group else each.name not in info.columns)
    ]
    columns = info.columns if left_out else None
    # The reader warns of broken links only where it chooses the columns.
    notes = list(info.problems) if group or columns else []
    if group:
        notes.append("each dataset is read as one example. For rows, name them with --column.")
    elif _has_numbered_groups(info):
        notes.append(_NUMBERED_GROUPS)
    if left_out:
        names = first_few(left_out, 8)
        why = f"outside the group {printable(group)}" if group else "of another length"
        notes.append(f"left out the datasets {why}: {names}. Choose with --column or --group.")
    return group, columns, notes


def _has_numbered_groups(info: Hdf5Summary) -> bool:
    """Whether the file looks like `case1/image`, `case1/mask`, `case2/image` and so on."""
    groups = {each.name.rpartition("/")[0] for each in info.datasets}
    return len(groups) > 2 and all(any(map(str.isdigit, group)) for group in groups)


def _first_description(files: list[File], on_error: str) -> Hdf5Summary:
    for file in files[:-1] if on_error == "skip" else ():
        try:
            return describe(file)
        except DamagedFile:
            continue  # the reader lists it
    return describe(files[-1 if on_error == "skip" else 0])


def _info(
    layout: DatasetLayout, dataset: h5py.Dataset, missing_filter: FeedlineError | None
) -> StoredArray:
    advice = access_advice([layout], layout.rows, DEFAULT_CACHE_BYTES, AccessPattern(shuffled=True))
    if missing_filter:
        advice = f"{missing_filter.cause} {missing_filter.remedy}"
    elif not advice and layout.filters and not layout.direct:
        advice = "h5py decodes it, on one core. write_hdf5 makes a file that all cores can read."
    inner = h5py.check_vlen_dtype(layout.dtype)
    dtype = layout.kind or (f"variable-length {inner}" if inner is not None else str(layout.native))
    return StoredArray(
        layout.name,
        layout.shape,
        dtype,
        layout.native.names or (),
        layout.chunks,
        tuple(label for _, label in layout.filters),
        advice,
        unwritten(dataset),
    )


def _group_of_examples(layouts: list[DatasetLayout]) -> str | None:
    """A group whose datasets are alike in type and rank, and either numbered or many."""
    groups: dict[str, list[DatasetLayout]] = {}
    for layout in layouts:
        groups.setdefault(layout.name.rpartition("/")[0], []).append(layout)
    name, members = max(groups.items(), key=lambda item: len(item[1]), default=("", []))
    alike = len({(member.native, len(member.shape)) for member in members}) == 1
    numbered = all(any(map(str.isdigit, m.name.rpartition("/")[2])) for m in members)
    enough = len(members) >= (_FEWEST_EXAMPLES if numbered else 20)
    return f"/{name}" if alike and enough else None
