"""`Reconstruct`: a transform from k-space to images."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.mri._backend import Array
from feedline.mri._checks import non_negative
from feedline.mri._each_example import EachExample, blaming_data, checked_maps, checked_trajectory
from feedline.mri._nufft import image_shape, in_radians
from feedline.mri._reconstruct import Plans, Reconstruction, grid_frequencies

_ITERATIONS = {"gridding": 0, "cg": 10, "tv": 100}
_STRENGTHS = {"l2": 0.003, "l1": 0.3}


class Reconstruct(EachExample):
    """Replace `kspace`, `om` and `shape` with an image, at the scale of the one that was scanned.

    Args:
        method: "gridding", "cg" (CG-SENSE, weighted by `density`) or "tv".
        key, to: the columns of k-space, with coils first, and of the result.
        trajectory: one `om` for all examples, or "cartesian", in place of the column `om`.
        shape: one size for all images, in place of the column `shape`.
        maps: `(coils, *shape)` sensitivities, or their column. By default they are estimated,
            and gridding takes the root sum of squares.
        iterations: by default 10 for "cg" and 100 for "tv".
        l2: as for `cg`.
        strength, loss: as for `tv`. The default strength is 0.003 for "l2" and 0.3 for "l1".
        coils: compress to at most this many first.
        crop: keep a centre of this size.
        magnitude: float32 magnitudes, or else complex64.
        keep: leave the columns that were read in the example.
        units: those of `trajectory`. The column `om` is always in radians per pixel.
        eps, device: as for `NUFFT`.
    """

    def __init__(
        self,
        method: str = "gridding",
        *,
        key: Key = "kspace",
        to: Key = "image",
        trajectory: ArrayLike | str | None = None,
        shape: Iterable[int] | None = None,
        maps: ArrayLike | str | None = None,
        iterations: int | None = None,
        l2: float = 0.0,
        strength: float | None = None,
        loss: str = "l2",
        coils: int | None = None,
        crop: Iterable[int] | None = None,
        magnitude: bool = True,
        keep: bool = False,
        units: str = "radians/pixel",
        eps: float = 1e-4,
        device: Any = "cpu",
    ) -> None:
        one_of("method", method, _ITERATIONS)
        one_of("loss", loss, _STRENGTHS)
        self._settings = Reconstruction(
            method,
            _ITERATIONS[method] if iterations is None else integer("iterations", iterations, 1),
            non_negative("l2", l2),
            _STRENGTHS[loss] if strength is None else non_negative("strength", strength),
            loss,
            None if coils is None else integer("coils", coils, 1),
            None if crop is None else image_shape(crop),
            bool(magnitude),
            Plans(eps, device),
        )
        self._key, self._to, self._maps, self._units = key, to, checked_maps(maps), units
        self._shape = None if shape is None else image_shape(shape)
        self._on_grid = isinstance(trajectory, str)
        self._om = None
        if isinstance(trajectory, str):
            one_of("a trajectory that is not an array", trajectory, ("cartesian",))
        elif trajectory is not None:
            self._om = checked_trajectory(trajectory, units)
        elif units != "radians/pixel":
            raise ValueError("units goes with trajectory; the column om is in radians per pixel")
        if self._shape is not None:
            self._settings.window(self._shape)
            if self._om is not None:
                in_radians(self._om, self._shape, units)
        self.inputs = (
            key,
            *(["om"] if trajectory is None else []),
            *(["shape"] if shape is None and not self._on_grid else []),
            *([maps] if isinstance(maps, str) else []),
        )
        self.outputs = tuple(dict.fromkeys([*(self.inputs if keep else ()), to]))

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        def make(_: int, values: dict[Any, Array]) -> dict[Key, Array]:
            with blaming_data():
                return {self._to: self._image(values)}

        sized_by = columns[self._key] if self._on_grid else columns.get("shape")
        varies = isinstance(sized_by, Ragged) and not (self._shape or self._settings.crop)
        return self._run(columns, context, make, [self._to] if varies else [])

    def _image(self, values: dict[Any, Array]) -> Array:
        kspace = values[self._key]
        if self._on_grid:
            shape = self._shape or image_shape(kspace.shape[-2:])
            _check_grid(kspace, shape)
            om = grid_frequencies(shape)
        else:
            shape = self._shape or image_shape(values["shape"].tolist())
            om = in_radians(values["om"] if self._om is None else self._om, shape, self._units)
        maps = values[self._maps] if isinstance(self._maps, str) else self._maps
        return self._settings.image(kspace, om, shape, maps)


def _check_grid(kspace: Array, shape: tuple[int, ...]) -> None:
    """Refuse layouts that have the right number of values, and would give a scrambled image."""
    if kspace.dtype.kind != "c" and kspace.ndim > 2 and kspace.shape[-1] == 2:
        raise ValueError(
            f"k-space of shape {kspace.shape} seems to hold pairs of real and imaginary parts. "
            "Make it complex first: k[..., 0] + 1j * k[..., 1]"
        )
    if kspace.shape[-len(shape) :] != shape and kspace.shape[-1:] != (math.prod(shape),):
        sizes = ", ".join(map(str, shape))
        hint = ". The coils seem to be on the last axis" if kspace.shape[:-1] == shape else ""
        raise ValueError(f"k-space must have shape (coils, {sizes}), not {kspace.shape}{hint}")
