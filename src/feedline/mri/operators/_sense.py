"""The SENSE operator: coil sensitivities, then a Fourier transform."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array, as_stack, precision
from feedline.mri._checks import finite
from feedline.mri.operators._built_in import BuiltInOperator, StackFunction, one_by_one, overrides
from feedline.mri.operators._calls import (
    adjoint_each,
    checked_operator,
    data_shape,
    forward_each,
    is_unchanged,
    prepare_normal,
    require_plans,
)
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._planned import PlannedOperator, is_plain_plan


class Sense(BuiltInOperator):
    """The operator of a scan with several coils, each of which sees the image through its map.

    It takes images `(..., *shape)` to k-space `(..., coils, M)`. `forward(x)` is
    `nufft.forward(maps * x)`, and `adjoint` sums over the coils. It can be pickled, and used from
    several threads at once.

    Args:
        nufft: The operator of one coil, such as a `NUFFT`. It also sets the precision and the
            device. With a `Cartesian`, k-space is `(..., coils, *shape)`, and with `Frames` it is
            `(..., frames, coils, M)`.
        maps: The coils' sensitivity maps, `(coils, *shape)`, which are copied. With
            `(sets, coils, *shape)` there is an image for each set, `(..., sets, *shape)`, and
            each coil sees their sum.

    Example:
        >>> nufft = fl.mri.NUFFT(fl.mri.radial(10, 64), (32, 32))
        >>> sense = fl.mri.Sense(nufft, fl.mri.simulate_maps((32, 32), coils=4))
        >>> y = sense.forward(fl.mri.phantom((32, 32)))
        >>> y.shape, sense.adjoint(y).shape
        ((4, 640), (32, 32))
    """

    def __init__(self, nufft: Operator, maps: ArrayLike) -> None:
        if getattr(checked_operator(nufft, "nufft"), "_coil_axis", None) is not None:
            raise TypeError("nufft must be an operator for one coil, not Sense")
        frame = nufft.operators[0] if isinstance(nufft, Frames) else nufft
        self._join(nufft, _checked_maps(maps, tuple(frame.shape), precision(nufft.dtype)))

    @property
    def coils(self) -> int:
        """The number of coils."""
        return self._maps_by_set.shape[1]  # type: ignore[no-any-return]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.maps.flags.writeable = False

    def __repr__(self) -> str:
        sets = f", {len(self.maps)} sets" if self._has_sets else ""
        return f"Sense({self.nufft!r}, {self.coils} coils{sets})"

    def _join(self, nufft: Operator, maps: Array) -> Self:
        self.nufft, self.maps, self.dtype = nufft, maps, maps.dtype
        # The axis of frames, if there is one, stays in front of the sets and of the coils.
        self._coil_axis: int = int(isinstance(nufft, Frames))
        axis, samples = self._coil_axis, data_shape(nufft)
        frames, pixels = tuple(nufft.shape[:axis]), tuple(nufft.shape[axis:])
        self._has_sets = maps.ndim == len(pixels) + 2
        self.shape = (*frames, *maps.shape[: self._has_sets], *pixels)
        self._data_shape = (*samples[:axis], self.coils, *samples[axis:])
        # Frame by frame, the coils' images of the whole series never exist at once.
        self._by_frame: Frames | None = None
        if is_unchanged(nufft, Frames):
            self._by_frame = Frames(
                Sense.__new__(Sense)._join(each, maps) for each in nufft.operators
            )
        return self

    @property
    def _maps_by_set(self) -> Array:
        return self.maps if self._has_sets else self.maps[None]

    @property
    def _plan_with_maps(self) -> PlannedOperator | None:
        """The plan, if its back end can apply the maps on its way."""
        nufft = self.nufft
        return nufft if len(self._maps_by_set) == 1 and is_plain_plan(nufft) else None

    def _forward_stack(self, images: Array) -> Array:
        if self._by_frame is not None:
            return self._by_frame._forward_stack(images)

        def forward(image: Array) -> Array:
            if plan := self._plan_with_maps:
                return plan._forward_stack(image.reshape(plan.shape), self._maps_by_set[0])
            data = forward_each(self.nufft, self._spread(image))
            return np.ascontiguousarray(data.swapaxes(0, self._coil_axis))

        return one_by_one(forward, images, self._data_shape)

    def _adjoint_stack(self, data: Array) -> Array:
        if self._by_frame is not None:
            return self._by_frame._adjoint_stack(data)

        def adjoint(coils: Array) -> Array:
            if plan := self._plan_with_maps:
                return plan._adjoint_stack(coils, self._maps_by_set[0])
            return self._combine(adjoint_each(self.nufft, coils.swapaxes(0, self._coil_axis)))

        return one_by_one(adjoint, data, self.shape)

    def _prepare_normal(self, weights: Array | None) -> StackFunction:
        if self._by_frame is not None:
            return self._by_frame._prepare_normal(weights)
        shared = None if weights is None else weights.take(0, self._coil_axis)
        plan = self._plan_with_maps
        maps = self._maps_by_set[0]
        inner = plan._prepare_normal(shared, maps) if plan else prepare_normal(self.nufft, shared)

        def normal(image: Array) -> Array:
            if plan:
                return inner(image.reshape(plan.shape))
            return self._combine(inner(self._spread(image)))

        return functools.partial(one_by_one, normal, tail=self.shape)

    def _checked_weights(self, weights: ArrayLike) -> Array:
        if isinstance(self.nufft, BuiltInOperator) and not overrides(self.nufft, "forward"):
            return np.expand_dims(self.nufft._checked_weights(weights), self._coil_axis)
        return super()._checked_weights(weights)

    def _require_plans(self) -> None:
        require_plans([self.nufft])

    def _spread(self, image: Array) -> Array:
        """What each coil sees: `(coils, *nufft.shape)`."""
        maps = self._maps_by_set.reshape(-1, self.coils, 1, self._maps_by_set[0, 0].size)
        by_set = image.reshape(-1, len(maps), maps.shape[-1]).swapaxes(0, 1)
        seen = maps[0] * by_set[0]
        for sensitivity, part in zip(maps[1:], by_set[1:], strict=True):
            seen += sensitivity * part
        return np.asarray(seen.reshape(self.coils, *self.nufft.shape))

    def _combine(self, seen: Array) -> Array:
        """The adjoint of `_spread`."""
        maps = self._maps_by_set.reshape(-1, self.coils, 1, self._maps_by_set[0, 0].size)
        conjugates = seen.reshape(self.coils, -1, maps.shape[-1]).conj()
        by_set = [(sensitivity * conjugates).sum(axis=0) for sensitivity in maps]
        return np.asarray(np.stack(by_set, axis=1).conj())


def _checked_maps(maps: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A read-only copy."""
    stack, leading = as_stack("maps", maps, shape, dtype)
    if len(leading) not in (1, 2) or 0 in leading:
        sizes = ", ".join(map(str, shape))
        raise ValueError(
            f"maps must have shape (coils, {sizes}) or (sets, coils, {sizes}) with at least one "
            f"coil, not {(*leading, *shape)}"
        )
    if len(leading) == 2 and leading[0] > leading[1]:
        raise ValueError(
            f"maps of shape {(*leading, *shape)} have more sets than coils. The sets go first"
        )
    copy = finite("maps", stack.reshape(*leading, *shape)).copy()
    copy.flags.writeable = False
    return copy
