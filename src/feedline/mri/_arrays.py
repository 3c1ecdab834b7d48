"""Users' arrays, shapes and precisions, brought to the form that the transforms take."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline._arguments import integer, numpy_dtype, one_of
from feedline.mri._checks import numeric, require_memory

Array: TypeAlias = NDArray[Any]


def as_stack(
    name: str, values: ArrayLike, tail: tuple[int, ...], dtype: np.dtype[Any], coils: bool = False
) -> tuple[Array, tuple[int, ...]]:
    """`values` of shape `(..., *tail)` as a contiguous `(count, *tail)`, and its leading axes.

    `coils` says that `tail` begins with the coils, which lets an error suggest a remedy.
    """
    array = numeric(name, values)
    if array.shape[-len(tail) :] != tail:
        message = f"{name} must have shape (..., {', '.join(map(str, tail))}), not {array.shape}."
        axes = tail[1:] if coils and array.shape[-len(tail) :] == (*tail[1:], tail[0]) else tail
        if array.shape[-len(axes) - 1 : -1] == axes:
            message += (
                " The coils seem to be on the last axis, and they go first:"
                f" pass np.moveaxis({name}, -1, {-len(axes) - 1})."
            )
        raise ValueError(message)
    if array.dtype != dtype or not array.flags.c_contiguous:
        what = f"converting {name}, of shape {array.shape},"
        require_memory(array.size * dtype.itemsize, what, "Pass fewer at a time.")
    leading = array.shape[: -len(tail)]
    return np.require(array, dtype, ["C", "A"]).reshape(math.prod(leading), *tail), leading


def image_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """`shape` as a tuple of 1 to 3 positive ints."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"shape must have 1, 2 or 3 sizes, not {len(sizes)}")
    return tuple(integer("each size in shape", size, 1) for size in sizes)


def precision(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype`, if it is one that the transforms work in."""
    name = numpy_dtype("dtype", dtype).name
    return np.dtype(one_of("dtype", name, ("complex64", "complex128")))


def coil_stack(name: str, values: ArrayLike, tail: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return `values` as a contiguous `(coils, *tail)`, with at least one coil."""
    stack, leading = as_stack(name, values, tail, dtype)
    if len(leading) != 1 or leading == (0,):
        raise ValueError(
            f"{name} must have shape (coils, {', '.join(map(str, tail))}) with at least one coil, "
            f"not {(*leading, *tail)}"
        )
    return stack
