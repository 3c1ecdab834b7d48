"""Labels as vectors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._arguments import integer
from feedline._buffers import allocate
from feedline.transforms._arrays import ArrayTransform, Keys, UnfitValueError, numeric_dtype


class OneHot(ArrayTransform):
    """Turn each label into a vector that is 1 at the label's place, and 0 elsewhere.

    The vectors lie along a new last axis. A label out of range is a `FeatureError`.

    Args:
        keys: The column to change, or a list of columns. In a tuple, a key is a position.
        classes: The number of classes. Labels run from 0 to `classes - 1`.
        dtype: The type of the result.
        squeeze: Whether a last axis of length 1 is replaced, so that labels stored as `(N, 1)` give
            `(N, classes)`. Lists of labels in a `Ragged` always keep their axis.

    Example:
        >>> labels = fl.from_arrays({"label": np.array([0, 2])})
        >>> labels.map(fl.transforms.OneHot("label", 3)).batch(2)[0]["label"].tolist()
        [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """

    def __init__(
        self, keys: Keys, classes: int, dtype: DTypeLike = "float32", *, squeeze: bool = True
    ) -> None:
        super().__init__(keys)
        self._classes = integer("classes", classes, 1)
        self._dtype = numeric_dtype(dtype)
        self._squeeze = squeeze

    def _convert(self, rows: NDArray[Any]) -> NDArray[Any]:
        single = self._squeeze and rows.ndim > 1 and rows.shape[-1] == 1
        return self._encode(rows[..., 0] if single else rows)

    def _convert_ragged(self, value: NDArray[Any]) -> Any:
        return self._encode(value) if value.ndim == 1 else super()._convert_ragged(value)

    def _encode(self, labels: NDArray[Any]) -> NDArray[Any]:
        flat = labels.reshape(-1)
        if flat.dtype.kind == "c":
            raise UnfitValueError("holds complex numbers, not labels")
        valid = (flat >= 0) & (flat < self._classes)
        if flat.dtype.kind == "f":
            valid &= flat == np.floor(flat)
        if not valid.all():
            raise UnfitValueError(
                f"holds the label {flat[~valid][0]}, but {self._classes} classes "
                f"run from 0 to {self._classes - 1}"
            )
        out = allocate((len(flat), self._classes), self._dtype)
        out.fill(0)
        out[np.arange(len(flat)), flat.astype(np.intp)] = 1
        return out.reshape(*labels.shape, self._classes)
