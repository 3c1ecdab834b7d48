"""Calling any operator on a stack: at once if it is feedline's own, and else one by one.

Stacks have one leading axis. Results are new, contiguous arrays in the operator's precision.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard, TypeVar

import numpy as np

from feedline._arguments import integer
from feedline.mri._arrays import Array, precision
from feedline.mri._checks import numeric
from feedline.mri.operators._built_in import (
    BuiltInOperator,
    StackFunction,
    overrides,
    there_and_back,
)
from feedline.mri.operators._operator import Operator

_Class = TypeVar("_Class", bound=Operator)


def checked_operator(operator: object, name: str = "operator") -> Operator:
    """`operator`, if it is an `Operator` with a proper shape and precision."""
    kind = type(operator).__name__
    if not isinstance(operator, Operator):
        raise TypeError(
            f"{name} must be a NUFFT, a Cartesian or another subclass of mri.Operator, not {kind}"
        )
    shape = getattr(operator, "shape", None)
    if not isinstance(shape, tuple | list) or not shape:
        raise TypeError(f"{kind} must set `shape` to a tuple of the image's sizes, not {shape!r}")
    for size in shape:
        integer(f"each size in {kind}'s shape", size, 1)
    precision(operator.dtype)
    return operator


def is_unchanged(operator: Operator, cls: type[_Class]) -> TypeGuard[_Class]:
    """Whether `operator` is of the built-in `cls`, with none of its methods replaced."""
    return isinstance(operator, cls) and not overrides(operator)


def data_shape(operator: Operator) -> tuple[int, ...]:
    """The shape of one image's data."""
    if isinstance(operator, BuiltInOperator) and not overrides(operator, "forward"):
        return operator._data_shape
    return _call(operator, "forward", np.zeros(operator.shape, operator.dtype)).shape


def forward_each(operator: Operator, images: Array) -> Array:
    """`(count, *shape)` to `(count, *data_shape(operator))`."""
    if _takes_stacks(operator, "forward"):
        return operator.forward(images)
    if len(images) == 0:
        return np.zeros((0, *data_shape(operator)), operator.dtype)
    results = [_call(operator, "forward", image) for image in images]
    if len(shapes := {result.shape for result in results}) > 1:
        kind = type(operator).__name__
        raise ValueError(f"{kind}.forward must always give one shape, but gave {sorted(shapes)}")
    return np.stack(results)


def adjoint_each(operator: Operator, data: Array) -> Array:
    """`(count, *data_shape(operator))` to `(count, *shape)`."""
    if _takes_stacks(operator, "adjoint"):
        return operator.adjoint(data)
    return _images_from(operator, "adjoint", data)


def prepare_normal(operator: Operator, weights: Array | None) -> StackFunction:
    """`adjoint(weights * forward(images))`, by the operator's own `normal` if that can do it.

    `weights` are in the operator's precision. They have the data's shape, but may have a size of
    1 for a `Sense`'s coils.
    """
    if isinstance(operator, BuiltInOperator) and not overrides(operator):
        return operator._prepare_normal(weights)
    if overrides(operator, "normal"):
        if weights is None or weights.min() == weights.max():
            factor = 1.0 if weights is None else float(weights.max())
            return lambda images: factor * _images_from(operator, "normal", images)
        parameters = inspect.signature(operator.normal).parameters.values()
        if any(each.name == "weights" or each.kind is each.VAR_KEYWORD for each in parameters):
            axis = operator._coil_axis if isinstance(operator, BuiltInOperator) else None
            shared = weights if axis is None else weights.take(0, axis)
            return functools.partial(_images_from, operator, "normal", weights=shared)
    forward = functools.partial(forward_each, operator)
    return there_and_back(forward, functools.partial(adjoint_each, operator), weights)


def require_plans(operators: Iterable[Operator]) -> None:
    """Raise ValueError if any of the operators uses a plan that has been released."""
    for operator in operators:
        if isinstance(operator, BuiltInOperator):
            operator._require_plans()


def _takes_stacks(operator: Operator, method: str) -> bool:
    return isinstance(operator, BuiltInOperator) and not overrides(operator, method)


def _images_from(operator: Operator, method: str, stack: Array, **options: Any) -> Array:
    images = np.empty((len(stack), *operator.shape), operator.dtype)
    for index, entry in enumerate(stack):
        image = _call(operator, method, entry, **options)
        if image.shape != images.shape[1:]:
            raise ValueError(
                f"{type(operator).__name__}.{method} must give an image of its shape, "
                f"{images.shape[1:]}, not {image.shape}"
            )
        images[index] = image
    return images


def _call(operator: Operator, method: str, values: Array, **options: Any) -> Array:
    """Call a user's method. It may change its argument, and may return memory that it reuses."""
    function: Callable[..., Any] = getattr(operator, method)
    result = function(np.array(values, operator.dtype, order="C"), **options)
    checked = numeric(f"the result of {type(operator).__name__}.{method}", result)
    return np.array(checked, operator.dtype, order="C")
