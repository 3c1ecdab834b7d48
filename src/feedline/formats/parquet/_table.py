"""Many Parquet files as one table: its columns, and where its row groups lie."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._arguments import nearest
from feedline._errors import (
    CorruptRecordError,
    FeatureError,
    FeedlineError,
    Location,
    StorageError,
    first_few,
    naming,
    printable,
)
from feedline._machine import memory_shortage
from feedline.dataset._ragged import Indices
from feedline.formats.parquet._file import current, footer_of, read_pieces, row_groups, stored_bytes
from feedline.formats.parquet._partitions import Partition, partitions_of
from feedline.formats.parquet._rows import Rows
from feedline.formats.parquet._schema import Leaf, ValueType
from feedline.storage._background import for_each
from feedline.storage._file import File

_INDEX_BYTES = 12  # for each value
_LEAVE_OUT = naming("Leave it out of {}, or read the files apart.", "columns=", "--column")


class _Surveyed(NamedTuple):
    """What a file's footer says. Only `digest` and `rows` are of columns that are not chosen."""

    file: File
    digest: str
    rows: list[int]
    #: The chosen columns by their keys here, each with its name in the file.
    leaves: dict[str, tuple[str, Leaf]]
    sizes: dict[str, list[int]]
    partitions: dict[str, str]
    names: tuple[str, ...]


def checked_columns(columns: Any) -> dict[str, str] | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes) or not isinstance(columns, Iterable):
        raise TypeError(f'columns must be a list or a dict, as in ["image"], not {columns!r}')
    chosen = dict(columns) if isinstance(columns, Mapping) else {name: name for name in columns}
    if not all(isinstance(text, str) for pair in chosen.items() for text in pair):
        raise TypeError(f"columns takes names, not {columns!r:.80}")
    if not chosen:
        raise ValueError("columns is empty: leave it out to read every column")
    return chosen


class Table:
    """Row groups are numbered through all the files, and empty ones are left out."""

    def __init__(self, files: Sequence[File], columns: dict[str, str] | None, skip: bool) -> None:
        found = for_each(lambda file, _: _survey(file, columns, skip), files, "Reading footers")
        self.lost = [each for each in found if isinstance(each, FeedlineError)]
        if not (sound := [each for each in found if isinstance(each, _Surveyed)]):
            raise self.lost[0]._offer(())
        # Spark writes files without rows, whose schema may be another.
        sound = [each for each in sound if any(each.rows)] or sound[:1]
        self.files, self.digests = [one.file for one in sound], [one.digest for one in sound]
        self._host = os.uname().nodename
        self.fetches = any(file.needs_copy for file in self.files)
        _expand_empty_structs(sound)
        self.keys = tuple(_keys(sound, columns))
        #: For each key that the files store: its name in each file, and its type in all.
        self._names: dict[str, list[str]] = {}
        self.types: dict[str, ValueType] = {}
        self.class_names: dict[str, tuple[str, ...]] = {}
        self.partitions: dict[str, Partition] = {}
        for key in self.keys:
            self._add_column(key, sound)
        _check_memory(sound, len(self.types))
        rows = np.array([count for each in sound for count in each.rows], np.int64)
        kept = rows > 0
        self.bounds: Indices = np.append(0, np.cumsum(rows[kept]))
        counts = [len(each.rows) for each in sound]
        #: For each row group: its file, its number there, and about how large each column is.
        self.file_of = np.repeat(np.arange(len(sound)), counts)[kept]
        self._numbers = np.concatenate(list(map(np.arange, counts)))[kept]
        self.sizes = {
            key: np.array([n for each in sound for n in each.sizes[key]], np.float64)[kept]
            for key in self.types
        }

    def groups_of(self, indices: Any) -> Any:
        return np.searchsorted(self.bounds, indices, "right") - 1

    def locate(self, index: int) -> Location:
        file = self.file_of[self.groups_of(index)]
        first = self.bounds[np.searchsorted(self.file_of, file)]
        return Location(self.files[file].name, int(index - first), noun="row")

    def file(self, number: int) -> File:
        """A file, once it is known not to have changed."""
        is_here = os.uname().nodename == self._host
        file = self.files[number] = current(self.files[number], self.digests[number], is_here)
        return file

    def pieces(self, key: str, group: int) -> Iterator[Rows]:
        file = self.file_of[group]
        number, name = int(self._numbers[group]), self._names[key][file]
        return read_pieces(self.file(file), number, name, self.types[key])

    def identity(self, key: str, group: int) -> tuple[object, ...]:
        """What names the decoded values of a row group's column in the cache."""
        file = self.file_of[group]
        number, name = int(self._numbers[group]), self._names[key][file]
        return *self.file(file).cache_key(), number, name, *self.types[key]

    def _add_column(self, key: str, files: list[_Surveyed]) -> None:
        if all(key in each.partitions and key not in each.leaves for each in files):
            self.partitions[key] = Partition([each.partitions[key] for each in files])
            return
        first = next(each for each in files if key in each.leaves or key in each.partitions)
        type, names = ValueType("null"), ()
        for each in files:
            if key not in each.leaves:
                other = next((one for one in files if key in one.leaves), first)
                raise _clash(f"it has no column {key!r}, and {{}} has.", each, other)
            _, leaf = each.leaves[key]
            if (both := type.joined(leaf.type)) is None:
                raise _clash(f"{key!r} is {leaf.type} here, and {type} in {{}}.", each, first)
            is_tensor = leaf.is_tensor or first.leaves.get(key, ("", leaf))[1].is_tensor
            if is_tensor and type.kind != "null" and both.axes != type.axes:
                cause = f"{key!r} has the shape {leaf.type.axes} here, and {type.axes} in {{}}."
                raise _clash(cause, each, first)
            if names and leaf.class_names and leaf.class_names != names:
                raise _clash(f"{key!r} has other classes here than in {{}}.", each, first)
            first = each if both != type or (leaf.class_names and not names) else first
            type, names = both, names or leaf.class_names  # type: ignore[assignment]
        self.types[key], self._names[key] = type, [each.leaves[key][0] for each in files]
        if names:
            self.class_names[key] = names


def _survey(file: File, columns: dict[str, str] | None, skip: bool) -> _Surveyed | FeedlineError:
    try:
        return _surveyed(file, columns)
    except CorruptRecordError as error:
        if not skip:
            raise
        return error


def _surveyed(file: File, columns: dict[str, str] | None) -> _Surveyed:
    _, stored, digest = footer_of(file)
    folders = {k: v for k, v in partitions_of(file.name).items() if k not in stored}
    leaves = {name: (name, leaf) for name, leaf in stored.items() if leaf.is_usual}
    names, partitions = (*leaves, *folders), folders
    if columns is not None:
        leaves = {k: pair for key, name in columns.items() for k, pair in _under(key, name, stored)}
        partitions = {key: folders[name] for key, name in columns.items() if name in folders}
    groups = row_groups(file, (leaf for _, leaf in leaves.values()))
    sizes = {
        key: [stored_bytes(group, leaf, leaf.type) for group in groups]
        for key, (_, leaf) in leaves.items()
    }
    rows = [group.num_rows for group in groups]
    return _Surveyed(file, digest, rows, leaves, sizes, partitions, names)


def _under(key: str, name: str, stored: dict[str, Leaf]) -> Iterator[tuple[str, tuple[str, Leaf]]]:
    """The column that a name stands for, or all those of a struct. Dots may stand for slashes."""
    for path in dict.fromkeys((name, name.replace(".", "/"))):
        if path in stored:
            yield key, (path, stored[path])
            return
        for inner, leaf in stored.items():
            if inner.startswith(f"{path}/") and leaf.is_usual:
                yield key + inner.removeprefix(path), (inner, leaf)
            elif path.startswith(f"{inner}/") and leaf.type.kind == "null":
                yield key, (inner, leaf)


def _expand_empty_structs(files: list[_Surveyed]) -> None:
    """A file in which a column is always empty does not know the fields of its structs."""
    keys = list(dict.fromkeys(key for each in files for key in each.leaves))
    for each in files:
        for key in [key for key, (_, leaf) in each.leaves.items() if leaf.type.kind == "null"]:
            if inner := [one for one in keys if one.startswith(f"{key}/")]:
                each.leaves.update(dict.fromkeys(inner, each.leaves.pop(key)))
                each.sizes.update(dict.fromkeys(inner, each.sizes.pop(key)))


def _keys(files: list[_Surveyed], columns: dict[str, str] | None) -> list[str]:
    found = list(dict.fromkeys(key for each in files for key in (*each.leaves, *each.partitions)))
    keys = [] if columns else found
    for key, name in (columns or {}).items():
        inner = (one for one in found if one.startswith(f"{key}/") and one not in (columns or ()))
        own = [key] if key in found else list(inner)
        if not own:
            remedy = f"Its columns are {first_few(files[0].names, 40)}."
            if close := nearest(name, files[0].names):
                remedy += f" Did you mean {close!r}?"
            raise FeatureError(f"it has no column {name!r}.", remedy, Location(files[0].file.name))
        keys += own
    return list(dict.fromkeys(keys))


def _clash(cause: str, here: _Surveyed, other: _Surveyed) -> FeatureError:
    before, _, after = cause.rpartition("{}")
    cause = printable(before + other.file.name + after)
    return FeatureError(cause, _LEAVE_OUT, Location(here.file.name))


def _check_memory(files: list[_Surveyed], columns: int) -> None:
    rows = 0
    for each in files:
        rows += sum(count for count in each.rows if count > 0)
        if shortage := memory_shortage(rows * _INDEX_BYTES * max(columns, 1)):
            cause = f"the index of {rows:,} rows {shortage}."
            raise StorageError(cause, "Read fewer files or columns.", Location(each.file.name))
