"""From a path and a few options to a dataset, and to the line of Python that gives the same."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from feedline._errors import FeatureError, FeedlineError, Location, StorageError, printable
from feedline._wording import first_few, or_skip
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._source import BuiltinSource
from feedline.formats.coco._reader import CocoSource
from feedline.formats.hdf5._describe import FileInfo, describe
from feedline.formats.hdf5._group import read_hdf5_group
from feedline.formats.hdf5._table import read_hdf5
from feedline.formats.images._reader import read_images
from feedline.formats.tfrecord._open import open_examples, open_records
from feedline.storage._listing import as_paths
from feedline.storage._objects import File
from feedline.storage._remote import Options, is_url, redact
from feedline.tools._locate import Located, as_glob, locate

_FORMAT_OF_OPTION = {
    "column": "hdf5",
    "group": "hdf5",
    "images": "coco",
    "masks": "coco",
    "captions": "coco",
}
_FORMAT_NAMES = {"hdf5": "HDF5 files", "coco": "a COCO file"}
_NUMBERED_GROUPS = (
    "an example here is one row across all groups. "
    "If each group is an example, read them with h5py and fl.from_generator."
)


class Reading(NamedTuple):
    """How to read a path. The names are those of the command line's options."""

    #: Each is `DATASET` or `NAME=DATASET`.
    column: Sequence[str] | None = None
    group: str | None = None
    images: str | None = None
    masks: bool = False
    captions: str | None = None
    index_file: str | None = None
    storage_options: Options | None = None


@dataclass
class Data:
    located: Located
    dataset: Dataset
    #: A call that gives `dataset`.
    python: str
    #: Of shards and COCO, which know more than a dataset tells.
    source: BuiltinSource | None = None
    #: What the user should know of the choices made for them.
    notes: list[str] = field(default_factory=list)


def open_data(path: str, reading: Reading, *, skip: bool, payloads: bool = False) -> Data:
    """With `skip`, damage and missing shards are passed over.

    Shards give `{"record": bytes}` with `payloads`, or if they do not hold Examples.
    """
    located = locate(path, reading.storage_options)
    return open_located(located, reading, skip=skip, payloads=payloads)


def open_located(located: Located, reading: Reading, *, skip: bool, payloads: bool = False) -> Data:
    check_reading(located, reading)
    gap = ""
    if located.missing:
        names = first_few(list(map(os.path.basename, located.missing)), 3)
        gap = f"missing shards ({len(located.missing):,}): {names}"
        gap += "" if len(located.missing) > 3 else "."
    if gap and not skip and as_glob(located.path):
        remedy = or_skip("Restore them", "read the shards at hand")
        raise StorageError(gap, remedy, Location(located.path))
    on_error = "skip" if skip else "raise"
    if located.format == "tfrecord":
        data = _open_shards(located, reading, skip, payloads)
    elif located.format == "hdf5":
        data = _open_hdf5(located, reading, on_error)
    elif located.format == "images":
        dataset = read_images(located.path, on_error=on_error)
        data = Data(located, dataset, _call("read_images", located))
    else:
        source = CocoSource(located.names[0], reading.images, reading.masks, reading.captions, skip)
        options = {"images": reading.images, "masks": reading.masks, "captions": reading.captions}
        data = Data(located, from_source(source), _call("read_coco", located, **options), source)
        data.notes += ["keypoints are not kept."] * source.has_keypoints
    data.notes += [gap] * bool(gap)
    return data


def check_reading(located: Located, reading: Reading) -> None:
    for option, wanted in _FORMAT_OF_OPTION.items():
        if getattr(reading, option) and located.format != wanted:
            raise ValueError(f"--{option} is only for {_FORMAT_NAMES[wanted]}")
    if reading.index_file and located.format != "tfrecord":
        raise ValueError("--index is only for shards")
    if reading.column and reading.group:
        raise ValueError("give --column for rows of datasets, or --group for one dataset each")


def _open_shards(located: Located, reading: Reading, skip: bool, payloads: bool) -> Data:
    source: BuiltinSource | None = None
    notes, paths = [], as_paths(located.files)
    index, options = reading.index_file, reading.storage_options
    if not payloads:
        try:
            source = open_examples(paths, skips_errors=skip, index=index, options=options)
        except FeatureError as error:
            notes.append(error.cause)
    reader = "read_tfrecord" if source is not None else "read_records"
    source = open_records(paths, skip, index, options) if source is None else source
    on_error = "skip" if source.lost() else None
    python = _call(reader, located, options, on_error=on_error, index=index and redact(index))
    return Data(located, from_source(source), python, source, notes)


def _open_hdf5(located: Located, reading: Reading, on_error: str) -> Data:
    group, left_out, notes = reading.group, [], []
    columns: dict[str, str] | list[str] | None = _columns(reading.column or ())
    if not group and not columns:
        info = _first_description(located.files, on_error)
        # Rows of varying length are examples, however their datasets are named.
        of_rows = any(each.dtype.startswith("variable-length") for each in info.datasets)
        group, columns = None if of_rows else info.group, info.columns
        left_out = [
            each.name
            for each in info.datasets
            if (f"/{each.name.rpartition('/')[0]}" != group if group else each.name not in columns)
        ]
        columns = columns if left_out else None
        # The reader warns of broken links only where it chooses the columns.
        notes = info.faults if group or columns else []
        if not group and _has_numbered_groups(info):
            notes = [*notes, _NUMBERED_GROUPS]
    if group:
        dataset = read_hdf5_group(as_paths(located.files), group, on_error=on_error)
        python = _call("read_hdf5_group", located, reading.storage_options, group=group.strip("/"))
    else:
        dataset = read_hdf5(as_paths(located.files), columns, on_error=on_error)
        python = _call("read_hdf5", located, reading.storage_options, columns=columns)
    data = Data(located, dataset, python, notes=list(notes))
    if group and not reading.group:
        data.notes.append("each dataset is read as one example. For rows, name them with --column.")
    if left_out:
        names = first_few(left_out, 8)
        why = f"outside the group {printable(group)}" if group else "of another length"
        data.notes.append(f"left out the datasets {why}: {names}. Choose with --column or --group.")
    return data


def _has_numbered_groups(info: FileInfo) -> bool:
    """Whether the file looks like `case1/image`, `case1/mask`, `case2/image` and so on."""
    groups = {each.name.rpartition("/")[0] for each in info.datasets}
    return len(groups) > 2 and all(any(map(str.isdigit, group)) for group in groups)


def _first_description(files: list[File], on_error: str) -> FileInfo:
    for file in files[:-1] if on_error == "skip" else ():
        try:
            return describe(file)
        except FeedlineError:
            continue  # the reader lists it
    return describe(files[-1 if on_error == "skip" else 0])


def _columns(arguments: Sequence[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in arguments]
    columns = {name.strip("/"): dataset or name for name, _, dataset in parts}
    if len(columns) < len(parts):
        raise ValueError("two --column options give the same name")
    return columns


def _call(reader: str, located: Located, storage: Options | None = None, /, **options: Any) -> str:
    path = located.path
    if located.missing:  # which only a pattern can read
        path = as_glob(path) or path
    given = [f"{name}={literal(value)}" for name, value in options.items() if value]
    if storage and is_url(path):  # whose values may be secrets
        given.append(f"storage_options={{{', '.join(f'{literal(key)}: ...' for key in storage)}}}")
    return f"fl.{reader}({', '.join([literal(path), *given])})"


def literal(value: Any) -> str:
    return "True" if value is True else printable(json.dumps(value, ensure_ascii=False))
