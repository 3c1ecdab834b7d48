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
    """Reverse the axes of a volume or patch at random.

    Any channels must be last, and the dtype stays as it is. The step drops `affine`, and a grid's
    `shape` and `grid`, since they would be wrong after a flip.

    Args:
        keys: The column to flip, or several. They all get the same flips, so name the image and
            its labels in one step.
        axes: The spatial axes that may be reversed, among 0, 1 and 2. The batch's axis does not
            count. For 2-D data, pass `(0, 1)`.
        p: The probability that an axis is reversed. Each axis has its own draw.
        seed: The seed for the random draws.

    Example:
        >>> voxels = np.arange(3).reshape(1, 1, 3)
        >>> flip = fl.volume.Flip(("image", "label"), axes=2, p=1)
        >>> flipped = flip({"image": voxels * 10, "label": voxels})
        >>> flipped["image"].tolist(), flipped["label"].tolist()
        ([[[20, 10, 0]]], [[[2, 1, 0]]])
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
    """Turn a volume or patch by quarter turns, as `np.rot90` does.

    Any channels must be last, and the dtype stays as it is. The step drops `affine`, and a grid's
    `shape` and `grid`, since they would be wrong after a turn. Turns that could give the examples
    of a batch different shapes are an error, unless the column is a `Ragged`.

    Args:
        keys: The column to turn, or several. They all get the same turn, so name the image and
            its labels in one step.
        axes: The two spatial axes of the plane in which to turn. With three axes, one of their
            planes is drawn for each example.
        turns: The number of quarter turns, or a range to draw from, which includes both ends.
        p: The probability that an example is turned.
        seed: The seed for the random draws.

    Example:
        >>> turn = fl.volume.Rotate90("image", axes=(0, 2), turns=1)
        >>> turn({"image": np.zeros((96, 96, 32))})["image"].shape
        (32, 96, 96)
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
