"""A flip or a turn as a step of a pipeline, where it sees the other columns too."""

from __future__ import annotations

from typing import Any

from feedline._errors import FeatureError, first_few, warn
from feedline.dataset._chunk import Chunk
from feedline.dataset._context import Execution, Origin
from feedline.dataset._elements import as_dict
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged
from feedline.dataset._stages import Wanted
from feedline.volume._step import Shape, VolumeStage, VolumeStep, describes_volume


class GeometryStage(VolumeStage):
    """Refuses to move channels, and warns of labels that are left behind."""

    def __init__(self, before: PipelineInfo, step: VolumeStep, seed: int, axes: Shape) -> None:
        super().__init__(before, step, seed)
        self._axes = axes
        self._size = sorted(before.patch_size)  # Earlier turns may have swapped its sides.
        self._may_have_corner = before.keys is None or "corner" in before.keys
        self._warned = False

    def needs(self, wanted: Wanted) -> Wanted:
        needed = super().needs(wanted)
        if needed is None or self._unwanted(wanted) or not self._may_have_corner:
            return needed
        return needed | {"corner"}

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if len(chunk) and not self._unwanted(wanted):
            shapes = _shapes_of_first(chunk)
            self._check_channels(shapes)
            # Its shape alone does not tell a tile with channels from a volume without.
            leading = sorted(shapes.get(self._inputs[0], ())[:2])
            is_tile = shapes.get("corner") == (2,) or (len(leading) == 2 and leading == self._size)
            if is_tile and max(self._axes) > 1:
                raise FeatureError(
                    f"{self._name} has the axes {self._axes}, but these patches have only two "
                    "spatial axes.",
                    "Pass axes=(0, 1).",
                )
            if not self._warned:
                self._check_others(shapes, 2 if is_tile else 3, wanted)
        return super().apply(chunk, wanted, origin, execution)

    def _check_channels(self, shapes: dict[Any, Shape]) -> None:
        spatial, advice = len(self._size), f"Put ChannelsFirst after {self._name}."
        for key in self._inputs:
            shape = shapes.get(key, ())
            cause = f"{self._name} needs channels last, and {key!r} has the shape {shape}."
            if spatial and sorted(shape[:spatial]) == self._size:
                continue
            if spatial and sorted(shape[1:]) == self._size:
                raise FeatureError(cause, advice)
            if len(shape) == 4 and 4 * shape[0] <= min(shape[1:]) and not self._warned:
                self._warned = True
                warn(f"{cause} If its first axis is the channels, they will be moved. {advice}")

    def _check_others(self, shapes: dict[Any, Shape], spatial: int, wanted: Wanted) -> None:
        moved = shapes.get(self._inputs[0], ())
        left = []
        for key, shape in shapes.items():
            if key in self._inputs or describes_volume(key):
                continue
            shared = min(len(moved), len(shape), spatial)
            alike = shared > 1 and moved[:shared] in (shape[:shared], shape[1 : shared + 1])
            if alike and (wanted is None or key in wanted):
                left.append(repr(key))
        if left:
            warn(
                f"{self._name} moves {self._inputs[0]!r} but not {first_few(left, 4)}, of the same "
                "size, so they no longer line up. Name them all in the keys of one step, or leave "
                "the others out with select()."
            )
            self._warned = True


def _shapes_of_first(chunk: Chunk) -> dict[Any, Shape]:
    """Return the shape of each of the first example's values. All but arrays have ()."""
    values = chunk.data if isinstance(chunk.data, dict) else as_dict(chunk.data[0])
    if not isinstance(chunk.data, dict) and chunk.members is None:
        return {key: _shape(value) for key, value in values.items()}
    return {
        key: _shape(column[0])
        if isinstance(column, Ragged | list) and column
        else _shape(column)[1:]
        for key, column in values.items()
    }


def _shape(value: Any) -> Shape:
    return tuple(getattr(value, "shape", ()))
