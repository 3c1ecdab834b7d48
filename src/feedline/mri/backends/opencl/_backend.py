"""The back end as `NUFFT` sees it: host arrays in and out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._devices import find
from feedline.mri.backends.opencl._nufft import OpenClNUFFT
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime
from feedline.mri.backends.opencl._space import DeviceSpace


class OpenClBackend:
    """A `Backend` on "opencl", "opencl:N" or one of `devices()`, whose solves stay there."""

    def __init__(
        self, om: Array, shape: tuple[int, ...], eps: float, dtype: np.dtype[Any], device: object
    ) -> None:
        self.runtime = Runtime(*find(device), dtype)
        self._nufft = OpenClNUFFT(self.runtime, om, shape, eps)
        # False for a device that is the processor, whose arrays take the host's memory.
        self.has_own_memory = self.runtime.device.kind != "cpu"

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        data = self._via(self.space(maps).forward, images.reshape(-1, self._nufft.pixels))
        return data if maps is None else data.reshape(len(maps), self._nufft.points)

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        leading = (len(samples),) if maps is None else ()
        images = self._via(self.space(maps).adjoint, samples if maps is None else samples[None])
        return images.reshape(*leading, *self._nufft.shape)

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        apply, pixels = self.space(maps).normal(weights), self._nufft.pixels
        return lambda x: self._via(apply, x.reshape(-1, pixels)).reshape(x.shape)

    def space(self, maps: Array | None) -> DeviceSpace:
        """Return the space for SENSE with these `maps`, or without them for the bare transform."""
        return DeviceSpace(self._nufft, maps)

    def release(self) -> None:
        """Free what the plan holds on its device. Nothing is called after this."""
        self.runtime.release()

    def _via(self, apply: Callable[[OpenClArray], OpenClArray], values: Array) -> Array:
        return self.runtime.fetch(apply(self.runtime.put(values)))()
