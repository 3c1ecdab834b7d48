"""The sources behind `read_patches`: patches at random places, or on a grid."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import OnError
from feedline._buffers import allocate
from feedline._errors import printable, warn
from feedline.dataset._checkpoint import digest
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.dataset._source import AccessPattern, Columns
from feedline.formats.volumes._cases import Case, Cases
from feedline.formats.volumes._labels import choose_voxel, sample_foreground
from feedline.formats.volumes._source import CaseSource
from feedline.formats.volumes._stored import Shape, region
from feedline.storage._cache import format_size, user_cache


class PatchOptions(NamedTuple):
    size: Shape
    fill: Mapping[str, float]
    statistics: str | Iterable[str]
    on_error: OnError


class PatchSource(CaseSource):
    _is_whole = False

    def __init__(self, cases: Cases, options: PatchOptions, added: tuple[str, ...]) -> None:
        super().__init__(cases, options.on_error, options.statistics, ("name", "corner", *added))
        self.patch_size, self._fill = options.size, dict(options.fill)
        for key in cases.chosen("fill", self._fill):
            self._dtypes[key] = _holding(self._dtypes[key], self._fill[key])
        self._channels = {key: cases.keep_usual_channels(key) for key in cases.keys}
        self._check()

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        cases, columns = self._begin_read(indices, keys)
        arrays = {key: self._empty(key, len(cases)) for key in keys if key not in columns}
        corner_of = self._corners(indices, cases, context)
        is_placed = any(key in self._dtypes or key == "corner" for key in arrays)

        def fill(row: int) -> None:
            case = cases[row]
            corner = corner_of(row) if is_placed else ()
            for key, array in arrays.items():
                if key in self._dtypes:
                    self._cut(case, key, corner, array[row])
                elif key in self._measured:
                    array[row] = self._statistics(case.volumes[self._measured[key]])
                else:
                    array[row] = corner if key == "corner" else self._described(case, key)

        if set(keys) - {"name"}:
            self._each_case(cases, context, fill)
        columns.update(arrays)
        return {key: columns[key] for key in keys}

    @abstractmethod
    def _corners(
        self, indices: Indices, cases: list[Case], context: Context
    ) -> Callable[[int], Shape]:
        """A function that gives the corner of the patch in a row."""

    def _described(self, case: Case, key: str) -> Shape | tuple[Shape, Shape]:
        """The value of a column that is the same for all patches of a case."""
        return case.shape

    def _fitted(self, corner: Iterable[int], case: Case) -> Shape:
        """The nearest corner of a patch within the volume. A smaller volume is in the middle."""
        return tuple(
            min(max(at, 0), length - size) if length >= size else -((size - length) // 2)
            for at, length, size in zip(corner, case.shape, self.patch_size, strict=True)
        )

    def _empty(self, key: str, rows: int) -> NDArray[Any]:
        if key in self._dtypes:
            return allocate((rows, *self.patch_size, *self._channels[key]), self._dtypes[key])
        if key in self._measured:
            return np.zeros((rows, 4, *self._channels[self._measured[key]]))
        return np.zeros((rows, *[2] * (key == "grid"), self.spatial_axes), np.int64)

    def _cut(self, case: Case, key: str, corner: Shape, out: NDArray[Any]) -> None:
        sizes = tuple(map(min, self.patch_size, case.shape))
        if sizes != self.patch_size:
            out.fill(self._fill.get(key, 0))
            out = out[region([max(-at, 0) for at in corner], sizes)]
            corner = tuple(max(at, 0) for at in corner)
        case.volumes[key].read(corner, out)


class RandomPatches(PatchSource):
    random = True

    def __init__(
        self,
        cases: Cases,
        options: PatchOptions,
        per_volume: int,
        foreground: str | None,
        share: float,
        seed: int,
    ) -> None:
        super().__init__(cases, options, ())
        self._foreground, self._share, self.seed = foreground, share, seed
        self._bounds = _bounds([per_volume] * len(self._cases))
        self._warned: dict[str, object] = {}

    def fingerprint(self) -> str:
        drawn = self._foreground and (self._foreground, self._share)
        return digest([super().fingerprint(), ascii((self.patch_size, drawn))])

    def prepare(self, access: AccessPattern) -> None:
        budget, needed = user_cache().budget, self.copied_bytes()
        if needed and needed + access.others > budget and access.window is None:
            warn(
                f"the copies of these volumes take {format_size(needed + access.others)} and the "
                f"cache holds {format_size(budget)}, so they will be inflated or fetched again and "
                "again. Raise FEEDLINE_CACHE_SIZE, or raise per_volume and pass window= to shuffle."
            )

    def _corners(
        self, indices: Indices, cases: list[Case], context: Context
    ) -> Callable[[int], Shape]:
        draws = context.uniform("patch", 3 + self.spatial_axes).tolist()

        def corner_of(row: int) -> Shape:
            case, (of_kind, of_class, of_voxel, *of_axes) = cases[row], draws[row]
            if self._foreground and of_kind < self._share:
                volume = case.volumes[self._foreground]
                make = partial(sample_foreground, volume, self.spatial_axes)
                sample = self._remembered("foreground", volume, make, np.int64)
                if voxel := choose_voxel(sample, case.shape, of_class, of_voxel):
                    centred = (
                        at - size // 2 for at, size in zip(voxel, self.patch_size, strict=True)
                    )
                    return self._fitted(centred, case)
                self._warn_of_no_foreground(volume.path)
            places = zip(of_axes, case.shape, self.patch_size, strict=True)
            return self._fitted((int(u * (n - size + 1)) for u, n, size in places), case)

        return corner_of

    def _warn_of_no_foreground(self, path: str) -> None:
        if self._warned.setdefault("no foreground", ours := object()) is ours:
            warn(
                f"{printable(repr(self._foreground))} has no foreground here. The patches of "
                "such cases all lie at random places.",
                path,
            )


class GridPatches(PatchSource):
    def __init__(self, cases: Cases, options: PatchOptions, stride: Shape) -> None:
        super().__init__(cases, options, ("shape", "grid", "affine"))
        self._stride = stride
        counts = [1 if case.errors else math.prod(self._grid(case)) for case in self._cases]
        self._bounds = _bounds(counts)

    def fingerprint(self) -> str:
        return digest([super().fingerprint(), ascii((self.patch_size, self._stride))])

    def _described(self, case: Case, key: str) -> Shape | tuple[Shape, Shape]:
        return (self.patch_size, self._grid(case)) if key == "grid" else case.shape

    def _grid(self, case: Case) -> Shape:
        """How many patches lie along each axis."""
        axes = zip(case.shape, self.patch_size, self._stride, strict=True)
        return tuple(-(-max(length - size, 0) // step) + 1 for length, size, step in axes)

    def _corners(
        self, indices: Indices, cases: list[Case], context: Context
    ) -> Callable[[int], Shape]:
        def corner_of(row: int) -> Shape:
            cell = np.unravel_index(self._place(int(indices[row]))[1], self._grid(cases[row]))
            return self._fitted(np.multiply(cell, self._stride).tolist(), cases[row])

        return corner_of


def _bounds(counts: list[int]) -> Indices:
    if (total := sum(counts)) >= 2**63:
        raise ValueError(f"{total:,} are too many patches for one epoch")
    return np.cumsum([0, *counts], dtype=np.int64)


def _holding(dtype: np.dtype[Any], fill: float) -> np.dtype[Any]:
    """The type, or a wider one if it cannot hold the fill, as uint8 cannot hold -1."""
    if dtype.kind not in "fc" and float(fill).is_integer() and abs(fill) < 2**63:
        if np.array(whole := int(fill)).astype(dtype).item() == whole:
            return dtype
        # A negative number of this size gives a signed type, which is as small as any that fits.
        return np.result_type(dtype, np.min_scalar_type(-abs(whole) - (whole > 0)))
    own = [dtype] if dtype.kind in "fc" else []
    for each in *own, np.result_type(dtype, np.float32):
        if not math.isfinite(fill) or abs(float(fill)) <= float(np.finfo(each).max):
            return each
    return np.result_type(dtype, np.float64)
