"""From a reader's arguments to a source."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from feedline.formats.tfrecord._counts import known_counts
from feedline.formats.tfrecord._detect import is_shard
from feedline.formats.tfrecord._features import Feature, checked_features
from feedline.formats.tfrecord._infer import infer
from feedline.formats.tfrecord._parsing import Parsing
from feedline.formats.tfrecord._records import Records
from feedline.formats.tfrecord._sources import ExampleSource, RecordSource
from feedline.formats.tfrecord._stored import Wanted
from feedline.formats.tfrecord._stream import ShardStream
from feedline.storage._listing import find_data
from feedline.storage._objects import File, name_of
from feedline.storage._patterns import PathLike, Paths
from feedline.storage._remote import Options

_Features = Mapping[str, Feature] | None


def find_shards(
    paths: Paths, options: Options | None, belongs: Callable[[File], bool] = is_shard
) -> list[File]:
    return find_data(paths, options, belongs=belongs, kind="TFRecord files")


def open_records(
    paths: Paths,
    skips_errors: bool = False,
    index: PathLike | None = None,
    options: Options | None = None,
) -> RecordSource:
    files = find_shards(paths, options)
    records = Records(files, skips_errors, known_counts(files, index, options))
    return RecordSource(records, skips_errors)


def open_examples(
    paths: Paths,
    features: _Features = None,
    sequence_features: _Features = None,
    skips_errors: bool = False,
    index: PathLike | None = None,
    options: Options | None = None,
) -> ExampleSource:
    settle = _planned(features, sequence_features)
    files = find_shards(paths, options, holds_examples)
    records = Records(files, skips_errors, known_counts(files, index, options))
    parsing = settle(lambda: infer(files, records, skips_errors))
    return ExampleSource(records, skips_errors, parsing)


def open_stream(
    paths: Paths,
    features: _Features,
    sequence_features: _Features,
    skips_errors: bool,
    index: PathLike | None,
    options: Options | None,
) -> ShardStream:
    settle = _planned(features, sequence_features)
    files = find_shards(paths, options, holds_examples)
    counts = [known.records for known in known_counts(files, index, options) if known]
    parsing = settle(lambda: infer(files, None, skips_errors))
    return ShardStream(files, counts if len(counts) == len(files) else None, parsing, skips_errors)


def _planned(
    features: _Features, sequence_features: _Features
) -> Callable[[Callable[[], list[Wanted]]], Parsing]:
    """Checks the arguments before any file is opened. The result takes a way to infer the rest."""
    plain = {} if features is None else checked_features("features", features)
    given = sequence_features is not None
    lists = checked_features("sequence_features", sequence_features) if given else {}
    if both := plain.keys() & lists.keys():
        raise ValueError(f"{min(both)!r} is in both features and sequence_features")

    def settle(inferred: Callable[[], list[Wanted]]) -> Parsing:
        wanted = [Wanted(key, feature) for key, feature in plain.items()]
        if features is None:
            wanted = [one for one in inferred() if not (one.sequence and given)]
        wanted += [Wanted(key, feature, sequence=True) for key, feature in lists.items()]
        columns: dict[str, Wanted] = {}
        for one in wanted:
            name = one.key
            while name in columns:  # a feature and a feature list may share a key
                name += "/steps"
            columns[name] = one
        return Parsing(columns, closed=features is None and not given)

    return settle


def holds_examples(file: File) -> bool:
    """Like `is_shard`, but for TensorBoard's logs, which are records of another kind."""
    return ".tfevents." not in os.path.basename(name_of(file)) and is_shard(file)
