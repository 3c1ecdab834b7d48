"""Opening TFRecord shards as a source or a stream, from a reader's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from feedline.formats.sharded._index import ShardSummary
from feedline.formats.sharded._index_file import read_index
from feedline.formats.tfrecord._detect import holds_examples, is_shard
from feedline.formats.tfrecord._features import Feature, checked_features
from feedline.formats.tfrecord._index import TFRECORD
from feedline.formats.tfrecord._infer import infer
from feedline.formats.tfrecord._parsing import ExampleParser
from feedline.formats.tfrecord._sources import ExampleSource, RecordSource
from feedline.formats.tfrecord._stored import ColumnSpec
from feedline.formats.tfrecord._stream import ExampleStream
from feedline.formats.tfrecord._tfds import tfds_counts
from feedline.storage._file import File
from feedline.storage._listing import find_files
from feedline.storage._patterns import PathLike, Paths
from feedline.storage._remote import Options

_Features = Mapping[str, Feature] | None


def find_shards(
    paths: Paths, options: Options | None, belongs: Callable[[File], bool] = is_shard
) -> list[File]:
    return find_files(paths, options, belongs=belongs, kind="TFRecord files")


def open_records(
    paths: Paths,
    skips_errors: bool = False,
    index: PathLike | None = None,
    options: Options | None = None,
) -> RecordSource:
    files = find_shards(paths, options)
    return RecordSource(files, skips_errors, _known_counts(files, index, options))


def open_examples(
    paths: Paths,
    features: _Features = None,
    sequence_features: _Features = None,
    skips_errors: bool = False,
    index: PathLike | None = None,
    options: Options | None = None,
) -> ExampleSource:
    make_parser = _parser_maker(features, sequence_features)
    files = find_shards(paths, options, holds_examples)
    source = ExampleSource(files, skips_errors, _known_counts(files, index, options))
    source.set_parser(make_parser(lambda: infer(files, source, skips_errors)))
    return source


def open_stream(
    paths: Paths,
    features: _Features,
    sequence_features: _Features,
    skips_errors: bool,
    index: PathLike | None,
    options: Options | None,
) -> ExampleStream:
    make_parser = _parser_maker(features, sequence_features)
    files = find_shards(paths, options, holds_examples)
    counts = [known.records for known in _known_counts(files, index, options) if known]
    parser = make_parser(lambda: infer(files, None, skips_errors))
    return ExampleStream(files, counts if len(counts) == len(files) else None, parser, skips_errors)


def _known_counts(
    files: list[File], index: PathLike | None, options: Options | None
) -> list[ShardSummary | None]:
    return tfds_counts(files) if index is None else read_index(TFRECORD, files, index, options)


def _parser_maker(
    features: _Features, sequence_features: _Features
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
