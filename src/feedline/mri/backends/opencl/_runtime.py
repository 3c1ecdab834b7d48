"""Memory and kernel launches on one device, in one precision."""

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._devices import Device, is_forked, opencl, refuse_after_fork
from feedline.mri.backends.opencl._pool import BufferPool
from feedline.mri.backends.opencl._programs import GROUP, build

_MOST_ITEMS = 2**32 - GROUP


class OpenClArray:
    """A C-ordered array in a device's memory. It goes back to the pool when dropped."""

    __slots__ = ("_returned", "buffer", "dtype", "shape", "size")

    def __init__(
        self, buffer: Any, shape: tuple[int, ...], dtype: np.dtype[Any], returned: list[Any]
    ) -> None:
        self.buffer, self.shape, self.dtype, self._returned = buffer, shape, dtype, returned
        self.size = math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __del__(self) -> None:
        self._returned.append(self.buffer)


class _Shared:
    """What all plans on a device share. One queue lets them share scratch memory too."""

    def __init__(self, handle: Any) -> None:
        cl = opencl()
        self.context = cl.Context([handle])
        self.queue = cl.CommandQueue(self.context)
        # It guards the pool, and a kernel between being given its arguments and being queued.
        self.lock = threading.Lock()
        self.programs: dict[tuple[np.dtype[Any], int], dict[str, Any]] = {}


_lock = threading.Lock()
_shared: dict[Device, _Shared] = {}
# A pool and its memory go away with the last plan on its device.
_pools: weakref.WeakValueDictionary[Device, BufferPool] = weakref.WeakValueDictionary()


class Runtime:
    """One plan's access to its device. Any thread may use it."""

    def __init__(self, device: Device, handle: Any, dtype: np.dtype[Any]) -> None:
        if dtype.itemsize == 16 and not device.double:
            raise ValueError(f'{device} has no double precision: pass dtype="complex64"')
        self.device, self.dtype, self.real = device, dtype, np.finfo(dtype).dtype
        self.largest_buffer: int = handle.max_mem_alloc_size
        self._cl = opencl()
        with _lock:
            if device not in _shared:
                _shared[device] = _Shared(handle)
            self._shared = shared = _shared[device]
            self._pool = _pools.setdefault(device, BufferPool(shared.context, shared.queue))
        self._queue = shared.queue
        self._owner = object()  # stands for this runtime in the pool, without keeping it alive
        self._released = False

    @property
    def allocated(self) -> int:
        """The bytes that all plans hold on the device."""
        return self._pool.held

    def start_call(self) -> None:
        """Mark the start of a transform or a solve, by whose need idle memory is limited."""
        self._guarded(self._pool.start_call)

    def empty(self, *shape: int, dtype: np.dtype[Any] | None = None) -> OpenClArray:
        dtype, entries = self.dtype if dtype is None else dtype, math.prod(shape)
        size = max(1, entries) * dtype.itemsize
        if size > self.largest_buffer or entries > _MOST_ITEMS:
            raise self._out_of_memory(f"an array of {size:,} bytes is more than it can hold")
        buffer = self._guarded(self._pool.take, size, self._owner)
        return OpenClArray(buffer, shape, dtype, self._pool.returned)

    def zeros(self, *shape: int) -> OpenClArray:
        array = self.empty(*shape)
        self.run("clear", array.size, array)
        return array

    def put(self, values: Array, dtype: np.dtype[Any] | None = None) -> OpenClArray:
        """A copy on the device; by default real or complex, in this runtime's precision."""
        if dtype is None:
            dtype = self.dtype if values.dtype.kind == "c" else self.real
        array = self.empty(*values.shape, dtype=dtype)
        if array.size:
            self._guarded(self._transfer, array.buffer, np.ascontiguousarray(values, dtype)).wait()
        return array

    def copy(self, source: OpenClArray) -> OpenClArray:
        array = self.empty(*source.shape, dtype=source.dtype)
        self._guarded(self._cl.enqueue_copy, self._queue, array.buffer, source.buffer)
        return array

    def fetch(self, array: OpenClArray) -> Callable[[], Array]:
        """Queue a copy to the host. The function waits for it."""
        values = np.empty(array.shape, array.dtype)
        if not array.size:
            return lambda: values
        event = self._guarded(self._transfer, values, array.buffer)

        def wait() -> Array:
            refuse_after_fork()
            event.wait()
            return values

        return wait

    def run(self, name: str, count: int, *arguments: Any, pack: int = 0) -> None:
        """Queue `count` work-items of a kernel. `pack` names a program that works on packs."""
        if count:
            values = [x.buffer if type(x) is OpenClArray else x for x in arguments]
            self._guarded(self._launch, name, pack, count, values)

    def release(self) -> None:
        """Free this plan's buffers, even those that are still referred to, and all idle ones."""
        if is_forked() or self._released:
            return
        with self._shared.lock:
            self._released = True
            self._pool.release(self._owner)

    def _launch(self, name: str, pack: int, count: int, values: list[Any]) -> None:
        programs, key = self._shared.programs, (self.real, pack)
        if (kernels := programs.get(key)) is None:
            kernels = programs[key] = build(self._shared.context, *key)
        # In PyOpenCL 2024.2, `set_args` fails on a kernel whose argument types have been set.
        kernels[name](self._queue, (count + -count % GROUP,), (GROUP,), count, *values)

    def _transfer(self, target: Any, source: Any) -> Any:
        """Start a copy to or from the host. The caller waits for the event outside the lock."""
        event = self._cl.enqueue_copy(self._queue, target, source, is_blocking=False)
        self._queue.flush()
        return event

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Drivers hang after a fork, and crash on a buffer that another thread has released."""
        refuse_after_fork()
        with self._shared.lock:
            if self._released:
                raise ValueError("this operator has been released; make a new one")
            try:
                return call(*arguments)
            except self._cl.MemoryError as error:
                raise self._out_of_memory(str(error)) from error

    def _out_of_memory(self, cause: str) -> MemoryError:
        return MemoryError(
            f"{self.device} is out of memory: {cause}. "
            'Pass fewer images at a time, release other plans, or use device="cpu".'
        )
