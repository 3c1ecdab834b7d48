"""`read_tfrecord` and `read_records`."""

from __future__ import annotations

from collections.abc import Mapping

from feedline._arguments import skips_errors
from feedline.dataset._dataset import Dataset, from_source
from feedline.storage._patterns import Paths
from feedline.tfrecord._features import Feature
from feedline.tfrecord._open import open_examples, open_records


def read_tfrecord(
    paths: Paths,
    features: Mapping[str, Feature] | None = None,
    *,
    sequence_features: Mapping[str, Feature] | None = None,
    on_error: str = "raise",
) -> Dataset:
    """The Example or SequenceExample records of TFRecord files: plain, gzip or zlib.

    `paths` is a file, a folder, a glob, `name@N`, or a list of these. `features` maps the keys to
    read to `Fixed`, `VarLen` or `Raw`, and `sequence_features` does the same for each step of a
    feature list. Without `features`, keys and types are inferred from a sample of the records.
    With `on_error="skip"`, damaged records are passed over and listed in the iterator's `skipped`.
    """
    return from_source(open_examples(paths, features, sequence_features, skips_errors(on_error)))


def read_records(paths: Paths, *, on_error: str = "raise") -> Dataset:
    """The payloads of TFRecord files, whatever they hold, as `{"record": bytes}`."""
    return from_source(open_records(paths, skips_errors(on_error)))
