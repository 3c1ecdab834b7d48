"""Refusing a transform that cannot fit, before the system ends the process for trying."""

import contextlib
import functools
import os
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory_limit() -> int:
    """The bytes of memory that this machine, or this container, has."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Raise MemoryError if `needed` bytes are more than there are."""
    if needed > memory_limit():
        raise MemoryError(
            f"{what} needs at least {needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{memory_limit() / 2**30:,.1f} GiB. {remedy}"
        )
