"""TFRecord shards for the commands."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np

from feedline._arguments import OnError
from feedline._errors import FeatureError, Location, StorageError, first_few
from feedline._native import records as native
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.formats._format import (
    ColumnInfo,
    DataFiles,
    DataProblem,
    Example,
    Format,
    OpenedDataset,
    VerifyReport,
    WriteOptions,
)
from feedline.formats.tfds._cautions import float_images, miscounts, mixed_splits
from feedline.formats.tfrecord._detect import holds_examples
from feedline.formats.tfrecord._encode import as_int64_list, is_byte_string
from feedline.formats.tfrecord._features import Fixed, SerializedTensor
from feedline.formats.tfrecord._reader import read_records, read_tfrecord
from feedline.formats.tfrecord._sources import RecordSource
from feedline.formats.tfrecord._stored import (
    SIBLING,
    byte_list,
    decode_key,
    list_steps,
    malformed_error,
)
from feedline.formats.tfrecord._tensor_notes import record_notes, with_tensors
from feedline.formats.tfrecord._writer import write_tfrecord
from feedline.image._signatures import image_format
from feedline.storage._file import File
from feedline.storage._listing import as_paths
from feedline.storage._remote import redact
from feedline.storage._report import WriteReport


class TFRecordFormat(Format):
    name, title, sharded = "tfrecord", "TFRecord", True
    ray_writer = "feedline.integrations.ray:write_tfrecord"
    options, noun = ("index",), "shards"
    reads_whole_examples = True

    def matches(self, file: File) -> bool:
        return holds_examples(file)

    def refuse(self, path: str, to_verify: bool = False) -> None:
        # The reader names other kinds of file by their signatures, but this kind has none.
        if path.lower().endswith(".cfl") and not os.path.isdir(path):
            remedy = "Make an image with `feedline recon`, or read it with fl.read_kspace."
            raise StorageError("this seems to be an array of BART's.", remedy, Location(path))

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        try:
            opened = _opened(read_tfrecord, found, on_error)
        except FeatureError as error:  # The records are not Examples.
            opened = self.open_raw(found, on_error)
            opened.notes += record_notes(opened.dataset) or [error.cause]
            return opened
        if notes := record_notes(opened.dataset):  # Such records can parse as empty Examples.
            return replace(self.open_raw(found, on_error), notes=notes)
        opened = with_tensors(found, opened)
        return replace(opened, correct=partial(_by_schema, opened.dataset._node.origin))

    def open_raw(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        return replace(_opened(read_records, found, on_error), unpacker=_unpacker)

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        dataset = _dataset(read_records, found, "skip")
        report.examples = read_all(OpenedDataset(dataset, unpacker=_unpacker))
        counts = cast(RecordSource, dataset._node.origin).sound_counts()
        report.problems += [DataProblem.of(e, found.path) for e in miscounts(found.files, counts)]

    def write(self, examples: Dataset, source: OpenedDataset, options: WriteOptions) -> WriteReport:
        steps = []
        if source.unpacker is _unpacker:
            records = examples.map(itemgetter("record"))
        elif source.plain_lists:
            records = examples.map(_with_plain_lists)
        else:
            records = _for_tensorflow(examples, source.notes)
            # Steps of different sizes can only be stored as a feature list.
            steps = [k for k, v in next(iter(records), {}).items() if isinstance(v, Ragged)]
        write: Callable[..., WriteReport] = options.writer or write_tfrecord
        return write(
            records,
            options.target,
            shards=options.shards,
            compression=options.compression,
            sequence_features=steps,
            overwrite=options.overwrite,
            storage_options=options.storage_options,
        )


def _dataset(read: Callable[..., Dataset], found: DataFiles, on_error: OnError) -> Dataset:
    index, options = found.options.index, found.storage_options
    return read(as_paths(found.files), on_error=on_error, index=index, storage_options=options)


def _opened(read: Callable[..., Dataset], found: DataFiles, on_error: OnError) -> OpenedDataset:
    dataset, index = _dataset(read, found, on_error), found.options.index
    needed = "skip" if dataset._node.origin.lost() else None
    python = found.python(read.__name__, on_error=needed, index=index and redact(index))
    notes = [f"{mixed} --split chooses one."] if (mixed := mixed_splits(found.files)) else []
    source = cast(RecordSource, dataset._node.origin)
    for error in miscounts(found.files, source.sound_counts()):
        if on_error != "skip":
            raise error
        notes.append(str(error).partition("\n")[0])
    if found.whole and (images := float_images(found.files)):
        notes.append(f"{images} With --split, they are written as arrays.")
    if "snappy" in source.compressions():
        notes.append("shards are compressed with Snappy, and are read through the cache.")
    return OpenedDataset(dataset, python, notes)


def _by_schema(source: Any, column: ColumnInfo) -> ColumnInfo:
    """The schema was inferred from far more records than a sample has."""
    wanted, dtype, shape = source.parser.columns[column.key], column.dtype, column.shape
    if wanted.feature.dtype is not None:
        dtype = getattr(wanted.feature.dtype, "__name__", str(wanted.feature.dtype))
    if isinstance(wanted.feature, SerializedTensor) and wanted.feature.shape is not None:
        shape = [None if n == -1 else n for n in (-1,) * wanted.sequence + wanted.feature.shape]
    elif not isinstance(wanted.feature, Fixed) and None not in shape:
        shape = [None] * len(shape)
    return column._replace(dtype=dtype, shape=[None, *shape[1:]] if wanted.sequence else shape)


def _unpacker(sample: Sequence[Example]) -> Callable[[Example], Example]:
    """Where most records are Examples, one that is not counts as damaged."""
    parsed = [native.entries(example["record"]) for example in sample]
    return partial(
        _byte_strings, 2 * sum(bool(each and any(each)) for each in parsed) > len(parsed)
    )


def _byte_strings(strict: bool, example: Example) -> Example:
    """Give a record's lists of strings, without those that are known to be raw arrays."""
    if (parsed := native.entries(example["record"])) is None and strict:
        raise malformed_error()
    if parsed is None or image_format(example["record"]):
        return example
    features, lists = parsed
    stored = {key: [feature] for key, feature in features.items()}
    for key, steps in lists.items():
        stored[key] = stored.get(key, []) + list_steps(steps)
    strings = {
        decode_key(key): [data for feature in found for data in byte_list(feature)]
        for key, found in stored.items()
        if key + SIBLING.encode() not in features
    }
    if [name.lower() for name in strings.get("image/format", [])] == [b"raw"]:
        strings.pop("image/encoded", None)
    return strings


def _for_tensorflow(examples: Dataset, notes: list[str]) -> Dataset:
    """Store arrays where TensorFlow looks for them, and note those that it must decode."""
    if any(map(_is_compound, next(iter(examples), {}).values())):
        examples = examples.map(_by_field)
    first: Example = next(iter(examples), {})
    labels = [
        key
        for key, column in next(iter(examples.batch(1)), {}).items()
        if isinstance(column, np.ndarray) and column.shape == (1, 1) and column.dtype.kind in "biu"
    ]
    raw = [f"{k} ({v.dtype})" for k, v in first.items() if k not in labels and is_byte_string(v)]
    if raw:
        listed = first_few(raw, 8)
        notes.append(f"in TensorFlow, parse as tf.string and use tf.io.decode_raw for: {listed}.")
    return examples.map(partial(_with_listed, labels)) if labels else examples


def _with_listed(keys: list[str], example: Example) -> dict[str, Any]:
    """Labels stored as `(N, 1)` go where TensorFlow's users look for labels."""
    features = dict(example)
    for key in keys:
        features.update(as_int64_list(key, example[key]))
    return features


def _with_plain_lists(example: Example) -> dict[str, Any]:
    """As in the Model Garden's shards, a list has no stored shape, and an empty one has no key."""
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in example.items()}
    return {key: value for key, value in plain.items() if not isinstance(value, list) or value}


def _is_compound(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void) and bool(value.dtype.names)


def _by_field(example: Example) -> dict[str, Any]:
    """A record has no compound values, so each field gets the key that `read_hdf5` gives it."""
    flat = {}
    for key, value in example.items():
        if _is_compound(value):
            flat.update(_by_field({f"{key}/{name}": value[name] for name in value.dtype.names}))
        else:
            flat[key] = value
    return flat
