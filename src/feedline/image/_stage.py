"""`Decode` or `Process` as a step of a pipeline, where it sees the other columns too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from feedline._errors import Location
from feedline.dataset._chunk import INDEX, Chunk
from feedline.dataset._context import Context, Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import fit_ids
from feedline.dataset._ragged import Indices
from feedline.dataset._stages import Wanted
from feedline.dataset._transform import Transform
from feedline.image._doubts import Doubts, Findings
from feedline.image._left_behind_stage import LeftBehindStage
from feedline.image._objects import follow_in_columns, follow_in_example, followers, object_keys
from feedline.image._transform import ImageTransform

# Keys under which a call's findings travel beside its columns. Neither leaves the stage.
_FINDINGS, _FATES = "feedline/findings", "feedline/fates of boxes"


class ImageStage(LeftBehindStage):
    """Warns with each example's place, and keeps `image/object/*` in step with the boxes."""

    def __init__(self, before: PipelineInfo, transform: ImageTransform, seed: int) -> None:
        super().__init__(before, transform, seed, [transform])
        self._transform, self._builtin = _WithFindings(transform, self._doubts), True
        self._moves_boxes = transform.boxes is not None and all(
            isinstance(key, str) for key in self._named
        )
        geometry = transform._geometry
        self._crops = (
            geometry.crop is not None or geometry.warps or transform._followers.drops_small_boxes
        )

    def needs(self, wanted: Wanted) -> Wanted:
        return super().needs(self._with_boxes(wanted))

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        self._check_left_behind(chunk, wanted, origin)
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
