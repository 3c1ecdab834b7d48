"""`Undersample`: a transform that leaves out part of a fully sampled grid."""

from __future__ import annotations

import copy
import functools
import math
import os
from collections.abc import Collection, Sequence
from typing import Any, Self, get_args

import numpy as np

from feedline._arguments import integer, one_of
from feedline._buffers import allocate
from feedline.dataset._context import Context
from feedline.dataset._elements import MissingKeyError
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import fold
from feedline.dataset._source import Column
from feedline.dataset._stages import Stage
from feedline.dataset._transform import Key
from feedline.mri._arrays import Array, image_shape
from feedline.mri._checks import non_negative, numeric
from feedline.mri._frequencies import in_radians
from feedline.mri._masks import Draws, KeyedDraws, MaskKind, draw_mask
from feedline.mri._per_example import ExampleFunction, PerExampleTransform
from feedline.mri._reconstruct import Reconstruct
from feedline.mri._samples import (
    as_grid,
    by_coil,
    cells_of,
    grid_shape,
    is_whole_grid,
    may_be_segmentation,
    sampling_mask,
)
from feedline.mri._stage import AdaptingStage, OptionalColumns

# fastMRI's centres are 8% of the columns at an acceleration of 4, and 4% at 8.
_CENTRE_OF_BUDGET = 0.32
# A full scan may have lost a few lines. One with more gaps than this was undersampled.
_MOST_GAPS = 1 / 8


class Undersample(PerExampleTransform):
    """A transform that imitates a faster scan, by leaving out part of a fully sampled grid.

    It sets k-space to zero outside a mask, and adds the mask as a boolean column that broadcasts
    to the grid. Each example gets a mask for its own size, which is drawn anew in each epoch.

    Args:
        acceleration: How many times fewer samples to keep. From a list, each example gets one.
        center: The share of k-space in the fully sampled centre, or a list with a share for each
            acceleration. None means `0.32 / acceleration`, as in fastMRI. With a share of
            `1 / acceleration` only the centre is kept, and a larger share is an error.
        kind: "random", "equispaced" and "equispaced_fraction" choose whole columns, as in fastMRI,
            so the mask has the shape `(width,)`. "poisson" keeps scattered points, which are
            denser towards the centre, and its mask has the shape `(height, width)`.
        fixed: Whether all slices of a file get the same mask in every epoch. This needs the
            column `file`. With the default seed and any kind but "poisson", it is the mask that
            the `fastmri` package gives to a file of that name.
        key: The column of k-space, with the coils first.
        to: The column for the mask.
        seed: The seed of the masks.

    Example:
        >>> scans = fl.from_arrays({"kspace": np.ones((1, 4, 64, 64), np.complex64)})
        >>> example = scans.map(fl.mri.Undersample(4, kind="poisson"))[0]
        >>> example["mask"].shape, float(example["mask"].mean())
        ((64, 64), 0.25)
        >>> np.array_equal(example["kspace"][0], example["mask"])
        True
    """

    # A pipeline sets these on its own copy.
    _in_place = _only_draws = False

    def __init__(
        self,
        acceleration: float | Sequence[float],
        center: float | Sequence[float] | None = None,
        kind: MaskKind = "random",
        *,
        fixed: bool = False,
        key: Key = "kspace",
        to: Key = "mask",
        seed: int = 0,
    ) -> None:
        self._kind = one_of("kind", kind, get_args(MaskKind))
        self._choices = _choices(acceleration, center, kind)
        self._key, self._to = key, to
        self.seed, self.random = integer("seed", seed), not fixed
        self.inputs = (key,)
        self.outputs = (key, to)
        if key == to:
            raise ValueError(f"key and to must be different columns, not both {key!r}")

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        self._check_keys(columns)
        given, keys = columns[self._key], context._random_keys() if self.random else None
        # Each result is written to its row, since stacking them would copy k-space again.
        if self._in_place or self._only_draws:
            masked = given
        else:
            masked = Ragged(map(_like, given)) if isinstance(given, Ragged) else _like(given)

        def function_for(row: int) -> ExampleFunction:
            return functools.partial(
                self._example, masked[row], None if keys is None else keys[row]
            )

        sized_by = columns.get("shape", given), columns.get(self._to)
        ragged = [self._to] if any(isinstance(column, Ragged) for column in sized_by) else []
        return self._run(columns, context, function_for, [self._to], ragged) | {self._key: masked}

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> AdaptingStage:
        own = self
        if seed and not self.random:
            own = copy.copy(self)
            own.seed = int(fold(self.seed, seed)[0])
        looked_at = () if self.random else ("file",)
        optional = OptionalColumns(arrays=(self._to,), read=("om", "shape", *looked_at))
        return _UndersampleStage(before, own, seed, optional, self._check_keys)

    def _check_keys(self, present: Collection[Key]) -> None:
        if not self.random and "file" not in present:
            raise MissingKeyError(
                "Undersample(fixed=True) needs the key 'file'.",
                'Add it to the columns, as in read_kspace(path, columns=("kspace", "file")). '
                'Samples that are not on a grid also need "om" and "shape" there.',
            )

    def _example(self, out: Array, key: int | None, values: dict[Any, Any]) -> dict[Key, Array]:
        kspace = numeric(repr(self._key), values[self._key])
        shape, cells = _layout(kspace, values)
        if cells is None:
            grid = as_grid(kspace, shape)
        else:
            grid = np.zeros((1, *shape), bool)
            grid.flat[cells[by_coil(kspace, len(cells)).any(axis=0)]] = True
        measured = self._measured(grid, values.get(self._to))

        draws = self._draws_of(values["file"]) if key is None else KeyedDraws(int(key))
        choice = self._choices[draws.randint(len(self._choices))]
        mask = draw_mask(self._kind, shape, *choice, draws) & measured
        if self._only_draws:
            return {self._to: mask}
        if cells is None:
            _copy_within(mask, grid, out.reshape(grid.shape))
        else:
            kept = np.broadcast_to(mask, shape).ravel()[cells]
            _copy_within(kept, by_coil(kspace, len(cells)), out.reshape(-1, len(cells)))
        return {self._to: mask}

    def _draws_of(self, file: Any) -> Draws:
        """NumPy has frozen the numbers that a `RandomState` gives, and fastMRI seeds it so."""
        if not isinstance(file, str | bytes | os.PathLike):
            raise TypeError(f"'file' must be a file's name, not {file!r}")
        words = list(map(ord, os.path.basename(os.fsdecode(file))))
        words += divmod(self.seed % 2**64, 2**32) if self.seed or not words else ()
        return np.random.RandomState(words)

    def _measured(self, grid: Array, earlier: Any) -> Array:
        """The earlier mask, or the columns between the padding. Refuse an undersampled grid."""
        shape = grid.shape[1:]
        mask = sampling_mask(earlier, shape)
        if earlier is not None and (mask is None or may_be_segmentation(mask, grid)):
            raise ValueError(
                f"the column {self._to!r} is no mask of k-space, and would be overwritten. "
                "Rename it first, or pass another name as `to`"
            )
        for axis in reversed(range(len(shape))):
            through = tuple(slice(None) if n == axis else size // 2 for n, size in enumerate(shape))
            line = np.asarray(grid[:, *through].any(axis=0))
            if mask is not None:
                known = np.broadcast_to(mask, shape)[through]
                line = line & known if line.any() else known
            places = np.flatnonzero(line)
            span = int(places[-1] - places[0]) + 1 if len(places) else 0
            if len(places) < (1 - _MOST_GAPS) * span:
                raise ValueError(
                    f"k-space is already undersampled, with {len(places)} of {span} lines along "
                    f"axis {axis}. Reconstruct test files as they are, without Undersample"
                )
            if axis == len(shape) - 1:
                columns = line
        if mask is not None:
            return mask
        return _with_columns_between(grid, columns)


class _UndersampleStage(AdaptingStage):
    """Masks k-space in place if no one else holds it, or leaves the masking to `Reconstruct`."""

    def owning(self, keys: frozenset[Any]) -> Self:
        return self._with("_in_place") if self._inputs[0] in keys else self

    def directly_before(self, later: Stage) -> Self:
        key, to = self._outputs
        after = later.transform if isinstance(later, AdaptingStage) else None
        masks = type(after) is Reconstruct and after._masks_and_drops(key) and to == "mask"
        draws_cells = isinstance(self.transform, Undersample) and self.transform._kind == "poisson"
        # `Reconstruct` applies only a mask of whole lines without asking.
        has_lines = self._known is not None and to not in self._known and not draws_cells
        return self._with("_only_draws") if masks and has_lines else self

    def _with(self, setting: str) -> Self:
        if not self._builtin:  # A subclass may do more with k-space.
            return self
        stage = copy.copy(self)
        stage._transform = copy.copy(self._transform)
        setattr(stage._transform, setting, True)
        return stage


def _with_columns_between(grid: Array, seen: Array) -> Array:
    """All columns from the first that holds data to the last, given some that do."""
    places = np.flatnonzero(seen)
    start, stop = (places[0], places[-1] + 1) if len(places) else (0, 0)
    bits = grid.view(np.uint64) if grid.itemsize == 8 else grid  # These are quicker to test.
    if bits[..., :start].any() or bits[..., stop:].any():
        places = np.flatnonzero(grid.any(axis=tuple(range(grid.ndim - 1))))
        start, stop = (places[0], places[-1] + 1) if len(places) else (0, 0)
    columns = np.zeros(len(seen), bool)
    columns[start : stop or None] = True  # An empty slice shows no padding.
    return columns


def _layout(kspace: Array, values: dict[Any, Any]) -> tuple[tuple[int, ...], Array | None]:
    """The grid's size, and the cell of each sample unless k-space is the whole grid."""
    shape = image_shape(np.asarray(values["shape"]).tolist()) if "shape" in values else None
    if shape is None or "om" not in values:
        shape = grid_shape(kspace, shape)
    if "om" not in values or is_whole_grid(np.asarray(values["om"]), shape):
        return shape, None
    if (cells := cells_of(in_radians(values["om"], shape, "radians/pixel"), shape)) is None:
        raise ValueError("k-space is not Cartesian. Choose spokes or arms with a function instead")
    return shape, cells


def _like(value: Any) -> Array:
    array = np.asarray(value)
    return allocate(array.shape, array.dtype)


def _copy_within(mask: Array, values: Array, out: Array) -> None:
    """Copy the values where `mask` is true, and write zeros elsewhere, even over a NaN."""
    if values.itemsize != 8:
        out[...] = np.where(mask, values, 0)
        return
    # One long run of bits is quicker than a short one for each row.
    run = np.broadcast_shapes(mask.shape, values.shape[1:][-2:])
    bits = np.ascontiguousarray(np.broadcast_to(-mask.astype(np.int64), run))
    np.bitwise_and(values.view(np.int64), bits, out=out.view(np.int64))


def _choices(acceleration: Any, center: Any, kind: MaskKind) -> list[tuple[float, float]]:
    factors = _numbers("acceleration", acceleration)
    if min(factors) < 1:
        raise ValueError(f"acceleration must be at least 1, not {min(factors):g}")
    if kind == "equispaced" and not all(factor.is_integer() for factor in factors):
        raise ValueError(
            f'kind="equispaced" needs a whole acceleration, not {acceleration}. '
            'Use "equispaced_fraction"'
        )
    shares = [_CENTRE_OF_BUDGET / factor for factor in factors]
    shares = shares if center is None else _numbers("center", center)
    if len(shares) != len(factors) and 1 not in (len(shares), len(factors)):
        raise ValueError(
            f"center needs one value, or one for each of the {len(factors)} accelerations, "
            f"not {len(shares)}"
        )
    choices = [(float(factor), float(share)) for factor, share in np.broadcast(factors, shares)]
    for factor, share in choices:
        if factor * share > 1 and not math.isclose(factor * share, 1):
            raise ValueError(
                f"center={share:g} is more than the {1 / factor:.3g} of k-space that an "
                f"acceleration of {factor:g} keeps. It is a fraction, not a number of lines"
            )
    return choices


def _numbers(name: str, values: Any) -> list[float]:
    listed = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not listed:
        raise ValueError(f"{name} is empty")
    return [non_negative(name, value) for value in listed]
