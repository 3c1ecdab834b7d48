"""`read_tfds`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

from feedline._arguments import OnError, skips_errors
from feedline._errors import Location, StorageError
from feedline.dataset._dataset import Dataset, concat, from_source
from feedline.formats._reader_names import shown_as
from feedline.formats.sharded._counts import count_records
from feedline.formats.sharded._index import ShardSummary
from feedline.formats.sharded._index_file import read_index
from feedline.formats.tfds._folder import FEATURES, TfdsFolder
from feedline.formats.tfds._schema import require_readable
from feedline.formats.tfds._source import TfdsSource
from feedline.formats.tfds._splits import Part, Split, parse_parts
from feedline.formats.tfds._versions import find_folder
from feedline.formats.tfrecord._index import TFRECORD
from feedline.storage._file import File
from feedline.storage._patterns import PathLike
from feedline.storage._remote import Options, checked_options


def read_tfds(
    folder: PathLike,
    split: Literal["train", "validation", "test", "all"] | str = "train",
    *,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read a dataset that TensorFlow Datasets has prepared, without TensorFlow.

    It downloads and prepares nothing. The shards must be TFRecord.

    Args:
        folder: The folder of one version, such as `mnist/3.0.1`. A folder above it gives the latest
            version, if it holds only one config. It may be a URL, which needs the extra `remote`.
        split: A split's name, a slice such as "train[:80%]" or "train[10:20]", a sum such as
            "train+test", or "all".
        on_error: With "raise", a damaged record is an error. With "skip", it is left out and listed
            in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. It saves reading every shard
            to count its examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` of dicts, typed and shaped as the folder's `features.json` says. Nested features
        have flat keys such as `steps/action`. Images stay encoded, unless they hold floats.

    Example:
        A tiny stand-in for a prepared folder has one shard and a `features.json`.

        >>> import json, pathlib
        >>> labels = ({"label": n} for n in range(10))
        >>> report = fl.write_tfrecord(labels, "digits/1.0.0/digits-train.tfrecord", suffix="")
        >>> kind = "tensorflow_datasets.core.features."
        >>> label = {"type": kind + "ClassLabel", "content": {"num_classes": 10}}
        >>> features = {"type": kind + "FeaturesDict", "content": {"label": label}}
        >>> size = pathlib.Path("digits/1.0.0/features.json").write_text(json.dumps(features))

        The last fifth of its training split is:

        >>> fl.read_tfds("digits", "train[80%:]").column("label").tolist()
        [8, 9]
    """
    skip, options = skips_errors(on_error), checked_options(storage_options)
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"folder must be a str or a Path, not {folder!r:.80}")
    reader = SplitReader(find_folder(os.fsdecode(folder), options), skip, index, options)
    return shown_as(reader.dataset(reader.runs(split)), "read_tfds", folder, split)


class Run(NamedTuple):
    """Shards in a row, from a place in the first to one in the last, or to its end for None."""

    split: Split
    numbers: range
    start: int = 0
    stop: int | None = None

    def within(self, number: int) -> Run:
        """The part of it that lies in one of its shards."""
        start = self.start if number == self.numbers[0] else 0
        stop = self.stop if number == self.numbers[-1] else None
        return Run(self.split, range(number, number + 1), start, stop)


class SplitReader:
    """Opens only the shards that a `split` text needs."""

    def __init__(
        self, folder: TfdsFolder, skip: bool, index: PathLike | None, options: Options | None
    ) -> None:
        self._folder, self._skip, self._index, self._options = folder, skip, index, options
        folder.require_tfrecord()
        require_readable(folder.fields, folder.path_of(FEATURES))
        if not folder.splits:
            raise StorageError("this dataset has no shards.", "", Location(folder.path))

    def runs(self, text: str) -> list[Run]:
        return [self._run(part) for part in parse_parts(text, self._folder.splits)]

    def dataset(self, runs: Sequence[Run]) -> Dataset:
        if all(not run.start and run.stop is None for run in runs):
            return from_source(self._source(runs))
        parts = []
        for run in runs:
            source = self._source([run])
            start, last = source.index_of(0, run.start), len(run.numbers) - 1
            stop = len(source) if run.stop is None else source.index_of(last, run.stop)
            parts.append(from_source(source).take(stop).skip(start))
        return concat(parts) if len(parts) > 1 else parts[0]

    def _run(self, part: Part) -> Run:
        split = self._folder.splits[part.split]
        if part.is_whole or not split.shards:
            return Run(split, range(len(split.shards)))
        lengths = split.lengths or self._counted(split)
        span, bounds = part.span(lengths), [0, *accumulate(lengths)]
        if not span:
            return Run(split, range(1), 0, 0)
        held = [n for n, (a, b) in enumerate(pairwise(bounds)) if a < span.stop and span.start < b]
        first, last = held[0], held[-1]
        stop = None if span.stop == bounds[last + 1] else span.stop - bounds[last]
        return Run(split, range(first, last + 1), span.start - bounds[first], stop)

    def _counted(self, split: Split) -> list[int]:
        files = self._folder.shards(split, range(len(split.shards)))
        told = self._told(files, [None] * len(files))
        shards = count_records(TFRECORD, files, self._skip, told, announce=True)
        return [shard.records + len(shard.damage) for shard, _ in shards]

    def _source(self, runs: Sequence[Run]) -> TfdsSource:
        files = [file for run in runs for file in self._folder.shards(run.split, run.numbers)]
        lengths = [
            run.split.lengths[number] if run.split.lengths else None
            for run in runs
            for number in run.numbers
        ]
        told = self._told(files, lengths)
        source = TfdsSource(files, lengths, self._folder.fields, self._skip, told)
        source.class_names = self._folder.class_names
        return source

    def _told(self, files: list[File], lengths: Sequence[int | None]) -> list[ShardSummary | None]:
        """Remote shards are not fetched to be counted. Indexing local ones also finds damage."""
        if self._index is not None:
            return read_index(TFRECORD, files, self._index, self._options)
        return [
            ShardSummary(length, None, file.size)
            if file.needs_copy and length and length <= file.size
            else None
            for file, length in zip(files, lengths, strict=True)
        ]
