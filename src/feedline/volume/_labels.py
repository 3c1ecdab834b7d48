"""`Round`: labels that were stored as floats."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline._arguments import numpy_dtype
from feedline.dataset._context import Context
from feedline.dataset._source import Column
from feedline.transforms._arrays import Keys, UnfitValueError
from feedline.volume._step import Array, VolumeStep


class Round(VolumeStep):
    """Round labels to the nearest integer, so that one that is stored as 0.9882 becomes 1.

    Args:
        keys: The column to round, or several.
        dtype: The integer type of the result. NaN, or a value that does not fit, is an error.

    Example:
        >>> fl.volume.Round("label")({"label": np.array([[[0.01, 0.9882, 2.0]]])})["label"].tolist()
        [[[0, 1, 2]]]
    """

    def __init__(self, keys: Keys, dtype: DTypeLike = "int64") -> None:
        super().__init__(keys)
        self._dtype = numpy_dtype("dtype", dtype)
        if self._dtype.kind not in "iu":
            raise ValueError(f"dtype must be an integer type, not {dtype!r}")

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        return {
            key: self._map_rows(key, columns[key], context, self._fill, self._dtype)
            for key in self.inputs
        }

    def _fill(self, row: int, value: Array, out: Array) -> None:
        if not np.can_cast(value.dtype, out.dtype):
            limits = np.iinfo(out.dtype)
            for end in value.min().item(), value.max().item():
                if not (math.isfinite(end) and limits.min <= round(end) <= limits.max):
                    raise UnfitValueError(f"holds {end}, which does not fit {out.dtype}")
        if value.dtype.kind == "f":
            np.rint(value, out=out, casting="unsafe")
        else:
            np.copyto(out, value, casting="unsafe")
