from collections.abc import Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Size = tuple[int, int]

class Crop(Enum):
    NONE = 0
    CENTRE = 1
    CENTRE_TO_EVEN = 2
    RANDOM = 3
    RANDOM_RESIZED = 4

class Recipe:
    def __init__(
        self,
        crop: Crop,
        crop_size: _Size,
        border: _Size,
        ranges: Sequence[float],
        mirror: bool,
        canvas: _Size | None,
    ) -> None: ...

def choose_windows(
    recipe: Recipe,
    keys: _Ints,
    stored: _Ints,
    resized: _Ints,
    fill: Sequence[float],
    table: _Ints,
    borders: NDArray[np.float64] | None,
) -> list[int]:
    """Fill a table of plans, and the steps that add borders. Give the rows too small to crop."""

def lay_out(table: _Ints, channels: int, offsets: _Ints) -> int:
    """Put the canvases back to back. Give the most pixels that any image has, padded or not."""
