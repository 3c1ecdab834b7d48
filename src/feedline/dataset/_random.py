"""Randomness as pure functions of integers, the same under every version of NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline._native import order
from feedline.dataset._ragged import Indices


def fold(key: int | Indices, *values: int | Indices) -> Indices:
    """Hash `values` into `key`, element by element."""
    keys = _vector(key)
    for value in map(_vector, values):
        out = np.empty(len(value) if len(keys) == 1 else len(keys), np.int64)
        order.fold(keys, value, out)
        keys = out
    return keys


def permute(positions: Indices, size: int | Indices, key: int | Indices) -> Indices:
    """Where `positions` go in the permutation of `range(size)` that `key` picks."""
    out = np.empty(len(positions), np.int64)
    order.permute(positions, _vector(size), _vector(key), out)
    return out


def uniform(keys: Indices, draw: int | Indices) -> NDArray[np.float64]:
    """The `draw`-th number in [0, 1) of each key."""
    return (fold(keys, draw).view(np.uint64) >> np.uint64(11)) * 2.0**-53


def key_of_batch(keys: Indices) -> int:
    """Combine the keys of a batch's examples, in their order, into one."""
    return int(fold(keys, np.arange(len(keys))).sum())


def generator(key: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(key % 2**64))


def _vector(value: int | Indices) -> Indices:
    if isinstance(value, np.ndarray):
        return value
    return np.array([int(value) % 2**64], np.uint64).view(np.int64)
