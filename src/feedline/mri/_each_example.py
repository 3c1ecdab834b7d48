"""What `Simulate` and `Reconstruct` share: a loop over examples, and checks of arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._errors import CorruptRecordError, FeatureError
from feedline.dataset._context import Context
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key, Transform
from feedline.mri._backend import Array
from feedline.mri._checks import finite, numeric
from feedline.mri._nufft import in_radians


class _Unfit(Exception):
    """An example's values are of the wrong kind or shape."""


@contextmanager
def blaming_data() -> Iterator[None]:
    """The arguments were checked long ago, so what is refused now is the example."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise _Unfit(str(error).rstrip(".")) from error


class EachExample(Transform):
    """Examples run side by side, and the transforms within one keep to the thread they are on."""

    def _run(
        self,
        columns: dict[Any, Column],
        context: Context,
        make: Callable[[int, dict[Any, Array]], dict[Key, Array]],
        ragged: Collection[Key],
    ) -> dict[Any, Column]:
        name = type(self).__name__
        made: dict[int, dict[Key, Array]] = {}

        def body(start: int, stop: int) -> None:
            for row in range(start, stop):
                try:
                    with blaming_data():
                        values = {key: numeric(repr(key), columns[key][row]) for key in columns}
                    if unsound := [key for key, v in values.items() if not np.isfinite(v).all()]:
                        cause = f"{name}: {unsound[0]!r} holds a NaN or an infinity."
                        context.fail(row, CorruptRecordError(cause))
                    else:
                        made[row] = make(row, values)
                except _Unfit as error:
                    context.fail(row, FeatureError(f"{name}: {error}."))

        context.parallel(context.rows, body)
        result = {key: columns[key] for key in self.outputs if key in columns}
        if not made:
            return {key: np.zeros(context.rows) for key in self.outputs}
        first = made[min(made)]
        for key, model in first.items():
            rows = [made.get(row, first)[key] for row in range(context.rows)]
            if key in ragged:
                result[key] = Ragged(np.array(value) for value in rows)
                continue
            for row, value in enumerate(rows):
                if value.shape != model.shape:
                    cause = f"{name}: {key!r} has shape {value.shape}, and others {model.shape}."
                    context.fail(row, FeatureError(cause, "Bring the images to one size."))
                    rows[row] = model
            result[key] = np.stack(rows)
        return result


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
