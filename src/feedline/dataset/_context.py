"""What a pass lends to its steps: `Execution` for the whole pass, and `Context` for one call."""

from __future__ import annotations

import copy
import hashlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer
from feedline._errors import (
    CorruptRecordError,
    FeedlineError,
    Location,
    is_machine_failure,
    printable,
)
from feedline.dataset._chunk import INDEX, SLOT, Failure
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold, generator, key_of_batch, uniforms
from feedline.dataset._threads import ThreadPool, helped_seconds

# Decodes are not counted while all threads together would hold no more than this.
_UNCOUNTED_BYTES = 16 << 20


class SingleRowsNeeded(BaseException):
    """Tells the engine to call again for each row alone. A user's `except Exception` misses it."""


def no_keys() -> Indices:
    """Stand in for the random keys of a step that has not said that it draws."""
    raise ValueError("to draw from the context, the class must set random = True")


class Context:
    """Random numbers, threads and error reports for one call of a `Source` or a `Transform`.

    feedline makes it, and passes it to your `read` or `apply`. To draw random numbers from it,
    your class must set `random = True`.

    Attributes:
        rows: The number of examples in this call.

    Example:
        >>> class Coin(fl.Transform):
        ...     inputs, outputs, random = (), ("heads",), True
        ...     def apply(self, columns, context):
        ...         return {"heads": context.uniform("toss") < 0.5}
        >>> tosses = fl.from_arrays({"x": np.arange(2000)}).map(Coin())
        >>> round(float(tosses.column("heads").mean()), 1)
        0.5
    """

    def __init__(
        self,
        rows: int,
        pool: ThreadPool | None = None,
        keys: Callable[[], Indices] | None = None,
        is_batch: bool = False,
    ) -> None:
        self.rows = rows
        self._errors: dict[int, Exception] = {}
        self._pool, self._keys, self._is_batch = pool, keys, is_batch
        self._generator: np.random.Generator | None = None

    def uniform(self, name: str, shape: int | tuple[int, ...] = ()) -> NDArray[np.float64]:
        """Draw uniform random numbers for each example of the call.

        An example's numbers depend only on `name`, the seed, the step, the epoch and the example.

        Args:
            name: What the numbers are for. The same name gives the same numbers, so use a
                different one for each choice that you make.
            shape: The shape of one example's numbers. The default is a single number.

        Returns:
            A float64 array of shape `(rows, *shape)`, with values in [0, 1).
        """
        if not isinstance(name, str):
            raise TypeError(f'a draw needs a name, as in uniform("level"), not {name!r}')
        sizes = [integer("shape", n) for n in (shape if np.iterable(shape) else [shape])]
        count = math.prod(sizes)
        salt = int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:8])
        return uniforms(fold(self._random_keys(), salt), count).reshape(self.rows, *sizes)

    def rng(self) -> np.random.Generator:
        """Return a NumPy generator, for draws that `uniform` cannot make.

        A transform with `scope = "batch"` gets one generator for the batch. Anywhere else, the
        generator belongs to one example. feedline then abandons the call and makes one call for
        each example, which is slower.

        Example:
            >>> class Permute(fl.Transform):
            ...     inputs = outputs = ("x",)
            ...     random, scope = True, "batch"
            ...     def apply(self, columns, context):
            ...         return {"x": context.rng().permutation(columns["x"])}
            >>> batches = fl.from_arrays({"x": np.arange(8)}).batch(4).map(Permute())
            >>> sorted(batches[1]["x"].tolist())
            [4, 5, 6, 7]
        """
        if self._generator is None:
            keys = self._random_keys()
            if self.rows > 1 and not self._is_batch:
                raise SingleRowsNeeded
            self._generator = generator(key_of_batch(keys))
        return self._generator

    def parallel(self, count: int, body: Callable[[int, int], object], _grain: int = 1) -> None:
        """Share some work with idle threads, and wait until all of it is done.

        This pays for work that releases the GIL.

        Args:
            count: The number of items, which is often `rows`.
            body: A function that is called as `body(start, stop)`, for slices that together
                cover `range(count)`.

        Example:
            >>> class Sort(fl.Transform):
            ...     inputs = outputs = ("x",)
            ...     def apply(self, columns, context):
            ...         x = columns["x"].copy()
            ...         context.parallel(context.rows, lambda start, stop: x[start:stop].sort())
            ...         return {"x": x}
            >>> fl.from_arrays({"x": [[2, 1], [4, 3]]}).map(Sort()).column("x").tolist()
            [[1, 2], [3, 4]]
        """
        # `_grain` is the smallest slice that is worth a call: a millisecond of work or so.
        if self._pool is not None and count > _grain:
            self._pool.parallel(count, body, _grain)
        elif count:
            body(0, count)

    def fail(self, row: int, error: Exception) -> None:
        """Report that one example could not be read or made, and go on with the others.

        The error is raised when the loop reaches that example, with the example's location.
        With `on_error="skip"`, the example is left out instead. Your result must still have a
        row for it, which may hold any values.

        Args:
            row: The example's position within this call, from 0. It is not its index.
            error: What went wrong. A `FeatureError` or a `StorageError` is never skipped.

        Example:
            >>> class Numbers(fl.Source):
            ...     keys = ("n",)
            ...     def __len__(self):
            ...         return 4
            ...     def read(self, indices, keys, context):
            ...         for row in np.flatnonzero(indices == 2):
            ...             context.fail(row, ValueError("it is unreadable"))
            ...         return {"n": indices}
            >>> [int(each["n"]) for each in fl.from_source(Numbers(), on_error="skip")]
            [0, 1, 3]
        """
        self._errors.setdefault(int(row), error)

    def _parallel_native(self, count: int, body: Callable[[int, int], object], grain: int) -> None:
        """Like `parallel`, for a function whose grain takes about as long in every call.

        The pass remembers how long, so that no call begins with a short slice to find it out.
        """
        if self._pool is not None and count > grain:
            self._pool.parallel(count, body, grain, body.__code__)
        elif count:
            body(0, count)

    def _each_row(
        self, body: Callable[[int], object], grain: int = 1, rows: Sequence[int] | None = None
    ) -> None:
        """Call `body` for each row, in parallel. A `FeedlineError` loses that row alone.

        If `rows` are given, `body` is called for those only, with each one's place among them.
        """
        chosen = range(self.rows) if rows is None else rows

        def run(start: int, stop: int) -> None:
            for place in range(start, stop):
                try:
                    body(place)
                except FeedlineError as error:
                    self.fail(chosen[place], error)

        self.parallel(len(chosen), run, grain)

    def _decoding(self, size: int) -> AbstractContextManager[None]:
        """Wait until the pass has room for something that takes `size` bytes to decode."""
        if self._pool is None or size * self._pool.threads <= _UNCOUNTED_BYTES:
            return nullcontext()
        return _room_to_decode(self._pool, size)

    def _random_keys(self) -> Indices:
        """Return 64 random bits for each row, from the seed, step, epoch and source index."""
        return self._keys() if self._keys else fold(0, np.arange(self.rows))

    def _split_by_row(self) -> list[Context]:
        """Return a context for each row alone, with the same draws."""
        return [Context(1, self._pool, key.copy) for key in self._random_keys()[:, None]]


@contextmanager
def _room_to_decode(pool: ThreadPool, size: int) -> Iterator[None]:
    with pool.budget.decoding.borrowed(size):
        pool.check()
        yield
        pool.trim_heaps()


class Origin(Protocol):
    """The source that examples came from, or a join of several. It knows them by source index."""

    def locate(self, index: int) -> Location: ...

    def may_skip(self, index: int) -> bool:
        """Whether the example is passed over if it is damaged."""

    def lost(self) -> list[FeedlineError]:
        """Return the damage that was skipped while opening, which the length leaves out."""


class MemoryOrigin(NamedTuple):
    """The origin of values that are stored nowhere. With a `noun`, errors give their number."""

    noun: str = ""

    def locate(self, index: int) -> Location:
        return Location(index_in_file=index if self.noun else None, noun=self.noun, cures=())

    def may_skip(self, index: int) -> bool:
        return False

    def lost(self) -> list[FeedlineError]:
        return []


class Execution:
    """The running state of one pass. Without a pool, all work happens on the calling thread."""

    def __init__(
        self,
        pool: ThreadPool | None = None,
        seconds: dict[str, float] | None = None,
        on_skip: Callable[[FeedlineError], None] | None = None,
        works_ahead: bool = True,
    ) -> None:
        self.pool = pool
        self.works_ahead = works_ahead
        self.on_skip = on_skip  # None when nothing may be skipped
        self._seconds = {} if seconds is None else seconds
        self._lock = threading.Lock()

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add the block's time, with that of the threads that help it, to a stage's total."""
        began = time.perf_counter() + helped_seconds()
        try:
            yield
        finally:
            taken = time.perf_counter() + helped_seconds() - began
            with self._lock:
                self._seconds[stage] = self._seconds.get(stage, 0.0) + taken

    def for_each(self, body: Callable[[Any], object], items: Sequence[Any]) -> None:
        """Call `body` on each item, with idle threads' help."""
        Context(0, self.pool).parallel(len(items), lambda a, b: list(map(body, items[a:b])))

    def failures(
        self, errors: dict[int, Exception], ids: Indices, origin: Origin
    ) -> dict[int, Failure]:
        """Say where each lost row is stored, and decide whether it is skipped or raised."""
        failures: dict[int, Failure] = {}
        if not errors:
            return failures
        uses = Counter(map(id, errors.values()))
        for row, error in errors.items():
            if uses[id(error)] > 1 and isinstance(error, FeedlineError):
                error = copy.copy(error)  # Each row needs a location of its own.
            index = int(ids[INDEX, row])
            skipped = self.on_skip is not None and origin.may_skip(index)
            skipped = skipped and not is_machine_failure(error)
            if skipped and not isinstance(error, FeedlineError):
                # A user's source or transform may report damage with an exception of any type.
                cause = error
                error = CorruptRecordError(printable(f"{type(cause).__name__}: {cause}"))
                error.__cause__ = cause
            if not isinstance(error, FeedlineError):
                error.add_note(f"Raised for example {index}{described(origin.locate(index))}.")
            else:
                skipped = skipped and error._skippable
                place = error._location or origin.locate(index)
                error._at(place)._offer({*place.cures} - (set() if self.on_skip else {"skip"}))
            failures[row] = Failure(int(ids[SLOT, row]), error, skipped)
        return failures


def described(location: Location) -> str:
    """Return a file's place in brackets, to follow an example's index in a note."""
    return f" ({location})" if location.path else ""


def listed(indices: Indices) -> str:
    """Return the first few indices of a call's examples, for a note."""
    more = f" and {len(indices) - 16} more" if len(indices) > 16 else ""
    return f"{indices[:16].tolist()}{more}"
