"""`Simulate`: a transform from images to k-space."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.mri._arrays import Array
from feedline.mri._checks import non_negative
from feedline.mri._frequencies import Units, in_radians
from feedline.mri._per_example import (
    ExampleFunction,
    NUFFTCache,
    PerExampleTransform,
    checked_maps,
    checked_trajectory,
    sound,
)
from feedline.mri._phantom import simulate_maps
from feedline.mri.backends.opencl._devices import DeviceLike
from feedline.mri.operators._sense import Sense

_simulated_maps = functools.lru_cache(4)(simulate_maps)


class Simulate(PerExampleTransform):
    """A transform that simulates a scan of each example's image with several coils.

    It adds the columns that `read_kspace` gives: `kspace` is complex64 `(coils, M)`, `om` is
    `(M, ndim)` in radians per pixel, and `shape` holds the image's sizes. The image stays.

    Args:
        trajectory: The positions of the samples in k-space, `(M, ndim)`. It may also be a function
            that makes them from a NumPy generator. That is called for each example in each epoch,
            and must always give the same M.
        coils: How many coils to simulate with `simulate_maps`.
        key: The column of real or complex images, which may have a channel axis of size 1.
        maps: Sensitivity maps `(coils, *shape)`, or the name of their column. None simulates them.
        maps_to: A column to which to add the maps, or None to leave them out.
        noise: The standard deviation of complex Gaussian noise, as a fraction of the root mean
            square of the example's k-space.
        seed: The seed of the noise, and of the generator that a `trajectory` function gets.
        units: The units of `trajectory`: "radians/pixel", "cycles/pixel" or "cycles/fov".
        eps: The relative error that the NUFFT may have.
        device: Where the transforms run: "cpu", "opencl", "opencl:N", "opencl:local" or an entry
            of `devices()`. All but "cpu" need the extra `opencl`.

    Example:
        >>> images = fl.from_arrays({"image": fl.mri.phantom((3, 32, 32))})
        >>> example = images.map(fl.mri.Simulate(fl.mri.radial(10, 64), coils=4, noise=0.01))[0]
        >>> example["kspace"].shape, example["om"].shape, example["shape"].tolist()
        ((4, 640), (640, 2), [32, 32])
    """

    def __init__(
        self,
        trajectory: ArrayLike | Callable[[np.random.Generator], ArrayLike],
        *,
        coils: int = 8,
        key: Key = "image",
        maps: ArrayLike | str | None = None,
        maps_to: str | None = None,
        noise: float = 0.0,
        seed: int = 0,
        units: Units = "radians/pixel",
        eps: float = 1e-4,
        device: DeviceLike = "cpu",
    ) -> None:
        self._draw = trajectory if callable(trajectory) else None
        first = trajectory(np.random.default_rng(0)) if callable(trajectory) else trajectory
        self._om, self._units = checked_trajectory(first, units), units
        self._coils, self._noise = integer("coils", coils, 1), non_negative("noise", noise)
        self._key, self._maps, self._maps_to = key, checked_maps(maps), maps_to
        self._plans = NUFFTCache(eps, device)
        self.seed, self.random = integer("seed", seed), bool(self._draw or self._noise)
        self.inputs = (key, *([maps] if isinstance(maps, str) else []))
        self.outputs = (*self.inputs, "kspace", "om", "shape", *([maps_to] if maps_to else []))
        if len(set(self.outputs)) < len(self.outputs):
            raise ValueError(f"the columns must have different names, not {self.outputs}")

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        keys = context._random_keys().view(np.uint64) if self.random else None

        def function_for(row: int) -> ExampleFunction:
            rng = np.random.default_rng(0 if keys is None else keys[row])
            points = self._om if self._draw is None else np.asarray(self._draw(rng))
            return functools.partial(self._scan, points, rng)

        ragged: list[Any] = []
        if isinstance(columns[self._key], Ragged):
            ragged += ["shape", self._maps_to]
        if isinstance(self._maps, str) and isinstance(columns[self._maps], Ragged):
            ragged += ["kspace", self._maps_to]
        made = ["kspace", "om", "shape", *([self._maps_to] if self._maps_to else [])]
        return self._run(columns, context, function_for, made, ragged)

    def _scan(
        self, points: Array, rng: np.random.Generator, values: dict[Any, Array]
    ) -> dict[Key, Array]:
        values = {key: sound(key, value) for key, value in values.items()}
        image, ndim = values[self._key], self._om.shape[1]
        if image.ndim == ndim + 1 and 1 in (image.shape[0], image.shape[-1]):
            image = image[..., 0] if image.shape[-1] == 1 else image[0]
        if image.ndim != ndim:
            raise ValueError(
                f"{self._key!r} must have {ndim} axes, as the trajectory has, and at most one "
                f"channel, but has shape {image.shape}. Decode photos with channels=1"
            )
        if len(points) != len(self._om):
            raise ValueError(f"the trajectory had {len(self._om)} points, and now {len(points)}")
        nufft = self._plans.get(in_radians(points, image.shape, self._units), image.shape)
        maps = values[self._maps] if isinstance(self._maps, str) else self._maps
        sense = Sense(nufft, _simulated_maps(image.shape, self._coils) if maps is None else maps)
        kspace = sense.forward(image)
        if self._noise:
            parts = kspace.view(np.float32)
            level = self._noise * math.sqrt(np.square(parts, dtype=np.float64).mean())
            parts += level * rng.standard_normal(parts.shape, np.float32)
        made: dict[Key, Array] = {"kspace": kspace, "om": nufft.om, "shape": np.array(image.shape)}
        return made | ({self._maps_to: sense.maps} if self._maps_to else {})
