"""Arrays whose memory is used again once nothing refers to them, which saves page faults.

They count toward the memory of the task that the calling thread works for, if there is one.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import sys
import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: Smaller values are not worth a call of `hold`, and are counted later, many at a time.
COUNTED_BYTES = 4 << 10
_SMALLEST = 128 << 10  # below this, malloc recycles well enough
_MAPPED = 256 << 10
_ALIGNMENT = 64  # lets JAX take a batch without a copy


class Holder(Protocol):
    """The account of a task's memory."""

    freed: list[int]

    def hold(self, size: int) -> None: ...


class _Current(threading.local):
    account: Holder | None = None


_current = _Current()


def current_account() -> Holder | None:
    return _current.account


class charged_to:
    """Makes `account` the calling thread's for the length of a `with` block."""

    def __init__(self, account: Holder | None) -> None:
        self._account = account

    def __enter__(self) -> None:
        self._earlier, _current.account = _current.account, self._account

    def __exit__(self, *_: object) -> None:
        _current.account = self._earlier


def hold(size: int) -> None:
    """Count memory that does not come from `allocate`. This may stop a task that has too much."""
    if (account := _current.account) is not None:
        account.hold(size)


def _fresh(size: int) -> NDArray[np.uint8]:
    # Large buffers come straight from the system. Once malloc has freed one, it keeps others of
    # that size in each thread's own heap, and a long job's memory creeps up by hundreds of MB.
    if size >= _MAPPED:
        with contextlib.suppress(OSError, OverflowError):  # NumPy then says what is wrong
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError, AttributeError):
                pages.madvise(mmap.MADV_HUGEPAGE)
            return np.frombuffer(pages, np.uint8)
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :]


class _BufferPool:
    """Buffers that wait for their next use, oldest first."""

    # These are not globals, since `give` may run after Python has cleared the module at exit.
    _MOST_BYTES = 192 << 20
    # Keeping what was just freed raises no peak. Keeping it beside new memory does.
    _MOST_BESIDE_NEW = 96 << 20
    _ALWAYS_KEPT = 2
    is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._buffers: list[NDArray[np.uint8]] = []
        self._lock = threading.Lock()

    def take(self, size: int) -> NDArray[np.uint8]:
        with self._lock:
            for place in range(len(self._buffers) - 1, -1, -1):
                if size <= len(self._buffers[place]) <= size + size // 2:
                    return self._buffers.pop(place)
            self._trim(self._MOST_BESIDE_NEW)
        # The slack lets batches of nearly the same size share buffers.
        return _fresh(size + size // 8)

    def give(self, buffer: NDArray[np.uint8]) -> None:
        # This runs in a finaliser, perhaps inside `take`, so it must never wait for the lock.
        self._buffers.append(buffer)
        if self._lock.acquire(blocking=False):
            try:
                self._trim(self._MOST_BYTES)
            finally:
                self._lock.release()

    def _trim(self, most: int) -> None:
        held = sum(map(len, self._buffers))
        while held > most and len(self._buffers) > self._ALWAYS_KEPT:
            held -= len(self._buffers.pop(0))


class _PooledMemory:
    """The memory of an array. It goes back to the pool once the array and its views are gone."""

    _buffer: NDArray[np.uint8] | None = None

    def __init__(self, pool: _BufferPool, size: int) -> None:
        hold(size)
        self._freed = [] if _current.account is None else _current.account.freed
        self._pool, self._size = pool, size
        self._buffer = pool.take(size)
        self.__array_interface__ = {**self._buffer.__array_interface__, "shape": (size,)}

    def __del__(self) -> None:
        if self._buffer is not None and not self._pool.is_finalizing():
            self._freed.append(self._size)
            self._pool.give(self._buffer)


_pool = _BufferPool()


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, from recycled memory when the array is large."""
    kind = np.dtype(dtype)
    size = math.prod(map(int, shape)) * kind.itemsize
    if size < _SMALLEST or kind.hasobject or kind.subdtype:
        return np.empty(shape, kind)
    return np.asarray(_PooledMemory(_pool, size)).view(kind).reshape(shape)


def allocate_once(size: int) -> NDArray[np.uint8]:
    """Bytes that count toward the task, and go back to the system instead of the pool."""
    hold(size)
    return _fresh(size)[:size]


def copy_of(array: NDArray[Any]) -> NDArray[Any]:
    """Like `array.copy()`, into recycled memory when the array is large."""
    if array.nbytes >= _MAPPED and type(array) is np.ndarray:
        out = allocate(array.shape, array.dtype)
        out[...] = array
        return out
    if array.nbytes >= COUNTED_BYTES:
        hold(array.nbytes)
    return array.copy()
