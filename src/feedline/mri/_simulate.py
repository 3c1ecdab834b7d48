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
from feedline.mri._frequencies import in_radians
from feedline.mri._per_example import (
    ExampleFunction,
    NUFFTCache,
    PerExampleTransform,
    checked_maps,
    checked_trajectory,
    sound,
)
from feedline.mri._phantom import simulate_maps
from feedline.mri.operators._sense import Sense

_simulated_maps = functools.lru_cache(4)(simulate_maps)


class Simulate(PerExampleTransform):
    """Scan each image: adds `kspace` `(coils, M)`, `om` and `shape`, as `read_kspace` gives them.

    Args:
        trajectory: `om`, `(M, ndim)`. Or a function from a NumPy generator to one, for a new
            trajectory for each example and epoch, always with the same M.
        coils: how many to simulate with `simulate_maps`.
        key: the column of real or complex images, which stays. One channel is allowed.
        maps: `(coils, *shape)` sensitivities, or their column, in place of simulated ones.
        maps_to: a name under which to add the sensitivities.
        noise: the standard deviation of complex Gaussian noise, as a fraction of the root mean
            square of the example's k-space.
        units, eps, device: as for `NUFFT`.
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
        units: str = "radians/pixel",
        eps: float = 1e-4,
        device: Any = "cpu",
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
