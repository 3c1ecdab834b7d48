"""The checkpoint format, and why a state may not fit a pipeline."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from feedline._errors import CheckpointError, printable
from feedline.dataset._info import PipelineInfo

# Every version must go on loading in later releases, and give the same elements.
VERSION = 2
_REBUILD = (
    "Build the dataset as it was built for the checkpoint, or start a new epoch with set_epoch()."
)
_ELASTIC = (
    "Resume with the earlier sizes, or start a new epoch with set_epoch(). The sizes may change "
    "only for a Dataset in which shard() is followed by nothing but maps, batch(), repeat() and a "
    "take() of steps."
)
_MIGRATE = (
    "This state is from feedline 0.1. To change sizes or the number of steps, load it into the "
    "pipeline as it was, and save it again with state_dict()."
)
# The signatures of these steps hold lengths, which depend on the shard() and batch() before them.
_SIZED = ("join", "slice", "mix", "sample", "subset", "repeat")


def digest(parts: Iterable[str | bytes]) -> str:
    """Return a short hash for a fingerprint. Checkpoints store it, so it must never change."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.encode() if isinstance(part, str) else part)
    return state.hexdigest()[:16]


class Checkpoint(NamedTuple):
    version: int
    epoch: int  # where the pass began
    next_epoch: int  # where the pass after it begins
    progress: list[Any]
    pipeline: list[str]
    # Version 1 has none of the rest.
    layout: list[str] | None = None  # the part of the pipeline's layout that must stay the same
    ranks: list[list[int]] | None = None  # the rank that saved it, and its world size
    notes: dict[str, Any] | None = None  # what only that rank may know

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Checkpoint:
        if not isinstance(stored, Mapping):
            raise TypeError(f"state must be what state_dict() gave, not {type(stored).__name__}")
        version = stored.get("version", 1)
        if version not in (1, VERSION):
            raise CheckpointError(
                f"the state has format version {version!r}, "
                f"and this feedline reads versions up to {VERSION}.",
                "Upgrade feedline.",
            )
        try:
            epochs = count_in(stored["epoch"]), count_in(stored["next_epoch"])
            steps = list(map(str, stored["pipeline"]))
            state = cls(version, *epochs, list(stored["progress"]), steps)
            if version == 1:
                return state
            return state._replace(
                layout=list(map(str, stored["layout"])),
                ranks=[[count_in(rank), count_in(size)] for rank, size in stored["ranks"]],
                notes=dict(stored["notes"]),
            )
        except (KeyError, TypeError, ValueError):
            raise damaged() from None

    def is_from(self, info: PipelineInfo) -> bool:
        """Whether this rank saved the state. Version 1 does not say."""
        return self.ranks is None or self.ranks == list(map(list, info.ranks))

    def check(self, pipeline: list[str], fixed: PipelineInfo) -> None:
        """Refuse the state of another pipeline. `fixed` is the info where the layout is fixed."""
        for saved, ours in zip_longest(self.pipeline, pipeline, fillvalue="no further step"):
            if saved != ours:
                refusal = self._refusal(saved, ours, fixed)
                if self.version == 1 and _step_of(saved) in ("shard", "batch", "slice"):
                    refusal.remedy += f" {_MIGRATE}"
                raise refusal

    def _refusal(self, saved: str, ours: str, fixed: PipelineInfo) -> CheckpointError:
        step = _step_of(saved)
        if step != _step_of(ours):
            return _differs("a pipeline with other steps", saved, ours)
        if step in _SIZED and self.layout is not None:
            for sizes in zip(self.layout, fixed.layout, strict=False):
                if sizes[0] != sizes[1] and _step_of(sizes[0]) in ("shard", "batch"):
                    step, (saved, ours) = "shard", sizes
                    break
        if step in ("shard", "batch"):
            what = "another world size or batch size, which this pipeline cannot resume on"
            return _differs(what, saved, ours, _ELASTIC)
        uneven = any(label.endswith("even=None)") for label in fixed.layout)
        if step in _SIZED and uneven and not self.is_from(fixed):
            what = "another rank, and with even=None the ranks' steps may differ in length"
            return _differs(what, saved, ours, "Save each rank's own state, and load that.")
        return _differs(_REASONS.get(step, "a different seed or setting"), saved, ours)


_REASONS = {
    "data": "a different dataset",
    "stream": "a different dataset",
    "join": "a join of a different dataset, or of parts with other steps, seeds or sizes",
    "blocks": "the same data read in other blocks, as a local HDF5 file and a remote one are",
    "repeat": "a pipeline that repeats another number of epochs",
}


def _step_of(label: str) -> str:
    step, _, arguments = label.partition("(")
    return "join" if step == "data" and " datasets, " in arguments[:32] else step


def _differs(what: str, saved: str, ours: str, remedy: str = _REBUILD) -> CheckpointError:
    cause = f"the state is from {what}: it has {saved}, where this pipeline has {ours}."
    return CheckpointError(printable(cause), remedy)


def unequal_ranks(saved: Sequence[Any], ours: Sequence[str]) -> CheckpointError:
    return _differs(
        "ranks that have repeated shares of unequal length, so the world size and the batch size "
        "before repeat() must stay as they were",
        " and ".join(map(str, saved)),
        " and ".join(ours) or "neither",
        'Resume with the earlier sizes. With even="drop" or "pad" they may change.',
    )


def damaged() -> CheckpointError:
    return CheckpointError(
        "the state is damaged, or is not an iterator's.",
        "Pass what iterator.state_dict() gave, unchanged or through JSON.",
    )


def count_in(value: Any) -> int:
    """Return a number of a stored state, if it can be a count."""
    if type(value) is not int or not 0 <= value < 2**62:
        raise damaged()
    return value
