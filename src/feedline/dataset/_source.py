"""`Source`: examples by index, from a built-in format or from a user's own class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._errors import FeedlineError, Location
from feedline.dataset._ragged import Indices, Ragged

if TYPE_CHECKING:
    from feedline.dataset._context import Context

Column = NDArray[Any] | Ragged
Columns = dict[str, Column]


class AccessPattern(NamedTuple):
    """How a pass will visit a source: in order, unless shuffled."""

    shuffled: bool = False
    window: int | None = None  # with `shuffled`: mixed within this many examples; None for all
    others: int = 0  # the `copied_bytes` of the pass's other sources that are fully shuffled


class Source(ABC):
    """Examples by index. Subclass it, and pass an instance to `from_source`.

    Several threads call `read` at once. For worker processes, it must survive `fork` and pickling.
    """

    #: The names of the columns.
    keys: tuple[str, ...]
    #: Whether `read` draws random numbers from its context.
    random: bool = False
    #: The seed of those draws.
    seed: int = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Mapping[str, Any]:
        """Return the columns `keys` of the examples at `indices`, as a dict.

        `indices` is an int64 array in any order, perhaps with repeats, and `keys` may be empty.
        A column is an array, a `Ragged` or a list, with a row for each index. A row that cannot
        be read may hold anything, and goes to `context.fail`.
        """

    def locate(self, index: int) -> object:
        """Return where an example is stored, such as its file's path, for error messages."""
        return Location(index_in_file=index, noun="example")

    def fingerprint(self) -> str:
        """Return a text that tells this data from other data in a checkpoint.

        It must be the same on every machine, and after the files move.
        """
        return f"{type(self).__name__}({', '.join(self.keys)})"

    def blocks(self) -> Indices | Sequence[int]:
        """Return the bounds of the examples that are stored together: `[0, ..., len(self)]`.

        A windowed shuffle keeps each block together. By default they are small, so it mixes well.
        """
        return np.append(np.arange(0, len(self), len(self) // 65536 + 1), len(self))


class BuiltinSource(Source):
    """A source whose results the engine takes unchecked, with hooks for slow storage."""

    #: Whether damaged examples are passed over, here and in the transforms that follow.
    skips_errors: bool = False
    #: Whether its files are remote.
    fetches: bool = False
    #: The columns that follow from the others in every example, as `om` does for a whole grid.
    implied_keys: frozenset[str] = frozenset()
    #: The columns that the next step may change in place.
    fresh_keys: frozenset[str] = frozenset()
    #: The number of spatial axes, if its examples are volumes or their patches.
    spatial_axes: int = 0
    #: The spatial size of its examples, if they are patches of volumes.
    patch_size: tuple[int, ...] = ()
    #: The names of the classes, for each column of labels that has them.
    class_names: Mapping[str, tuple[str, ...]] = {}

    @abstractmethod
    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        """Return exactly the columns `keys`, as arrays or `Ragged` in new and writable memory."""

    def locate(self, index: int) -> Location:
        """Return where an example is stored. This may read from storage, but it never raises."""
        return Location(index_in_file=index, noun="example", cures=())

    def blocks(self) -> Indices:
        return np.asarray(super().blocks())

    def may_skip(self, index: int) -> bool:
        return self.skips_errors

    def lost(self) -> list[FeedlineError]:
        return []

    def copied_bytes(self) -> int:
        """Return the room that all of the data takes in the cache folder."""
        return 0

    def prepare(self, access: AccessPattern) -> None:
        """Raise or warn, before a pass, if the source cannot serve it well."""

    def lookahead(self) -> int:
        """Return how many examples in advance `anticipate` should be told of; 0 for none."""
        return 0

    def anticipate(self, indices: Indices) -> None:
        """Start to fetch these examples, which will be read next. This must not wait."""

    def forget(self) -> None:
        """Stop fetching, since the pass is over. This must not take a lock."""
