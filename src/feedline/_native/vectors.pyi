from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]

def add(target: _Array, source: _Array, factors: _Array) -> None: ...
def along_axis(
    columns: NDArray[np.int32],
    weights: _Array,
    length: int,
    inner: int,
    source: _Array,
    factor: float,
    target: _Array,
    add: bool,
) -> None: ...
def clip(parts: Sequence[_Array], limit: float) -> None: ...
def ascend_data(
    dual: _Array,
    predicted: _Array,
    measured: _Array,
    steps: _Array,
    limits: _Array,
    absolute: bool,
) -> None: ...
