"""Programs, memory and kernel launches on one device, in one precision."""

import contextlib
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._devices import Device, is_forked, opencl, refuse_after_fork

# One size for every launch, because PoCL compiles a kernel anew for each.
GROUP = 64
# Grid cells that one work-item of `spread` owns.
RUN = 4
INDEX = np.dtype(np.uint32)
_MOST_ITEMS = 2**32 - GROUP
_CONSTANTS = {
    "GROUP": GROUP,
    "RUN": RUN,
    "SIN_THIRD": math.sin(math.tau / 3),
    "SIN_EIGHTH": math.sin(math.tau / 8),
    "SIN_FIFTH": math.sin(math.tau / 5),
    "COS_FIFTH": math.cos(math.tau / 5),
    "SIN_TWO_FIFTHS": math.sin(2 * math.tau / 5),
    "COS_TWO_FIFTHS": math.cos(2 * math.tau / 5),
}

_lock = threading.Lock()
_contexts: dict[Device, Any] = {}
_programs: dict[tuple[Device, np.dtype[Any], int], dict[str, Any]] = {}


class OpenClArray:
    """A C-ordered array in a device's memory. It goes back to its runtime when dropped."""

    def __init__(
        self, buffer: Any, shape: tuple[int, ...], dtype: np.dtype[Any], spare: list[Any]
    ) -> None:
        self.buffer, self.shape, self.dtype, self._spare = buffer, shape, dtype, spare
        self.size = math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __del__(self) -> None:
        # The queue runs in order, so work that still uses the buffer precedes its next use.
        self._spare.append(self.buffer)


class Runtime:
    """One plan's queue and memory. Contexts and compiled programs are shared between plans."""

    def __init__(self, device: Device, handle: Any, dtype: np.dtype[Any]) -> None:
        if dtype.itemsize == 16 and not device.double:
            raise ValueError(f'{device} has no double precision: pass dtype="complex64"')
        self.device, self.dtype, self.real = device, dtype, np.finfo(dtype).dtype
        self.largest_buffer: int = handle.max_mem_alloc_size
        self._cl = opencl()
        with _lock:
            if device not in _contexts:
                _contexts[device] = self._cl.Context([handle])
        self._context = _contexts[device]
        self._queue = self._cl.CommandQueue(self._context)
        self._spare: dict[int, list[Any]] = {}
        self._owned: dict[int, Any] = {}
        self._queue_lock = threading.Lock()
        self._released = False

    @property
    def allocated(self) -> int:
        """The bytes held on the device."""
        return sum(buffer.size for buffer in self._owned.values())

    def empty(self, *shape: int, dtype: np.dtype[Any] | None = None) -> OpenClArray:
        dtype = self.dtype if dtype is None else dtype
        size = max(1, math.prod(shape)) * dtype.itemsize
        if size > self.largest_buffer or math.prod(shape) > _MOST_ITEMS:
            raise self._out_of_memory(f"an array of {size:,} bytes is more than it can hold")
        with self._guarded():
            spare = self._spare.setdefault(size, [])
            if spare:
                return OpenClArray(spare.pop(), shape, dtype, spare)
            self._trim()
            buffer = self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)
            self._owned[id(buffer)] = buffer
            return OpenClArray(buffer, shape, dtype, spare)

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
            with self._guarded():
                self._cl.enqueue_copy(
                    self._queue, array.buffer, np.ascontiguousarray(values, dtype)
                )
        return array

    def copy(self, source: OpenClArray) -> OpenClArray:
        array = self.empty(*source.shape, dtype=source.dtype)
        with self._guarded():
            self._cl.enqueue_copy(self._queue, array.buffer, source.buffer)
        return array

    def fetch(self, array: OpenClArray) -> Callable[[], Array]:
        """Queue a copy to the host. The function waits for it."""
        values = np.empty(array.shape, array.dtype)
        if not array.size:
            return lambda: values
        with self._guarded():
            event = self._cl.enqueue_copy(self._queue, values, array.buffer, is_blocking=False)
            self._queue.flush()

        def wait() -> Array:
            refuse_after_fork()
            event.wait()
            return values

        return wait

    def run(self, name: str, count: int, *arguments: Any, pack: int = 0) -> None:
        """Queue `count` work-items of a kernel. `pack` names a program that works on packs."""
        if count == 0:
            return
        values = [self._argument(argument) for argument in (count, *arguments)]
        # A kernel holds its arguments between being given them and being queued.
        with self._guarded(), _lock:
            kernel = self._program(pack)[name]
            kernel.set_args(*values)
            self._cl.enqueue_nd_range_kernel(
                self._queue, kernel, (count + -count % GROUP,), (GROUP,)
            )

    def release(self) -> None:
        """Free every buffer, even those that are still referred to."""
        if is_forked() or self._released:
            return
        with self._queue_lock:
            self._released = True
            self._queue.finish()
            for buffer in self._owned.values():
                buffer.release()
            self._owned.clear()
            self._spare.clear()

    def _trim(self) -> None:
        """Free idle buffers when calls of ever new sizes have left too many of them."""
        if sum(map(len, self._spare.values())) > 32:
            for spare in self._spare.values():
                while spare:
                    self._owned.pop(id(spare.pop())).release()

    def _argument(self, value: Any) -> Any:
        if isinstance(value, OpenClArray):
            return value.buffer
        if isinstance(value, float):
            return self.real.type(value)
        return None if value is None else np.uint32(value)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Drivers hang after a fork, and crash on a buffer that another thread has released."""
        refuse_after_fork()
        with self._queue_lock:
            if self._released:
                raise ValueError("this NUFFT has been released; make a new one")
            try:
                yield
            except self._cl.MemoryError as error:
                raise self._out_of_memory(str(error)) from error

    def _out_of_memory(self, cause: str) -> MemoryError:
        return MemoryError(
            f"{self.device} is out of memory: {cause}. "
            'Pass fewer images at a time, release other plans, or use device="cpu".'
        )

    def _program(self, pack: int) -> dict[str, Any]:
        key = (self.device, self.dtype, pack)
        if key not in _programs:
            double = self.dtype.itemsize == 16
            macros = {**_CONSTANTS, "DOUBLE": int(double), "PACK": pack}
            # A device without double precision may refuse even a constant of that type.
            suffix = {float: "" if double else "f", int: ""}
            lines = [f"#define {name} {x!r}{suffix[type(x)]}" for name, x in macros.items()]
            parts = ("packs", "fft", "gridding") if pack else ("layout", "vectors")
            folder = resources.files("feedline.mri.backends.opencl")
            lines += [(folder / f"{part}.cl").read_text() for part in ("common", *parts)]
            with warnings.catch_warnings():
                # Some drivers write to the log of every build.
                warnings.simplefilter("ignore", self._cl.CompilerWarning)
                program = self._cl.Program(self._context, "\n".join(lines)).build(["-w"])
            _programs[key] = {kernel.function_name: kernel for kernel in program.all_kernels()}
        return _programs[key]
