"""Takes the batches that a user gives to `blend` apart, into checked predictions for patches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeatureError
from feedline.dataset._elements import MissingKeyError, check_keys, to_numpy
from feedline.volume._step import Array, Shape, describes_volume

GRID_KEYS = ("name", "corner", "shape", "affine")


class Prediction(NamedTuple):
    """What was predicted for one patch, and where that patch lies."""

    name: str
    corner: Shape
    shape: Shape  # of the whole volume
    affine: Array
    values: Array  # with any channels last


def predictions(batches: Iterable[Any], key: str, channels_first: bool) -> Iterator[Prediction]:
    """Yield the prediction of each row that is not padding."""
    for batch in batches:
        _check_columns(batch, key)
        corners, shapes, affines = (_array(batch[name]) for name in GRID_KEYS[1:])
        names, column = batch["name"], batch[key]
        is_batch = corners.ndim > 1
        if not is_batch:
            corners, shapes, affines = corners[None], shapes[None], affines[None]
            names, column = [names], [column]
        if not hasattr(column, "__len__") or getattr(column, "ndim", 1) == 0:
            raise FeatureError(f"{key!r} is a single value, not a prediction for each patch.")
        if len(column) != len(corners):
            raise FeatureError(
                f"{key!r} has {len(column)} rows, but its batch has {len(corners)} patches."
            )
        sizes = _patch_sizes(batch, key, corners.shape[1], is_batch)
        valid = np.broadcast_to(_array(batch.get("valid", True)), len(corners))
        for row in np.flatnonzero(valid).tolist():
            corner, shape = tuple(corners[row].tolist()), tuple(shapes[row].tolist())
            values = _channels_last(key, _array(column[row]), channels_first, corner, shape, sizes)
            yield Prediction(str(names[row]), corner, shape, affines[row].astype(float), values)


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
                "Pass stride= to read_patches, and keep name, corner, shape and affine. "
                "Flip and Rotate90 drop the last two.",
            )


def _array(value: Any) -> Array:
    return np.asarray(value if isinstance(value, np.ndarray) else to_numpy(value))


def _patch_sizes(batch: Mapping[str, Any], key: str, spatial: int, is_batch: bool) -> set[Shape]:
    """Return the sizes that a patch may have, going by the batch's other arrays."""
    sizes = set()
    for name, column in batch.items():
        shape = tuple(getattr(column, "shape", ()))[is_batch:]
        if name != key and not describes_volume(name) and len(shape) in (spatial, spatial + 1):
            # Their channels may have been moved to the front for the network.
            sizes |= {shape[:spatial], shape[-spatial:]}
    return sizes


def _channels_last(
    key: str, values: Array, channels_first: bool, corner: Shape, shape: Shape, sizes: set[Shape]
) -> Array:
    """Return one prediction with any channels last. Raise unless it fits its patch."""
    if not np.can_cast(values.dtype, np.float32, "same_kind"):
        raise FeatureError(f"{key!r} holds {values.dtype}, not real numbers.")
    spatial = len(corner)
    moved = np.moveaxis(values, 0, -1) if channels_first and values.ndim > spatial else values
    size = moved.shape[:spatial]
    if (
        values.ndim not in (spatial, spatial + 1)
        or (sizes and size not in sizes)
        or _sticks_out(corner, size, shape)
    ):
        place, other = ("first", "last") if channels_first else ("last", "first")
        raise FeatureError(
            f"{key!r} has the shape {values.shape}, which with any channels {place} does not fit "
            f"the patch at {corner} of a volume of the shape {shape}.",
            f'Predict each voxel of the patch, and pass channels="{other}" if they come {other}.',
        )
    return moved


def _sticks_out(corner: Shape, size: Shape, shape: Shape) -> bool:
    """Whether a patch passes the volume's edge on an axis where a grid would keep it inside."""
    axes = zip(corner, size, shape, strict=True)
    return any(side <= length and not 0 <= start <= length - side for start, side, length in axes)
