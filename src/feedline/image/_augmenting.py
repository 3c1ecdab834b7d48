"""The `augment` argument: checking it, and calling users' functions between native steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.augment._operation import ImageFunction, Operation, as_operation
from feedline.augment._steps import Kind
from feedline.dataset._context import Context
from feedline.dataset._random import generator
from feedline.image._canvas import Canvas, PixelFormat
from feedline.image._encoded import sound_rows
from feedline.image._plans import Plans


def as_operations(value: Any) -> tuple[Operation, ...]:
    """The `augment` argument."""
    if isinstance(value, Operation):
        value = [value]
    if not isinstance(value, tuple | list):
        raise TypeError(f"augment must be a list of operations, not {value!r}")
    operations = tuple(as_operation("augment", entry) for entry in value)
    for first, second in pairwise(operations):
        if first._erases and not second._erases:
            raise ValueError(f"{first!r} acts on normalised values, so it must follow {second!r}")
    return operations


def needing_white(operations: Sequence[Operation]) -> Operation | None:
    """The first operation that would clip levels beyond black and white."""
    return next((operation for operation in operations if operation._needs_white), None)


def draw_with_functions(
    style: PixelFormat,
    plans: Plans,
    dtype: np.dtype[Any],
    draw: Callable[[Canvas], None],
    context: Context,
) -> Canvas:
    """Make the canvas of these plans. `draw` puts the source images, of `dtype`, into a canvas.

    Users' functions divide the steps into parts, and each part has a canvas of its own.
    """
    if not plans.functions:
        draw(canvas := Canvas(style, plans))
        return canvas
    assert plans.steps is not None
    steps, functions = plans.steps, plans.functions
    levels = PixelFormat(style.filter, dtype, style.channels, "HWC")
    calls = np.flatnonzero((steps[..., 0] == Kind.CALL).any(axis=0)).tolist() or [0]
    others = np.where(steps[..., :1] == Kind.CALL, 0.0, steps)
    canvas = Canvas(levels, plans.unpadded(others[:, : calls[0]]))
    draw(canvas)
    for start, stop in pairwise([*calls, None]):
        images, part = canvas.column(None), others[:, start:stop]
        later = Plans.whole(canvas.plans.canvas).unpadded(part)
        if stop is None:
            later.canvas[:], later.place[:] = plans.canvas, plans.place
        canvas = Canvas(style if stop is None else levels, later)
        _call_and_draw(images, steps[:, start], functions, style.layout != "HW", canvas, context)
    return canvas


def _call_and_draw(
    images: Any,
    steps: NDArray[np.float64],
    functions: Sequence[ImageFunction],
    has_channels: bool,
    canvas: Canvas,
    context: Context,
) -> None:
    sound = sound_rows(context)

    def draw_rows(start: int, stop: int) -> None:
        canvas.clear(start, stop)
        for row in (start + np.flatnonzero(sound[start:stop])).tolist():
            image, (kind, number, seed) = images[row], steps[row, :3]
            if kind == Kind.CALL:
                given = image if has_channels else image[..., 0]
                image = _call(functions[int(number)], given, int(seed)).reshape(image.shape)
            canvas.draw(row, image[None])

    context.parallel(len(sound), draw_rows)


def _call(function: ImageFunction, image: NDArray[Any], seed: int) -> NDArray[Any]:
    made = function(image, generator(seed))
    result = np.asarray(made)
    if (result.shape, result.dtype) != (image.shape, image.dtype):
        name = getattr(function, "__name__", type(function).__name__)
        found = "None" if made is None else f"{result.dtype} {result.shape}"
        raise ValueError(
            f"in augment, {name} was given {image.dtype} {image.shape} and returned {found}. "
            "It must return an image of the same type and shape; use map() for any other."
        )
    return result
