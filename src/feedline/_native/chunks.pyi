from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native.runtime import Libdeflate

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]
#: A file's size, inode, and times of change (`st_mtime_ns`, `st_ctime_ns`), each modulo 2**64.
_Stamp = list[int] | None

BRICK_SIDE: int

def read_rows(descriptor: int, offsets: _Ints, out: _Bytes) -> int:
    """Fill the equal rows of `out` from a file. Gives 0, -1 at the file's end, or an errno."""

def read_rows_at(path: bytes, offsets: _Ints, out: _Bytes) -> _Stamp:
    """Open a file and `read_rows`. Gives the file's stamp afterwards, or None for any failure."""

class Grid:
    """An array in chunks, which are numbered in C order.

    A `source` is a file's path, or bytes of it. `entries` has a row for each chunk in the source,
    in order: its number, offset, size and mask of filters. Each method gives the slabs or chunks
    that are absent or not sound, and the file's stamp afterwards.
    """

    def __init__(
        self,
        shape: Sequence[int],
        chunks: Sequence[int],
        item_size: int,
        filters: Sequence[int],
        swaps: Sequence[tuple[int, int]],
        library: Libdeflate | None,
    ) -> None:
        """`swaps` has the offset and width of each number in an item whose bytes are reversed."""

    def read_slabs(
        self,
        source: bytes | _Bytes,
        entries: _Ints,
        slabs: Sequence[int],
        part: Sequence[int],
        wanted: _Ints,
        out: _Bytes,
        kept: Sequence[_Bytes],
    ) -> tuple[list[int], _Stamp]:
        """Decode the chunks in `range(*part)` of each slab, into `out` and `kept`.

        `wanted` has sorted pairs of a row and its place in `out`. `kept` is empty, or has memory
        for each slab.
        """

    def read_box(
        self,
        source: bytes | _Bytes,
        entries: _Ints,
        numbers: Sequence[int],
        start: Sequence[int],
        out: _Bytes,
        kept: Sequence[_Bytes],
        decoded: int,
    ) -> tuple[list[int], _Stamp]:
        """Fill these chunks' parts of a box. The last axis of `out` holds an item's bytes.

        `kept` has memory for the first chunks, or for all. The first `decoded` are there already.
        """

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
def gather(
    slabs: dict[int, memoryview], used: NDArray[np.bool_], slab_rows: int, rows: _Ints, out: _Bytes
) -> tuple[list[int], bytes]:
    """Copy the rows whose slabs are at hand, and mark all the rows' slabs in `used`.

    Gives the slabs that are missing, and the bytes of their `wanted` rows for `Grid.read_slabs`.
    """
