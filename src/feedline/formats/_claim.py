"""Letting one thread make a cached value while the others that need it wait."""

from __future__ import annotations

import threading
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Claim(Generic[_T]):
    """Work that one thread has taken on, inside `with claim.wakes, claim.running`.

    The claim counts only while that thread holds `running`. Ctrl-C can cut a `finally` block or an
    `__exit__` method short, but not the release of a lock by `with`.
    """

    def __init__(self, made: _T) -> None:
        #: What the thread hands to those that wait.
        self.made = made
        self.running = threading.Lock()
        #: Others wait on this lock. If one is interrupted while it holds it, they only wake later.
        self.wakes = threading.Lock()

    def has_ended(self, seconds: float) -> bool:
        if self.running.locked() and self.wakes.acquire(timeout=seconds):
            self.wakes.release()
        return not self.running.locked()
