"""What the steps for volumes share: their work on rows, and the columns that they make stale."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._arguments import integer
from feedline._buffers import allocate
from feedline._errors import FeatureError
from feedline.augment._amounts import as_number
from feedline.dataset._context import Context
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.transforms._arrays import Keys, UnfitValueError, checked_keys

Array = NDArray[Any]
Shape = tuple[int, ...]

_VOXELS_A_TASK = 1 << 19


def statistics_key(key: Key) -> str:
    """The column in which the readers give the statistics of the column `key`."""
    return f"{key}/statistics"


def describes_volume(key: Any) -> bool:
    """Whether the column is a table that the readers add, which may be shaped like a tile."""
    return key in ("affine", "grid") or str(key).endswith(statistics_key(""))


class VolumeStep(Transform):
    """Replaces each of its columns with new arrays, one example at a time."""

    #: The kinds of dtype that it takes.
    _kinds = "biuf"

    def __init__(self, keys: Keys) -> None:
        self.inputs = self.outputs = checked_keys(keys)

    def _stale(self, present: Collection[Key]) -> Collection[Key]:
        """Return the columns that no longer hold true after the step."""
        return [statistics_key(key) for key in self.outputs]

    @property
    def _feedline_new_outputs(self) -> tuple[Key, ...]:
        return self.outputs

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        return VolumeStage(before, self, seed)

    def _map_rows(
        self,
        key: Key,
        column: Column,
        context: Context,
        fill: Callable[[int, Array, Array], None],
        dtype: DTypeLike | None = np.float32,
        new_shape: Callable[[int, Shape], Shape] = lambda row, shape: shape,
    ) -> Column:
        """Make a column by calling `fill(row, value, out)`, which may raise `UnfitValueError`.

        Without a `dtype`, values keep theirs. In an array, all rows must get one `new_shape`.
        """
        made: Column
        if isinstance(column, Ragged):
            values = [_as_array(value) for value in column]
            outs = [
                allocate(new_shape(row, value.shape), dtype or value.dtype)
                for row, value in enumerate(values)
            ]
            made = Ragged(outs)
        else:
            shape = new_shape(0, column.shape[1:]) if len(column) else column.shape[1:]
            made = allocate((len(column), *shape), dtype or column.dtype)
            values = [column[row, ...] for row in range(len(column))]
            outs = [made[row, ...] for row in range(len(column))]

        def fill_row(row: int) -> None:
            value = values[row]
            try:
                if value.dtype.kind not in self._kinds:
                    raise UnfitValueError(f"holds {value.dtype}, not real numbers")
                if value.size:
                    # Voxels that are not finite pass through without NumPy's warnings.
                    with np.errstate(all="ignore"):
                        fill(row, value, outs[row])
            except UnfitValueError as error:
                raise FeatureError(f"{type(self).__name__}: {key!r} {error}.") from None

        largest = max((value.size for value in values), default=0)
        context._each_row(fill_row, math.ceil(_VOXELS_A_TASK / (largest + 1)))
        return made


class RandomVolumeStep(VolumeStep):
    """A step that changes an example with the probability `p`."""

    random = True

    def __init__(self, keys: Keys, p: float, seed: int) -> None:
        super().__init__(keys)
        self._p = as_number("p", p, 0, 1)
        self.seed = integer("seed", seed)

    def _draw(self, context: Context, name: str, shape: int | Shape = ()) -> Array:
        # Steps that are called on one example all have the same keys, so their names must differ.
        return context.uniform(f"{type(self).__name__} {name}", shape)


class VolumeStage(MapTransform):
    """Drops the columns that the step makes stale, so that nothing uses them by mistake."""

    def __init__(self, before: PipelineInfo, step: VolumeStep, seed: int) -> None:
        self._step = step
        super().__init__(before, step, seed)

    def _merged(self, before: dict[Any, Any], made: dict[Any, Any]) -> dict[Any, Any]:
        stale = self._stale(before)
        return {k: v for k, v in super()._merged(before, made).items() if k not in stale}

    def _write_rows(self, made: dict[Any, Any], tables: list[dict[Any, Any]]) -> None:
        super()._write_rows(made, tables)
        for table in tables:
            for key in self._stale(table):
                table.pop(key, None)

    def _stale(self, columns: Mapping[Any, Any]) -> set[Key]:
        return set(self._step._stale(columns)).difference(self._outputs)


def _as_array(value: Any) -> Array:
    # A nested `Ragged` refuses to be an array. As an object, it fails like other non-numbers.
    return np.empty((), object) if isinstance(value, Ragged) else np.asarray(value)
