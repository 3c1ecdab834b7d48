"""Transforms of each value by itself."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._buffers import allocate
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.transforms._arrays import ArrayTransform, Keys, UnfitValueError, numeric_dtype


class Cast(ArrayTransform):
    """Convert columns to another type.

    For an integer type, fractions are cut toward zero. A value that does not fit is a
    `FeatureError`: one out of range, a NaN as an integer, or a complex number as a real one.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        dtype: The NumPy type of the result.

    Example:
        >>> fl.transforms.Cast("x", "int8")({"x": np.array([1.9, -1.9])})["x"].tolist()
        [1, -1]
    """

    def __init__(self, keys: Keys, dtype: DTypeLike) -> None:
        super().__init__(keys)
        self._dtype = numeric_dtype(dtype)

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        if rows.dtype == self._dtype:
            return rows
        _keep_imaginary(rows, self._dtype)
        if self._dtype.kind in "iu" and rows.size and not np.can_cast(rows.dtype, self._dtype):
            limits = np.iinfo(self._dtype)
            for value in rows.min().item(), rows.max().item():
                if not limits.min - 1 < value < limits.max + 1:
                    raise UnfitValueError(f"holds {value}, which does not fit {self._dtype}")
        out = allocate(rows.shape, self._dtype)
        try:
            with np.errstate(all="ignore", over="raise"):
                np.copyto(out, rows, casting="unsafe")
        except FloatingPointError:
            raise UnfitValueError(f"holds a value too large for {self._dtype}") from None
        return out


class Scale(ArrayTransform):
    """Replace each value with `value * factor + offset`.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        factor: The number to multiply by.
        offset: The number to add afterwards.
        dtype: The float or complex type of the result. With None, floats keep their type, and
            integers become `float32`.

    Example:
        >>> scale = fl.transforms.Scale("image", 1 / 128, -1)
        >>> scale({"image": np.array([0, 128, 192], np.uint8)})["image"].tolist()
        [-1.0, 0.0, 0.5]
    """

    def __init__(
        self, keys: Keys, factor: float, offset: float = 0.0, *, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(keys)
        self._factor, self._offset = _finite("factor", factor), _finite("offset", offset)
        self._dtype = None if dtype is None else numeric_dtype(dtype, "fc")

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        return super()._feedline_stage(before.but(scaled=before.scaled.union(self.inputs)), seed)

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        dtype = rows.dtype if rows.dtype.kind in "fc" else np.dtype(np.float32)
        dtype = dtype if self._dtype is None else self._dtype
        _keep_imaginary(rows, dtype)
        # Half precision is too coarse for the factor, and too narrow for the input.
        exact = np.result_type(dtype, np.float32, rows.dtype if rows.dtype.kind in "fc" else dtype)
        out = allocate(rows.shape, exact)
        try:
            with np.errstate(all="ignore", over="raise"):
                np.multiply(rows, self._factor, out=out, dtype=exact)
                if self._offset:
                    out += self._offset
                return out.astype(dtype, copy=False)
        except FloatingPointError:
            raise UnfitValueError(f"becomes too large for {dtype}") from None


def _keep_imaginary(rows: NDArray[Any], dtype: np.dtype[Any]) -> None:
    if rows.dtype.kind == "c" and dtype.kind != "c":
        raise UnfitValueError(f"is complex, and {dtype} would lose its imaginary part")


def _finite(name: str, value: Any) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)
