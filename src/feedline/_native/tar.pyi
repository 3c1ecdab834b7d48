import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from feedline._native.records import Extent

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]

# What `find_values` gives in place of a value's start.
ABSENT: int
TWICE: int
MOST_SUFFIXES: int
LARGEST_RANGE: int

class Stop(enum.Enum):
    PAUSE = 1
    CUT = 2
    ZEROS = 3
    BAD_CHECKSUM = 4
    BAD_FIELD = 5
    TOO_MANY_SUFFIXES = 6

class Scanned:
    members: bytes
    examples: bytes
    stop: Stop
    position: int
    last: int
    fault: int

class Scanner:
    digest: int
    def scan(self, file: Extent, base: int, position: int, /) -> Scanned: ...
    def suffixes(self) -> list[bytes]: ...
    def kinds(self) -> list[tuple[int, bytes]]: ...

class Table:
    def __init__(self, bounds: Sequence[int], /) -> None: ...
    def set(
        self,
        shard: int,
        members: NDArray[np.uint32],
        ends: NDArray[np.uint32],
        suffixes: list[bytes],
    ) -> None: ...
    def members(self, shard: int, example: int, /) -> list[tuple[int, bytes]]: ...
    def select(
        self, indices: _Ints, wanted: list[bytes], /
    ) -> tuple[int, int, bytes, bytes, bytes, bytes]: ...

def find_non_zero(file: Extent, start: int, stop: int, /) -> int: ...
def find_header(file: Extent, start: int, stop: int, /) -> int: ...
def read_digits(buffer: _Bytes, starts: _Ints, ends: _Ints, out: _Ints) -> bool: ...
def find_values(
    buffer: _Bytes, starts: _Ints, ends: _Ints, suffixes: list[bytes], places: _Ints
) -> list[bytes]: ...
