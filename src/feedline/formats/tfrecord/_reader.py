"""`read_tfrecord`, `read_records` and `stream_tfrecord`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from feedline._arguments import OnError, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._stream import Stream
from feedline.formats.sharded._index import ShardSummary
from feedline.formats.sharded._index_file import read_index
from feedline.formats.tfds._cautions import float_images, mixed_splits
from feedline.formats.tfrecord._detect import holds_examples, is_shard
from feedline.formats.tfrecord._features import Feature, checked_features
from feedline.formats.tfrecord._index import TFRECORD
from feedline.formats.tfrecord._infer import infer
from feedline.formats.tfrecord._parsing import ExampleParser
from feedline.formats.tfrecord._sources import RecordSource
from feedline.formats.tfrecord._stored import ColumnSpec
from feedline.formats.tfrecord._stream import ExampleStream
from feedline.formats.tfrecord._tfds import tfds_counts
from feedline.storage._file import File
from feedline.storage._listing import find_files
from feedline.storage._patterns import PathLike, Paths
from feedline.storage._remote import Options


def read_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The Example or SequenceExample records of TFRecord files: plain, gzip, zlib or Snappy.

    `paths` is a file, a folder, a glob, `name@N`, or a list of these. `features` maps the keys to
    read to `Fixed`, `VarLen`, `Raw` or `SerializedTensor`, and `sequence_features` does the same
    for each step of a feature list. Without `features`, they are inferred from a sample.
    With `on_error="skip"`, damaged records are passed over and listed in the iterator's `skipped`.

    Each of `paths` may be a URL, whose file system takes `storage_options`. `index` is a file that
    `feedline index` wrote, which saves counting the records.
    """
    skip, make_parser = skips_errors(on_error), _parser_maker(features, sequence_features)
    files = find_shards(paths, storage_options, holds_examples)
    source = RecordSource(files, skip, _known_counts(files, index, storage_options))
    source.parser = make_parser(lambda: infer(files, source, skip))
    source.keys = source.parser.keys
    _warn_of_tfds(paths, files, source.keys)
    return from_source(source)


def read_records(
    paths: Paths,
    *,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The payloads of TFRecord files, whatever they hold, as `{"record": bytes}`."""
    skip, files = skips_errors(on_error), find_shards(paths, storage_options)
    _warn_of_tfds(paths, files, ())
    return from_source(RecordSource(files, skip, _known_counts(files, index, storage_options)))


def stream_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Stream:
    """Like `read_tfrecord`, but it needs no index and no inflated copy, so it starts at once.

    `shuffle` also shuffles and interleaves the shards, and `shard` deals them to the ranks. With
    `index`, ranks get equal numbers of examples. Features are inferred from the first records of
    a few shards.
    """
    skip, make_parser = skips_errors(on_error), _parser_maker(features, sequence_features)
    files = find_shards(paths, storage_options, holds_examples)
    counts = [known.records for known in _known_counts(files, index, storage_options) if known]
    parser = make_parser(lambda: infer(files, None, skip))
    _warn_of_tfds(paths, files, parser.keys)
    return Stream(ExampleStream(files, counts if len(counts) == len(files) else None, parser, skip))


def find_shards(
    paths: Paths, options: Options | None, belongs: Callable[[File], bool] = is_shard
) -> list[File]:
    return find_files(paths, options, belongs=belongs, kind="TFRecord files")


def _warn_of_tfds(paths: Paths, files: list[File], keys: tuple[str, ...]) -> None:
    """A list names its splits on purpose."""
    if isinstance(paths, str | os.PathLike) and (mixed := mixed_splits(files)):
        warn(f"{mixed} Use read_tfds(folder, split) to read one.", stacklevel=3)
    if keys and (images := float_images(files, keys)):
        warn(f"{images} Use read_tfds, which gives them as arrays.", stacklevel=3)


def _known_counts(
    files: list[File], index: PathLike | None, options: Options | None
) -> list[ShardSummary | None]:
    return tfds_counts(files) if index is None else read_index(TFRECORD, files, index, options)


def _parser_maker(
    features: Mapping[str, Feature] | None, sequence_features: Mapping[str, Feature] | None
) -> Callable[[Callable[[], list[ColumnSpec]]], ExampleParser]:
    """Check the arguments before any file is opened. The result takes a way to infer the rest."""
    plain = {} if features is None else checked_features("features", features)
    given = sequence_features is not None
    lists = checked_features("sequence_features", sequence_features) if given else {}
    if both := plain.keys() & lists.keys():
        raise ValueError(f"{min(both)!r} is in both features and sequence_features")

    def make_parser(inferred: Callable[[], list[ColumnSpec]]) -> ExampleParser:
        wanted = [ColumnSpec(key, feature) for key, feature in plain.items()]
        if features is None:
            wanted = [one for one in inferred() if not (one.sequence and given)]
        wanted += [ColumnSpec(key, feature, sequence=True) for key, feature in lists.items()]
        columns: dict[str, ColumnSpec] = {}
        for one in wanted:
            name = one.key
            while name in columns:  # a feature and a feature list may share a key
                name += "/steps"
            columns[name] = one
        return ExampleParser(columns, closed=features is None and not given)

    return make_parser
