"""Plain copies of compressed arrays in the cache folder, which all processes share."""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from feedline._native import chunks
from feedline.storage._background import check_exit
from feedline.storage._cache import Appender
from feedline.storage._file import Offsets, system_error


def write_copy(pieces: Iterable[memoryview], out: Appender) -> None:
    for piece in pieces:
        check_exit()
        out.write(piece)
    # Voxels have no checksums, so a crash must not leave a copy that was never written.
    os.fsync(out.fd)


def read_copy(fd: int, base: int, path: str, offsets: Offsets, out: NDArray[np.uint8]) -> None:
    """Fill the equal rows of `out` from a copy that begins at `base` in an open file."""
    if status := chunks.read_rows(fd, base + offsets, out):
        raise system_error(path, max(status, 0))
