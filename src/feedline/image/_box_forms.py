"""Where boxes are stored, and the forms that their four numbers can have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import one_of
from feedline.augment._amounts import as_number
from feedline.dataset._transform import Key
from feedline.image._sizes import set_fields

MODEL_GARDEN = "image/object/bbox"
EDGES = ("xmin", "ymin", "xmax", "ymax")
BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]
FORMATS = get_args(BoxFormat)
# Annotations often pass the edge a little. Beyond this they are in pixels.
LARGEST_FRACTION = 2.0
# In pixels. A box that only touches an edge must not survive through the rounding of float32.
EDGE_SLACK = 1e-3


@dataclass(frozen=True)
class Boxes:
    """A value for `boxes`: which columns hold the boxes, and what their numbers mean.

    The boxes come out in the same form, clipped to the image, as a `Ragged` of `float32`.

    Args:
        keys: One column with `(n, 4)` or `4 * n` numbers for each example, or four columns with `n`
            each. Four keys that end in xmin, ymin, xmax and ymax are read as "xyxy" in any order.
        format: The meaning of the four numbers. "xyxy" is left, top, right and bottom, and "yxyx"
            is top, left, bottom and right. "xywh" is left, top, width and height, as in COCO.
            "cxcywh" is the centre's x and y, width and height, as in YOLO.
        normalized: Whether the numbers are fractions of the width and height. Otherwise they are
            pixels.
        min_size: A box that ends up narrower or lower than this many pixels is dropped.

    Example:
        >>> boxes = fl.image.Boxes("boxes", format="xywh", normalized=False)
        >>> example = {"image": np.zeros((40, 40), np.uint8), "boxes": np.array([[10, 20, 8, 4]])}
        >>> fl.image.Process(resize=20, boxes=boxes)(example)["boxes"].tolist()
        [[5.0, 10.0, 4.0, 2.0]]
    """

    keys: Key | Sequence[Key]
    _: KW_ONLY
    format: BoxFormat = "xyxy"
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
