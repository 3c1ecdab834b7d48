"""What the stages of `Decode`, `Process` and `Views` share: warning of what they leave behind."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from feedline._errors import Location
from feedline.dataset._chunk import INDEX, Chunk
from feedline.dataset._context import Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._later_stages import WatchfulStage
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Ragged
from feedline.dataset._stages import Stage, Wanted
from feedline.image._doubts import Doubt, Doubts
from feedline.image._left_behind import (
    annotation_keys,
    boxes_left_behind,
    is_boxes,
    is_empty,
    is_for_classes,
    is_points,
    kind_of,
    masks_left_behind,
    points_left_behind,
)
from feedline.image._transform import ImageTransform

if TYPE_CHECKING:
    from feedline.image._views import Views

_USUAL_IMAGES = ("image", "image/encoded")
_SINGLE_CALL = PipelineInfo(batched=True)  # What `Transform.__call__` builds its stage on.


class LeftBehindStage(MapTransform, WatchfulStage):
    """`images` are the transform itself, or its views. A subclass calls `_check_left_behind`."""

    def __init__(
        self,
        before: PipelineInfo,
        transform: ImageTransform | Views,
        seed: int,
        images: Sequence[ImageTransform],
    ) -> None:
        self._geometries = [image._geometry for image in images]
        # Adding `augment` must not change the draws of later steps.
        drawing = [geometry for geometry in self._geometries if geometry.is_random]
        numbered = not drawing or any(geometry.has_random_window for geometry in drawing)
        super().__init__(before, transform, seed, numbered)
        # Calls on single examples make a stage each, so the transform remembers for them.
        self._doubts = transform._doubts if before == _SINGLE_CALL else Doubts()
        self._image, self._known = images[0], before.keys or ()
        self._named = frozenset(transform.inputs + transform.outputs)
        self._moves_pixels = any(geometry.moves_pixels for geometry in self._geometries)
        self._at_random = any(geometry.moves_at_random for geometry in self._geometries)
        self._has_views = transform is not self._image
        # A program for release 0.1.0 may move its points itself, and must get no warning.
        self._watches_points = self._has_views or self._image._has_later_arguments
        self._used: Wanted = None
        self._moved_later: frozenset[Any] = frozenset()

    def followed_by(self, later: Stage, used: Wanted) -> Self:
        moved = self._moved_later
        # Another step can give a mask the same geometry, unless that is random.
        if isinstance(later, LeftBehindStage) and later._moves_pixels and not self._at_random:
            moved = moved.union(annotation_keys(later._image._image_keys))
        if not self._moves_pixels or (used in (None, self._used) and moved == self._moved_later):
            return self
        told = copy.copy(self)
        told._used, told._moved_later = self._used if used is None else used, moved
        return told

    def _check_left_behind(self, chunk: Chunk, wanted: Wanted, origin: Origin) -> None:
        """Judge each key that may hold boxes, masks or points by its first value that has any."""
        if not self._moves_pixels or not len(chunk) or self._unwanted(wanted):
            return
        used = self._used if wanted is None else wanted
        first = chunk.data if isinstance(chunk.data, dict) else chunk.data[0]
        if not isinstance(first, Mapping):
            return
        keys = [
            key
            for key in annotation_keys(tuple(first), self._watches_points)
            if key not in self._named
            and key not in self._moved_later
            and (used is None or key in used)
            and self._doubts.is_open(kind_of(key))
        ]
        if not keys or not self._has_the_main_image(present := {*self._known, *first}):
            return
        if used is None and is_for_classes(present):
            keys = [key for key in keys if not key.startswith("image/object/bbox/")]
        for example, index in _examples(chunk, [*keys, self._image._image_keys[0]]) if keys else ():
            for key in keys:
                if self._doubts.is_open(kind_of(key)) and not is_empty(example.get(key)):
                    self._judge(key, example, partial(origin.locate, index))

    def _has_the_main_image(self, present: set[Any]) -> bool:
        """Whether boxes and masks describe this step's image, and not one beside it."""
        own = self._image._image_keys
        if any(key in own for key in _USUAL_IMAGES):
            return True
        is_mask = getattr(self._image, "channels", None) == "mask" or annotation_keys(own[:1])
        return not is_mask and present.isdisjoint(_USUAL_IMAGES)

    def _judge(self, key: str, example: Mapping[Any, Any], place: Callable[[], Location]) -> None:
        if is_boxes(key):
            found = (boxes_left_behind(key, example, each) for each in self._geometries)
        elif is_points(key):
            found = (points_left_behind(key, example[key], each) for each in self._geometries)
        elif size := self._image._size_of(example.get(self._image._image_keys[0])):
            found = (masks_left_behind(key, example[key], size, each) for each in self._geometries)
        else:
            return
        if left := next(filter(None, found), None):
            doubt = Doubt(kind_of(key), 0, f"in {self._name}, {left.warning(self._has_views)}")
            self._doubts.tell(doubt, lambda _: place())
        else:
            self._doubts.rule_out(kind_of(key))


def _examples(chunk: Chunk, keys: list[Any]) -> Iterator[tuple[Mapping[Any, Any], int]]:
    """Yield the values `keys` of a chunk's examples, with the source index of each."""
    if isinstance(chunk.data, dict):
        tables = [(chunk.data, chunk.ids)]
    elif chunk.members is not None:
        tables = list(zip(chunk.data, chunk.members, strict=True))
    else:
        pairs = zip(chunk.data, chunk.ids[INDEX].tolist(), strict=True)
        yield from ((each, index) for each, index in pairs if isinstance(each, Mapping))
        return
    for table, ids in tables:
        columns = {key: table.get(key) for key in keys} if isinstance(table, Mapping) else {}
        for row, index in enumerate(ids[INDEX].tolist()):
            yield {key: _entry(column, row) for key, column in columns.items()}, index


def _entry(column: Any, row: int) -> Any:
    has_rows = isinstance(column, Ragged | list) or getattr(column, "ndim", 0) > 0
    return column[row] if has_rows and row < len(column) else None
