"""Flips and quarter turns, which move all keys of an example alike."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable
from itertools import combinations
from typing import Any

import numpy as np

from feedline._arguments import integer
from feedline._errors import FeatureError
from feedline._strided import copy_into
from feedline.augment._amounts import as_amount, ends
from feedline.dataset._context import Context
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.transforms._arrays import Keys, UnfitValueError
from feedline.volume._geometry_stage import GeometryStage
from feedline.volume._step import Array, RandomVolumeStep, Shape

_MOST_AXES = 3


class _Move(RandomVolumeStep):
    """Moves voxels without changing their values."""

    _kinds = "biufc"

    def __init__(self, keys: Keys, axes: int | Iterable[int], p: float, seed: int) -> None:
        super().__init__(keys, p, seed)
        listed = axes if isinstance(axes, Iterable) else [axes]
        self._axes = tuple(integer("an axis", axis) for axis in listed)
        if not self._axes or len(set(self._axes)) < len(self._axes):
            raise ValueError(f"give at least one axis, and each only once, not {self._axes}")
        if max(self._axes) >= _MOST_AXES:
            raise ValueError(
                f"axes must be among 0, 1 and 2, not {self._axes}: they count an example's "
                "spatial axes, without the batch's axis or the channels"
            )

    def _stale(self, present: Collection[Key]) -> Collection[Key]:
        # Without `corner`, a column named `shape` is not a grid's.
        return ["affine", "shape", "grid"] if "corner" in present else ["affine"]

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        return GeometryStage(before, self, seed, self._axes)

    def _move(
        self, columns: dict[Any, Column], context: Context, view: Callable[[int, Array], Array]
    ) -> dict[Any, Column]:
        """Copy `view(row, value)` of each key's values."""
        spatial = max(self._axes) + 1
        leader = self.inputs[0]

        def new_shape(row: int, shape: Shape) -> Shape:
            return shape if len(shape) < spatial else view(row, np.broadcast_to(0, shape)).shape

        def fill(row: int, value: Array, out: Array) -> None:
            if value.ndim < spatial:
                advice = "; pass axes=(0, 1) for 2-D data" if value.ndim == 2 else ""
                raise UnfitValueError(
                    f"has the shape {value.shape}, so no axis {spatial - 1}{advice}"
                )
            shape = np.shape(columns[leader][row])
            if value.shape[:spatial] != shape[:spatial]:
                raise UnfitValueError(
                    f"has the shape {value.shape}, but {leader!r} has {shape}; "
                    "they must share their spatial axes, with any channels last"
                )
            copy_into(out, view(row, value))

        return {
            key: self._map_rows(key, columns[key], context, fill, None, new_shape)
            for key in self.inputs
        }


class Flip(_Move):
    """Reverse each of `axes` with the probability `p`, each by its own draw.

    All keys get the same flips, so name the labels too. Axes are the example's spatial ones, and
    channels are last. The columns `affine`, `shape` and `grid` no longer hold, and are dropped.
    """

    def __init__(
        self, keys: Keys, axes: int | Iterable[int] = (0, 1, 2), p: float = 0.5, *, seed: int = 0
    ) -> None:
        super().__init__(keys, axes, p, seed)

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        chosen = (self._draw(context, "flip", _MOST_AXES) < self._p).tolist()

        def flipped(row: int, value: Array) -> Array:
            return np.flip(value, tuple(axis for axis in self._axes if chosen[row][axis]))

        return self._move(columns, context, flipped)


class Rotate90(_Move):
    """Make quarter turns as `np.rot90` does, the same for all keys, so name the labels too.

    The columns `affine`, `shape` and `grid` no longer hold, and are dropped. Turns that would give
    the examples of a batch different shapes are an error, unless the column is a `Ragged`.

    Args:
        axes: The two spatial axes of the plane. With three, one of their planes is drawn.
        turns: The number of quarter turns, or a range that includes both ends.
    """

    _single_example = False

    def __init__(
        self,
        keys: Keys,
        axes: Iterable[int] = (0, 1),
        turns: int | tuple[int, int] = (0, 3),
        p: float = 1.0,
        *,
        seed: int = 0,
    ) -> None:
        super().__init__(keys, axes, p, seed)
        self._planes = list(combinations(self._axes, 2))
        if not self._planes:
            raise ValueError(f"a turn needs two or three axes, as in (0, 1), not {axes!r}")
        fewest, most = (integer("turns", n, -3) for n in ends(as_amount("turns", turns, -3, 3)))
        self._turns = range(fewest, most + 1)

    def __call__(self, example: Any, *, index: int | None = None, epoch: int = 0) -> Any:
        """Turn one example, whose shape may change. `index` and `epoch` fix the draws."""
        single = copy.copy(self)
        single._single_example = True
        return _Move.__call__(single, example, index=index, epoch=epoch)

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        for key in () if self._single_example else self.inputs:
            if not isinstance(column := columns[key], Ragged):
                self._check_stacking(key, column.shape[1:])
        planes = (self._draw(context, "plane") * len(self._planes)).astype(int)
        turns = self._turns[0] + (self._draw(context, "turns") * len(self._turns)).astype(int)
        turns *= self._draw(context, "chosen") < self._p

        def turned(row: int, value: Array) -> Array:
            return np.rot90(value, turns[row], self._planes[planes[row]])

        return self._move(columns, context, turned)

    def _check_stacking(self, key: Key, shape: Shape) -> None:
        """Raise if some draws would give other shapes than others, whatever is drawn this time."""
        if len(shape) <= max(self._axes) or not self._p:
            return
        example = np.broadcast_to(0, shape)
        shapes = {np.rot90(example, n, plane).shape for n in self._turns for plane in self._planes}
        if len(shapes | {shape} if self._p < 1 else shapes) > 1:
            square = [(a, b) for a, b in self._planes if shape[a] == shape[b]]
            plane = f"axes={square[0]}, whose sides are equal, or " if square else ""
            raise FeatureError(
                f"Rotate90: {key!r} has the shape {shape}, which quarter turns on the axes "
                f"{self._axes} would change for only some examples, so they would not stack.",
                f"Pass {plane}turns=2 with p=0.5 for half turns, or cut patches with equal sides. "
                "Whole volumes that are never batched may take any turn in a function of your own.",
            )
