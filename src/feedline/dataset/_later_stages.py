"""Telling a stage what the stages after it do, for warnings and savings that depend on that."""

from __future__ import annotations

import copy
from typing import Any, Self

from feedline.dataset._stages import Stage, Wanted
from feedline.dataset.indexed._batch import Batch
from feedline.dataset.indexed._node import Apply
from feedline.dataset.streaming._node import StreamStep


class WatchfulStage(Stage):
    """A stage whose warnings, though never its results, depend on the stages after it."""

    def followed_by(self, later: Stage, used: Wanted) -> Self:
        """Return this stage, or a copy, for a pipeline that ends in `later`.

        `used` are the keys that the stages up to `later` take from this one.
        """
        return self


def told_of(node: Any, later: Stage) -> Any:
    """Return the node to put `later` on: `node`, or a copy whose stages know of it.

    Other pipelines may branch off from `node`, so nothing is changed in place.
    """
    passed: list[tuple[Any, Stage | None]] = []  # each node, and its new stage if it needs one
    step, used = node, later.needs(None)
    # A dataset's other steps may hold state. What it does not use, it never asks for anyway.
    while isinstance(step, Apply | Batch | StreamStep):
        stage = getattr(step, _stage_name(step), None)
        told = stage.followed_by(later, used) if isinstance(stage, WatchfulStage) else stage
        if told is not None and step is node:
            told = told.directly_before(later)
        passed.append((step, None if told is stage else told))
        step, used = step.child, stage.needs(used) if stage else used
    for old, stage in reversed(passed):
        child, step = step, old
        if stage is not None or child is not old.child:
            step = copy.copy(old)
            step.child = child
            if stage is not None:
                setattr(step, _stage_name(old), stage)
    return step


def _stage_name(node: object) -> str:
    """Return the attribute in which a step holds its stage, if it runs one."""
    return "_stage" if isinstance(node, Apply) else "stage"
