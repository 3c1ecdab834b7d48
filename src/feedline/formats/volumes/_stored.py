"""`StoredArray`: an array as a file holds it, from which any box can be read."""

from __future__ import annotations

import itertools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import VERIFY_OR_SKIP, CorruptRecordError, Location
from feedline._threading import after_fork
from feedline.formats.sharded._spill import SpillFile
from feedline.formats.volumes._recent import RecentArrays
from feedline.storage._background import LANES, BackgroundTasks
from feedline.storage._file import File

Shape = tuple[int, ...]
#: The corner of a part of an array, and its values.
Block = tuple[Shape, NDArray[Any]]

_TABLE_BYTES = 64 << 20
_COPIES_AT_ONCE = 2


class Caches:
    """What the arrays of one dataset share.

    Keys hold an array's `id`. The array itself would form a cycle, and keep this memory too long.
    """

    def __init__(self, chunk_bytes: int) -> None:
        #: Decoded chunks of HDF5.
        self.chunks = RecentArrays(chunk_bytes)
        #: Indexes of chunks, samples of foreground, and statistics.
        self.tables = RecentArrays(_TABLE_BYTES)
        self.spill = SpillFile()
        self.tasks = BackgroundTasks(LANES)
        #: What plain copies of all compressed HDF5 datasets would take in the cache folder.
        self.decoded_bytes = 0
        self._reset()
        after_fork(self._reset)

    def __reduce__(self) -> tuple[Any, ...]:
        return Caches, (self.chunks.budget,), {"decoded_bytes": self.decoded_bytes}

    def add_decoded_bytes(self, size: int) -> None:
        with self._lock:  # Cases are opened on several threads.
            self.decoded_bytes += size

    @contextmanager
    def turn_to_copy(self, name: str) -> Iterator[bool]:
        """Say whether the caller may make this copy now. Few are made at once, and each once."""
        is_ours = self._copying.setdefault(name, ours := object()) is ours
        try:
            yield is_ours and len(self._copying) <= _COPIES_AT_ONCE
        finally:
            if is_ours:
                del self._copying[name]

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._copying: dict[str, object] = {}


class StoredArray(ABC):
    """Its axes are in the file's order, so the last one runs fastest."""

    file: File
    shape: Shape
    #: The type of the stored values, in either byte order.
    dtype: np.dtype[Any]
    #: Whether a box can be read only from an inflated copy.
    is_compressed = False
    #: Sentences on what is doubtful about it.
    faults: Sequence[str] = ()

    def unwritten(self) -> str:
        """A sentence on the parts that were never written, or "". Finding them may be slow."""
        return ""

    @property
    def path(self) -> str:
        return self.file.name

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def read(self, start: Shape, out: NDArray[Any]) -> None:
        """Fill `out`, of any strides and type, with the box that begins at `start`."""

    def blocks(self, items: int) -> Iterator[Block]:
        """Cover the array with new blocks of about so many items, leaving nothing in a cache."""
        return ((start, self.block(start, sizes)) for start, sizes in boxes(self.shape, items))

    def block(self, start: Shape, sizes: Shape) -> NDArray[Any]:
        """A box in new memory and in this machine's byte order, for values that are used once."""
        self.read(start, block := np.empty(sizes, self.dtype.newbyteorder("=")))
        return block

    @abstractmethod
    def identity(self) -> tuple[object, ...] | None:
        """What names this version of the values in the cache; None if nothing can."""

    def copy_bytes(self) -> int:
        """The size of the copy that reading a box needs, if it is compressed."""
        return 0

    def fetch_ahead(self, whole: bool) -> None:  # noqa: B027
        """Start to fetch what a read of all of it, or of some box, will need."""


def boxes(shape: Shape, items: int, steps: Shape | None = None) -> Iterator[tuple[Shape, Shape]]:
    """The corners and sizes of boxes that cover an array in its own order.

    Each has at most so many items, but never less than `steps`, of which its sizes are multiples.
    """
    sizes = [min(step, n) for step, n in zip(steps or [1] * len(shape), shape, strict=True)]
    for axis in reversed(range(len(shape))):
        sizes[axis] = min(shape[axis], sizes[axis] * max(1, items // math.prod(sizes)))
        if sizes[axis] < shape[axis]:
            break
    for start in itertools.product(*map(range, itertools.repeat(0), shape, sizes)):
        yield start, tuple(min(s, n - at) for s, n, at in zip(sizes, shape, start, strict=True))


def region(start: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(start, sizes, strict=True))


def damage(cause: str, file: File) -> CorruptRecordError:
    return CorruptRecordError(cause, VERIFY_OR_SKIP, Location(file.name))
