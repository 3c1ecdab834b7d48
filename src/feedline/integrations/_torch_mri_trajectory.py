"""An operator on a trajectory that comes with each call, planned anew when that changes."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch

from feedline.mri._arrays import Array
from feedline.mri._checks import finite
from feedline.mri.operators._calls import data_shape, is_unchanged
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._off_resonance import OffResonance
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._sense import Sense


class Planner:
    """Gives `operator` on other trajectories, and keeps the latest plan."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self._frames, self._ndim = _layout(operator)
        self._samples = data_shape(operator)
        self._shared: Planner | None = None
        self._latest: tuple[Array, Operator] | None = None

    def for_one_call(self) -> Planner:
        """A planner that keeps a call's plan for its backward pass, whatever is planned between."""
        planner = copy.copy(self)
        planner._shared = self
        return planner

    def copied(self, om: Any) -> torch.Tensor:
        """A checked float64 copy of `om` on the host, which later changes in place do not reach."""
        if not isinstance(om, torch.Tensor):
            raise TypeError(f"om must be a tensor, not {type(om).__name__}")
        if om.is_complex() or om.dtype == torch.bool:
            raise TypeError(f"om must hold real numbers, one column for each axis, not {om.dtype}")
        given, frames, ndim = tuple(om.shape), self._frames, self._ndim
        if ndim == 1 and om.ndim == len(frames) + 1:
            om = om.unsqueeze(-1)
        if om.ndim < 2 or om.shape[:-2] != frames or om.shape[-1] != ndim:
            wanted = ", ".join(map(str, (*frames, "M", ndim)))
            message = f"om must have shape ({wanted}), not {given}."
            if given[:-1] == (*frames, ndim):
                message += " It seems to be transposed: pass om.mT."
            elif len(given) > len(frames) + 2 and given[-1] == ndim:
                message += (
                    " Join its readouts with om.flatten(-3, -2). For a trajectory for each"
                    " example, use torch.vmap."
                )
            raise ValueError(message)
        return om.cpu().to(torch.float64, copy=True)

    def data_shape(self, om: torch.Tensor) -> tuple[int, ...]:
        """The shape of one image's data on the trajectory `om`."""
        return (*self._samples[:-1], om.shape[-2])

    def column_shape(self, om: torch.Tensor) -> tuple[int, ...]:
        """The shape in which a column of `om` broadcasts to the data, whose coils share it."""
        coils = len(self._samples) - len(self._frames) - 1
        return (*self._frames, *[1] * coils, om.shape[-2])

    def plan(self, om: Array) -> Operator:
        """The operator on the trajectory `om`, which must not be changed afterwards."""
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], om):
            shared = self._shared
            plan = shared.plan(om) if shared else _on_trajectory(self.operator, finite("om", om))
            latest = self._latest = om, plan
        return latest[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}


def _layout(operator: Operator) -> tuple[tuple[int, ...], int]:
    """The axes of `om` in front of its samples, and its number of columns."""
    kind = type(operator).__name__
    if is_unchanged(operator, NUFFT):
        return (), len(operator.shape)
    if is_unchanged(operator, Sense) or is_unchanged(operator, OffResonance):
        return _layout(operator.nufft)
    if is_unchanged(operator, Frames):
        (frames, ndim), *others = {_layout(each) for each in operator.operators}
        if frames or others:
            raise TypeError("om needs one NUFFT for each frame, all with the same number of axes")
        return (len(operator.operators),), ndim
    if isinstance(operator, NUFFT | Sense | OffResonance | Frames):
        raise TypeError(
            f"om cannot be given to {kind}: it overrides a method, so how it depends on the "
            "trajectory is unknown. Wrap the plain operator, and write the extra steps in PyTorch"
        )
    raise TypeError(
        f"om cannot be given to {kind}, which has no trajectory. It needs a NUFFT, alone or "
        "inside Sense, Frames or OffResonance"
    )


def _on_trajectory(operator: Operator, om: Array) -> Operator:
    if isinstance(operator, Frames):
        return Frames(map(_on_trajectory, operator.operators, om))
    if isinstance(operator, Sense):
        return Sense(_on_trajectory(operator.nufft, om), operator.maps)
    if isinstance(operator, OffResonance):
        (points,) = data_shape(operator)[-1:]
        if len(om) != points:
            raise ValueError(
                f"om must have {points} samples, one for each of OffResonance's times, "
                f"not {len(om)}"
            )
        # The segments follow from the field map and the times alone, so they are kept.
        moved = copy.copy(operator)
        moved.nufft = _on_trajectory(operator.nufft, om)
        moved._by_segment = Sense(moved.nufft, operator._by_segment.maps)
        return moved
    assert isinstance(operator, NUFFT)
    return NUFFT(
        om, operator.shape, operator.eps, operator.dtype, operator.device, threads=operator.threads
    )
