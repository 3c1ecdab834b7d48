"""From any source to shards or an HDF5 file: first a dataset that can be pickled, then a writer."""

from __future__ import annotations

import os
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeatureError, Location
from feedline.dataset._dataset import Dataset
from feedline.dataset._ragged import Ragged
from feedline.hdf5._writer import write_hdf5
from feedline.recipes._coco import CocoSource
from feedline.recipes._image_check import ImageCheck
from feedline.recipes._open_data import Data, Reading, open_data
from feedline.recipes._roles import Example
from feedline.storage._report import WriteReport
from feedline.tfrecord._sharded import write_tfrecord


class Conversion(NamedTuple):
    target: str
    shards: int | None = None
    compression: str | None = None
    overwrite: bool = False
    skip_damaged: bool = False
    shuffle: bool = False
    seed: int = 0
    window: int | None = None

    @property
    def to_hdf5(self) -> bool:
        return self.target.lower().endswith((".h5", ".hdf5"))


def convert(source: str, reading: Reading, job: Conversion) -> tuple[WriteReport, list[str]]:
    """The writer's report, and notes on what was left out of the source."""
    if job.to_hdf5 and job.shards is not None:
        raise ValueError("--shards is for shards, and a name that ends in .h5 gives one HDF5 file")
    data = open_data(source, reading, skip=job.skip_damaged, payloads=not job.to_hdf5)
    report = _write(data, examples_to_write(data, job), job)
    if isinstance(data.source, CocoSource):
        report.skipped_parts.update(data.source.left_out)
    return report, data.notes


def examples_to_write(data: Data, job: Conversion) -> Dataset:
    """What the writer takes. From shards to shards that is the payloads, byte for byte."""
    examples = data.dataset
    keys = examples._traits.keys or ()
    payloads = data.located.format == "tfrecord" and not job.to_hdf5
    check = ImageCheck(examples, payloads) if job.skip_damaged else None
    if job.shuffle or job.window:
        examples = examples.shuffle(job.seed, window=job.window)
    if check:
        examples = examples.map(check).select(*map(str, keys))
    if payloads:
        return examples.map(itemgetter("record"))
    if data.located.format == "coco" and not job.to_hdf5:
        return examples.map(_as_model_garden)
    if not job.to_hdf5 and any(map(_is_compound, next(iter(examples), {}).values())):
        return examples.map(_by_field)
    return examples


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


def _write(data: Data, examples: Dataset, job: Conversion) -> WriteReport:
    if next(iter(examples), None) is None:
        # An empty result could replace a whole dataset, under --overwrite.
        raise FeatureError("there is no sound example to convert.", "", Location(data.located.path))
    if not job.to_hdf5:
        return write_tfrecord(
            examples,
            job.target,
            shards=job.shards,
            compression=job.compression,
            overwrite=job.overwrite,
        )
    if os.path.realpath(job.target) in map(os.path.realpath, data.located.files):
        raise ValueError(f"{job.target} is the source, and its attributes and more would be lost")
    with iter(data.dataset.take(1).batch(1)) as first:
        ragged = [key for key, column in next(first, {}).items() if _varies(column)]
    return write_hdf5(
        examples, job.target, compression=job.compression, overwrite=job.overwrite, ragged=ragged
    )


def _varies(column: Any) -> bool:
    """Whether the schema lets arrays differ in shape, though the first of them may not."""
    return isinstance(column, Ragged) and not any(isinstance(v, bytes | str) for v in column)
