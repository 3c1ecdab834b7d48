"""A volume as three pictures, with its labels over them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from feedline.formats._format import Scan
from feedline.tools._contact_sheet import font_for
from feedline.tools._drawing import tint_regions
from feedline.tools._orientation import ENDS, directions_of, known_spacing
from feedline.tools._planes import Plane, as_classes, choose_positions, cut_planes

#: By the world's axis that a plane lies across: its name, and the axes of its rows and columns.
_VIEWS = {2: ("axial", 1, 0), 1: ("coronal", 2, 0), 0: ("sagittal", 2, 1)}
_SMALLEST_LETTERED = 96
_LONGEST_NAME = 18
_ROW = 6


def draw_scan(
    scan: Scan, key: str, label: str | None, side: int, index: int
) -> list[tuple[Image.Image, str]]:
    """Square pictures of one scale, with their captions.

    With an affine they are as a radiologist sees them: the patient's right is on the left.
    """
    shape, axes = scan.shape, len(scan.shape)
    labels = scan.volumes[label].blocks if label else tuple
    positions = choose_positions(shape, labels()) if axes == 3 else []
    planes = cut_planes(shape, scan.volumes[key].blocks(), positions)
    regions = cut_planes(shape, labels(), positions) if label else []
    lengths = np.multiply(shape, known_spacing(scan.affine, axes) or 1)
    sizes = np.maximum(1, np.rint(lengths * side / lengths.max())).astype(int).tolist()
    directions = directions_of(scan.affine) if axes == 3 else None
    name = scan.name if len(scan.name) <= _LONGEST_NAME else f"...{scan.name[3 - _LONGEST_NAME :]}"
    drawn = []
    for place, (plane, levels) in enumerate(zip(planes, _levels(planes), strict=True)):
        width, height = (sizes[axis] for axis in reversed(range(axes)) if axis != plane.across)
        picture = Image.fromarray(levels).resize((width, height), Image.Resampling.BILINEAR)
        if regions:
            picture = tint_regions(picture, as_classes(regions[place].values, 2))
        view, letters = f"axis {plane.across} at", ""
        if directions and plane.across is not None:
            picture, view, letters = _turned(picture, plane.across, directions)
        parts = [name, f"{view} {plane.position}" * (axes == 3)]
        caption = f"{index}: {', '.join(filter(None, parts))}".removesuffix(": ")
        rank = -directions[place][0] if directions else place
        drawn.append((rank, _framed(picture, side, letters), caption))
    return [(picture, caption) for _, picture, caption in sorted(drawn, key=lambda each: each[0])]


def sheet_columns(scans: int, pictures: int) -> int:
    """A row holds whole scans. For one picture each, 0 leaves the choice to the sheet."""
    return 0 if pictures == scans else _ROW if scans > 2 else pictures // scans


def are_colours(channels: int, dtype: np.dtype[Any]) -> bool:
    return channels == 3 and dtype == np.uint8


def _levels(planes: Sequence[Plane]) -> list[NDArray[np.uint8]]:
    """Of channels that are not colours the first is shown, in one grey window."""
    arrays = [plane.values for plane in planes]
    if are_colours(arrays[0].shape[-1], arrays[0].dtype):
        return arrays
    with np.errstate(all="ignore"):
        firsts = (each[..., 0] for each in arrays)
        greys = [(abs(each) if each.dtype.kind == "c" else each).astype(float) for each in firsts]
        low, high = _window(np.concatenate([each.ravel() for each in greys]))
        shares = [np.nan_to_num((each - low) / (high - low)).clip(0, 1) for each in greys]
    return [np.rint(each * 255).astype(np.uint8) for each in shares]


def _window(values: NDArray[Any]) -> tuple[float, float]:
    """Black and white. The lowest value is often a fill, and the highest few are metal or noise."""
    if not (values := values[np.isfinite(values)]).size:
        return 0, 1
    low, high = values.min(), values.max()
    if (rest := values[values > low]).size:
        dark, bright = np.percentile(rest, (0.5, 99.5))
        if bright > dark:
            return max(low, dark - (bright - dark) / 8), bright
    return low, high if high > low else low + 1


def _turned(
    picture: Image.Image, across: int, directions: Sequence[tuple[int, bool]]
) -> tuple[Image.Image, str, str]:
    """Give the picture, the view's name, and the letters for its top and its left side."""
    name, down, along = _VIEWS[directions[across][0]]
    rows, columns = (directions[axis] for axis in range(3) if axis != across)
    if rows[0] != down:
        picture, rows, columns = picture.transpose(Image.Transpose.TRANSPOSE), columns, rows
    if rows[1]:
        picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    if columns[1]:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return picture, name, ENDS[down][1] + ENDS[along][1]


def _framed(picture: Image.Image, side: int, letters: str) -> Image.Image:
    frame = Image.new("RGB", (side, side))
    frame.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2))
    if letters and side >= _SMALLEST_LETTERED:
        draw, font = ImageDraw.Draw(frame), font_for(letters, 12)
        for letter, place in zip(letters, [(side // 2 - 4, 1), (3, side // 2 - 8)], strict=True):
            draw.text(place, letter, "white", font, stroke_width=1, stroke_fill="black")
    return frame
