import enum

import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]
_Pairs = NDArray[np.int64]

class Sample(enum.Enum):
    UINT8 = 0
    UINT16 = 1
    FLOAT16 = 2
    FLOAT32 = 3
    FLOAT64 = 4

def blend(images: _Bytes, pairs: _Pairs, out: _Bytes, sample: Sample, share: float) -> None: ...
def exchange(
    images: _Bytes,
    pairs: _Pairs,
    out: _Bytes,
    height: int,
    width: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
) -> None: ...
