"""Finding the channel axis of HDF5 and NumPy arrays, whose files do not say where it is."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal

from feedline._errors import printable
from feedline.formats.volumes._stored import Shape
from feedline.formats.volumes._volume import FileVolume

ChannelAxis = Literal["first", "last"]
Files = Mapping[str, Sequence[FileVolume]]

_CASES_LOOKED_AT = 32
_MOST_SEARCHED = 8  # columns, each of which doubles the search


def put_channels_last(
    cases: Sequence[Files], spatial: int, channels: ChannelAxis | None
) -> list[str]:
    """`channels` says where the files have them. With None, the shapes decide for each column.

    It gives a sentence for each column that is turned on a doubtful guess.
    """
    open_keys = list({key: 0 for case in cases for key in case if _is_open(case[key][0], spatial)})
    first = {key for case in cases for key in case if channels == "first"}
    doubts: list[str] = []
    if channels is None and open_keys:
        first, doubts = _columns_with_channels_first(cases, open_keys, spatial)
    for case, key in itertools.product(cases, first):
        for volume in case.get(key, ()):
            if _is_open(volume, spatial) or (channels and volume.affine is None):
                volume.move_channels_last(spatial)
    return doubts


def _is_open(volume: FileVolume, spatial: int) -> bool:
    return volume.affine is None and len(volume.shape) == spatial + 1


def _columns_with_channels_first(
    cases: Sequence[Files], keys: list[str], spatial: int
) -> tuple[set[str], list[str]]:
    """The choice under which most cases' columns agree. Where that is open, a short axis tells."""
    some = cases[:: len(cases) // _CASES_LOOKED_AT + 1]

    def spatial_shape(volume: FileVolume, first: bool) -> Shape:
        return volume.shape[1:] if first and _is_open(volume, spatial) else volume.shape[:spatial]

    def agreeing(first: set[str]) -> int:
        shapes = ({spatial_shape(case[key][0], key in first) for key in case} for case in some)
        return sum(len(found) == 1 for found in shapes)

    def shapes_of(key: str) -> list[Shape]:
        return [c[key][0].shape for c in cases if key in c and _is_open(c[key][0], spatial)]

    def begins_short(key: str) -> bool:
        shapes = shapes_of(key)
        firsts, lasts = {shape[0] for shape in shapes}, {shape[-1] for shape in shapes}
        if len(firsts) == 1 < len(lasts):  # Every case has the same channels.
            return max(firsts) < min(lasts)
        return max(firsts) < min(lasts) and 4 * max(firsts) <= min(map(max, shapes))

    guess = set(filter(begins_short, keys))
    counts = range(len(keys) + 1) if len(keys) <= _MOST_SEARCHED else (0, len(keys))
    choices = [set(each) for count in counts for each in itertools.combinations(keys, count)]
    first = max([guess, *choices], key=lambda first: (agreeing(first), -len(first ^ guess)))
    doubts = [
        printable(
            f"{key!r} has the shape {shape}, whose first axis is taken for the channels. Pass "
            'channels="first" or channels="last" to say where they are.'
        )
        for key in sorted(first)
        if 4 * (shape := shapes_of(key)[0])[-1] <= max(shape)
        and agreeing(first) == max(agreeing(first - {key}), agreeing(set()))
    ]
    return first, doubts
