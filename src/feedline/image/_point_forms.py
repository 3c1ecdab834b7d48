"""Where points are stored, and what their numbers mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from feedline.dataset._transform import Key


@dataclass(frozen=True)
class Points:
    key: Key


def as_points(value: Any) -> tuple[Points, ...]:
    """The `points` argument."""
    return () if value is None else (value,)
