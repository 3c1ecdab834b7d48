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
    """An argument of `map` that works on many examples in one call, on either side of `batch`.

    Several threads call `apply` at once, so it must not change the transform. For worker
    processes, it must survive pickling.
    """

    #: The columns that it consumes. One that should stay belongs in `outputs` too.
    inputs: tuple[Key, ...]
    #: The columns that it makes. Those in neither tuple pass by untouched.
    outputs: tuple[Key, ...]
    #: Whether it draws random numbers from its context.
    random: bool = False
    #: The seed of those draws.
    seed: int = 0
    #: With "example", a call gets any number of rows, and must treat each by itself.
    #: With "batch", a call gets exactly one batch.
    scope: Scope = "example"

    @abstractmethod
    def apply(self, columns: dict[Any, Any], context: Context) -> Mapping[Any, Any]:
        """Return the columns `outputs`, made from the columns `inputs`, with the same rows.

        An input is an array whose first axis is the example, or a `Ragged`, and must not be
        changed. A row that cannot be made may hold anything, and goes to `context.fail`.
        """

    def __call__(self, example: Any, *, index: int | None = None, epoch: int = 0) -> Any:
        """Apply the transform to one example: a dict, a tuple, or the value of its only input.

        With `index`, it draws what it would draw for that example and `epoch` as a pipeline's
        first random map. Without `index`, each call draws afresh.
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
