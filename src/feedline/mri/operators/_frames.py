"""`Frames`: a series of images, each with an operator of its own."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from feedline._errors import counted
from feedline.mri._arrays import Array, precision
from feedline.mri.operators._built_in import BuiltInOperator, StackFunction
from feedline.mri.operators._calls import (
    adjoint_each,
    checked_operator,
    data_shape,
    forward_each,
    prepare_normal,
    require_plans,
)
from feedline.mri.operators._operator import Operator


class Frames(BuiltInOperator):
    """The operator of a series of images, in which each frame has an operator of its own.

    It takes images `(..., frames, *shape)` to samples `(..., frames, M)`. Inside a `Sense`, all
    frames share the maps, and k-space is `(..., frames, coils, M)`.

    Args:
        operators: An operator for each frame, such as a `NUFFT` of that frame's spokes or a
            `Cartesian` of its mask. They must agree in precision, and in the shapes of the image
            and of k-space.

    Example:
        >>> spokes = [fl.mri.golden_angle(5, 32, first=5 * frame) for frame in range(3)]
        >>> frames = fl.mri.Frames(fl.mri.NUFFT(om, (16, 16)) for om in spokes)
        >>> frames.shape, frames.forward(np.ones((3, 16, 16))).shape
        ((3, 16, 16), (3, 160))
    """

    def __init__(self, operators: Iterable[Operator]) -> None:
        if not isinstance(operators, Iterable):
            kind = type(operators).__name__
            raise TypeError(f"Frames takes a list with an operator for each frame, not a {kind}")
        self.operators = tuple(checked_operator(each, "each frame") for each in operators)
        if not self.operators:
            raise ValueError("Frames needs at least one operator")
        first = self.operators[0]
        self.shape = (len(self.operators), *first.shape)
        self.dtype = precision(first.dtype)
        shapes = [data_shape(each) for each in self.operators]
        _require_equal("image shape", [tuple(each.shape) for each in self.operators])
        _require_equal("dtype", [np.dtype(each.dtype).name for each in self.operators])
        remedy = ". Fill up the shorter trajectories, and give those samples a weight of 0"
        _require_equal("k-space shape", shapes, remedy)
        self._data_shape = (len(shapes), *shapes[0])
        axes = {getattr(each, "_coil_axis", None) for each in self.operators}
        if len(axes) == 1 and (axis := axes.pop()) is not None:
            self._coil_axis = axis + 1

    def __repr__(self) -> str:
        return f"Frames({counted(len(self.operators), 'frame')}, first {self.operators[0]!r})"

    def _forward_stack(self, images: Array) -> Array:
        functions = [functools.partial(forward_each, each) for each in self.operators]
        return _by_frame(functions, self._data_shape, images)

    def _adjoint_stack(self, data: Array) -> Array:
        functions = [functools.partial(adjoint_each, each) for each in self.operators]
        return _by_frame(functions, self.shape, data)

    def _prepare_normal(self, weights: Array | None) -> StackFunction:
        functions = [
            prepare_normal(each, None if weights is None else weights[frame])
            for frame, each in enumerate(self.operators)
        ]
        return functools.partial(_by_frame, functions, self.shape)

    def _require_plans(self) -> None:
        require_plans(self.operators)


def _by_frame(functions: Sequence[StackFunction], tail: tuple[int, ...], stack: Array) -> Array:
    results = np.empty((len(stack), *tail), stack.dtype)
    for frame, function in enumerate(functions):
        results[:, frame] = function(np.ascontiguousarray(stack[:, frame]))
    return results


def _require_equal(what: str, values: Sequence[object], remedy: str = "") -> None:
    for frame, value in enumerate(values):
        if value != values[0]:
            raise ValueError(
                f"all frames must have one {what}, but frame 0 has {values[0]} "
                f"and frame {frame} has {value}{remedy}"
            )
