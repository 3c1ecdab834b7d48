"""`OneOf`: a choice among operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline._threading import cached_property
from feedline.augment._amounts import as_number
from feedline.augment._draws import Draws
from feedline.augment._operation import ImageFunction, Operation, Setting, Size, as_operation
from feedline.augment._steps import FIELDS, Steps
from feedline.dataset._ragged import Indices


@dataclass(frozen=True, repr=False)
class OneOf(Operation):
    """Apply one of several operations, drawn anew for each image.

    Args:
        operations: The operations to choose from. One may be a policy such as `RandAugment`, or a
            `function(image, rng)`. The one that is drawn still applies its own `p`.
        weights: How likely each is, in proportion to the others. None makes them equally likely.
        p: The probability that an image gets any of them.

    Example:
        >>> either = fl.augment.OneOf([fl.augment.Invert(), fl.augment.Brightness(0.5)])
        >>> process = fl.image.Process(augment=[either])
        >>> [process(np.array([[100]], np.uint8), index=n).item() for n in range(4)]
        [50, 155, 155, 50]
    """

    operations: Sequence[Operation | ImageFunction]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.operations, tuple | list):
            raise TypeError(f"OneOf takes a list of operations, not {self.operations!r}")
        if not self.operations:
            raise ValueError("OneOf needs at least one operation")
        self._set(operations=tuple(as_operation("OneOf", entry) for entry in self.operations))
        if len({entry._erases for entry in self._entries}) > 1:
            raise ValueError(
                "RandomErasing acts on normalised values, so OneOf cannot choose between it and "
                "an operation of another kind"
            )
        if self.weights is not None:
            self._set(weights=_as_weights(self.weights, len(self.operations)))

    def __repr__(self) -> str:
        shown = [repr(list(self.operations))]
        shown += [] if self.weights is None else [f"weights={list(self.weights)}"]
        shown += [] if self.p == 1 else [f"p={self.p}"]
        return f"OneOf({', '.join(shown)})"

    @cached_property
    def _entries(self) -> tuple[Operation, ...]:
        return tuple(as_operation("OneOf", entry) for entry in self.operations)

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        ends = np.cumsum(self.weights or [1] * len(self._entries), dtype=np.float64)
        chosen = np.searchsorted(ends / ends[-1], draws.uniform(0), side="right")
        tables = []
        for place, entry in enumerate(self._entries):
            rows = np.flatnonzero(chosen == place)
            # An entry that no image drew is planned too, so that all batches have the same steps.
            tables.append((rows, entry._plan(sizes[rows], setting, draws.select(rows).part(place))))
        longest = max(table.shape[1] for _, table in tables)
        steps = np.zeros((len(sizes), longest, FIELDS + setting.channels))
        for rows, table in tables:
            steps[rows, : table.shape[1]] = table
        return steps

    @property
    def _draws_amounts(self) -> bool:
        return len(self._entries) > 1 or self._entries[0]._is_random

    @property
    def _needs_white(self) -> bool:
        return any(entry._needs_white for entry in self._entries)

    @property
    def _needs_levels(self) -> bool:
        return any(entry._needs_levels for entry in self._entries)

    @property
    def _moves_pixels(self) -> bool:
        return any(entry._moves_pixels for entry in self._entries)

    @property
    def _erases(self) -> bool:
        return self._entries[0]._erases

    def _keeps_bits(self, interpolation: str) -> bool:
        return all(entry._keeps_bits(interpolation) for entry in self._entries)

    def _sizes_after(self, size: Size) -> set[Size]:
        sizes = set() if self.p == 1 else {size}
        for place, entry in enumerate(self._entries):
            if self.p > 0 and (self.weights is None or self.weights[place] > 0):
                sizes |= entry._sizes_after(size)
        return sizes

    def _check(self, setting: Setting) -> None:
        for entry in self._entries:
            entry._check(setting)


def _as_weights(value: object, count: int) -> tuple[float, ...]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, tuple | list):
        raise TypeError(f"weights must be a list of numbers, not {value!r}")
    if len(value) != count:
        raise ValueError(f"OneOf has {count} operations, but {len(value)} weights")
    weights = tuple(as_number("a weight", weight, 0) for weight in value)
    as_number("the sum of the weights", sum(weights))
    if not any(weights):
        raise ValueError("at least one of the weights must be above 0")
    return weights
