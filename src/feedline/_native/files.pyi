import numpy as np
from numpy.typing import NDArray

class FileBatch:
    def __init__(
        self,
        folder: bytes,
        joined: bytes,
        bounds: NDArray[np.int64],
        indices: NDArray[np.int64],
        largest_file: int,
        starts: NDArray[np.int64],
        ends: NDArray[np.int64],
    ) -> None: ...
    def move_to(self, buffer: NDArray[np.uint8]) -> None: ...
    def next_round(self) -> int: ...
    def read(self, start: int, stop: int, seconds: float) -> None: ...
    @property
    def used(self) -> int: ...
    @property
    def lacking(self) -> int: ...
    def seconds_for_file(self) -> float: ...
    def refused(self) -> list[int]: ...

def measure_strings(
    joined: bytes,
    bounds: NDArray[np.int64],
    indices: NDArray[np.int64],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
) -> int: ...
def pack_strings(
    joined: bytes, bounds: NDArray[np.int64], indices: NDArray[np.int64], out: NDArray[np.uint8]
) -> None: ...
def take_labels(
    labels: NDArray[np.int32], indices: NDArray[np.int64], out: NDArray[np.int64]
) -> None: ...
