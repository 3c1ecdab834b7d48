"""What the solvers know of an operator beyond its methods: its scale, axes and sampling."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri._checks import finite
from feedline.mri._coils import rss
from feedline.mri._density import density
from feedline.mri.operators._built_in import BuiltInOperator, overrides
from feedline.mri.operators._calls import adjoint_each, forward_each
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._off_resonance import OffResonance
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._sense import Sense
from feedline.mri.solvers._iterations import chirp

# An adjoint that is off by more than this is a mistake, and not an approximation.
_MISMATCH = 0.01


class Description(NamedTuple):
    """An operator A, seen as `gain` times an unscaled Fourier transform of shaded images."""

    data: tuple[int, ...]  # the shape of one image's data
    spatial: int  # how many of the image's last axes are space
    time_axis: int | None  # counted from the end; the axis that `temporal` would run along
    accuracy: float  # to which `normal` agrees with `adjoint` and `forward`
    measured: Array  # false for samples that are always zero; it broadcasts to `data`
    # Weights that give A / gain a gain of 1. They broadcast too. None if no trajectory is known.
    density: Callable[[], Array] | None
    coil_axis: int | None = None  # in `data`
    gain: float = 1.0
    shading: Array = np.ones(1)  # the maps' root sum of squares; it broadcasts to the image
    power: float = 1.0  # the mean of A^H A's diagonal, over gain^2 and the count of samples


def describe(operator: Operator) -> Description:
    """Describe a built-in operator from its parts, and a user's by trying it."""
    if not isinstance(operator, BuiltInOperator):
        return _by_trial(operator)
    known = _from_parts(operator)
    if not overrides(operator, "forward", "adjoint"):
        return known
    # A subclass whose samples lie where its parent's do is taken to differ only in its scale.
    probe, data = _probe(operator)
    if data.shape != known.data or np.any(data, where=~known.measured):
        return _by_trial(operator)
    inherited = _norm(operator._forward_stack(probe[None]))
    return known._replace(gain=known.gain * (_norm(data) / inherited if inherited else 1.0) or 1.0)


def _from_parts(operator: BuiltInOperator) -> Description:
    if isinstance(operator, Sense):
        return _of_sense(operator)
    if isinstance(operator, Frames):
        return _of_frames(operator)
    if isinstance(operator, OffResonance):
        return describe(operator.nufft)
    assert isinstance(operator, NUFFT | Cartesian)
    return Description(
        operator._data_shape,
        len(operator.shape),
        None,
        operator.eps if isinstance(operator, NUFFT) else _rounding(operator),
        operator.mask if isinstance(operator, Cartesian) else np.ones(operator.points, bool),
        functools.partial(density, operator),
    )


def _of_sense(sense: Sense) -> Description:
    inner, axis = describe(sense.nufft), sense._coil_axis
    shading = rss(sense._maps_by_set, axis=1)
    # A second set is mostly empty, and must not lower the mean.
    power = float(np.mean(np.square(shading.max(axis=0), dtype=np.float64)))
    weights = inner.density
    return inner._replace(
        data=sense._data_shape,
        time_axis=-len(sense.shape) if axis else inner.time_axis,
        measured=np.expand_dims(inner.measured, axis),
        density=None if weights is None else lambda: np.expand_dims(weights(), axis),
        coil_axis=axis,
        shading=shading if sense._has_sets else shading[0],
        power=inner.power * power,
    )


def _of_frames(frames: Frames) -> Description:
    each = [describe(operator) for operator in frames.operators]
    gain = math.sqrt(np.mean([frame.gain**2 for frame in each]))
    shading = np.ones(1)
    if frames._coil_axis is not None:
        shading = np.stack([np.broadcast_to(frame.shading, frames.shape[1:]) for frame in each])

    known = [(frame.density, (gain / frame.gain) ** 2) for frame in each if frame.density]

    def densities() -> Array:
        return np.stack([weights() * factor for weights, factor in known])

    return Description(
        frames._data_shape,
        each[0].spatial,
        -len(frames.shape),
        max(frame.accuracy for frame in each),
        np.stack([frame.measured for frame in each]),
        densities if len(known) == len(each) else None,
        frames._coil_axis,
        gain,
        shading,
        # A pixel is seen by the samples of its own frame alone.
        sum(frame.power * (frame.gain / gain) ** 2 for frame in each) / len(each) ** 2,
    )


def _by_trial(operator: Operator) -> Description:
    probe, data = _probe(operator)
    measured = np.asarray(data != 0)
    gain = _norm(data) / math.sqrt(probe.size * max(1, int(measured.sum()))) or 1.0
    axes = len(operator.shape)
    accuracy = 10 * _rounding(operator)
    return Description(data.shape, min(axes, 3), -axes, accuracy, measured, None, gain=gain)


def _probe(operator: Operator) -> tuple[Array, Array]:
    """An image like noise, and its data. A wrong adjoint shows here, and draws a warning."""
    kind = type(operator).__name__
    image = chirp(math.prod(operator.shape)).reshape(operator.shape).astype(operator.dtype)
    data = finite(f"the result of {kind}.forward", forward_each(operator, image[None])[0])
    if size := _norm(data):
        back = finite(f"the result of {kind}.adjoint", adjoint_each(operator, data[None] / size)[0])
        ratio = complex(np.sum(image.conj() * back, dtype=np.complex128)) / size
        if abs(ratio - 1) > _MISMATCH:
            warnings.warn(
                f"{kind}.adjoint is not the adjoint of forward: vdot(x, adjoint(y)) is "
                f"{ratio:.3g} times vdot(forward(x), y). Check its scale and its conjugates.",
                stacklevel=6,
            )
    return image, data


def _norm(values: Array) -> float:
    return float(rss(values.ravel().astype(np.complex128)))


def _rounding(operator: Any) -> float:
    return float(np.finfo(operator.dtype).eps)
