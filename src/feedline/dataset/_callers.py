"""Finding the trainer or loader that is calling a dataset.

They tell a dataset nothing about themselves, so the call stack is the only place to learn it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType


def callers(*modules: str, depth: int = 40) -> Iterator[FrameType]:
    """Yield the calling frames that run code of these modules, the nearest first."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(depth):
        if frame is None:
            return
        if frame.f_globals.get("__name__") in modules:
            yield frame
        frame = frame.f_back


def stacklevel_outside(*packages: str) -> int:
    """Return the `stacklevel` of the nearest caller that is in none of these packages."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in packages:
        level, frame = level + 1, frame.f_back
    return level
