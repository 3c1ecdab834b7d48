"""Refusing a transform that cannot fit, before the system ends the process for trying."""

from feedline._machine import memory_shortage


def require_memory(needed: int, what: str, remedy: str) -> None:
    """Raise MemoryError if `needed` bytes are more than there are."""
    if shortage := memory_shortage(needed):
        raise MemoryError(f"{what} {shortage}. {remedy}")
