"""The ImageNet loader of NVIDIA's TensorFlow quantisation examples, without TensorFlow.

Images are float32 NumPy arrays with channels last. Datasets give `(images, labels)`, and go
straight to Keras's `fit` and `evaluate`.
"""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._arguments import integer, one_of
from feedline._errors import FeedlineError, Location
from feedline._threading import cached_property
from feedline.dataset._dataset import Dataset
from feedline.dataset.indexed._node import Node
from feedline.formats.sharded._source import ShardedSource
from feedline.formats.tfrecord._features import Feature, Fixed
from feedline.formats.tfrecord._reader import read_tfrecord
from feedline.formats.tfrecord._stored import ColumnSpec, interpret, look_up
from feedline.image._decode import Decode, decode_with
from feedline.image._presets import MODELS, preset
from feedline.integrations._keras_input import KerasInput
from feedline.storage._patterns import PathLike

__all__ = [
    "get_filenames",
    "load_data",
    "load_data_tfrecord_tf",
    "load_image_np",
    "preprocess_image_record",
    "preprocess_model_func",
]

_MODELS = tuple(model for model in MODELS if model != "torchvision")
_LABEL = "image/class/label"
_FEATURES: dict[str, Feature] = {
    "image/encoded": Fixed((), bytes),
    _LABEL: Fixed((), np.int32, default=-1),
}


def get_filenames(
    data_dir: PathLike,
    is_training: bool = False,
    num_train_files: int = 1024,
    num_val_files: int = 128,
) -> list[str]:
    """The paths of a split's shards, whether or not they exist."""
    if is_training:
        split, count = "train", integer("num_train_files", num_train_files, 1)
    else:
        split, count = "validation", integer("num_val_files", num_val_files, 1)
    return [os.path.join(data_dir, f"{split}-{i:05d}-of-{count:05d}") for i in range(count)]


def load_image_np(test_image: PathLike, model_name: str = "resnet_v1") -> NDArray[np.float32]:
    """One image file, decoded as Pillow does it and preprocessed for the model."""
    decode = dataclasses.replace(_preset(model_name), dct="accurate", fancy_upsampling=True)
    try:
        return decode_with(decode, Path(test_image).read_bytes())
    except FeedlineError as error:
        raise error._at(Location(os.fspath(test_image))) from None


def preprocess_image_record(
    record: Any, min_size: int = 256, image_height: int = 224, image_width: int = 224
) -> tuple[NDArray[np.float32], np.int32]:
    """A serialised Example as its resized and cropped image, from 0 to 255, and its label - 1."""
    if hasattr(record, "numpy"):  # an eager tensor, from a script that still has tf.data
        record = record.numpy()
    if not isinstance(record, bytes | bytearray | memoryview):
        raise TypeError(f"record must be the bytes of an Example, not {type(record).__name__}")
    decode = dataclasses.replace(
        preset("resnet_v1"), resize=min_size, crop=(image_height, image_width), normalize=None
    )
    encoded, label = (
        interpret(ColumnSpec(key, feature), look_up(bytes(record), key)).item()
        for key, feature in _FEATURES.items()
    )
    return decode_with(decode, encoded), np.int32(label - 1)


def preprocess_model_func(image: ArrayLike, model_name: str = "resnet_v1") -> NDArray[np.float32]:
    """From RGB values of 0 to 255 to what the model takes; one image or a batch."""
    normalize = _preset(model_name)._style().normalize
    values = np.array(image, np.float32)
    if values.shape[-1:] != (3,):
        raise ValueError(f"image must have its 3 channels last, but its shape is {values.shape}")
    if normalize is None:
        return values
    factor, offset = np.array(normalize._affine(3), np.float32)
    result: NDArray[np.float32] = values[..., :: -1 if normalize.bgr else 1] * factor + offset
    return result


def load_data_tfrecord_tf(
    data_dir: PathLike = "./data/imagenet",
    batch_size: int = 8,
    num_train_files: int = 1024,
    num_val_files: int = 128,
    model_name: str = "resnet_v1",
) -> dict[str, Dataset]:
    """`{"train", "validation"}`: batches in stored order, without the remainder.

    A split's files are opened when it is first used.
    """
    decode, size = _preset(model_name), integer("batch_size", batch_size, 1)
    folder = Path(data_dir).absolute()
    splits: dict[str, Dataset] = {}
    for split in ("train", "validation"):
        paths = get_filenames(folder, split == "train", num_train_files, num_val_files)
        splits[split] = _LazyDataset(functools.partial(_open, paths, decode, size))
    return splits


def load_data(
    hyperparams: Mapping[str, Any], model_name: str = "resnet_v1"
) -> tuple[Dataset, Dataset]:
    """`(train, validation)`, from the keys `tfrecord_data_dir` and `batch_size`.

    `train_data_size` and `val_data_size` limit the number of batches, unless they are None.
    """
    if missing := [key for key in ("tfrecord_data_dir", "batch_size") if key not in hyperparams]:
        raise ValueError(f"hyperparams lacks {' and '.join(map(repr, missing))}")
    splits = load_data_tfrecord_tf(
        hyperparams["tfrecord_data_dir"], hyperparams["batch_size"], model_name=model_name
    )
    for split, key in (("train", "train_data_size"), ("validation", "val_data_size")):
        if hyperparams.get(key) is not None:
            splits[split] = splits[split].take(hyperparams[key])
    return splits["train"], splits["validation"]


class _LazyDataset(Dataset, KerasInput):
    """A dataset that is made on first use: most scripts load both splits and have only one."""

    def __init__(self, make: Callable[[], Dataset]) -> None:
        self._make = make

    @cached_property
    def _node(self) -> Node:  # type: ignore[override]
        return self._make()._node

    def take(self, n: int) -> _LazyDataset:
        """The first `n` batches; as in tf.data, -1 stands for all."""
        if integer("n", n, -1) == -1:
            return self
        if self._recipe is not None:  # It is open already, and waits for its ranks.
            return super().take(n)
        return _LazyDataset(functools.partial(Dataset.take, self, n))

    def _keras_batches(self) -> Dataset:
        return self


def _preset(model_name: str) -> Decode:
    return preset(one_of("model_name", model_name, _MODELS))


def _open(paths: list[str], decode: Decode, size: int) -> Dataset:
    # This module has no on_error, so no error may advise it.
    try:
        records = read_tfrecord(paths, _FEATURES)
    except FeedlineError as error:
        raise error._offer(["verify"]) from error.__cause__
    cast(ShardedSource, records._node.origin).cures = ("verify",)
    return records.map(decode).batch(size, drop_remainder=True).map(_pair)


def _pair(batch: dict[str, Any]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    return batch["image"], batch[_LABEL] - 1
