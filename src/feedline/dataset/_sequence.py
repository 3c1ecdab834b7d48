"""`from_sequence`: a list, or a dataset of another library."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline._arguments import skips_errors
from feedline._errors import FeatureError
from feedline.dataset._arrays import sampled_bytes
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import as_dict, to_numpy
from feedline.dataset._ragged import Indices
from feedline.dataset._source import BuiltinSource
from feedline.dataset.indexed._node import Read


def from_sequence(sequence: Any, *, on_error: str = "raise") -> Dataset:
    """A dataset of the items of anything with `__len__` and `__getitem__`.

    Dicts stay dicts and tuples stay tuples. Tensors and Pillow images become NumPy arrays.
    With `on_error="skip"`, an item whose lookup raises is passed over.
    """
    name = type(sequence).__name__
    if isinstance(sequence, Mapping) and 0 not in sequence:
        raise TypeError(
            f"from_sequence needs items by position, and this {name} has the keys "
            f"{list(sequence)[:8]}: choose one of them, or use from_arrays for a dict of columns"
        )
    indexed = hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")
    if not indexed or isinstance(sequence, str | bytes):
        raise TypeError(
            f"from_sequence needs a dataset or a list with __len__ and __getitem__, not {name}: "
            "for one that can only be iterated, use from_generator"
        )
    return Dataset(Read(_SequenceSource(sequence, skips_errors(on_error)), known_keys=False))


class _SequenceSource(BuiltinSource):
    """Gives a list of examples in place of columns, as a user's `map` does."""

    keys = ()

    def __init__(self, sequence: Any, skips_errors: bool) -> None:
        self._sequence, self._name = sequence, type(sequence).__name__
        self._length = len(sequence)
        self.skips_errors = skips_errors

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
                    context.fail(row, error)

        batched = getattr(sequence, "__getitems__", None) is not None
        context.parallel(len(positions), read_rows, grain=32 if batched else 1)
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

    def fingerprint(self) -> str:
        # Only lists are sampled, since another library's dataset may augment each item it gives.
        if not isinstance(self._sequence, list | tuple | np.ndarray):
            return self._name
        items = self._sequence[:: len(self) // 64 + 1]
        values = (value for item in items for value in as_dict(item).values())
        return digest(repr(v) if type(v) is int else sampled_bytes(v) for v in values)


def _narrowed(sequence: Any, keys: tuple[str, ...]) -> Any:
    """Return a Hugging Face dataset with only these columns, so that it decodes no others."""
    # A format or a transform that the user has set may need the other columns.
    plain = hasattr(sequence, "select_columns") and sequence.format["type"] is None
    if plain and keys and set(keys) < set(sequence.column_names):
        return sequence.select_columns(list(keys))
    return sequence
