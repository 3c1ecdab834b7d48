"""Arrays that were made recently, kept within a budget of bytes."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from numpy.typing import NDArray

from feedline._threading import after_fork, wait_in_steps
from feedline.formats._claim import Claim

_ENTRY_BYTES = 600  # what Python spends on keeping one array


class RecentArrays:
    """Drops the array that was used longest ago. Threads may share it, and a pickle is empty."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._reset()
        after_fork(self._reset)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentArrays, (self.budget,)

    def get(self, key: Hashable) -> NDArray[Any] | None:
        with self._lock:
            if (array := self._arrays.get(key)) is not None:
                self._arrays.move_to_end(key)
            return array

    def keep(self, key: Hashable, array: NDArray[Any]) -> None:
        if array.nbytes + _ENTRY_BYTES > self.budget:
            return
        with self._lock:
            if self._arrays.setdefault(key, array) is array:
                self._bytes += array.nbytes + _ENTRY_BYTES
            while self._bytes > self.budget:
                self._bytes -= self._arrays.popitem(last=False)[1].nbytes + _ENTRY_BYTES

    def fetch(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The array, which one thread makes while the others that need it wait."""
        if (array := self.get(key)) is not None:
            return array
        ours = Claim(None)
        with ours.wakes, ours.running:
            try:
                while (theirs := self._claim(key, ours)) is not ours:
                    wait_in_steps(theirs.has_ended)
                if (array := self.get(key)) is None:
                    self.keep(key, array := make())
                return array
            finally:
                with self._lock:
                    if self._making.get(key) is ours:
                        del self._making[key]

    def _claim(self, key: Hashable, ours: Claim[None]) -> Claim[None]:
        """The claim of the thread that is making the array. If there is none, `ours` becomes it."""
        with self._lock:
            claim = self._making.get(key)
            if claim is None or not claim.running.locked():
                claim = self._making[key] = ours
            return claim

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._arrays: OrderedDict[Hashable, NDArray[Any]] = OrderedDict()
        self._making: dict[Hashable, Claim[None]] = {}
        self._bytes = 0
