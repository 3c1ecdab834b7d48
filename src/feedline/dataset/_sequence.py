"""`from_sequence`: a list, or a dataset of another library."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from feedline._arguments import OnError, skips_errors
from feedline._errors import FeatureError, Location
from feedline._threading import after_fork
from feedline.dataset._arrays import sampled_bytes
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import to_numpy
from feedline.dataset._ragged import Indices
from feedline.dataset._source import BuiltinSource
from feedline.dataset._user_errors import UserErrors
from feedline.dataset.indexed._node import Read


def from_sequence(
    sequence: Any, *, on_error: OnError = "raise", thread_safe: bool = True
) -> Dataset:
    """Make a dataset of a list, or of a dataset from torchvision or Hugging Face.

    Dicts stay dicts and tuples stay tuples. Tensors and Pillow images become NumPy arrays.

    Args:
        sequence: Anything with `__len__` and `__getitem__`. If it has `__getitems__`, that is
            used to look up several items at once.
        on_error: What happens to an item whose lookup raises. "raise" raises the error. "skip"
            logs it and goes on, unless the storage or the machine has failed.
        thread_safe: Whether several threads may look up items at once. Pass False if the
            lookups share something, such as an open file.

    Example:
        >>> pairs = [(np.zeros((8, 8)), n % 2) for n in range(6)]
        >>> images, labels = fl.from_sequence(pairs).batch(4)[0]
        >>> images.shape, labels.tolist()
        ((4, 8, 8), [0, 1, 0, 1])
    """
    name = type(sequence).__name__
    if isinstance(sequence, Mapping) and 0 not in sequence:
        raise TypeError(
            f"from_sequence needs items by position, and this {name} has the keys "
            f"{list(sequence)[:8]}: choose one of them, or use from_arrays for a dict of columns"
        )
    if hasattr(sequence, "iloc") and hasattr(sequence, "columns"):
        raise TypeError(f"a {name} is indexed by column: pass dict(table) to from_arrays")
    indexed = hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")
    if not indexed or isinstance(sequence, str | bytes):
        raise TypeError(
            f"from_sequence needs a dataset or a list with __len__ and __getitem__, not {name}: "
            "for one that can only be iterated, use from_generator"
        )
    source = _SequenceSource(sequence, skips_errors(on_error), bool(thread_safe))
    return Dataset(Read(source, known_keys=False))._showing("from_sequence", name)


class _SequenceSource(BuiltinSource):
    """Gives a list of examples in place of columns, as a user's `map` does."""

    keys = ()

    def __init__(self, sequence: Any, skips_errors: bool, thread_safe: bool) -> None:
        self._sequence, self._name = sequence, type(sequence).__name__
        self._length = len(sequence)
        self.skips_errors, self._thread_safe = skips_errors, thread_safe
        self._errors = UserErrors(skips_errors)
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock: Any = nullcontext() if self._thread_safe else threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._sequence, self.skips_errors, self._thread_safe
        return _SequenceSource, arguments, {"_errors": self._errors}

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Any:
        sequence, positions = _narrowed(self._sequence, keys), indices.tolist()
        examples: list[Any] = [None] * len(positions)

        def read_rows(start: int, stop: int) -> None:
            items = self._all_at_once(sequence, positions[start:stop])
            for row in range(start, stop):
                try:
                    item = sequence[positions[row]] if items is None else items[row - start]
                    if item is None:
                        raise TypeError(f"{self._name}.__getitem__ returned None")
                    examples[row] = to_numpy(item)
                except MemoryError:
                    raise
                except StopIteration:  # Raised as it is, it would look like the end of the data.
                    context.fail(row, RuntimeError(f"{self._name} raised StopIteration"))
                except Exception as error:
                    context.fail(row, self._errors.judged(error))

        batched = getattr(sequence, "__getitems__", None) is not None
        grain = len(positions) if not self._thread_safe else 32 if batched else 1
        with self._lock:
            context.parallel(len(positions), read_rows, grain)
        return examples

    def _all_at_once(self, sequence: Any, positions: list[int]) -> list[Any] | None:
        """Return the items through `__getitems__`, or None if each must be looked up alone."""
        if getattr(sequence, "__getitems__", None) is None:
            return None
        try:
            items = sequence.__getitems__(positions)
        except Exception:  # Single lookups will show which item is to blame.
            return None
        if not isinstance(items, list | tuple) or len(items) != len(positions):
            found = f"{len(items)} items" if isinstance(items, list) else type(items).__name__
            raise FeatureError(
                f"{self._name}.__getitems__ returned {found} for {len(positions)} indices.",
                "It must return a list with an item for each index.",
            )
        return list(items)

    def locate(self, index: int) -> Location:
        return super().locate(index)._replace(cures=("skip",))

    def fingerprint(self) -> str:
        # Only lists are sampled, since another library's dataset may augment each item it gives.
        if not isinstance(self._sequence, list | tuple | np.ndarray):
            return self._name
        parts: list[str | bytes] = []
        for item in self._sequence[:: len(self) // 64 + 1]:
            with suppress(Exception):  # A damaged item is reported when it is read.
                parts += _leaves(to_numpy(item))
        return digest(parts)


def _leaves(value: Any) -> Iterator[str | bytes]:
    """Yield the numbers, arrays, strings and paths in an item, for a fingerprint."""
    if isinstance(value, Mapping | tuple | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    elif isinstance(value, os.PathLike):
        yield sampled_bytes(os.fspath(value))
    else:
        yield f"{value!r}," if type(value) in (bool, int, float) else sampled_bytes(value)


def _narrowed(sequence: Any, keys: tuple[str, ...]) -> Any:
    """Return a Hugging Face dataset with only these columns, so that it decodes no others."""
    # A subclass, a wrapper or a transform that the user has set may need the other columns.
    exact = {"select_columns", "format"} <= vars(type(sequence)).keys()
    plain = exact and sequence.format["type"] != "custom"
    if plain and keys and set(keys) < set(sequence.column_names):
        return sequence.select_columns(list(keys))
    return sequence
