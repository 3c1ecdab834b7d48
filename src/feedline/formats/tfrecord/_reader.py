"""`read_tfrecord`, `read_records` and `stream_tfrecord`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from feedline._arguments import skips_errors
from feedline.dataset._dataset import Dataset, from_source
from feedline.dataset._stream import Stream
from feedline.formats.tfrecord._features import Feature
from feedline.formats.tfrecord._open import open_examples, open_records, open_stream
from feedline.storage._patterns import PathLike, Paths


def read_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: str = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The Example or SequenceExample records of TFRecord files: plain, gzip or zlib.

    `paths` is a file, a folder, a glob, `name@N`, or a list of these. `features` maps the keys to
    read to `Fixed`, `VarLen` or `Raw`, and `sequence_features` does the same for each step of a
    feature list. Without `features`, keys and types are inferred from a sample of the records.
    With `on_error="skip"`, damaged records are passed over and listed in the iterator's `skipped`.

    Each of `paths` may be a URL, whose file system takes `storage_options`. `index` is a file that
    `feedline index` wrote, which saves counting the records.
    """
    skip = skips_errors(on_error)
    source = open_examples(paths, features, sequence_features, skip, index, storage_options)
    return from_source(source)


def read_records(
    paths: Paths,
    *,
    on_error: str = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The payloads of TFRecord files, whatever they hold, as `{"record": bytes}`."""
    return from_source(open_records(paths, skips_errors(on_error), index, storage_options))


def stream_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: str = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Stream:
    """Like `read_tfrecord`, but it needs no index and no inflated copy, so it starts at once.

    `shuffle` also shuffles and interleaves the shards, and `shard` deals them to the ranks. With
    `index`, ranks get equal numbers of examples. Features are inferred from the first records of
    a few shards.
    """
    skip = skips_errors(on_error)
    return Stream(open_stream(paths, features, sequence_features, skip, index, storage_options))
