"""Where boxes are stored, and the forms that their four numbers can have."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import one_of
from feedline.augment._amounts import as_number
from feedline.dataset._transform import Key
from feedline.image._sizes import set_fields

MODEL_GARDEN = "image/object/bbox"
EDGES = ("xmin", "ymin", "xmax", "ymax")
FORMATS = ("xyxy", "yxyx", "xywh", "cxcywh")
# Annotations often pass the edge a little. Beyond this they are in pixels.
LARGEST_FRACTION = 2.0
# In pixels. A box that only touches an edge must not survive through the rounding of float32.
EDGE_SLACK = 1e-3


@dataclass(frozen=True)
class Boxes:
    """For `boxes`: where they are, and what their numbers mean. They come out in the same form.

    `keys` is one column of `(n, 4)` or `4 n` values, or four columns of `n`. `format` is "xyxy"
    (left, top, right, bottom), "yxyx", "xywh" or "cxcywh". Four keys that end in xmin, ymin, xmax
    and ymax are "xyxy" in any order. `normalized` values are fractions of the width and height.
    A box that ends up narrower or lower than `min_size` pixels of the output is dropped.
    """

    keys: Key | tuple[Key, ...]
    _: KW_ONLY
    format: str = "xyxy"
    normalized: bool = True
    min_size: float = 0

    def __post_init__(self) -> None:
        one_of("format", self.format, FORMATS)
        set_fields(self, min_size=as_number("min_size", self.min_size, 0))
        keys = as_keys("boxes", self.keys)
        if len(keys) not in (1, 4):
            raise ValueError(f"boxes must name one column or four, not {len(keys)}")
        by_edge = {str(key)[-4:]: key for key in keys}
        if set(by_edge) == set(EDGES):
            keys = tuple(by_edge[edge] for edge in EDGES)
            set_fields(self, format="xyxy")
        set_fields(self, keys=keys)

    @property
    def _has_named_edges(self) -> bool:
        return tuple(str(key)[-4:] for key in as_keys("boxes", self.keys)) == EDGES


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
    return Boxes(tuple(f"{value}/{edge}" for edge in EDGES) if value == MODEL_GARDEN else value)


def to_corners(values: NDArray[np.float64], format: str) -> NDArray[np.float64]:
    """A new array of `(box, near or far corner, y or x)`."""
    pairs = values.reshape(-1, 2, 2).copy()
    with np.errstate(invalid="ignore"):  # Infinite values get a warning of ours.
        if format == "cxcywh":
            pairs[:, 0] -= pairs[:, 1] / 2
        if format.endswith("wh"):
            pairs[:, 1] += pairs[:, 0]
    return pairs if format == "yxyx" else pairs[..., ::-1]


def from_corners(corners: NDArray[np.float64], format: str) -> NDArray[np.float64]:
    pairs = corners if format == "yxyx" else corners[..., ::-1]
    if format.endswith("wh"):
        pairs[:, 1] -= pairs[:, 0]
    if format == "cxcywh":
        pairs[:, 0] += pairs[:, 1] / 2
    return pairs.reshape(-1, 4)
