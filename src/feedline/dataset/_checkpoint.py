"""The checkpoint format."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from feedline._errors import CheckpointError

# Every version must go on loading in later releases, and give the same elements.
VERSION = 1


def digest(parts: Iterable[str | bytes]) -> str:
    """Return a short hash for a fingerprint. Checkpoints store it, so it must never change."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.encode() if isinstance(part, str) else part)
    return state.hexdigest()[:16]


class Checkpoint(NamedTuple):
    epoch: int  # where the pass began
    next_epoch: int  # where the pass after it begins
    progress: list[int]
    pipeline: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"version": VERSION, **self._asdict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], pipeline: list[str], depth: int) -> Checkpoint:
        """Check a stored state against the pipeline that is to resume from it."""
        if not isinstance(stored, Mapping):
            raise TypeError(f"state must be what state_dict() gave, not {type(stored).__name__}")
        if "version" in stored and stored["version"] != VERSION:
            raise CheckpointError(
                f"the state has format version {stored['version']!r}, "
                f"and this feedline reads version {VERSION}.",
                "Upgrade feedline.",
            )
        damaged = CheckpointError(
            "the state is damaged, or is not an iterator's.",
            "Pass what iterator.state_dict() gave, unchanged or through JSON.",
        )
        try:
            epoch, next_epoch, progress, steps = (stored[name] for name in cls._fields)
            state = cls(epoch, next_epoch, list(progress), list(map(str, steps)))
        except (KeyError, TypeError):
            raise damaged from None
        for saved, ours in zip_longest(state.pipeline, pipeline, fillvalue="no further step"):
            if saved != ours:
                raise CheckpointError(
                    f"the state is from {_difference(saved, ours)}: "
                    f"it has {saved}, where this pipeline has {ours}.",
                    "Build the dataset as it was built for the checkpoint, or start a new epoch "
                    "with set_epoch().",
                )
        numbers = [state.epoch, state.next_epoch, *state.progress]
        if len(state.progress) != depth or not all(
            type(number) is int and 0 <= number < 2**62 for number in numbers
        ):
            raise damaged
        return state


def _difference(saved: str, ours: str) -> str:
    step = saved.partition("(")[0]
    if step != ours.partition("(")[0]:
        return "a pipeline with other steps"
    if step == "data":
        return "a different dataset"
    if step == "blocks":
        return "the same data read in other blocks, as a local HDF5 file and a remote one are"
    if step in ("shard", "batch"):
        return "another world size or batch size, which this pipeline cannot resume on"
    return "a different seed or setting"
