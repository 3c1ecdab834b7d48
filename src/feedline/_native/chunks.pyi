from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]

BRICK_SIDE: int

def read_rows(descriptor: int, offsets: _Ints, out: _Bytes) -> int:
    """Fill the equal rows of `out` from a file. Gives 0, -1 at the file's end, or an errno."""

def read_bricks(
    descriptor: int, offset: int, steps: Sequence[int], start: Sequence[int], out: NDArray[Any]
) -> int:
    """Fill a 3-D box from a file of bricks. It gives what `read_rows` gives."""

def unshuffle(shuffled: _Bytes, item_size: int, out: _Bytes) -> None: ...
def lzf_size(packed: _Bytes) -> int:
    """How many bytes an LZF stream decodes to, or -1 if it ends within a code."""

def is_zstd_chunk(packed: _Bytes, size: int) -> bool:
    """Whether a plugin's chunk is whole and decodes to `size` bytes, as far as its headers tell."""

def is_lz4_chunk(packed: _Bytes, size: int) -> bool: ...
def is_bitshuffle_chunk(packed: _Bytes, size: int, item_size: int, zstd: bool) -> bool: ...
def gather(slabs: dict[int, memoryview], slab_rows: int, rows: _Ints, out: _Bytes) -> list[int]:
    """Copy the rows whose slabs are at hand, and give the places in `rows` of the others."""
