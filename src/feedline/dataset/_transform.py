"""`Transform`: a step that works on whole columns, built in or a user's own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from feedline.dataset._context import Context
    from feedline.dataset._info import PipelineInfo
    from feedline.dataset._map_transform import MapTransform

# A key is a name in a dict, or a position in a tuple. A bare array is position 0.
Key = str | int
Scope = Literal["example", "batch"]


class Transform(ABC):
    """The base class for a step of `map` that works on many examples in one call.

    A subclass sets `inputs` and `outputs`, and defines `apply`. Several threads call `apply` at
    once, so it must not change the transform. For worker processes, the transform must survive
    pickling. You can also call any transform on one example, outside a pipeline.

    Attributes:
        inputs: The columns that it consumes, as a tuple of names, or of positions if examples
            are tuples. An input that should stay in the example belongs in `outputs` too.
        outputs: The columns that it makes. Columns in neither tuple are passed on untouched.
        random: Whether it draws random numbers from its context. The default is False.
        seed: The seed of those draws. The default is 0.
        scope: With "example", the default, a call gets any number of rows and must treat each
            by itself, so the result is the same before and after `batch`. With "batch", the
            transform goes after `batch`, and a call gets exactly one batch.

    Example:
        >>> class Double(fl.Transform):
        ...     inputs = outputs = ("x",)
        ...     def apply(self, columns, context):
        ...         return {"x": columns["x"] * 2}
        >>> fl.from_arrays({"x": [1, 2], "label": [0, 1]}).map(Double()).batch(2)[0]
        {'x': array([2, 4]), 'label': array([0, 1])}
        >>> Double()({"x": np.array([3, 4])})  # one example
        {'x': array([6, 8])}
        >>> Double().apply({"x": np.array([5, 6])}, context=None)  # two examples
        {'x': array([10, 12])}
    """

    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]
    random: bool = False
    seed: int = 0
    scope: Scope = "example"

    @abstractmethod
    def apply(self, columns: dict[Any, Any], context: Context) -> Mapping[Any, Any]:
        """Make the output columns from the input columns, for several examples at once.

        Args:
            columns: A dict with a column for each of `inputs`. A column is an array whose first
                axis is the example, or a `Ragged`. Do not write to it.
            context: Gives random numbers and threads. Report an example that cannot be made to
                `context.fail`, since an exception that you raise is never skipped.

        Returns:
            A dict with a column for each of `outputs`. A column is an array, a `Ragged` or a
            list, with one row for each example. Return no array that you keep, since later
            steps may write to it.
        """

    def __call__(self, example: Any, *, index: int | None = None, epoch: int = 0) -> Any:
        """Apply the transform to one example, outside a pipeline.

        Args:
            example: A dict, a tuple, or just the value of the transform's only input.
            index: The example's index. The transform draws what it would draw for that example
                as the first random step of a pipeline. With None, each call draws afresh.
            epoch: The epoch to draw for.

        Returns:
            The transformed example, in the form in which it was given.
        """
        from feedline.dataset._map_transform import apply_to_one

        return apply_to_one(self, example, index, epoch)

    # These names are long so that no subclass of a user's has them by chance.
    @property
    def _feedline_new_outputs(self) -> tuple[Key, ...]:
        """The outputs that each call makes in new memory, and keeps no reference to."""
        return ()

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        """Return the stage that runs the transform in a pipeline."""
        from feedline.dataset._map_transform import MapTransform

        return MapTransform(before, self, seed)
