"""Randomness as pure functions of integers, the same under every version of NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feedline._native import order
from feedline.dataset._ragged import Indices


def fold(key: int | Indices, *values: int | Indices) -> Indices:
    """Hash `values` into `key`, element by element."""
    inputs, count = list(map(as_input, (key, *values))), 1
    for one in inputs:
        if count == 1 and not isinstance(one, int):
            count = len(one)
    out = np.empty(count, np.int64)
    order.fold(inputs[0], inputs[1:], out)
    return out


def permute(positions: Indices, size: int | Indices, key: int | Indices) -> Indices:
    """Where `positions` go in the permutation of `range(size)` that `key` picks."""
    out = np.empty(len(positions), np.int64)
    order.permute(positions, as_input(size), as_input(key), out)
    return out


def uniform(keys: Indices, draw: int | Indices) -> NDArray[np.float64]:
    """The `draw`-th number in [0, 1) of each key."""
    if isinstance(draw, np.ndarray):
        return (fold(keys, draw).view(np.uint64) >> np.uint64(11)) * 2.0**-53
    return uniforms(keys, 1, draw)[:, 0]


def uniforms(keys: Indices, count: int, first: int = 0) -> NDArray[np.float64]:
    """`count` numbers of each key from its `first` on, as `(keys, count)`."""
    out = np.empty((len(keys), count))
    order.uniform(keys, int(first) % 2**64, out)
    return out


def key_of_batch(keys: Indices) -> int:
    """Combine the keys of a batch's examples, in their order, into one."""
    return int(fold(keys, np.arange(len(keys))).sum())


def generator(key: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(key % 2**64))


def as_input(value: int | Indices) -> int | Indices:
    """An array as it is, or the 64 bits of a number, as the native code takes them."""
    return value if isinstance(value, np.ndarray) else int(value) % 2**64
