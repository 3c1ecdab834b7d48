"""Keeping the tasks of one pass within a budget of bytes.

A task is started when its expected peak fits. It then tells its `Account` of the memory that it
takes. A task that needs far more than expected is stopped, and its work is done again in smaller
parts. No task waits for another's result to be taken, so the budget cannot cause a deadlock.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from feedline._threading import wait_in_steps

BYTES_IN_FLIGHT = 128 << 20
#: The most that a task of several elements should make. It may hold half as much more on the way.
TASK_BYTES = 16 << 20
#: Work of any size may run this many at a time.
ALWAYS_ALLOWED = 2
#: This many rows are made before their size is known.
FIRST_ROWS = 8
_LOWEST_CEILING = 32 << 20
_TOLERANCE = 1.125  # Sizes waver, and stopping a task wastes its work.


class OverBudget(BaseException):
    """Stops work that needs too much memory. A user's `except Exception` misses it."""


def ceiling_for(expected: float, rows: int) -> float:
    """Return the bytes at which work should be split. A single row cannot be split."""
    return max(_LOWEST_CEILING, 3 * expected) if rows > 1 else math.inf


class RowBytes:
    """The bytes that one row is expected to need. It rises at once, and falls slowly."""

    def __init__(self) -> None:
        self.bytes = 0.0  # 0 until something has been measured

    def observe(self, size: float, rows: int) -> None:
        self.bytes = max(size / rows, 0.75 * self.bytes, 1.0)

    def overran(self, size: float, rows: int) -> None:
        """Note that work was stopped at `size`, before all of its rows were made."""
        self.observe(2 * size, rows)

    def rows_in(self, size: int) -> int:
        return max(1, int(size / self.bytes)) if self.bytes else 1


class Allowance:
    """Bytes that threads borrow for the length of a call, in order of arrival."""

    def __init__(self) -> None:
        self.always_allowed = ALWAYS_ALLOWED
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()
        self._calls = self._bytes = 0

    @contextmanager
    def borrowed(self, size: int) -> Iterator[None]:
        """Wait for room. The block must not borrow from this allowance again."""
        if not size:
            yield
            return
        turn = object()

        def has_room() -> bool:
            fits = self._calls < self.always_allowed or self._bytes + size <= BYTES_IN_FLIGHT
            return fits and self._waiting[0] is turn

        with self._changed:
            self._waiting.append(turn)
            try:
                wait_in_steps(partial(self._changed.wait_for, has_room))
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()
            self._calls, self._bytes = self._calls + 1, self._bytes + size
        try:
            yield
        finally:
            with self._changed:
                self._calls, self._bytes = self._calls - 1, self._bytes - size
                self._changed.notify_all()


class Budget:
    """The bytes of one pass, which its stages divide among them."""

    def __init__(self) -> None:
        self.for_tasks = BYTES_IN_FLIGHT
        #: For images that are held at full size while they are decoded.
        self.decoding = Allowance()
        #: For calls of a user's code whose results have a size that nobody can tell in advance.
        self.unknown_results = Allowance()
        #: What each stage of a stream has needed for a row, which lasts from epoch to epoch.
        self.row_bytes: defaultdict[object, RowBytes] = defaultdict(RowBytes)
        self._needs: dict[object, float] = {}

    def allow_steps(self, steps: int | None) -> None:
        """Let `prefetch(steps)` also say how many images of any size may be decoded at once."""
        self.decoding.always_allowed = max(steps or 0, ALWAYS_ALLOWED)

    def record(self, stage: object, byte_seconds: float) -> None:
        self._needs[stage] = self._needs.get(stage, 0.0) + byte_seconds

    def part_of(self, stage: object) -> float:
        """Return a stage's bytes. Most go by how many its tasks hold, and for how long."""
        needs = self._needs.copy()
        if len(needs) < 2:
            return self.for_tasks
        fraction = needs.get(stage, 0.0) / (sum(needs.values()) or 1.0)
        return self.for_tasks * (0.25 / len(needs) + 0.75 * fraction)


class Share:
    """What the tasks of one stage may claim, and what they have claimed."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.claimed = 0.0
        self.tasks = 0
        self.lock = threading.Lock()

    def is_exceeded(self) -> bool:
        return self.claimed > _TOLERANCE * self.limit


class Account:
    """The memory of one task, from when it is queued until its result is taken."""

    def __init__(self, share: Share, expected: float, rows: int, given: int = 0) -> None:
        """The task is `given` some bytes at its start, and is `expected` to take more."""
        self.share = share
        self.ceiling = ceiling_for(expected, rows)
        self.held = self.peak = 0
        #: Whether the result is needed so soon that the other tasks' memory does not count.
        self.urgent = False
        #: Whether the task must give up all of its work, and not only split it.
        self.dismissed = False
        #: Whether some of the work has been left undone for lack of memory.
        self.cut_short = False
        self.freed: list[int] = []  # Finalisers add to this, since they must take no lock.
        self._expected, self._claim, self._given = expected, expected, given
        with share.lock:
            share.claimed += given + expected
            share.tasks += 1

    @property
    def stopped(self) -> bool:
        return self.dismissed or self.peak > self.ceiling

    def end_wait(self) -> None:
        """Dismiss the task if others have taken its room while it waited."""
        if not self.urgent and self.share.is_exceeded():
            self.dismissed = True

    def check(self) -> None:
        if self.stopped:
            self.cut_short = True
            raise OverBudget

    def hold(self, size: int) -> None:
        """Count bytes that are about to be taken, or raise `OverBudget`."""
        self.add(size)
        self.check()

    def add(self, size: int) -> None:
        """Count bytes that have been taken. The task should then look at `stopped`."""
        share = self.share
        with share.lock:
            while self.freed:
                self.held -= self.freed.pop()
            self.held += size
            self.peak = max(self.peak, self.held)
            if self.held > self._claim:
                share.claimed += self.held - self._claim
                self._claim = self.held
                unexpected = self.held > _TOLERANCE * self._expected
                if unexpected and not self.urgent and share.is_exceeded():
                    self.dismissed = True

    def settle(self, held: int) -> None:
        """Say what is left once a step is done, since it has let go of its input."""
        self.freed = []
        self.add(held - self.held)

    def release(self) -> None:
        """Give up the claim on the share."""
        with self.share.lock:
            self.share.claimed -= self._given + self._claim
            self.share.tasks -= 1
