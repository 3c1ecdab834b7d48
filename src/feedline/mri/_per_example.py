"""What the transforms of k-space share: a loop over examples, plans, checks of arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._errors import CorruptRecordError, FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.mri._arrays import Array
from feedline.mri._checks import finite, numeric
from feedline.mri._frequencies import in_radians
from feedline.mri._stage import OtherShapeError
from feedline.mri.operators._nufft import NUFFT

_PLANS_KEPT = 4

# A function from one example's input columns to the columns that it gains.
ExampleFunction = Callable[[dict[Any, Any]], dict[Key, Array]]


class NotFiniteError(ValueError):
    """An example is damaged, where other errors mean that its values do not go together."""


def sound(key: Key, values: ArrayLike) -> Array:
    """Return one example's value in the column `key`, if it is finite numbers."""
    array = numeric(repr(key), values)
    parts = array.view(array.real.dtype) if array.ndim and array.flags.c_contiguous else array
    if not np.isfinite(parts).all():
        raise NotFiniteError(f"{key!r} holds a NaN or an infinity")
    return array


class PerExampleTransform(Transform):
    """Works on several examples at once, each on one thread."""

    def _run(
        self,
        columns: Mapping[Any, Column],
        context: Context,
        function_for: Callable[[int], ExampleFunction],
        made_keys: Collection[Key],
        ragged: Collection[Key],
    ) -> dict[Any, Column]:
        """Return the columns `made_keys`, and those inputs that are outputs too."""
        name = type(self).__name__
        made: dict[int, dict[Key, Array]] = {}

        def body(start: int, stop: int) -> None:
            for row in range(start, stop):
                # This is outside the `try`, so that an error in a user's function stays theirs.
                function = function_for(row)
                try:
                    made[row] = function({key: column[row] for key, column in columns.items()})
                except (ValueError, TypeError) as error:
                    # The arguments were checked when the transform was made, so the data is wrong.
                    kind = CorruptRecordError if isinstance(error, NotFiniteError) else FeatureError
                    context.fail(row, kind(f"{name}: {str(error).rstrip('.')}."))

        context.parallel(context.rows, body)
        result = {key: columns[key] for key in self.outputs if key in columns}
        if not made:
            return result | {key: np.zeros(context.rows) for key in made_keys}
        first = made[min(made)]
        for key in made_keys:
            rows, model = [made.get(row, first)[key] for row in range(context.rows)], first[key]
            if key in ragged:
                result[key] = Ragged(np.array(value) for value in rows)
                continue
            for row, value in enumerate(rows):
                if value.shape != model.shape:
                    cause = f"{name}: {key!r} has shape {value.shape}, and others {model.shape}."
                    context.fail(row, OtherShapeError(cause, "Bring the images to one size."))
                    rows[row] = model
            result[key] = np.stack(rows)
        return result


class NUFFTCache:
    """Keeps the latest plans, and so their density weights, for examples that share them."""

    def __init__(self, eps: float, device: Any) -> None:
        self._eps, self.device = eps, device
        # Replaced whole, so that threads and forks need no lock. A race costs one more plan.
        self._recent: tuple[NUFFT, ...] = ()
        self.get(np.zeros((1, 1)), (2,))  # a wrong argument raises now, not in a worker
        self._recent = ()

    @property
    def on_processor(self) -> bool:
        return isinstance(self.device, str) and self.device == "cpu"

    def get(self, om: Array, shape: tuple[int, ...]) -> NUFFT:
        for plan in self._recent:
            if plan.shape == shape and np.array_equal(plan.om, om):
                return plan
        plan = NUFFT(om, shape, self._eps, device=self.device)
        self._recent = (plan, *self._recent[: _PLANS_KEPT - 1])
        return plan

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_recent": ()}


def checked_trajectory(trajectory: ArrayLike, units: str) -> Array:
    """A copy in the given units, which may depend on an image's size."""
    points = np.array(trajectory)
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not len(points):
        raise ValueError(f"trajectory must have shape (M, ndim), not {points.shape}")
    in_radians(points, (1,) * points.shape[1], units)
    return points


def checked_maps(maps: ArrayLike | str | None) -> Array | str | None:
    if maps is None or isinstance(maps, str):
        return maps
    return finite("maps", maps).astype(np.complex64)
