"""Operators as functions that PyTorch can differentiate, in both modes and to any order."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch.autograd import forward_ad

from feedline.integrations._torch_mri_trajectory import Planner
from feedline.mri.operators._built_in import StackFunction

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def not_compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keep `torch.compile` out of `function`, whose NumPy calls it would turn into its own."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        # `disable` imports the compiler, which is slow. Until someone does, nothing is compiled.
        loaded = "torch._dynamo" in sys.modules
        plain: Callable[..., _Result] = torch.compiler.disable(function) if loaded else function
        return plain(*args, **options)

    return call


@dataclass(frozen=True)
class LinearMap:
    """A function from stacks of `input_shape` to stacks of `output_shape`, and its adjoint."""

    function: StackFunction
    adjoint: StackFunction
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]

    def transposed(self) -> LinearMap:
        """The adjoint map."""
        return LinearMap(self.adjoint, self.function, self.output_shape, self.input_shape)


class LinearFunction(torch.autograd.Function):  # type: ignore[misc]
    """A fixed linear map, whose gradient is its adjoint."""

    @staticmethod
    @not_compiled
    def forward(values: torch.Tensor, linear: LinearMap) -> torch.Tensor:
        leading = values.shape[: values.ndim - len(linear.input_shape)]
        stack = np.ascontiguousarray(values.numpy(force=True))
        result = linear.function(stack.reshape(math.prod(leading), *linear.input_shape))
        return torch.from_numpy(result.reshape((*leading, *linear.output_shape))).to(values.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        _, ctx.linear = inputs

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return LinearFunction.apply(gradient, ctx.linear.transposed()), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> torch.Tensor:
        return LinearFunction.apply(tangent, ctx.linear)

    @staticmethod
    def vmap(
        _: Any, axes: tuple[Any, ...], values: torch.Tensor, linear: LinearMap
    ) -> tuple[torch.Tensor, int]:
        return LinearFunction.apply(values.movedim(axes[0], 0), linear), 0


class TrajectoryFunction(torch.autograd.Function):  # type: ignore[misc]
    """The forward or adjoint transform on the trajectory `om`, which has a gradient too.

    Sample m of `forward(x)` sums `x * exp(-1j * om[m] @ r)` over the pixels' places r. So its
    derivative by `om[m, k]` is sample m of `-1j * forward(r[k] * x)`: one transform for each axis,
    as accurate as any other. Differentiating the interpolation kernel would lose digits.
    """

    @staticmethod
    @not_compiled
    def forward(
        values: torch.Tensor, om: torch.Tensor, planner: Planner, adjoint: bool
    ) -> torch.Tensor:
        plan = planner.plan(om.numpy(force=True))
        result = (plan.adjoint if adjoint else plan.forward)(values.numpy(force=True))
        return torch.from_numpy(result).to(values.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        values, om, ctx.planner, ctx.adjoint = inputs
        ctx.save_for_backward(values if ctx.needs_input_grad[1] else None, om)
        ctx.save_for_forward(values, om)
        ctx.set_materialize_grads(False)  # which saves transforms of zeros in `jvp`

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor | None) -> tuple[Any, ...]:
        (values, om), planner = ctx.saved_tensors, ctx.planner
        for_values = for_om = None
        if gradient is not None and ctx.needs_input_grad[0]:
            for_values = TrajectoryFunction.apply(gradient, om, planner, not ctx.adjoint)
        if gradient is not None and ctx.needs_input_grad[1]:
            images, data = (gradient, values) if ctx.adjoint else (values, gradient)
            columns = []
            for places in _places(images, om, planner):
                moments = TrajectoryFunction.apply(places * images, om, planner, False)
                column = (data.conj() * moments).imag.sum_to_size(planner.column_shape(om))
                columns.append(column.reshape(om.shape[:-1]))
            for_om = torch.stack(columns, -1).cpu().to(om.dtype)
        return for_values, for_om, None, None

    @staticmethod
    def jvp(
        ctx: Any, of_values: torch.Tensor | None, of_om: torch.Tensor | None, *_: None
    ) -> torch.Tensor:
        # PyTorch turns forward mode off in here, which would lose an outer level's tangents.
        with forward_ad._set_fwd_grad_enabled(True):
            values, om = (forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors)

            def transform(given: torch.Tensor) -> torch.Tensor:
                return TrajectoryFunction.apply(given, om, ctx.planner, ctx.adjoint)

            terms = [] if of_values is None else [transform(of_values)]
            if of_om is not None:
                for axis, places in enumerate(_places(values, om, ctx.planner)):
                    step = of_om[..., axis].reshape(ctx.planner.column_shape(om)).to(places)
                    if ctx.adjoint:
                        terms.append(1j * places * transform(step * values))
                    else:
                        terms.append(-1j * step * transform(places * values))
            return sum(terms[1:], terms[0])

    @staticmethod
    def vmap(
        _: Any, axes: tuple[Any, ...], values: torch.Tensor, om: torch.Tensor, *others: Any
    ) -> tuple[torch.Tensor, int]:
        if axes[1] is None:
            return TrajectoryFunction.apply(values.movedim(axes[0], 0), om, *others), 0
        trajectories = om.unbind(axes[1])
        inputs = [values] * len(trajectories) if axes[0] is None else values.unbind(axes[0])
        pairs = zip(inputs, trajectories, strict=True)
        return torch.stack([TrajectoryFunction.apply(*pair, *others) for pair in pairs]), 0


def _places(like: torch.Tensor, om: torch.Tensor, planner: Planner) -> Iterator[torch.Tensor]:
    """For each column of `om`, the pixels' places along its axis, which broadcast to an image."""
    for axis in range(-om.shape[-1], 0):
        size = planner.operator.shape[axis]
        places = torch.arange(size, dtype=like.real.dtype, device=like.device) - size // 2
        yield places.reshape(size, *[1] * (-axis - 1))
