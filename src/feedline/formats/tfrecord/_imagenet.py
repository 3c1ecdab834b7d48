"""`read_imagenet`: the usual ImageNet shards through a model's preset."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from feedline._arguments import OnError, one_of
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._source import Column
from feedline.dataset._transform import Transform
from feedline.formats._reader_names import shown_as
from feedline.formats.tfrecord._features import Fixed
from feedline.formats.tfrecord._reader import read_tfrecord
from feedline.image._presets import Model, preset
from feedline.storage._listing import joined
from feedline.storage._patterns import PathLike
from feedline.storage._search import NoShardsError

Split = Literal["train", "validation"]

_LABEL = "image/class/label"
_CLASSES = 1000


def read_imagenet(
    folder: PathLike,
    split: Split = "validation",
    model: Model | PathLike | Mapping[str, Any] = "resnet_v1",
    *,
    augment: bool = False,
    seed: int = 0,
    fast: bool = False,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read ImageNet's usual TFRecord shards, decoded and preprocessed for a model.

    The shards are named `train-00000-of-01024`, `validation-00000-of-00128` and so on. Their
    records hold `image/encoded`, and `image/class/label` from 1 to 1000. Any other label is an
    error.

    Args:
        folder: The folder that holds the shards, or their subfolders `train` and `validation`. It
            may be a URL, which needs the extra `remote`.
        split: Which shards to read, "train" or "validation".
        model: Whose preprocessing to apply: a name in `fl.image.MODELS`, or a model's config as
            `fl.image.preset` takes it.
        augment: Whether to crop and mirror at random for training, in place of the model's resize
            and centre crop.
        seed: The seed of the random crops and mirroring.
        fast: Whether large JPEGs may be decoded at a reduced size, which is quicker and changes the
            pixels.
        on_error: With "raise", a damaged record or image is an error. With "skip", it is left out
            and listed in the iterator's `skipped`.
        index: The path or URL of a file that `feedline index` wrote. It saves reading every shard
            to count its examples.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        A `Dataset` with the columns `image` and `label`. The image is float32, shaped `(H, W, 3)`
        for TensorFlow's models and `(3, H, W)` for "torchvision" or a config. The label is an int64
        from 0 to 999.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48)).save("photo.jpg")
        >>> example = {"image/encoded": Path("photo.jpg").read_bytes(), "image/class/label": 1}
        >>> report = fl.write_tfrecord([example], "imagenet/validation", suffix="")
        >>> first = fl.read_imagenet("imagenet", model="torchvision")[0]
        >>> first["image"].shape, int(first["label"])
        ((3, 224, 224), 0)
    """
    decode = preset(model, augment, seed=seed, fast=fast)
    one_of("split", split, get_args(Split))
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"folder must be a str or a Path, not {folder!r:.80}")
    features = {"image/encoded": Fixed((), bytes), _LABEL: Fixed((), np.int64)}

    def read(paths: str) -> Dataset:
        records = read_tfrecord(
            paths, features, on_error=on_error, index=index, storage_options=storage_options
        )
        return records.map(decode).map(_LabelFromZero())

    folder = os.fspath(folder)
    try:
        return shown_as(read(joined(folder, f"{split}@*")), "read_imagenet", folder, split, model)
    except NoShardsError:
        with contextlib.suppress(NoShardsError):
            dataset = read(joined(folder, f"{split}/{split}@*"))
            return shown_as(dataset, "read_imagenet", folder, split, model)
        raise


@dataclass(frozen=True)
class _LabelFromZero(Transform):
    """The shards count from 1, since 0 is kept for the background."""

    inputs = (_LABEL,)
    outputs = ("label",)

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        stored = np.asarray(columns[_LABEL])
        for row in np.flatnonzero((stored < 1) | (stored > _CLASSES)).tolist():
            cause = f"its label is {stored[row]}, where ImageNet's shards have 1 to {_CLASSES}"
            remedy = "For other labels, use read_tfrecord(...).map(fl.image.preset(model))."
            context.fail(row, FeatureError(cause, remedy))
        return {"label": stored - 1}
