from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Values = NDArray[Any] | tuple[NDArray[Any], _Ints, _Ints]  # a ragged column has starts and ends

class Table:
    def __init__(
        self, counts: Sequence[int], columns: Sequence[tuple[int, list[_Values]]], /
    ) -> None: ...
    def size(self) -> int: ...
    def measure(self, rows: _Ints, /) -> list[int]: ...
    def copy(self, jobs: Sequence[tuple[_Ints, list[_Values]]], /) -> None: ...
