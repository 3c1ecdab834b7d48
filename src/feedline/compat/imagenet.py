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
from typing import Any, Literal, cast, get_args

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
from feedline.image._presets import preset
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

# The original loader knows these presets, whose images all have their channels last.
_ModelName = Literal[
    "resnet_v1",
    "resnet_v2",
    "inception_v3",
    "mobilenet_v1",
    "mobilenet_v2",
    "efficientnet_b0",
    "efficientnet_b3",
]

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
    """List the paths of a split's shards, whether or not they exist.

    Args:
        data_dir: The folder of the shards.
        is_training: Whether to list the training shards, in place of the validation shards.
        num_train_files: The number of training shards.
        num_val_files: The number of validation shards.

    Example:
        >>> from feedline.compat import imagenet
        >>> imagenet.get_filenames("data", num_val_files=2)
        ['data/validation-00000-of-00002', 'data/validation-00001-of-00002']
    """
    if is_training:
        split, count = "train", integer("num_train_files", num_train_files, 1)
    else:
        split, count = "validation", integer("num_val_files", num_val_files, 1)
    return [os.path.join(data_dir, f"{split}-{i:05d}-of-{count:05d}") for i in range(count)]


def load_image_np(
    test_image: PathLike, model_name: _ModelName = "resnet_v1"
) -> NDArray[np.float32]:
    """Load one image file, decoded as Pillow does it, and preprocess it for a model.

    Args:
        test_image: The path of the file.
        model_name: Whose preprocessing to apply: any name in `fl.image.MODELS` but "torchvision".

    Returns:
        A float32 array of `(H, W, 3)`, at the model's input size.

    Example:
        >>> from PIL import Image
        >>> from feedline.compat import imagenet
        >>> Image.new("RGB", (64, 48)).save("photo.jpg")
        >>> imagenet.load_image_np("photo.jpg", "inception_v3").shape
        (299, 299, 3)
    """
    decode = dataclasses.replace(_preset(model_name), dct="accurate", fancy_upsampling=True)
    try:
        return decode_with(decode, Path(test_image).read_bytes())
    except FeedlineError as error:
        raise error._at(Location(os.fspath(test_image))) from None


def preprocess_image_record(
    record: Any, min_size: int = 256, image_height: int = 224, image_width: int = 224
) -> tuple[NDArray[np.float32], np.int32]:
    """Decode, resize and crop the image of one ImageNet record.

    Args:
        record: The bytes of a serialized Example, or an eager tensor that holds them.
        min_size: The length in pixels to which the shorter side is resized.
        image_height: The height of the centre crop, in pixels.
        image_width: The width of the centre crop, in pixels.

    Returns:
        The image, as float32 of `(image_height, image_width, 3)` with values from 0 to 255, and the
        stored label minus 1, as an int32.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48)).save("photo.jpg")
        >>> example = {"image/encoded": Path("photo.jpg").read_bytes(), "image/class/label": 1}
        >>> report = fl.write_tfrecord([example], "validation")
        >>> record = fl.read_records("validation@1")[0]["record"]
        >>> from feedline.compat import imagenet
        >>> image, label = imagenet.preprocess_image_record(record)
        >>> image.shape, int(label)
        ((224, 224, 3), 0)
    """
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


def preprocess_model_func(
    image: ArrayLike, model_name: _ModelName = "resnet_v1"
) -> NDArray[np.float32]:
    """Normalise RGB values as a model expects them.

    Args:
        image: One image of `(H, W, 3)` or a batch of `(B, H, W, 3)`, with values from 0 to 255.
        model_name: Whose preprocessing to apply: any name in `fl.image.MODELS` but "torchvision".

    Returns:
        A new float32 array of the same shape. For "resnet_v1", its channels are in BGR order.

    Example:
        >>> from feedline.compat import imagenet
        >>> imagenet.preprocess_model_func([[[0, 255, 255]]], "mobilenet_v2").round(3).tolist()
        [[[-1.0, 1.0, 1.0]]]
    """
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
    model_name: _ModelName = "resnet_v1",
) -> dict[str, Dataset]:
    """Make the training and validation datasets of a folder of ImageNet shards.

    The examples come in stored order, and a last batch that is not full is dropped. A split's files
    are opened when it is first used, so only that split needs to be there.

    Args:
        data_dir: The folder of the shards.
        batch_size: The number of images in a batch.
        num_train_files: The number of training shards.
        num_val_files: The number of validation shards.
        model_name: Whose preprocessing to apply: any name in `fl.image.MODELS` but "torchvision".

    Returns:
        A dict with the datasets "train" and "validation". Each gives `(images, labels)`, as float32
        of `(B, H, W, 3)` and int32 of `(B,)`. Labels count from 0.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48)).save("photo.jpg")
        >>> example = {"image/encoded": Path("photo.jpg").read_bytes(), "image/class/label": 1}
        >>> report = fl.write_tfrecord([example] * 5, "data/validation", suffix="")
        >>> from feedline.compat import imagenet
        >>> splits = imagenet.load_data_tfrecord_tf("data", batch_size=2, num_val_files=1)
        >>> [images.shape for images, labels in splits["validation"]]
        [(2, 224, 224, 3), (2, 224, 224, 3)]
    """
    decode, size = _preset(model_name), integer("batch_size", batch_size, 1)
    folder = Path(data_dir).absolute()
    splits: dict[str, Dataset] = {}
    for split in ("train", "validation"):
        paths = get_filenames(folder, split == "train", num_train_files, num_val_files)
        splits[split] = _LazyDataset(functools.partial(_open, paths, decode, size))
    return splits


def load_data(
    hyperparams: Mapping[str, Any], model_name: _ModelName = "resnet_v1"
) -> tuple[Dataset, Dataset]:
    """Make the training and validation datasets from a dict of settings.

    The folder must have the usual 1,024 training or 128 validation shards.

    Args:
        hyperparams: A dict with the folder under "tfrecord_data_dir", and with "batch_size". Its
            "train_data_size" and "val_data_size" limit the numbers of batches, unless they are
            absent, None or -1.
        model_name: Whose preprocessing to apply: any name in `fl.image.MODELS` but "torchvision".

    Returns:
        `(train, validation)`, two datasets of `(images, labels)` as from `load_data_tfrecord_tf`.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48)).save("photo.jpg")
        >>> example = {"image/encoded": Path("photo.jpg").read_bytes(), "image/class/label": 1}
        >>> report = fl.write_tfrecord([example] * 8, "data/validation", shards=128, suffix="")
        >>> from feedline.compat import imagenet
        >>> settings = {"tfrecord_data_dir": "data", "batch_size": 2, "val_data_size": 3}
        >>> train, validation = imagenet.load_data(settings)
        >>> len(validation)
        3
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


def _preset(model_name: _ModelName) -> Decode:
    return preset(one_of("model_name", model_name, get_args(_ModelName)))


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
