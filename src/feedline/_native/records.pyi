import enum
from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]
_Rows = _Ints | tuple[int, int]  # any rows, or those from a start to a stop
_ByKind = tuple[int, int, int, int]

LARGEST_RECORD: int
# What became of a record.
SOUND: int
UNAVAILABLE: int
BAD_CHECKSUM: int
MALFORMED: int
UNKNOWN_KEY: int
# What became of a value that was not taken.
ABSENT: int
ODD: int

class Stop(enum.Enum):
    END = 0
    PAUSE = 1
    BAD_HEADER = 2
    CUT_HEADER = 3
    CUT_PAYLOAD = 4
    TOO_LARGE = 5

class Scanned:
    sizes: bytes
    bounds: bytes
    position: int
    stop: Stop
    claimed: int
    digest: int

class Extent:
    size: int
    @overload
    def __init__(self, fd: int, base: int, size: int, /) -> None: ...
    @overload
    def __init__(self, memory: _Bytes, /) -> None: ...
    def scan(self, position: int, digest: int, /) -> Scanned: ...
    def end_of_damaged(self, position: int, /) -> int | None: ...
    def find_header(self, start: int, stop: int, /) -> int | None: ...

class Descriptor:
    def __init__(self, fd: int, /) -> None: ...
    def fileno(self) -> int: ...

class File:
    @overload
    def __init__(self, descriptor: Descriptor, base: int, size: int, /) -> None: ...
    @overload
    def __init__(
        self, path: bytes, size: int, modified: int, changed: int, keep: bool, /
    ) -> None: ...

class Shards:
    slow: bool
    def __init__(self, bounds: Sequence[int], mapping_limit: int = 0) -> None: ...
    def set_index(self, shard: int, starts: _Ints, sizes: NDArray[np.uint32], /) -> None: ...
    def set_file(self, shard: int, file: File | None) -> None: ...
    def offset(self, index: int, /) -> int: ...
    def lay_out(self, indices: _Ints, starts: _Ints, ends: _Ints) -> int: ...
    def read_ranges(
        self,
        ranges: _Ints,
        rows: _Rows,
        buffer: _Bytes,
        starts: _Ints,
        status: _Bytes,
        file: File | None,
    ) -> int: ...
    def read(
        self,
        indices: _Ints,
        rows: _Rows,
        buffer: _Bytes | None,
        starts: _Ints,
        status: _Bytes,
        batch: Batch | None,
        file: File | None,
    ) -> int: ...

class Mode(enum.Enum):
    DENSE = 0
    NUMBERS = 1
    STRING = 2
    STRINGS = 3
    STEPS = 4

class Column:
    def __init__(
        self,
        key: bytes,
        mode: Mode,
        description: bytes,
        kind: int = ...,
        count: int = ...,
        width: int = ...,
        lowest: int = ...,
        highest: int = ...,
        raw: bool = ...,
        text: bool = ...,
    ) -> None: ...
    def fill(
        self, buffer: _Bytes, starts: _Ints, ends: _Ints, counts: _Ints, marks: _Bytes, out: _Bytes
    ) -> None: ...

class Schema:
    def __init__(self, columns: Sequence[Column], closed: bool, /) -> None: ...

class Batch:
    def __init__(
        self, schema: Schema, rows: int, marks: _Bytes, outputs: Sequence[_Bytes]
    ) -> None: ...
    def parse_features(self, buffer: _Bytes, starts: _Ints, ends: _Ints, /) -> None: ...

class Survey:
    examples: int
    foreign: int
    longest: int
    def add(self, buffer: _Bytes, starts: _Ints, ends: _Ints, /) -> None: ...
    def summaries(
        self, sequence: bool, /
    ) -> list[tuple[bytes, int, _ByKind, _ByKind, int, int, dict[bytes, int]]]: ...

def check(
    buffer: _Bytes,
    starts: _Ints,
    ends: _Ints,
    first: int,
    stop: int,
    status: _Bytes,
    batch: Batch | None,
) -> None: ...
def masked_crc32c(data: bytes, /) -> int: ...
def split(
    buffer: _Bytes, starts: _Ints, ends: _Ints, steps: bool, part_starts: _Ints, part_ends: _Ints
) -> None: ...
def any_set(flags: _Bytes, /) -> bool: ...
def total_size(starts: _Ints, ends: _Ints, /) -> int: ...
def join(parts: Sequence[_Bytes], out: _Bytes) -> None: ...
def join_and_scan(parts: Sequence[_Bytes], out: _Bytes) -> Scanned: ...
def interleave(
    blocks: Sequence[tuple[_Bytes, _Ints, int]],
    lanes: int,
    margins: tuple[int, int],
    buffer: _Bytes,
    starts: _Ints,
    ends: _Ints,
    indices: _Ints,
) -> None: ...
def pack(buffer: _Bytes, starts: _Ints, ends: _Ints, out: _Bytes) -> None: ...
def scatter(buffer: _Bytes, starts: _Ints, ends: _Ints, out: _Bytes, places: _Ints) -> None: ...
def strings(buffer: _Bytes, starts: _Ints, ends: _Ints, /) -> list[bytes]: ...
def entries(example: bytes, /) -> tuple[dict[bytes, bytes], dict[bytes, bytes]] | None: ...
def values(feature: bytes, /) -> tuple[int, list[bytes]] | None: ...
def first_step(steps: bytes, /) -> bytes: ...
