"""Where points are stored, and what their numbers mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from feedline._arguments import integer
from feedline.dataset._transform import Key
from feedline.image._sizes import set_fields


@dataclass(frozen=True)
class Points:
    """A value for `points`: a column of points, such as joints, that move with the image.

    Points keep their count and order, and come out as `float32`. One that has no label, or that
    leaves the image at any step, becomes `(0, 0, 0)`, or `(nan, nan)` if it has no visibility. The
    image reaches from 0 to its width, so the first pixel's centre is at 0.5, and a mirror turns
    `x` into `width - x`.

    Args:
        key: The column. Each example has an array of shape `(..., 2)` with x and y, or `(..., 3)`
            with x, y and a visibility. As in COCO, that is 0 for a point without a label.
        mirror_pairs: The indices of points that are each other's left and right, such as
            `[(1, 2), (3, 4)]` for eyes and ears. They count along the last axis but one. The two
            of a pair change places when the image is flipped an odd number of times.
        normalized: Whether the points are fractions of the width and height, and not pixels.

    Example:
        >>> example = {"image": np.zeros((40, 40)), "joints": np.array([[15, 20], [2, 2]])}
        >>> fl.image.Process(crop=20, points=fl.image.Points("joints"))(example)["joints"].tolist()
        [[5.0, 10.0], [nan, nan]]
    """

    key: Key
    _: KW_ONLY
    mirror_pairs: Sequence[Sequence[int]] = ()
    normalized: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.key, str | int) or isinstance(self.key, bool):
            raise TypeError(f"points must name a column, not {self.key!r}")
        if not isinstance(self.normalized, bool | np.bool_):
            raise TypeError(f"normalized must be True or False, not {self.normalized!r}")
        set_fields(self, mirror_pairs=_as_pairs(self.mirror_pairs))


def as_points(value: Any) -> tuple[Points, ...]:
    """The `points` argument."""
    entries = () if value is None else value if isinstance(value, tuple | list) else (value,)
    return tuple(each if isinstance(each, Points) else Points(each) for each in entries)


def _as_pairs(value: Any) -> tuple[tuple[int, int], ...]:
    try:
        given = [(left, right) for left, right in value]
    except (TypeError, ValueError):
        raise TypeError(
            f"mirror_pairs must be pairs of places, such as [(1, 2), (3, 4)], not {value!r}"
        ) from None
    pairs = tuple((integer("mirror_pairs", a, 0), integer("mirror_pairs", b, 0)) for a, b in given)
    places = [place for pair in pairs for place in pair]
    if twice := [place for place in places if places.count(place) > 1]:
        raise ValueError(f"mirror_pairs names the point {twice[0]} twice")
    return pairs
