"""The points and the soft labels of an example, for `fl.preview`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.formats._format import Example
from feedline.image._box_forms import LARGEST_FRACTION
from feedline.tools._drawing import SeenPoints
from feedline.tools._keys import is_label
from feedline.tools._preview_steps import Hints

_POINTS = ("points", "keypoints", "landmarks")
_MOST_CLASSES = 3
_SMALLEST_SHARE = 0.005
_LARGEST_FLOOR = 0.06  # A smallest share up to this is taken for smoothing.
_LONGEST_NAME = 14


def take_points(example: dict[str, Any], stated: Mapping[str, bool]) -> list[SeenPoints]:
    """Remove the columns of points from an example, and return those points that are seen."""
    found = []
    for key, value in list(example.items()):
        name = key.rpartition("/")[2]
        named = key in stated or name in stated or name in _POINTS
        if not (named and _is_numeric(value) and value.shape[-1:] in ((2,), (3,))):
            continue
        del example[key]
        table = value.reshape(-1, value.shape[-1]).astype(np.float64)
        places = np.arange(len(table)) % (max(value.shape[-2], 1) if value.ndim > 1 else 1)
        seen = np.isfinite(table).all(axis=1) & (table[:, 2:] > 0).all(axis=1)
        guess = not (table[seen, :2] > LARGEST_FRACTION).any()
        found.append(SeenPoints(table[seen, :2], places[seen], stated.get(key, guess)))
    return found


def shares_caption(example: Example, hints: Hints) -> str | None:
    """The main classes of a soft label with their shares, or None if there is no such label."""
    for key, value in example.items():
        if not (_is_numeric(value) and value.ndim == 1 and value.dtype.kind == "f"):
            continue
        if key == hints.mixed or ((is_label(key) or key.isdigit()) and _is_soft(value)):
            return _main_classes(value, hints.names)
    return None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iuf"


def _is_soft(shares: NDArray[Any]) -> bool:
    return bool(((shares >= 0) & (shares < 1)).all() and abs(shares.sum(dtype=float) - 1) < 0.01)


def _main_classes(shares: NDArray[Any], names: Mapping[int, str]) -> str:
    if not shares.any():
        return "no class"
    floor = shares.min() if shares.min() <= _LARGEST_FLOOR else 0
    first, *others = np.argsort(-shares, kind="stable")[:_MOST_CLASSES].tolist()
    classes = [first, *(each for each in others if shares[each] - floor >= _SMALLEST_SHARE)]
    shown = [names.get(each, f"label {each}") for each in classes]
    if len(classes) > 1:  # A long name would push the next share out of the picture.
        shown = [n if len(n) <= _LONGEST_NAME else f"{n[: _LONGEST_NAME - 3]}..." for n in shown]
    return ", ".join(f"{shares[each]:.0%} {n}" for each, n in zip(classes, shown, strict=True))
