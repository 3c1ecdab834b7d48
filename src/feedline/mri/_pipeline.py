"""Transforms for `Dataset.map`: from images to simulated k-space, and from k-space to images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, one_of
from feedline._errors import CorruptRecordError, FeatureError
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.dataset._work import Work
from feedline.mri._backend import Array
from feedline.mri._checks import finite, non_negative, numeric
from feedline.mri._nufft import image_shape, in_radians
from feedline.mri._reconstruct import Plans, Reconstruction, grid_frequencies
from feedline.mri._sense import Sense
from feedline.mri._simulation import simulate_maps

_ITERATIONS = {"gridding": 0, "cg": 10, "tv": 100}
_STRENGTHS = {"l2": 0.003, "l1": 0.3}
_simulated_maps = functools.lru_cache(4)(simulate_maps)


class _Unfit(Exception):
    """An example's values are of the wrong kind or shape."""


@contextmanager
def _blaming_data() -> Iterator[None]:
    """The arguments were checked long ago, so what is refused now is the example."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise _Unfit(str(error).rstrip(".")) from error


class _EachExample(Transform):
    """Examples run side by side, and the transforms within one keep to the thread they are on."""

    def _run(
        self,
        columns: dict[Any, Column],
        work: Work,
        make: Callable[[int, dict[Any, Array]], dict[Key, Array]],
        ragged: Collection[Key],
    ) -> dict[Any, Column]:
        name = type(self).__name__
        made: dict[int, dict[Key, Array]] = {}

        def body(start: int, stop: int) -> None:
            for row in range(start, stop):
                try:
                    with _blaming_data():
                        values = {key: numeric(repr(key), columns[key][row]) for key in columns}
                    if unsound := [key for key, v in values.items() if not np.isfinite(v).all()]:
                        cause = f"{name}: {unsound[0]!r} holds a NaN or an infinity."
                        work.fail(row, CorruptRecordError(cause))
                    else:
                        made[row] = make(row, values)
                except _Unfit as error:
                    work.fail(row, FeatureError(f"{name}: {error}."))

        work.parallel(work.rows, body)
        result = {key: columns[key] for key in self._outputs if key in columns}
        if not made:
            return {key: np.zeros(work.rows) for key in self._outputs}
        first = made[min(made)]
        for key, model in first.items():
            rows = [made.get(row, first)[key] for row in range(work.rows)]
            if key in ragged:
                result[key] = Ragged(np.array(value) for value in rows)
                continue
            for row, value in enumerate(rows):
                if value.shape != model.shape:
                    cause = f"{name}: {key!r} has shape {value.shape}, and others {model.shape}."
                    work.fail(row, FeatureError(cause, "Bring the images to one size."))
                    rows[row] = model
            result[key] = np.stack(rows)
        return result


class Simulate(_EachExample):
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
        coils: int = 8,
        *,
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
        self._om, self._units = _checked_trajectory(first, units), units
        self._coils, self._noise = integer("coils", coils, 1), non_negative("noise", noise)
        self._key, self._maps, self._maps_to = key, _checked_maps(maps), maps_to
        self._plans = Plans(eps, device)
        seed = integer("seed", seed)
        self._seed = seed if self._draw or self._noise else None
        self._inputs = (key, *([maps] if isinstance(maps, str) else []))
        self._outputs = (*self._inputs, "kspace", "om", "shape", *([maps_to] if maps_to else []))
        if len(set(self._outputs)) < len(self._outputs):
            raise ValueError(f"the columns must have different names, not {self._outputs}")

    def _apply(self, columns: dict[Any, Column], work: Work) -> dict[Any, Column]:
        keys = None if self._seed is None else work.random_keys().view(np.uint64)

        def make(row: int, values: dict[Any, Array]) -> dict[Key, Array]:
            rng = np.random.default_rng(0 if keys is None else keys[row])
            # Outside `_blaming_data`, so that an exception in the user's function stays theirs.
            points = self._om if self._draw is None else np.asarray(self._draw(rng))
            with _blaming_data():
                return self._scan(values, points, rng)

        ragged: list[Any] = []
        if isinstance(columns[self._key], Ragged):
            ragged += ["shape", self._maps_to]
        if isinstance(self._maps, str) and isinstance(columns[self._maps], Ragged):
            ragged += ["kspace", self._maps_to]
        return self._run(columns, work, make, ragged)

    def _scan(
        self, values: dict[Any, Array], points: Array, rng: np.random.Generator
    ) -> dict[Key, Array]:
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


class Reconstruct(_EachExample):
    """Replace `kspace`, `om` and `shape` with an image, at the scale of the one that was scanned.

    Args:
        method: "gridding", "cg" (CG-SENSE, weighted by `density`) or "tv".
        key, to: the columns of k-space, with coils first, and of the result.
        trajectory: one `om` for all examples, or "cartesian", in place of the column `om`.
        shape: one size for all images, in place of the column `shape`.
        maps: `(coils, *shape)` sensitivities, or their column. By default they are estimated,
            and gridding takes the root sum of squares.
        iterations: by default 10 for "cg" and 100 for "tv".
        l2: as for `cg`.
        strength, loss: as for `tv`. The default strength is 0.003 for "l2" and 0.3 for "l1".
        coils: compress to at most this many first.
        crop: keep a centre of this size.
        magnitude: float32 magnitudes, or else complex64.
        keep: leave the columns that were read in the example.
        units: those of `trajectory`. The column `om` is always in radians per pixel.
        eps, device: as for `NUFFT`.
    """

    def __init__(
        self,
        method: str = "gridding",
        *,
        key: Key = "kspace",
        to: Key = "image",
        trajectory: ArrayLike | str | None = None,
        shape: Iterable[int] | None = None,
        maps: ArrayLike | str | None = None,
        iterations: int | None = None,
        l2: float = 0.0,
        strength: float | None = None,
        loss: str = "l2",
        coils: int | None = None,
        crop: Iterable[int] | None = None,
        magnitude: bool = True,
        keep: bool = False,
        units: str = "radians/pixel",
        eps: float = 1e-4,
        device: Any = "cpu",
    ) -> None:
        one_of("method", method, _ITERATIONS)
        one_of("loss", loss, _STRENGTHS)
        self._settings = Reconstruction(
            method,
            _ITERATIONS[method] if iterations is None else integer("iterations", iterations, 1),
            non_negative("l2", l2),
            _STRENGTHS[loss] if strength is None else non_negative("strength", strength),
            loss,
            None if coils is None else integer("coils", coils, 1),
            None if crop is None else image_shape(crop),
            bool(magnitude),
            Plans(eps, device),
        )
        self._key, self._to, self._maps, self._units = key, to, _checked_maps(maps), units
        self._shape = None if shape is None else image_shape(shape)
        self._on_grid = isinstance(trajectory, str)
        self._om = None
        if isinstance(trajectory, str):
            one_of("a trajectory that is not an array", trajectory, ("cartesian",))
        elif trajectory is not None:
            self._om = _checked_trajectory(trajectory, units)
        elif units != "radians/pixel":
            raise ValueError("units goes with trajectory; the column om is in radians per pixel")
        if self._shape is not None:
            self._settings.window(self._shape)
            if self._om is not None:
                in_radians(self._om, self._shape, units)
        self._inputs = (
            key,
            *(["om"] if trajectory is None else []),
            *(["shape"] if shape is None and not self._on_grid else []),
            *([maps] if isinstance(maps, str) else []),
        )
        self._outputs = tuple(dict.fromkeys([*(self._inputs if keep else ()), to]))

    def _apply(self, columns: dict[Any, Column], work: Work) -> dict[Any, Column]:
        def make(_: int, values: dict[Any, Array]) -> dict[Key, Array]:
            with _blaming_data():
                return {self._to: self._image(values)}

        sized_by = columns[self._key] if self._on_grid else columns.get("shape")
        varies = isinstance(sized_by, Ragged) and not (self._shape or self._settings.crop)
        return self._run(columns, work, make, [self._to] if varies else [])

    def _image(self, values: dict[Any, Array]) -> Array:
        kspace = values[self._key]
        if self._on_grid:
            shape = self._shape or image_shape(kspace.shape[-2:])
            _check_grid(kspace, shape)
            om = grid_frequencies(shape)
        else:
            shape = self._shape or image_shape(values["shape"].tolist())
            om = in_radians(values["om"] if self._om is None else self._om, shape, self._units)
        maps = values[self._maps] if isinstance(self._maps, str) else self._maps
        return self._settings.image(kspace, om, shape, maps)


def _check_grid(kspace: Array, shape: tuple[int, ...]) -> None:
    """Refuse layouts that have the right number of values, and would give a scrambled image."""
    if kspace.dtype.kind != "c" and kspace.ndim > 2 and kspace.shape[-1] == 2:
        raise ValueError(
            f"k-space of shape {kspace.shape} seems to hold pairs of real and imaginary parts. "
            "Make it complex first: k[..., 0] + 1j * k[..., 1]"
        )
    if kspace.shape[-len(shape) :] != shape and kspace.shape[-1:] != (math.prod(shape),):
        sizes = ", ".join(map(str, shape))
        hint = ". The coils seem to be on the last axis" if kspace.shape[:-1] == shape else ""
        raise ValueError(f"k-space must have shape (coils, {sizes}), not {kspace.shape}{hint}")


def _checked_trajectory(trajectory: ArrayLike, units: str) -> Array:
    """A copy in the given units, which may depend on an image's size."""
    points = np.array(trajectory)
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not len(points):
        raise ValueError(f"trajectory must have shape (M, ndim), not {points.shape}")
    in_radians(points, (1,) * points.shape[1], units)
    return points


def _checked_maps(maps: ArrayLike | str | None) -> Array | str | None:
    if maps is None or isinstance(maps, str):
        return maps
    return finite("maps", maps).astype(np.complex64)
