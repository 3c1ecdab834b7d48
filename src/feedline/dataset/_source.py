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
    """The base class for a reader of your own, which fetches examples by their indices.

    A subclass sets `keys`, and defines `__len__` and `read`. The other methods are optional.
    Pass an instance to `from_source`. Several threads call `read` at once. For worker processes,
    the source must survive `fork` and pickling.

    Attributes:
        keys: The names of the columns, as a tuple.
        random: Whether `read` draws random numbers from its context. The default is False.
        seed: The seed of those draws. The default is 0.

    Example:
        >>> class Squares(fl.Source):
        ...     keys = ("n", "square")
        ...     def __len__(self):
        ...         return 1000
        ...     def read(self, indices, keys, context):
        ...         return {key: indices if key == "n" else indices**2 for key in keys}
        >>> fl.from_source(Squares()).batch(3)[1]
        {'n': array([3, 4, 5]), 'square': array([ 9, 16, 25])}
        >>> Squares().read(np.array([7, 2]), ("square",), context=None)
        {'square': array([49,  4])}
        >>> print(Squares().locate(7))
        example 7
        >>> Squares().fingerprint()
        'Squares(n, square)'
        >>> Squares().blocks()[:4].tolist()
        [0, 1, 2, 3]
    """

    keys: tuple[str, ...]
    random: bool = False
    seed: int = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Mapping[str, Any]:
        """Read some columns of some examples.

        Args:
            indices: The examples' indices, as an int64 array in any order, perhaps with repeats.
            keys: The columns that the pipeline uses. There may be none.
            context: Gives random numbers and threads. Report an example that cannot be read to
                `context.fail`, since an exception that you raise is never skipped.

        Returns:
            A dict with a column for each of `keys`. A column is an array, a `Ragged` or a list,
            with one row for each index. An array's dtype and row shape must be the same in every
            call.
        """

    def locate(self, index: int) -> object:
        """Say where an example is stored, for error messages. By default they give its index.

        Args:
            index: The example's index.

        Returns:
            Anything that prints well, such as the path of the example's file.
        """
        return Location(index_in_file=index, noun="example")

    def fingerprint(self) -> str:
        """Return a text that tells this data from other data in a checkpoint.

        It must be the same on every machine, and after the files move. By default it is made of
        the class's name and the keys.
        """
        return f"{type(self).__name__}({', '.join(self.keys)})"

    def blocks(self) -> Indices | Sequence[int]:
        """Say which examples are stored together, for a shuffle with a `window`.

        Returns:
            The index at which each block starts, followed by the length: `[0, ..., len(self)]`.
            By default the blocks are very small, so that the shuffle mixes well.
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
