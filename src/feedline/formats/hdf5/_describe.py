"""What an HDF5 file holds, how it is chunked, and how best to read it."""

from __future__ import annotations

import os
from collections import Counter
from typing import NamedTuple

import h5py

from feedline._progress import Progress
from feedline.dataset._source import Access
from feedline.formats.hdf5._absent import broken_links, is_hollow, missing_sources, unwritten
from feedline.formats.hdf5._advice import access_advice
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.hdf5._file import File
from feedline.formats.hdf5._layout import Layout, filter_problem, layout_of
from feedline.formats.hdf5._remote_file import BlockFile
from feedline.formats.hdf5._table import default_columns
from feedline.storage._background import BackgroundTasks
from feedline.storage._copies import Blocks
from feedline.storage._objects import RemoteFile

_FEWEST_EXAMPLES = 3  # two numbered datasets are as likely to be columns
_NEAR = 0.1  # lengths this close were more likely meant to be equal than to be different things


class DatasetInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    #: Of a compound dataset; each can be read as `name/field`.
    fields: tuple[str, ...]
    chunks: tuple[int, ...] | None
    filters: tuple[str, ...]
    #: A sentence or two, or "" if it reads well as it is.
    advice: str
    #: A sentence on parts that were never written, or "".
    unwritten: str


class FileInfo(NamedTuple):
    datasets: list[DatasetInfo]
    #: The argument of `read_hdf5_group`, if the file seems to hold one dataset an example.
    group: str | None
    #: The argument of `read_hdf5`: the largest datasets that share a length, or nearly do.
    columns: list[str]
    #: A sentence for each link or virtual dataset whose data is missing.
    faults: list[str]
    #: Large datasets that are nearly all fill values, which could take for ever to read.
    hollow: list[str]


def describe(path: str | os.PathLike[str] | RemoteFile) -> FileInfo:
    """Looks at the structure only, so it works without the filters that the data needs."""
    file = (
        BlockFile(Blocks(path, BackgroundTasks(1)))
        if isinstance(path, RemoteFile)
        else File(os.fspath(path))
    )
    with file.opened() as handle:
        names, layouts, datasets, faults = default_columns(handle), [], [], broken_links(handle)
        growing, hollow = True, []
        with Progress("Looking at datasets", len(names)) as progress:
            for name in names:
                layouts.append(layout_of(dataset := handle[name], name, handle))
                datasets.append(_info(layouts[-1], dataset, file.path))
                faults += filter(None, [missing_sources(dataset, name)])
                hollow += [name] * is_hollow(dataset)
                growing &= dataset.maxshape[0] is None
                progress.advance()
    weights: Counter[int] = Counter()
    for layout in layouts:
        weights[layout.rows] += layout.rows * layout.row_bytes
    rows = max(weights, key=weights.__getitem__, default=0)
    # So labels that are a few short are an error, and are not left out.
    columns = [each.name for each in layouts if abs(each.rows - rows) <= _NEAR * rows]
    # Datasets that grew in step, as those of write_hdf5 do, are columns whatever their names.
    group = None if growing and len(weights) == 1 else _group_of_examples(layouts)
    return FileInfo(datasets, group, columns, faults, hollow)


def _info(layout: Layout, dataset: h5py.Dataset, path: str) -> DatasetInfo:
    advice = access_advice([layout], layout.rows, DEFAULT_CACHE_BYTES, Access(shuffled=True))
    if problem := filter_problem(layout, path):
        advice = f"{problem.cause} {problem.remedy}"
    elif not advice and layout.filters and not layout.direct:
        advice = "h5py decodes it, on one core. write_hdf5 makes a file that all cores can read."
    inner = h5py.check_vlen_dtype(layout.dtype)
    dtype = layout.kind or (f"variable-length {inner}" if inner is not None else str(layout.native))
    return DatasetInfo(
        layout.name,
        layout.shape,
        dtype,
        layout.native.names or (),
        layout.chunks,
        tuple(label for _, label in layout.filters),
        advice,
        unwritten(dataset),
    )


def _group_of_examples(layouts: list[Layout]) -> str | None:
    """A group whose datasets are alike in type and rank, and either numbered or many."""
    groups: dict[str, list[Layout]] = {}
    for layout in layouts:
        groups.setdefault(layout.name.rpartition("/")[0], []).append(layout)
    name, members = max(groups.items(), key=lambda item: len(item[1]), default=("", []))
    alike = len({(member.native, len(member.shape)) for member in members}) == 1
    numbered = all(any(map(str.isdigit, m.name.rpartition("/")[2])) for m in members)
    enough = len(members) >= (_FEWEST_EXAMPLES if numbered else 20)
    return f"/{name}" if alike and enough else None
