"""From levels to the values that a model takes, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import one_of
from feedline.image._sizes import set_fields


def _numbers(name: str, value: Any) -> tuple[float, ...]:
    array = np.atleast_1d(value)
    if array.dtype.kind not in "iuf" or array.ndim != 1 or not array.size:
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, not {value!r}")
    return tuple(map(float, array))


@dataclass(frozen=True)
class Normalize:
    """A value for `normalize`: each value becomes `(value * scale - mean) / std`.

    Args:
        mean: One number for all channels, or one for each.
        std: The standard deviation: one number for all channels, or one for each.
        scale: The factor that is applied first. Pass `1 / 255` if the images have 8 bits and `mean`
            and `std` were measured on values from 0 to 1, as torchvision's were.
        bgr: Whether to reverse the channels first. `mean` and `std` are then in the reversed order.

    Example:
        >>> normalize = fl.image.Normalize(0.5, 0.25, scale=1 / 255)
        >>> image = fl.image.Process(normalize=normalize)(np.array([[0, 255]], np.uint8))
        >>> image.round(3).tolist()
        [[-2.0, 2.0]]
    """

    _passed_as = "normalize=..."

    mean: float | Sequence[float] | NDArray[Any] = 0.0
    std: float | Sequence[float] | NDArray[Any] = 1.0
    _: KW_ONLY
    scale: float = 1.0
    bgr: bool = False

    def __post_init__(self) -> None:
        mean, std, scale = (
            _numbers(name, getattr(self, name)) for name in ("mean", "std", "scale")
        )
        if len(scale) > 1 or 0 in std + scale:
            raise ValueError("scale must be one number, and neither it nor std may be 0")
        if len({len(mean), len(std)} - {1}) > 1:
            raise ValueError(f"mean has {len(mean)} values, but std has {len(std)}")
        set_fields(self, mean=mean, std=std, scale=scale[0])

    def _affine(self, channels: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The factor and the offset of each output channel."""
        mean, std = np.array(self.mean), np.array(self.std)
        given = max(mean.size, std.size)
        if given not in (1, channels):
            raise ValueError(f"normalize is for {given} channels, but the images have {channels}")
        std = std.repeat(channels // std.size)
        return self.scale / std, -mean / std + 0.0

    def _undo(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the levels behind values whose last axis is the channel."""
        factor, offset = self._affine(values.shape[-1])
        return np.asarray((values - offset) / factor)[..., :: -1 if self.bgr else 1]


NormalizeName = Literal["caffe", "tf", "torch", "unit"]
_NAMED: dict[str, Normalize] = {
    "caffe": Normalize((103.939, 116.779, 123.68), bgr=True),
    "tf": Normalize(1, scale=1 / 127.5),
    "torch": Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), scale=1 / 255),
    "unit": Normalize(scale=1 / 255),
}


def as_normalize(value: str | Normalize | None, white: int = 255) -> Normalize | None:
    """The `normalize` argument. A name gives the same result whichever level is `white`."""
    if value is None or isinstance(value, Normalize):
        return value
    if not isinstance(value, str):
        raise TypeError(f"normalize must be a name or a Normalize(mean, std), not {value!r}")
    named = _NAMED[one_of("normalize", value, get_args(NormalizeName))]
    return Normalize(named.mean, named.std, scale=named.scale * (255 / white), bgr=named.bgr)
