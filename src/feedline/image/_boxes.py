"""Bounding boxes that follow their image."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import one_of
from feedline._errors import FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Ragged, Spans
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.image._geometry import Plans
from feedline.image._sizes import set_fields

_MODEL_GARDEN = "image/object/bbox"
_EDGES = ("xmin", "ymin", "xmax", "ymax")
# Annotations often pass the edge a little. Beyond this they are in pixels.
_LARGEST_FRACTION = 2.0


@dataclass(frozen=True)
class Boxes:
    """For `boxes`: where they are, and what their numbers mean. They come out in the same form.

    `keys` is one column of `(n, 4)` or `4 n` values, or four columns of `n`. `format` is "xyxy"
    (left, top, right, bottom), "yxyx", "xywh" or "cxcywh". Four keys that end in xmin, ymin, xmax
    and ymax are "xyxy" in any order. `normalized` values are fractions of the width and height.
    """

    keys: Key | tuple[Key, ...]
    _: KW_ONLY
    format: str = "xyxy"
    normalized: bool = True

    def __post_init__(self) -> None:
        one_of("format", self.format, ("xyxy", "yxyx", "xywh", "cxcywh"))
        keys = as_keys("boxes", self.keys)
        if len(keys) not in (1, 4):
            raise ValueError(f"boxes must name one column or four, not {len(keys)}")
        by_edge = {str(key)[-4:]: key for key in keys}
        if set(by_edge) == set(_EDGES):
            keys = tuple(by_edge[edge] for edge in _EDGES)
            set_fields(self, format="xyxy")
        set_fields(self, keys=keys)


def as_keys(name: str, value: Any) -> tuple[Key, ...]:
    """One key or several, as a tuple."""
    keys = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not all(isinstance(key, str | int) and not isinstance(key, bool) for key in keys):
        raise TypeError(f"{name} must name columns, not {value!r}")
    return keys


def as_boxes(value: Any) -> Boxes | None:
    """The `boxes` argument."""
    if value is None or isinstance(value, Boxes):
        return value
    return Boxes(tuple(f"{value}/{edge}" for edge in _EDGES) if value == _MODEL_GARDEN else value)


class MovedBoxes:
    """The boxes of a batch after its plans, and which of them are left."""

    def __init__(
        self,
        boxes: Boxes,
        columns: dict[Any, Column],
        sizes: Indices,
        plans: Plans,
        context: Context,
    ) -> None:
        self._keys, self._context = as_keys("boxes", boxes.keys), context
        stored = [[np.asarray(value) for value in columns[key]] for key in self._keys]
        tables = [self._table(row, parts) for row, parts in enumerate(zip(*stored, strict=True))]
        self.counts = [len(table) for table in tables]
        owners = np.repeat(np.arange(len(tables)), self.counts)
        corners = _to_corners(np.concatenate([np.empty((0, 4)), *tables]), boxes.format)
        if boxes.normalized:
            for row in np.unique(owners[(corners > _LARGEST_FRACTION).any(axis=(1, 2))]):
                cause = f"the boxes reach {tables[row].max():g}, so they are not fractions"
                remedy = "For boxes in pixels, pass boxes=fl.image.Boxes(keys, normalized=False)."
                context.fail(row, FeatureError(cause, remedy))
            corners *= sizes[owners, None]
        corners = _follow(corners, plans.select(owners))
        kept = (corners[:, 1] > corners[:, 0]).all(axis=1)
        if boxes.normalized:
            corners /= plans.canvas[owners, None]
        self._values = _from_corners(corners[kept], boxes.format).astype(np.float32)
        self._bounds = np.searchsorted(owners[kept], np.arange(len(tables) + 1))
        self._flat = [value.ndim < 2 for value in stored[0]]
        #: For each example, which of its boxes are left.
        self.kept = np.split(kept, np.cumsum(self.counts)[:-1])

    def columns(self) -> dict[Any, Column]:
        """The boxes that are left, in the form in which they came."""
        values, starts, ends = self._values, self._bounds[:-1], self._bounds[1:]
        if len(self._keys) == 4:
            return {
                key: Spans(values[:, edge].copy(), starts, ends)
                for edge, key in enumerate(self._keys)
            }
        tables = zip(Spans(values, starts, ends), self._flat, strict=True)
        return {self._keys[0]: Ragged(table.ravel() if flat else table for table, flat in tables)}

    def agrees(self, row: int, key: Key, count: int) -> bool:
        """Whether `count` entries of `key` are one for each box; if not, the row fails."""
        if count != self.counts[row]:
            cause = f"{key!r} has {count} entries for {self.counts[row]} boxes"
            self._context.fail(row, FeatureError(cause, "Each box needs exactly one."))
        return count == self.counts[row]

    def filter(self, key: Key, column: Column) -> Ragged:
        """A column with an entry for each box, without the entries of those that are gone."""
        values = []
        for row, value in enumerate(column):
            if isinstance(value, bytes | str):
                value = [value]
            elif not isinstance(value, list | tuple | Ragged):
                value = np.atleast_1d(value)
            if not self.agrees(row, key, len(value)):
                value = value[:0]
            elif isinstance(value, list | tuple):
                value = [entry for entry, kept in zip(value, self.kept[row], strict=True) if kept]
            else:
                value = value[self.kept[row]]
            values.append(value)
        return Ragged(values)

    def _table(self, row: int, parts: tuple[NDArray[Any], ...]) -> NDArray[Any]:
        first = parts[0]
        if all(part.dtype.kind in "iuf" for part in parts):
            if len(parts) == 4 and all(part.ndim < 2 and part.size == first.size for part in parts):
                return np.column_stack(parts)
            flat = first.ndim == 1 and first.size % 4 == 0
            if len(parts) == 1 and (flat or first.shape[1:] == (4,)):
                return first.reshape(-1, 4)
        found = ", ".join(
            f"{key!r} is {part.dtype} {part.shape}"
            for key, part in zip(self._keys, parts, strict=True)
        )
        remedy = "Boxes are one column of shape (n, 4) or (4 n,), or four of n numbers each."
        self._context.fail(row, FeatureError(f"these are not boxes: {found}", remedy))
        return np.empty((0, 4))


def _to_corners(values: NDArray[np.float64], format: str) -> NDArray[np.float64]:
    """`(box, near or far corner, y or x)`."""
    pairs = values.reshape(-1, 2, 2)
    if format == "cxcywh":
        pairs[:, 0] -= pairs[:, 1] / 2
    if format.endswith("wh"):
        pairs[:, 1] += pairs[:, 0]
    return pairs if format == "yxyx" else pairs[..., ::-1]


def _from_corners(corners: NDArray[np.float64], format: str) -> NDArray[np.float64]:
    pairs = corners if format == "yxyx" else corners[..., ::-1]
    if format.endswith("wh"):
        pairs[:, 1] -= pairs[:, 0]
    if format == "cxcywh":
        pairs[:, 0] += pairs[:, 1] / 2
    return pairs.reshape(-1, 4)


def _follow(corners: NDArray[np.float64], plans: Plans) -> NDArray[np.float64]:
    """From pixels of the source to pixels of the output, clipped to the part that is image."""
    zoom = plans.resized / plans.length
    corners = (corners - plans.start[:, None]) * zoom[:, None] - plans.offset[:, None]
    # A box that only touches the crop must not survive through the rounding of float32.
    for edge in (0, plans.size[:, None]):
        corners = np.where(abs(corners - edge) < 1e-3, edge, corners)
    corners = corners.clip(0, plans.size[:, None])
    mirrored = plans.mirror != 0
    corners[mirrored, :, 1] = plans.size[mirrored, 1:] - corners[mirrored, ::-1, 1]
    return corners
