"""Reusing a device's buffers, without holding many more than the work needs."""

from typing import Any

from feedline.mri.backends.opencl._devices import opencl

# What may lie idle at a call's peak, as a share of what the call itself needs then.
_SLACK = 0.125


class BufferPool:
    """The buffers of all plans on one queue. Its methods need that queue's lock.

    It holds about as much as the larger of the last two calls needed at its peak. A buffer can be
    reused at once: the queue runs in order, so work that still uses it precedes its next use.
    """

    def __init__(self, context: Any, queue: Any) -> None:
        self._cl, self._context, self._queue = opencl(), context, queue
        # Arrays append their buffers when they are dropped, in any thread and without the lock.
        self.returned: list[Any] = []
        self.held = 0  # bytes, in use or idle
        self._taken: dict[int, tuple[Any, int, object]] = {}  # buffer, size and owner, by id
        self._idle: dict[int, list[Any]] = {}  # by size, the least recently taken size first
        self._in_use = self._at_start = self._peak = self._last_limit = 0
        self._sizes: set[int] = set()  # those that this call has taken
        self._freed: dict[int, int] = {}  # how many buffers of those sizes have been freed since
        self._recurring = 0  # the bytes that this call asked for again after they were freed

    def start_call(self) -> None:
        """Begin to measure a new call's need, and free what the last one did not need."""
        self._collect()
        self._last_limit = self._limit()
        self._shrink(self._last_limit)
        self._at_start = self._peak = self._in_use
        self._recurring = 0
        self._sizes.clear()
        self._freed.clear()

    def take(self, size: int, owner: object) -> Any:
        self._collect()
        self._peak = max(self._peak, self._in_use + size)
        idle = self._idle[size] = self._idle.pop(size, [])
        buffer = idle.pop() if idle else self._allocate(size)
        self._taken[id(buffer)] = buffer, size, owner
        self._in_use += size
        self._sizes.add(size)
        return buffer

    def release(self, owner: object) -> None:
        """Free the idle buffers and all of `owner`'s, even those that are still referred to."""
        self._collect()
        self.returned.extend(buffer for buffer, _, its in self._taken.values() if its is owner)
        self._collect()
        self._shrink(0)
        self._at_start = self._peak = self._in_use
        self._last_limit = self._recurring = 0

    def _limit(self) -> int:
        return self._peak + int(_SLACK * (self._peak - self._at_start)) + self._recurring

    def _allocate(self, size: int) -> Any:
        # Without this, a loop whose steps need different sizes would allocate in every round.
        if self._freed.get(size):
            self._freed[size] -= 1
            self._recurring += size
        self._shrink(max(self._limit(), self._last_limit) - size)
        buffer = self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)
        self.held += size
        return buffer

    def _collect(self) -> None:
        while self.returned:
            # The buffers of a released plan are already gone.
            if entry := self._taken.pop(id(self.returned.pop()), None):
                buffer, size, _ = entry
                self._in_use -= size
                self._idle.setdefault(size, []).append(buffer)

    def _shrink(self, limit: int) -> None:
        if self.held <= max(limit, self._in_use):
            return
        # A driver keeps a buffer's memory for as long as queued work refers to it.
        self._queue.finish()
        for size, idle in list(self._idle.items()):
            while idle and self.held > limit:
                idle.pop().release()
                self.held -= size
                if size in self._sizes:
                    self._freed[size] = self._freed.get(size, 0) + 1
            if not idle:
                del self._idle[size]
