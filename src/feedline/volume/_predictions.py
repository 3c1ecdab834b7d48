"""Takes the batches that a user gives to `blend` apart, into checked predictions for patches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._elements import MissingKeyError, as_array, check_keys
from feedline.volume._step import Array, Shape

GRID_KEYS = ("name", "corner", "shape", "grid", "affine")


class Prediction(NamedTuple):
    """What was predicted for one patch, and where that patch lies."""

    name: str
    corner: Shape
    shape: Shape  # of the whole volume
    total: int  # the number of the volume's patches
    affine: Array
    values: Array  # with any channels last


def predictions(batches: Iterable[Any], key: str, channels_first: bool) -> Iterator[Prediction]:
    """Yield the prediction of each row that is not padding."""
    for batch in batches:
        _check_columns(batch, key)
        corners, shapes, grids, affines = (as_array(batch[name]) for name in GRID_KEYS[1:])
        names, column = batch["name"], batch[key]
        is_batch = corners.ndim > 1
        if not is_batch:
            corners, shapes, grids, affines = (a[None] for a in (corners, shapes, grids, affines))
            names, column = [names], [column]
        if not hasattr(column, "__len__") or getattr(column, "ndim", 1) == 0:
            raise FeatureError(f"{key!r} is a single value, not a prediction for each patch.")
        if len(column) != len(corners):
            raise FeatureError(
                f"{key!r} has {len(column)} rows, but its batch has {len(corners)} patches."
            )
        valid = np.broadcast_to(as_array(batch.get("valid", True)), len(corners))
        for row in np.flatnonzero(valid).tolist():
            corner, shape = tuple(corners[row].tolist()), tuple(shapes[row].tolist())
            (size, counts), affine = grids[row].tolist(), affines[row].astype(float)
            values = _channels_last(key, as_array(column[row]), channels_first, tuple(size))
            yield Prediction(str(names[row]), corner, shape, math.prod(counts), affine, values)


def _check_columns(batch: Any, key: str) -> None:
    if not isinstance(batch, Mapping):
        raise TypeError(
            f"blend takes the grid's dicts with {key!r} added, not a {type(batch).__name__}"
        )
    check_keys([key], batch, "blend")
    for name in GRID_KEYS:
        if name not in batch:
            raise MissingKeyError(
                f"blend needs the column {name!r}.",
                "Pass stride= to read_patches, and keep name, corner, shape, grid and affine. "
                "Flip and Rotate90 drop the last three.",
            )


def _channels_last(key: str, values: Array, channels_first: bool, size: Shape) -> Array:
    """Return one prediction with any channels last. Raise unless it fits its patch."""
    if not np.can_cast(values.dtype, np.float32, "same_kind"):
        raise FeatureError(f"{key!r} holds {values.dtype}, not real numbers.")
    spatial = len(size)
    moved = np.moveaxis(values, 0, -1) if channels_first and values.ndim > spatial else values
    if values.ndim > spatial + 1 or moved.shape[:spatial] != size:
        place, other = ("first", "last") if channels_first else ("last", "first")
        raise FeatureError(
            f"{key!r} has the shape {values.shape}, which with any channels {place} does not fit "
            f"a patch of {size}.",
            f'Predict each voxel of the patch, and pass channels="{other}" if they come {other}.',
        )
    return moved
