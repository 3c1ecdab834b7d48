"""What a file format implements to become a `Dataset`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeedlineError, Location
from feedline.dataset._ragged import Indices, Ragged

if TYPE_CHECKING:
    from feedline.dataset._context import Context

Column = NDArray[Any] | Ragged
Columns = dict[str, Column]


class Access(NamedTuple):
    """How a pass will visit a source: in order, unless shuffled."""

    shuffled: bool = False
    window: int | None = None  # with `shuffled`: mixed within this many examples; None for all
    others: int = 0  # the `copied_bytes` of the pass's other sources that are fully shuffled


class BuiltinSource(ABC):
    """Examples by index. Shared by threads, and must survive `fork` and pickling."""

    #: The names of the columns.
    keys: tuple[str, ...]
    #: Whether damaged examples are passed over, here and in built-in transforms downstream.
    skips_errors: bool = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        """The columns `keys` (perhaps none) of the examples at `indices`.

        `indices` is contiguous and in range, in any order, perhaps with repeats. Every column
        has a row for each index, in new and writable memory, and is an array or a `Ragged` as
        the schema says. A row that cannot be read holds anything and goes to `context.fail`.
        """

    @abstractmethod
    def locate(self, index: int) -> Location:
        """Where an example is stored. Called for errors only, so it may read; it never raises."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Tells this data from other data in a checkpoint. The same after the files move."""

    def blocks(self) -> Indices:
        """The bounds of the runs that are stored together (shards, chunks): `[0, ..., len]`."""
        return np.array([0, len(self)], np.int64)

    def lost(self) -> list[FeedlineError]:
        """The damage that `skip` passed over while opening, which `len` leaves out."""
        return []

    def copied_bytes(self) -> int:
        """The room that all of it takes in the cache folder."""
        return 0

    def prepare(self, access: Access) -> None:  # noqa: B027
        """Called before each pass; raises or warns if the source cannot serve it well."""

    def lookahead(self) -> int:
        """How many examples ahead of the reads `anticipate` wants to hear of; 0 for none."""
        return 0

    def anticipate(self, indices: Indices) -> None:  # noqa: B027
        """These examples will be read next, in this order. Must return at once."""

    def forget(self) -> None:  # noqa: B027
        """The pass is over: what was anticipated will not be read. Must not take a lock."""
