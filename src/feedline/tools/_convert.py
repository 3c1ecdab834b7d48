"""From any source to shards or an HDF5 file: first a dataset that can be pickled, then a writer."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeatureError, Location
from feedline._wording import first_few
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.formats.coco._reader import CocoSource
from feedline.formats.hdf5._writer import write_hdf5
from feedline.formats.tfrecord._encode import as_int64_list, is_byte_string
from feedline.formats.tfrecord._open import holds_examples
from feedline.formats.tfrecord._sharded import write_tfrecord
from feedline.storage._patterns import shard_name
from feedline.storage._remote import Options, is_url, redact
from feedline.storage._report import WriteReport
from feedline.tools._image_check import ImageCheck
from feedline.tools._open_data import Data, Reading, open_data
from feedline.tools._roles import Example
from feedline.transforms import Rename

ShardWriter = Callable[..., WriteReport]


class Conversion(NamedTuple):
    target: str
    shards: int | None = None
    compression: str | None = None
    overwrite: bool = False
    skip_damaged: bool = False
    shuffle: bool = False
    seed: int = 0
    window: int | None = None
    storage_options: Options | None = None

    @property
    def to_hdf5(self) -> bool:
        return self.target.lower().endswith((".h5", ".hdf5"))


def convert(
    source: str, reading: Reading, job: Conversion, write_shards: ShardWriter = write_tfrecord
) -> tuple[WriteReport, list[str]]:
    """The writer's report, and notes on what was left out of the source."""
    if job.to_hdf5 and job.shards is not None:
        raise ValueError("--shards is for shards, and a name that ends in .h5 gives one HDF5 file")
    data = open_data(source, reading, skip=job.skip_damaged, payloads=not job.to_hdf5)
    _spare_source(data, job)
    report = _write(data, examples_to_write(data, job), job, write_shards)
    if isinstance(data.source, CocoSource):
        report.skipped_parts.update(data.source.left_out)
    return report, data.notes


def examples_to_write(data: Data, job: Conversion) -> Dataset:
    """What the writer takes. From shards to shards that is the payloads, byte for byte.

    What a reader of the result must know is added to the notes of `data`.
    """
    examples = data.dataset
    keys = examples._info.keys or ()
    payloads = data.located.format == "tfrecord" and not job.to_hdf5
    check = ImageCheck(examples, payloads) if job.skip_damaged else None
    if job.shuffle or job.window:
        examples = examples.shuffle(job.seed, window=job.window)
    if check:
        examples = examples.map(check).select(*map(str, keys))
    if payloads:
        return examples.map(itemgetter("record"))
    if job.to_hdf5:
        names = _hdf5_names(list(map(str, keys)))
        for old, new in names.items():
            data.notes.append(f"{old} is stored as {new}, since other keys make {old} a group.")
        return examples.map(Rename(dict(names.items()))) if names else examples
    if data.located.format == "coco":
        return examples.map(_as_model_garden)
    return _for_shards(examples, data.notes) if data.located.format == "hdf5" else examples


def _spare_source(data: Data, job: Conversion) -> None:
    """Refuse to replace the source with anything that holds less."""
    if is_url(job.target) and job.overwrite:
        shards = filter(None, map(shard_name, data.located.names))
        if (shown := redact(job.target)) in {name.prefix for name in shards}:
            raise ValueError(f"{shown} is the source: use another name")
    target, sources = (
        os.path.expanduser(job.target.removeprefix("file://")),
        set(map(os.path.realpath, data.located.names)),
    )
    if job.to_hdf5 and os.path.realpath(target) in sources:
        raise ValueError(f"{job.target} is the source, and its attributes and more would be lost")
    folder, prefix = os.path.split(os.path.abspath(target))
    if job.to_hdf5 or not job.overwrite or not os.path.isdir(folder):
        return
    replaced = {
        os.path.realpath(os.path.join(folder, file))
        for file in os.listdir(folder)
        if (name := shard_name(file)) and name.prefix == prefix
    }
    # Indexes beside the shards have such names too, and are not replaced.
    if replaced & sources and (job.skip_damaged or any(map(holds_examples, replaced - sources))):
        lost = "what is skipped" if job.skip_damaged else "its other shards"
        raise ValueError(f"{job.target} is the source, and {lost} would be lost: use another name")


def _hdf5_names(keys: list[str]) -> dict[str, str]:
    """New names for keys such as `image` beside `image/filename`, which HDF5 cannot both hold."""
    groups = [key for key in keys if any(other.startswith(f"{key}/") for other in keys)]
    return {key: f"{key}/value" for key in groups if f"{key}/value" not in keys}


def _for_shards(examples: Dataset, notes: list[str]) -> Dataset:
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


def _as_model_garden(example: Example) -> dict[str, Any]:
    """Plain lists, which need no description of their shape, and no keys for empty ones."""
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


def _write(
    data: Data, examples: Dataset, job: Conversion, write_shards: ShardWriter
) -> WriteReport:
    if next(iter(examples), None) is None:
        # An empty result could replace a whole dataset, under --overwrite.
        raise FeatureError("there is no sound example to convert.", "", Location(data.located.path))
    if not job.to_hdf5:
        return write_shards(
            examples,
            job.target,
            shards=job.shards,
            compression=job.compression,
            overwrite=job.overwrite,
            storage_options=job.storage_options,
        )
    with iter(examples.batch(1)) as first:
        ragged = [key for key, column in next(first, {}).items() if _varies(column)]
    return write_hdf5(
        examples, job.target, compression=job.compression, overwrite=job.overwrite, ragged=ragged
    )


def _varies(column: Any) -> bool:
    """Whether the schema lets arrays differ in shape, though the first of them may not."""
    return isinstance(column, Ragged) and not any(isinstance(v, bytes | str) for v in column)
