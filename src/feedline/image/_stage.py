"""`Decode` or `Process` as a step of a pipeline, where it sees the other columns too."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from feedline._errors import Location
from feedline.dataset._chunk import INDEX, Chunk
from feedline.dataset._context import Context, Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._later_stages import WatchfulStage
from feedline.dataset._map_transform import MapTransform, fit_ids
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._stages import Stage, Wanted
from feedline.dataset._transform import Transform
from feedline.image._doubts import Doubt, Doubts, Findings
from feedline.image._left_behind import (
    annotation_keys,
    boxes_left_behind,
    is_boxes,
    is_empty,
    is_for_classes,
    kind_of,
    masks_left_behind,
)
from feedline.image._objects import follow_in_columns, follow_in_example, followers, object_keys
from feedline.image._transform import ImageTransform

# Keys under which a call's findings travel beside its columns. Neither leaves the stage.
_FINDINGS, _FATES = "feedline/findings", "feedline/fates of boxes"
_USUAL_IMAGES = ("image", "image/encoded")
_SINGLE_CALL = PipelineInfo(batched=True)  # What `Transform.__call__` builds its stage on.


class ImageStage(MapTransform, WatchfulStage):
    """Warns with each example's place, and keeps `image/object/*` in step with the boxes."""

    def __init__(self, before: PipelineInfo, transform: ImageTransform, seed: int) -> None:
        # Adding `augment` must not change the draws of later steps.
        super().__init__(before, transform, seed, numbered=not transform._draws_only_to_augment)
        # Calls on single examples make a stage each, so the transform remembers for them.
        self._doubts = transform._doubts if before == _SINGLE_CALL else Doubts()
        self._image, self._known = transform, before.keys or ()
        self._transform, self._builtin = _WithFindings(transform, self._doubts), True
        self._named = frozenset(transform.inputs + transform.outputs)
        self._moves_boxes = transform.boxes is not None and all(
            isinstance(key, str) for key in self._named
        )
        geometry = transform._geometry
        self._crops = (
            geometry.crop is not None or geometry.warps or transform._followers.drops_small_boxes
        )
        self._moves_pixels = any(
            (geometry.resize, geometry.crop, geometry.mirror, geometry.pad, geometry.warps)
        )
        self._used: Wanted = None
        self._moved_later: frozenset[Any] = frozenset()

    def followed_by(self, later: Stage, used: Wanted) -> Self:
        moved = self._moved_later
        # Another step can give a mask the same geometry, unless that is random.
        if isinstance(later, ImageStage) and later._moves_pixels and not self._image.random:
            moved = moved.union(annotation_keys(later._image._image_keys))
        if not self._moves_pixels or (used in (None, self._used) and moved == self._moved_later):
            return self
        told = copy.copy(self)
        told._used, told._moved_later = self._used if used is None else used, moved
        return told

    def needs(self, wanted: Wanted) -> Wanted:
        return super().needs(self._with_boxes(wanted))

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if self._moves_pixels and len(chunk) and not self._unwanted(wanted):
            self._check_left_behind(chunk, self._used if wanted is None else wanted, origin)
        made = super().apply(chunk, self._with_boxes(wanted), origin, execution)
        return self._follow(made, origin) if self._moves_boxes else made

    def _with_boxes(self, wanted: Wanted) -> Wanted:
        """Whoever wants the boxes' entries needs the transform, to learn which boxes are left."""
        if wanted and self._moves_boxes and object_keys(wanted, self._named):
            return wanted.union(self._image.outputs)
        return wanted

    def _run(
        self, columns: dict[Any, Any], ids: Indices, origin: Origin, execution: Execution
    ) -> tuple[dict[Any, Any], dict[int, Exception]]:
        made, errors = super()._run(columns, ids, origin, execution)
        findings: Findings = made.pop(_FINDINGS)
        findings.tell(_locator(origin, ids))
        if self._moves_boxes and findings.fates is not None:
            made[_FATES] = findings.fates
        return made, errors

    def _follow(self, chunk: Chunk, origin: Origin) -> Chunk:
        """Take the fates of the boxes out of a chunk that this stage made, and apply them."""
        if isinstance(chunk.data, dict):
            self._follow_in_columns(chunk.data, _locator(origin, chunk.ids))
            return chunk
        if chunk.members is not None:
            for row, batch in enumerate(chunk.data):
                if isinstance(batch, dict) and _FATES in batch:
                    ids = fit_ids(chunk.members[row], chunk.ids[:, row], len(batch[_FATES]))
                    self._follow_in_columns(batch, _locator(origin, ids))
            return chunk
        ragged = [set(keys) - {_FATES} for keys in chunk.ragged_by_row()]
        for row, example in enumerate(chunk.data):
            if isinstance(example, dict) and (fate := example.pop(_FATES, None)) is not None:
                keys = self._followers(example)
                for doubt in follow_in_example(example, keys, fate, self._crops, row, ragged[row]):
                    self._doubts.tell(doubt, _locator(origin, chunk.ids))
        return replace(chunk, ragged=list(map(frozenset, ragged)))

    def _follow_in_columns(
        self, columns: dict[Any, Any], locate: Callable[[int], Location]
    ) -> None:
        fates = columns.pop(_FATES, None)
        if fates is not None and (keys := self._followers(columns)):
            for doubt in follow_in_columns(columns, keys, fates, self._crops):
                self._doubts.tell(doubt, locate)

    def _followers(self, present: Mapping[Any, Any]) -> list[str]:
        # Keys that were not read count too, so that a later `select` changes no result.
        keys = followers(dict.fromkeys([*self._known, *present]), self._named)
        return [key for key in keys if key in present]

    def _check_left_behind(self, chunk: Chunk, used: Wanted, origin: Origin) -> None:
        """Judge each key that may hold boxes or masks once, by the first value that has any."""
        first = chunk.data if isinstance(chunk.data, dict) else chunk.data[0]
        if not isinstance(first, Mapping):
            return
        keys = [
            key
            for key in annotation_keys(tuple(first))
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
        geometry = self._image._geometry
        if is_boxes(key):
            text = boxes_left_behind(key, example, geometry)
        elif size := self._image._size_of(example.get(self._image._image_keys[0])):
            text = masks_left_behind(key, example[key], size, geometry)
        else:
            return
        if text:
            doubt = Doubt(kind_of(key), 0, f"in {self._name}, {text}")
            self._doubts.tell(doubt, lambda _: place())
        else:
            self._doubts.rule_out(kind_of(key))


class _WithFindings(Transform):
    """Returns a call's findings beside its columns, since only the stage knows the examples."""

    def __init__(self, transform: ImageTransform, doubts: Doubts) -> None:
        self._transform, self._doubts = transform, doubts
        self.inputs, self.outputs = transform.inputs, transform.outputs

    def apply(self, columns: dict[Any, Any], context: Context) -> dict[Any, Any]:
        findings = Findings(self._doubts)
        return {**self._transform._apply(columns, context, findings), _FINDINGS: findings}


def _locator(origin: Origin, ids: Indices) -> Callable[[int], Location]:
    return lambda row: origin.locate(int(ids[INDEX, row]))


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
