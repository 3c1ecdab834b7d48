"""What a built-in transform implements to run on whole columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.dataset._context import Context
    from feedline.dataset._source import Column

# A name in a dict, or a position in a tuple; a bare array is position 0.
Key = str | int


class Transform(ABC):
    """An argument of `map` that works on many examples in one call, on either side of `batch`.

    It is immutable, can be pickled, and treats each row by itself: how examples are grouped
    into calls must not change the result.
    """

    #: The columns that it consumes. One that should stay belongs in `outputs` too.
    inputs: tuple[Key, ...]
    #: The columns that it makes. All others pass by untouched.
    outputs: tuple[Key, ...]
    #: Whether it draws random numbers, which it takes from the context.
    random: bool = False
    #: The seed of those draws.
    seed: int = 0

    @abstractmethod
    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        """`outputs` from `inputs`, with the same rows; the first axis is the example.

        An input may be an array or a `Ragged`, and must not be changed. A row that cannot be
        made holds anything and goes to `context.fail`.
        """
