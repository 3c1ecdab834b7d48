"""What the transforms on the processor share: threads and memory around the native code."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline._buffers import allocate
from feedline._machine import default_threads
from feedline.mri._arrays import Array
from feedline.mri._checks import require_memory

if TYPE_CHECKING:
    from feedline._native.nufft import _Transform

_CYCLES_PER_THREAD = 5e5  # less work than this does not pay for starting a thread
_THREADS_BYTES = 256 << 20  # what further threads may always take, however small the problem


class CpuTransform(ABC):
    """A `Backend`'s `forward` and `adjoint`. A subclass makes the plan."""

    _plan: "_Transform"

    def __init__(
        self, shape: tuple[int, ...], points: int, dtype: np.dtype[Any], threads: int | None
    ) -> None:
        self._shape, self._points, self._dtype, self._threads = shape, points, dtype, threads

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        shape = len(images if maps is None else maps), self._points
        return self._run(self._plan.forward, images, maps, shape)

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        shape = (len(samples), *self._shape) if maps is None else self._shape
        return self._run(self._plan.adjoint, samples, maps, shape)

    @abstractmethod
    def _cycles_for(self, coils: int) -> float:
        """Roughly the processor cycles that a call can share between threads."""

    def _threads_for(self, cycles: float) -> int:
        """The threads for this much work."""
        worthwhile = int(cycles / _CYCLES_PER_THREAD)
        return min(worthwhile, self._threads or default_threads()) if worthwhile > 1 else 1

    def _run(
        self,
        transform: Callable[[Array, Array | None, Array, int, Array, int], None],
        given: Array,
        maps: Array | None,
        shape: tuple[int, ...],
        workspace_bytes: Callable[[int, int], int] | None = None,
    ) -> Array:
        """Call the native `transform` for a result of `shape`."""
        coils = len(given if maps is None else maps)
        if coils == 0:
            return np.zeros(shape, self._dtype)
        measure = workspace_bytes or self._plan.workspace_bytes
        alone = measure(coils, 1)
        affordable = 1 + max(alone, _THREADS_BYTES) // (measure(coils, 2) - alone)
        threads = min(affordable, self._threads_for(self._cycles_for(coils)))
        workspace = measure(coils, threads)
        require_memory(
            workspace + given.nbytes + math.prod(shape) * self._dtype.itemsize,
            f"transforming {coils:,} images of shape {self._shape} with {self._points:,} points",
            "Pass fewer at a time.",
        )
        out = allocate(shape, self._dtype)
        transform(given, maps, out, coils, allocate((workspace,), np.uint8), threads)
        return out
