"""Copying between views whose axes are reversed or in another order, which NumPy does slowly."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import strided

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Like `target[...] = source`, for arrays of one shape that do not overlap."""
    word = _WORDS.get(source.itemsize)
    if word is None or source.dtype.hasobject or any(n % word.itemsize for n in source.strides):
        target[...] = source
    elif target.dtype == source.dtype:
        strided.copy(target.view(word), source.view(word))
    elif source.strides[-1:] == (source.itemsize,) and target.strides[-1] == target.itemsize:
        target[...] = source
    else:
        # NumPy converts quickly only where both arrays have the same order.
        ordered = np.empty_like(target, source.dtype)
        strided.copy(ordered.view(word), source.view(word))
        target[...] = ordered
