"""Recognising the boxes, masks and points that a change of geometry leaves as they were."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import FeedlineError
from feedline.dataset._elements import is_array_like
from feedline.dataset._ragged import Ragged
from feedline.image._box_forms import EDGES, LARGEST_FRACTION, MODEL_GARDEN
from feedline.image._encoded import is_encoded
from feedline.image._geometry import Geometry
from feedline.image._sizes import Size

#: The words by which a filter can know these warnings.
LEFT_BEHIND = "stay as they were"
_BOXES = re.compile(r"(.*[/_.])?(b?box(es)?|xmin|ymin|xmax|ymax)", re.IGNORECASE | re.DOTALL)
_MASKS = re.compile(
    r"(.*[/_.])?(masks?|seg|segmaps?|segments|segmentations?)([/_.].*)?", re.IGNORECASE | re.DOTALL
)
_POINTS = re.compile(r"(.*[/_.])?((key)?points|landmarks|joints)", re.IGNORECASE | re.DOTALL)


class LeftBehind(NamedTuple):
    """What is done to the image, what stays, and the argument that would move that too."""

    change: str
    what: str
    argument: str

    def warning(self, in_views: bool) -> str:
        cure = f"Pass {self.argument} to move them with it, or"
        cure = "Views cannot move them. Use a Decode, or" if in_views else cure
        return (
            f"the image is {self.change}, but the {self.what} {LEFT_BEHIND}. "
            f"{cure} leave them out with select() if they are not needed."
        )


@lru_cache(maxsize=256)
def annotation_keys(keys: tuple[Any, ...], points: bool = False) -> tuple[str, ...]:
    """The keys whose names say that they hold boxes, edges of boxes, masks, or perhaps points."""
    names = (key for key in keys if isinstance(key, str))
    return tuple(
        key
        for key in names
        if is_boxes(key) or _MASKS.fullmatch(key) or (points and is_points(key))
    )


def is_points(key: str) -> bool:
    return bool(_POINTS.fullmatch(key)) and not _MASKS.fullmatch(key)


def is_boxes(key: str) -> bool:
    return bool(_BOXES.fullmatch(key))


def is_for_classes(keys: Collection[Any]) -> bool:
    """Whether the data is laid out as ImageNet is, whose boxes few programs use."""
    per_object = any(str(key).startswith("image/object/class/") for key in keys)
    return "image/class/label" in keys and not per_object


def kind_of(key: str) -> str:
    """The kind of doubt about a key. The four edges of boxes share one."""
    return f"left behind {key[:-4] if key.endswith(EDGES) else key!r}"


def is_empty(value: Any) -> bool:
    if isinstance(value, list | tuple | Ragged | bytes):
        return not len(value)
    return value is None or 0 in getattr(value, "shape", ())


def boxes_left_behind(
    key: str, example: Mapping[Any, Any], geometry: Geometry
) -> LeftBehind | None:
    """The boxes under this key, if `geometry` puts them out of step."""
    edges = [key[:-4] + edge for edge in EDGES] if key.endswith(EDGES) else []
    try:
        values = np.array([example[each] for each in edges or [key] if each in example], float)
    except (TypeError, ValueError):  # These are not numbers.
        return None
    # A flat list has four numbers for each box. Rows of another length are boxes in space.
    if not edges and (values.size % 4 or (values.ndim > 2 and values.shape[-1] != 4)):
        return None
    pixels = bool((values > LARGEST_FRACTION).any())
    if not (change := _change_of_places(geometry, pixels)):
        return None
    shown = key[:-4].rstrip("/_.") or key if edges else key
    argument = repr(shown if shown == MODEL_GARDEN and not pixels else tuple(edges) or key)
    argument = f"fl.image.Boxes({argument}, normalized=False)" if pixels else argument
    return LeftBehind(change, f"boxes in {shown!r}", f"boxes={argument}")


def masks_left_behind(key: str, value: Any, size: Size, geometry: Geometry) -> LeftBehind | None:
    """The same for masks of an image of this size. The value may be something else."""
    change = _change(geometry, resize=geometry.resize != size)
    if not (change and _covers(value, size)):
        return None
    return LeftBehind(change, f"masks in {key!r}", f"masks={key!r}")


def points_left_behind(key: str, value: Any, geometry: Geometry) -> LeftBehind | None:
    """The same for points, which may be one of COCO's flat lists."""
    try:
        values = np.array(value, float, ndmin=1)
        table = values.reshape(-1, 2 if values.shape[-1] == 2 else 3)
    except (TypeError, ValueError):
        return None
    # A third number that is no visibility belongs to a point in space.
    if ((table[:, 2:] < 0) | (table[:, 2:] > 2)).any():
        return None
    places = np.nan_to_num(table[:, :2])
    pixels = bool((places > LARGEST_FRACTION).any() or not places.any())
    if not (change := _change_of_places(geometry, pixels)):
        return None
    argument = repr(key) if pixels else f"fl.image.Points({key!r}, normalized=True)"
    return LeftBehind(change, f"points in {key!r}", f"points={argument}")


def _covers(value: Any, size: Size) -> bool:
    if is_encoded(value):
        from feedline.image._pillow import PillowImage

        try:
            picture = PillowImage(bytes(value))
        except FeedlineError:
            return False
        return (picture.height, picture.width) == size
    shape = np.shape(value) if isinstance(value, np.ndarray) or is_array_like(value) else ()
    if isinstance(value, list | tuple | Ragged) or len(shape) == 1:
        return bool(len(value)) and _covers(value[0], size)
    return size in (tuple(shape[:2]), tuple(shape[-2:]))


def _change(geometry: Geometry, resize: bool = True, pad: bool = True) -> str:
    changes = {
        "cropped": geometry.crop,
        "mirrored": geometry.mirror,
        "resized": resize and geometry.resize,
        "padded": pad and geometry.pad,
        "moved by augment": geometry.warps,
    }
    return next((change for change, made in changes.items() if made), "")


def _change_of_places(geometry: Geometry, pixels: bool) -> str:
    # Fractions stay true when the image is resized, and pixels when it is padded at its end.
    return _change(geometry, resize=pixels, pad=geometry.centered or not pixels)
