"""The soft labels of a mixed batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline._buffers import allocate
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._transform import Key

if TYPE_CHECKING:
    from feedline.augment._mixup import Mixup


def real_rows(key: Key, valid: Any, rows: int) -> Indices:
    """The rows that are not padding."""
    if valid is None:
        return np.arange(rows)
    if isinstance(valid, Ragged) or np.shape(valid) != (rows,) or not np.isin(valid, (0, 1)).all():
        raise FeatureError(
            f"Mixup takes {key!r} for the mark of padding, but it is not one bool for each image.",
            "Give that column another name, or pass another key as valid.",
        )
    return np.flatnonzero(valid)


def mixed_labels(
    mixup: Mixup, column: Any, real: Indices, share: float, context: Context
) -> NDArray[np.float32]:
    """Mix the labels of the `real` rows with the same in reverse. All other rows are 0."""
    given = _as_labels(mixup, column, real)
    mixed: NDArray[np.float32] = allocate((len(column), mixup.classes), np.float32)
    if len(real) < len(mixed):
        mixed.fill(0)
    if given.ndim == 2:
        soft = given.astype(np.float32)
        mixed[real] = soft * share + soft[::-1] * (1 - share)
        return mixed
    sound = (given >= 0) & (given < mixup.classes)
    if given.dtype.kind == "f":
        sound &= given == np.floor(given)
    for row, value in zip(real[~sound].tolist(), given[~sound].tolist(), strict=True):
        context.fail(row, _unknown_class(mixup, value))
    classes = np.where(sound, given, 0).astype(np.int64)
    mixed[real] = mixup.smoothing / mixup.classes
    mixed[real, classes] += share * (1 - mixup.smoothing)
    mixed[real, classes[::-1]] += (1 - share) * (1 - mixup.smoothing)
    return mixed


def _as_labels(mixup: Mixup, column: Any, real: Indices) -> NDArray[Any]:
    """The labels of these rows, as `(rows,)` classes or `(rows, classes)` shares."""
    shapes = {np.shape(column[row]) for row in real} if isinstance(column, Ragged) else set()
    if len(shapes) > 1:
        found = f"values of the shapes {sorted(shapes)}"
    else:
        labels = np.array(list(column[real])) if isinstance(column, Ragged) else column[real]
        if labels.dtype.kind in "biuf" and labels.shape[1:] in ((), (1,), (mixup.classes,)):
            return labels[:, 0] if labels.shape[1:] == (1,) else labels
        found = "text" if labels.dtype.kind in "SU" else f"{labels.dtype} {labels.shape[1:]}"
    raise FeatureError(
        f"Mixup needs one class for each image, or {mixup.classes} shares, "
        f"but {mixup.label!r} holds {found}.",
        "Check the arguments classes and label.",
    )


def _unknown_class(mixup: Mixup, value: float) -> FeatureError:
    remedy = "Check the argument classes, and leave out examples that have no class."
    if value == mixup.classes:
        remedy = "If the labels begin at 1, subtract 1 from them. Otherwise raise classes."
    return FeatureError(
        f"{mixup.label!r} is {value}, but the classes of Mixup are 0 to {mixup.classes - 1}.",
        remedy,
    )
