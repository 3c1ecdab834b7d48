"""From a reader's arguments to a source."""

from __future__ import annotations

import os
from collections.abc import Mapping

from feedline.storage._patterns import Paths, find_files
from feedline.tfrecord._detect import is_shard
from feedline.tfrecord._features import Feature, checked_features
from feedline.tfrecord._infer import infer
from feedline.tfrecord._records import Records
from feedline.tfrecord._sources import ExampleSource, RecordSource
from feedline.tfrecord._stored import Wanted

_KIND = "TFRecord files"


def open_records(paths: Paths, skips_errors: bool = False) -> RecordSource:
    files = find_files(paths, belongs=is_shard, kind=_KIND)
    return RecordSource(Records(files, skips_errors), skips_errors)


def open_examples(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    sequence_features: Mapping[str, Feature] | None = None,
    skips_errors: bool = False,
) -> ExampleSource:
    plain = {} if features is None else checked_features("features", features)
    given = sequence_features is not None
    lists = checked_features("sequence_features", sequence_features) if given else {}
    if both := plain.keys() & lists.keys():
        raise ValueError(f"{min(both)!r} is in both features and sequence_features")
    records = Records(find_files(paths, belongs=holds_examples, kind=_KIND), skips_errors)
    wanted = [Wanted(key, feature) for key, feature in plain.items()]
    if features is None:
        wanted = [one for one in infer(records, skips_errors) if not (one.sequence and given)]
    wanted += [Wanted(key, feature, sequence=True) for key, feature in lists.items()]
    columns: dict[str, Wanted] = {}
    for one in wanted:
        name = one.key
        while name in columns:  # a feature and a feature list may share a key
            name += "/steps"
        columns[name] = one
    return ExampleSource(records, skips_errors, columns, closed=features is None and not given)


def holds_examples(path: str) -> bool:
    """Like `is_shard`, but for TensorBoard's logs, which are records of another kind."""
    return ".tfevents." not in os.path.basename(path) and is_shard(path)
