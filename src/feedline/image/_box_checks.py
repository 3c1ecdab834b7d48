"""Finding the boxes that are invalid as stored, and the likely reason."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Indices
from feedline.image._box_forms import EDGE_SLACK, FORMATS, Boxes, as_keys, to_corners
from feedline.image._doubts import Doubt, Doubts
from feedline.image._geometry import show

# How far past the edge a box may reach, as a fraction, for a format to be proposed.
_MARGIN = 0.02
_ONCE = "This step warns of that only once."


def is_padding(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which rows of `(n, 4)` only fill a table of fixed length: four times 0, or four times -1."""
    padding: NDArray[np.bool_] = (values == 0).all(axis=1) | (values == -1).all(axis=1)
    return padding


def box_doubts(
    boxes: Boxes,
    values: NDArray[np.float64],
    owners: Indices,
    checked: NDArray[np.bool_],
    sizes: Indices,
    doubts: Doubts,
) -> Iterator[Doubt]:
    """Yield a doubt for the first box with each kind of fault.

    `values` are the stored boxes of all rows, `owners` their rows, and `sizes` those of the rows'
    images. Only the `checked` boxes count.
    """
    extents = np.ones((len(sizes), 2)) if boxes.normalized else sizes
    near, far = to_corners(values, boxes.format).transpose(1, 0, 2)
    slack = EDGE_SLACK * extents[owners] / sizes[owners]
    outside = (far < slack) | (near > extents[owners] - slack)
    faults = {
        "is not finite": ~np.isfinite(values),
        "ends before it begins, so it is dropped": far < near,
        "has no area, so it is dropped": far == near,
        "lies outside the image, so it is dropped": outside,
    }
    sound = checked.copy()
    for fault, found in faults.items():
        faulty = found.any(axis=1) & sound
        sound &= ~faulty
        if doubts.is_open(fault) and faulty.any():
            place = int(faulty.argmax())
            row = int(owners[place])
            own = values[checked & (owners == row)]
            cause = f"{_named(boxes, values[place])} {fault} (the image is {show(sizes[row])})."
            yield Doubt(fault, row, f"{cause} {_cure(boxes, own, extents[row])} {_ONCE}")
    if not boxes.normalized and doubts.is_open("fractions"):
        large = owners[checked & (abs(values) > 1 + _MARGIN).any(axis=1)]
        suspects = sound & ~np.isin(owners, large) & (sizes[owners] > 2).all(axis=1)
        suspects[suspects] = (values[suspects] % 1).any(axis=1)
        if suspects.any():
            place = int(suspects.argmax())
            cause = f"{_named(boxes, values[place])} lies in the image's first pixel."
            cure = "If the boxes are fractions of the image, leave out normalized=False."
            yield Doubt("fractions", int(owners[place]), f"{cause} {cure} {_ONCE}")


def _named(boxes: Boxes, box: NDArray[np.float64]) -> str:
    key = str(as_keys("boxes", boxes.keys)[0]).removesuffix("/xmin")
    unit = "fractions" if boxes.normalized else "pixels"
    numbers = ", ".join(f"{value:.4g}" for value in box)
    return f'the box ({numbers}) in {key!r}, read as "{boxes.format}" in {unit},'


def _cure(boxes: Boxes, values: NDArray[np.float64], extent: NDArray[np.generic]) -> str:
    """Propose the formats in which all of an example's boxes would be sound."""
    limit = extent.astype(float)

    def fits(format: str) -> bool:
        near, far = to_corners(values, format).transpose(1, 0, 2) / limit
        return bool(((near >= -_MARGIN) & (near < far) & (far <= 1 + _MARGIN)).all())

    if not np.isfinite(values).all():
        return "Correct the annotation."
    if boxes._has_named_edges:
        return "Correct the annotation, or check which edge each column holds."
    if not (fitting := list(filter(fits, FORMATS))):
        return "Correct the annotation, or check format and normalized in fl.image.Boxes."
    others = "".join(f' or "{format}"' for format in fitting[1:])
    unit = "" if boxes.normalized else ", normalized=False"
    return (
        f'This example\'s boxes would be sound as "{fitting[0]}"{others}: pass '
        f'boxes=fl.image.Boxes(keys, format="{fitting[0]}"{unit}), or correct the annotation.'
    )
