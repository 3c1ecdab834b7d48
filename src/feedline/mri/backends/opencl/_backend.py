"""The back end as `NUFFT` and `Cartesian` see it: host arrays in and out."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._cartesian import OpenClCartesian
from feedline.mri.backends.opencl._devices import find
from feedline.mri.backends.opencl._nufft import OpenClNUFFT
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime
from feedline.mri.backends.opencl._space import DeviceSpace
from feedline.mri.backends.opencl._transform import DeviceTransform


class OpenClBackend:
    """A `Backend` on the OpenCL device that a user named, whose solves stay there."""

    def __init__(self, transform: DeviceTransform) -> None:
        self.runtime, self._transform = transform.runtime, transform
        # False for a device that is the processor, whose arrays take the host's memory.
        self.has_own_memory = self.runtime.device.kind != "cpu"

    @classmethod
    def nufft(
        cls, om: Array, shape: tuple[int, ...], eps: float, dtype: np.dtype[Any], device: object
    ) -> Self:
        return cls(OpenClNUFFT(Runtime(*find(device), dtype), om, shape, eps))

    @classmethod
    def cartesian(cls, mask: Array, dtype: np.dtype[Any], device: object) -> Self:
        return cls(OpenClCartesian(Runtime(*find(device), dtype), mask))

    def forward(self, images: Array, maps: Array | None = None) -> Array:
        data = self._via(self.space(maps).forward, images.reshape(-1, self._transform.pixels))
        return data if maps is None else data.reshape(len(maps), self._transform.points)

    def adjoint(self, samples: Array, maps: Array | None = None) -> Array:
        leading = (len(samples),) if maps is None else ()
        images = self._via(self.space(maps).adjoint, samples if maps is None else samples[None])
        return images.reshape(*leading, *self._transform.shape)

    def normal(self, maps: Array | None, weights: Array | None) -> Callable[[Array], Array]:
        prepared = DeviceSpace(self._transform, maps).normal(weights)

        def apply(images: Array) -> Array:
            self.runtime.start_call()
            rows = images.reshape(-1, self._transform.pixels)
            return self._via(prepared, rows).reshape(images.shape)

        return apply

    def space(self, maps: Array | None) -> DeviceSpace:
        """Return the space for SENSE with these `maps`, or without them for the bare transform."""
        self.runtime.start_call()
        return DeviceSpace(self._transform, maps)

    def release(self) -> None:
        """Free what the plan holds on its device. Nothing is called after this."""
        self.runtime.release()

    def _via(self, apply: Callable[[OpenClArray], OpenClArray], values: Array) -> Array:
        return self.runtime.fetch(apply(self.runtime.put(values)))()
