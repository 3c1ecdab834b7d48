"""Checks of the arrays and numbers that reconstructions take, and of the memory they need."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._machine import memory_shortage


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Raise MemoryError if `needed` bytes do not fit, before the system ends the process."""
    if shortage := memory_shortage(needed):
        raise MemoryError(f"{what} {shortage}. {remedy}")


def non_negative(name: str, value: Any) -> float:
    """`value` as a finite float of at least 0."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value!r}")
    return float(value)


def numeric(name: str, values: ArrayLike) -> NDArray[Any]:
    """`values` as an array of numbers."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    return array


def finite(name: str, values: ArrayLike) -> NDArray[Any]:
    """`values` as an array of finite numbers, since one NaN would fill a whole image."""
    array = numeric(name, values)
    sound = np.isfinite(array)
    if not sound.all():
        place = tuple(int(i) for i in np.argwhere(~sound)[0])
        raise ValueError(f"{name} must be finite, but holds {array[place]} at index {place}")
    return array


def data_weights(weights: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Weights that broadcast to data of `shape`."""
    array = np.asarray(weights)
    lengths = zip(array.shape[::-1], shape[::-1], strict=False)
    if array.ndim > len(shape) or any(given not in (1, size) for given, size in lengths):
        raise ValueError(f"weights must broadcast to the data's {shape}, not be {array.shape}")
    return sample_weights(array, array.shape).reshape(array.shape)


def sample_weights(weights: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """One weight for each sample of a coil's k-space, which has `shape`, in a flat array."""
    array = finite("weights", weights)
    if array.dtype.kind == "c":
        raise TypeError("weights must be real, not complex")
    if array.shape != shape:
        raise ValueError(f"weights must have shape {shape}, one per sample, not {array.shape}")
    if (array < 0).any():
        raise ValueError(f"weights must not be negative, but the least is {array.min()}")
    return array.astype(np.float64).ravel()
