"""From `--column` options to the columns of `read_volumes`."""

from __future__ import annotations

import glob
import os
from contextlib import suppress

from feedline._errors import StorageError
from feedline.formats._format import DataFiles
from feedline.formats._label_words import is_label, label_rank
from feedline.formats.volumes._command_layout import Layout, Paths, path_in, with_cases
from feedline.formats.volumes._detect import may_name_files, split_dataset
from feedline.formats.volumes._finding import checked_columns, find_entries
from feedline.formats.volumes._layout_groups import has_channel_numbers
from feedline.formats.volumes._names import is_volume_name
from feedline.storage._disk_search import local_path
from feedline.storage._listing import find_files, folder_at
from feedline.storage._remote import is_url


def names_files(given: DataFiles) -> bool:
    """Whether some option names files. `x/depth.npy` may also be a dataset in an HDF5 file."""
    options = filter(may_name_files, given.options.column or ())
    values = [split_dataset(option.partition("=")[2]) for option in options]
    if any(dataset for _, dataset in values):
        return True
    for pattern, _ in values if folder_at(given.folder, given.storage_options) else ():
        with suppress(StorageError):
            placed = _placed(given.folder, pattern)
            find_files(placed, given.storage_options, belongs=lambda f: is_volume_name(f.name))
            return True
    return False


def by_columns(given: DataFiles) -> DataFiles:
    """A name that is given twice is a column with a channel for each pattern, or each dataset."""
    is_folder = bool(folder_at(given.folder, given.storage_options))
    channels: dict[str, list[tuple[str, str]]] = {}
    for option in given.options.column or ():
        key, _, value = option.partition("=")
        pattern, dataset = split_dataset(value)
        if not is_folder and not (dataset and _is_same_file(pattern, given.folder)):
            raise ValueError(
                "with --column NAME=PATTERN, PATH is the folder that holds the files, or the one "
                f"HDF5 file that all columns name, not {given.path}"
            )
        if not key or not pattern:
            raise ValueError(f"for volumes, --column takes NAME=PATTERN, not {option!r}")
        placed = _placed(given.folder, pattern) if is_folder else given.folder
        channels.setdefault(key, []).append((placed, dataset))
    columns = {key: _paths(key, each) for key, each in channels.items()}
    label = min(filter(is_label, columns), key=label_rank, default=None)
    stack = [key for key, column in columns.items() if len(column.patterns) > 1]
    layout = Layout(columns, stack, label, given.folder if is_folder else "")
    # Where there are several columns, the reader finds numbered channels as it pairs them.
    if len(columns) == 1 and not stack and _has_numbered_files(given, layout):
        layout = layout._replace(stack=list(columns), is_numbered=True)
    return with_cases(given, layout, [])


def _paths(key: str, channels: list[tuple[str, str]]) -> Paths:
    patterns, datasets = map(list, zip(*channels, strict=True))
    if len(set(datasets)) == 1:
        return Paths(patterns, datasets[:1] if datasets[0] else ())
    if len(set(patterns)) > 1 or not all(datasets):
        raise ValueError(f"the --column options for {key!r} differ in both files and datasets")
    return Paths(patterns[:1], datasets)


def _has_numbered_files(given: DataFiles, layout: Layout) -> bool:
    (column,) = checked_columns(layout.arguments()).values()
    if column.datasets[0]:
        return False
    entries = find_entries(column, given.storage_options, False)
    return has_channel_numbers(entry.name for entry in entries)


def _is_same_file(pattern: str, path: str) -> bool:
    if pattern in (path, os.path.basename(path.partition("?")[0])):
        return True
    return len({os.path.abspath(os.path.expanduser(each)) for each in (pattern, path)}) == 1


def _placed(folder: str, pattern: str) -> str:
    """A pattern lies within the folder, unless it is whole or fits only the working folder."""
    if is_url(pattern) or os.path.isabs(os.path.expanduser(pattern)):
        return pattern
    inside = path_in(folder, pattern)
    if is_url(inside) or next(glob.iglob(local_path(inside), recursive=True), None):
        return inside
    return pattern if next(glob.iglob(pattern, recursive=True), None) else inside
