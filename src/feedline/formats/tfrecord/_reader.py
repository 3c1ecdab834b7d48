"""`read_tfrecord`, `read_records` and `stream_tfrecord`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from feedline._arguments import OnError, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._stream import Stream
from feedline.formats._reader_names import shown_as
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
    """Read the Example or SequenceExample records of TFRecord files, with random access.

    The files may be plain or compressed with gzip, zlib or Snappy, which is detected from their
    content. Both checksums of a record are checked on every read.

    Args:
        paths: A file, a folder, a glob, a numbered set such as `train@8`, a range such as
            `train-{0000..0007}.tfrecord`, or a list of these. Each may be a URL, which needs the
            extra `remote`.
        features: A dict from each key to read to its `Fixed`, `VarLen`, `Raw` or
            `SerializedTensor`. With None, every key is read, and its type is inferred from a sample
            of the records.
        sequence_features: The same for the feature lists of a SequenceExample, where each entry
            describes one step. The lists are inferred only if this and `features` are both None.
        on_error: With "raise", a damaged record is an error. With "skip", it is left out and listed
            in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. It saves reading every shard
            to count its examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` whose examples are dicts with one value for each feature. A feature list has its
        steps on the first axis. Text comes as `bytes`, unless its feature has the dtype `str`.

    Raises:
        StorageError: The files cannot be found or opened, or are not TFRecord.
        CorruptRecordError: A shard is damaged, and `on_error` is "raise".

    Example:
        >>> examples = ({"scan": np.zeros((4, 4), "uint16"), "label": n} for n in range(6))
        >>> report = fl.write_tfrecord(examples, "train")
        >>> batch = next(iter(fl.read_tfrecord("train@1").batch(3)))
        >>> batch["scan"].shape, batch["label"].tolist()
        ((3, 4, 4), [0, 1, 2])
        >>> list(fl.read_tfrecord("train@1", {"label": fl.Fixed((), "int32")})[0])
        ['label']
    """
    skip, make_parser = skips_errors(on_error), _parser_maker(features, sequence_features)
    files = find_shards(paths, storage_options, holds_examples)
    source = RecordSource(files, skip, _known_counts(files, index, storage_options))
    source.parser = make_parser(lambda: infer(files, source, skip))
    source.keys = source.parser.keys
    _warn_of_tfds(paths, files, source.keys)
    return shown_as(from_source(source), "read_tfrecord", paths)


def read_records(
    paths: Paths,
    *,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read the records of TFRecord files as bytes, without parsing them.

    Use it for records that are not Examples, and parse them in a `map`.

    Args:
        paths: A file, a folder, a glob, a numbered set such as `train@8`, a range such as
            `train-{0000..0007}.tfrecord`, or a list of these. Each may be a URL, which needs the
            extra `remote`.
        on_error: With "raise", a damaged record is an error. With "skip", it is left out and listed
            in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. It saves reading every shard
            to count its examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` with the one column `record`, which is `bytes`, or a `Ragged` in a batch.

    Example:
        >>> report = fl.write_tfrecord([b"first", b"second"], "notes")
        >>> fl.read_records("notes@1")[1]
        {'record': b'second'}
    """
    skip, files = skips_errors(on_error), find_shards(paths, storage_options)
    _warn_of_tfds(paths, files, ())
    dataset = from_source(RecordSource(files, skip, _known_counts(files, index, storage_options)))
    return shown_as(dataset, "read_records", paths)


def stream_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Stream:
    """Read TFRecord files from front to back, without indexing them first.

    It starts at once and keeps no decompressed copy, so it suits large remote or compressed data.
    `shuffle(seed, window=n)` also reorders and interleaves the shards, and `shard` divides them
    among the ranks.

    Args:
        paths: A file, a folder, a glob, a numbered set such as `train@8`, a range such as
            `train-{0000..0007}.tfrecord`, or a list of these. Each may be a URL, which needs the
            extra `remote`.
        features: A dict from each key to read to its `Fixed`, `VarLen`, `Raw` or
            `SerializedTensor`. With None, every key is read, and its type is inferred from the
            first records of up to eight shards.
        sequence_features: The same for the feature lists of a SequenceExample, where each entry
            describes one step. The lists are inferred only if this and `features` are both None.
        on_error: With "raise", a damaged record is an error. With "skip", it is left out and listed
            in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. With its counts, `shard` gives
            every rank the same number of examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Stream` of the same dicts that `read_tfrecord` gives.

    Example:
        >>> examples = ({"n": n} for n in range(6))
        >>> report = fl.write_tfrecord(examples, "train", compression="gzip")
        >>> [batch["n"].tolist() for batch in fl.stream_tfrecord("train@1").batch(4)]
        [[0, 1, 2, 3], [4, 5]]
    """
    skip, make_parser = skips_errors(on_error), _parser_maker(features, sequence_features)
    files = find_shards(paths, storage_options, holds_examples)
    counts = [known.records for known in _known_counts(files, index, storage_options) if known]
    parser = make_parser(lambda: infer(files, None, skip))
    _warn_of_tfds(paths, files, parser.keys)
    opened = Stream(
        ExampleStream(files, counts if len(counts) == len(files) else None, parser, skip)
    )
    return shown_as(opened, "stream_tfrecord", paths)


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
