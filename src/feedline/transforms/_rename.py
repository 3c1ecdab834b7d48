"""Columns under other names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from feedline.dataset._context import Context
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.transforms._arrays import checked_keys


class Rename(Transform):
    """Give columns other names.

    All names change at once, so two can be swapped. A column that already has one of the new names
    is replaced.

    Args:
        names: A dict from each old name to its new one.

    Example:
        >>> dataset = fl.from_arrays({"image/class/label": np.arange(3)})
        >>> list(dataset.map(fl.transforms.Rename({"image/class/label": "label"}))[0])
        ['label']
    """

    def __init__(self, names: Mapping[Key, Key]) -> None:
        if not isinstance(names, Mapping):
            raise TypeError(f"names must be a dict from old names to new ones, not {names!r}")
        self.inputs, self.outputs = checked_keys(names), checked_keys(names.values())

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        return {new: columns[old] for old, new in zip(self.inputs, self.outputs, strict=True)}
