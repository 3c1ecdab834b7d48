"""`read_imagenet`: the usual ImageNet shards through a model's preset."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._arguments import OnError, one_of
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._source import Column
from feedline.dataset._transform import Transform
from feedline.formats.tfrecord._features import Fixed
from feedline.formats.tfrecord._reader import read_tfrecord
from feedline.image._presets import preset
from feedline.storage._listing import joined
from feedline.storage._patterns import PathLike
from feedline.storage._search import NoShardsError

_LABEL = "image/class/label"
_CLASSES = 1000


def read_imagenet(
    folder: PathLike,
    split: str = "validation",
    model: str = "resnet_v1",
    *,
    augment: bool = False,
    seed: int = 0,
    fast: bool = False,
    on_error: OnError = "raise",
    index: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """`{"image", "label"}` from the shards `SPLIT-00000-of-NNNNN`, with labels from 0 to 999.

    The shards lie in `folder` or in `folder/SPLIT`. `model`, `augment`, `seed` and `fast` are
    those of `fl.image.preset`; `index` and `storage_options` those of `read_tfrecord`.
    """
    decode = preset(model, augment, seed=seed, fast=fast)
    one_of("split", split, ("train", "validation"))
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
        return read(joined(folder, f"{split}@*"))
    except NoShardsError:
        with contextlib.suppress(NoShardsError):
            return read(joined(folder, f"{split}/{split}@*"))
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
