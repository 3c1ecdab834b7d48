"""A folder of TensorFlow Datasets for the commands. Its shards are also plain TFRecord."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from feedline._arguments import OnError
from feedline._errors import FeatureError, Location, StorageError, first_few, printable
from feedline.formats._format import (
    ColumnInfo,
    DataFiles,
    Example,
    Format,
    OpenedDataset,
    VerifyReport,
)
from feedline.formats.tfds._folder import TfdsFolder, described_folder
from feedline.formats.tfds._splits import Split
from feedline.formats.tfrecord._detect import holds_examples
from feedline.formats.tfrecord._format import TFRecordFormat
from feedline.storage._file import File
from feedline.storage._remote import redact

if TYPE_CHECKING:
    from feedline.formats.tfds._reader import SplitReader


class TfdsFormat(Format):
    name, title = "tfds", "TensorFlow Datasets"
    options, noun = ("split", "index"), "TensorFlow Datasets"
    reads_whole_examples = True

    def matches(self, file: File) -> bool:
        return holds_examples(file) and described_folder([file]) is not None

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        try:
            folder, reader = _open_folder(found, on_error)
            split = found.options.split or _split_at_hand(folder, found.files)
        except (FeatureError, StorageError) as error:
            if found.options.split:
                raise
            opened = TFRecordFormat().open(found, on_error)
            opened.notes.append(f"read_tfds cannot read this: {error.cause}")
            return opened
        dataset, index = reader.dataset(reader.runs(split)), found.options.index
        python = found._replace(pattern=_named_folder(found, folder)).python(
            "read_tfds",
            split=split,
            on_error="skip" if dataset._node.origin.lost() else None,
            index=index and redact(index),
        )
        notes = [_list_splits(folder, split)]
        opened = OpenedDataset(dataset, python, notes, correct=partial(_by_features, folder))
        if clips := [f.key for f in folder.fields if f.encoding == "png" and f.lengths]:
            opened.images = partial(dataset.map, partial(_with_first_frames, clips))
        return opened

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        """Check what the split has in this one shard."""
        folder, reader = _open_folder(found, "skip")
        name = posixpath.basename(found.files[0].name)
        for run in reader.runs(found.options.split or "all"):
            if name not in run.split.shards:
                if not any(folder.has(shard) for shard in run.split.shards):
                    folder.shards(run.split, run.numbers)  # This raises, and names what is missing.
            elif (number := run.split.shards.index(name)) in run.numbers:
                report.examples += read_all(OpenedDataset(reader.dataset([run.within(number)])))


def _open_folder(found: DataFiles, on_error: OnError) -> tuple[TfdsFolder, SplitReader]:
    from feedline.formats.tfds._reader import SplitReader

    folders = list(dict.fromkeys(posixpath.dirname(file.name) for file in found.files))
    if len(folders) > 1:
        cause = f"the shards lie in several folders: {first_few(folders, 2)}."
        raise StorageError(cause, "Name one of them.", Location(found.path))
    folder = TfdsFolder.beside(found.files)
    skip, index = on_error == "skip", found.options.index
    return folder, SplitReader(folder, skip, index, found.storage_options)


def _split_at_hand(folder: TfdsFolder, files: list[File]) -> str:
    """Spell what these files hold of one split, which is "train" if that is among them."""
    names = {posixpath.basename(file.name) for file in files}
    splits = [split for split in folder.splits.values() if not names.isdisjoint(split.shards)]
    if not splits:
        raise StorageError("dataset_info.json lists none of these shards.")
    split = min(splits, key=lambda each: each.name != "train")
    if names.issuperset(split.shards):
        return split.name
    if split.lengths is None:  # A slice needs the count of every shard.
        folder.shards(split, range(len(split.shards)))
    groups = groupby(range(len(split.shards)), lambda number: split.shards[number] in names)
    runs = [list(numbers) for present, numbers in groups if present]
    return "+".join(f"{split.name}[{run[0]}shard:{run[-1] + 1}shard]" for run in runs)


def _named_folder(found: DataFiles, folder: TfdsFolder) -> str:
    """The folder as the user spelled it, if the path has it."""
    for path in (found.path, posixpath.dirname(found.path) or os.curdir):
        if os.path.abspath(os.path.expanduser(path)) == folder.path:
            return path
    return folder.path


def _list_splits(folder: TfdsFolder, chosen: str) -> str:
    def described(split: Split) -> str:
        facts = [f"{sum(split.lengths):,}"] if split.lengths else []
        facts += [] if split.shards and folder.has(split.shards[0]) else ["missing"]
        return f"{split.name} ({', '.join(facts)})" if facts else split.name

    listed = first_few(list(map(described, list(folder.splits.values())[:61])), 60)
    return f"the splits are {listed}. This is {printable(chosen)}; --split chooses another."


def _with_first_frames(keys: list[str], example: Example) -> Example:
    """Put the first frame in place of each sequence of float images that has one."""
    shown = dict(example)
    for key in keys:
        while getattr(shown[key], "ndim", None) != 3 and len(shown[key]):
            shown[key] = shown[key][0]
    return shown


def _by_features(folder: TfdsFolder, column: ColumnInfo) -> ColumnInfo:
    """An axis may vary even if it is the same in all of a sample."""
    field = next(field for field in folder.fields if field.key == column.key)
    shape = [None if size == -1 else size for size in (*field.lengths, *field.shape)]
    dtype = {"text": "str", "string": "bytes"}.get(field.dtype, field.dtype)
    return column._replace(dtype=dtype, shape=shape)
