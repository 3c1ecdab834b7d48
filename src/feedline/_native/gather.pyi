from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]
_Values = tuple[_Bytes] | tuple[_Bytes, _Ints, _Ints]  # with starts and ends if they are ragged

class Table:
    def __init__(
        self, counts: Sequence[int], columns: Sequence[tuple[int, list[_Values]]], /
    ) -> None: ...
    def measure(self, rows: _Ints, /) -> list[int]: ...
    def copy(self, jobs: Sequence[tuple[_Ints, list[_Values]]], /) -> None: ...
