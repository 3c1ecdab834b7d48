"""Turning a count of steps into a checkpoint, from what a pass noted on its way."""

from __future__ import annotations

import bisect
import copy
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from feedline._errors import CheckpointError
from feedline.dataset._iterator import DataIterator
from feedline.dataset._pipeline import Pipeline
from feedline.dataset.streaming._iterator import StreamIterator

State = dict[str, Any]
# Taking a stream's states may use this share of a pass's time.
_MARKS_SHARE = 0.01
# Only a state that a running stream gave can resume without making the elements before it. So a
# state that was counted out keeps the latest such state, and the steps since, under this key.
_EARLIER = "earlier"


def begin_pass(dataset: Pipeline, epoch: int, state: State | None) -> DataIterator:
    """Start a pass over `epoch`, or over what a state has left, by the quickest way there."""
    earlier, steps = state.get(_EARLIER, (state, 0)) if state else (None, 0)
    iterator = dataset._iterate(epoch, earlier)
    for _ in range(steps):
        next(iterator, None)
    return iterator


def loaded(dataset: Pipeline, state: Mapping[str, Any]) -> State:
    """Check a state, and return it as this rank would have given it."""
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    if dataset._recipe is not None:  # The ranks may be yet to come, so nothing must be lost.
        return copy.deepcopy(dict(state))
    earlier = {_EARLIER: state[_EARLIER]} if _EARLIER in state else {}
    return iterator.state_dict() | earlier


@dataclass
class PassLog:
    """What a checkpoint needs to know of a pass beyond its start. Its fields are fit for JSON."""

    workers: int = 1  # that took turns to make the elements
    gaps: list[int] = field(default_factory=list)  # the positions that were skipped
    marks: list[tuple[int, State]] = field(default_factory=list)  # a stream's states, by step
    failed_at: int | None = None  # the first position at which a worker gave an error

    def add_mark(self, steps: int, state: State) -> None:
        """Keep few old marks and more recent ones, since a loop is only a little behind."""
        by_age = {(steps - mark[0]).bit_length(): mark for mark in reversed(self.marks)}
        self.marks = [*reversed(by_age.values()), (steps, state)]

    def state_after(self, iterator: DataIterator, start: State | None, steps: int) -> State:
        """Return the state after `steps` elements. `iterator` stands at the pass's `start`."""
        marks = [mark for mark in self.marks if mark[0] <= steps]
        if not marks and start and isinstance(iterator, StreamIterator):
            marks = [(0, start)]
        if marks:
            iterator.load_state_dict(marks[-1][1])
            steps -= marks[-1][0]
        position = self._position_after(steps, iterator._length)
        iterator._pass_over(position, position - steps)
        state = iterator.state_dict()
        if marks and (steps or _EARLIER in marks[-1][1]):
            earlier, more = marks[-1][1].get(_EARLIER, (marks[-1][1], 0))
            state[_EARLIER] = [earlier, more + steps]
        return state

    def _position_after(self, steps: int, length: int | None) -> int:
        gaps, position = sorted(self.gaps), steps
        for gap in gaps:
            position += gap < position
        if length is not None and position > length:
            raise ValueError(f"the pass has {length - len(gaps)} steps, not {steps}")
        if steps + len(gaps) == length:
            return steps + len(gaps)
        if self.workers == 1:
            return position
        if self.failed_at is not None and self.failed_at < position:
            raise CheckpointError(
                "a worker lost its turn to an error, so the loader has given this pass out of "
                "order, and no checkpoint can describe what it gave.",
                "Take the checkpoint at the end of the pass, or pass num_workers=0.",
            )
        if not self._in_turn(gaps, position, length):
            raise CheckpointError(
                "skipped examples have put the loader's workers out of step, so it has given this "
                "pass out of order, and no checkpoint can describe what it gave.",
                "Batch before to_torch, if only with batch(1), or pass num_workers=0.",
            )
        return position

    def _in_turn(self, gaps: list[int], position: int, length: int | None) -> bool:
        """Whether taking from the workers in turn gives just the elements before `position`."""

        def sound(worker: int, stop: int) -> int:
            skipped = gaps[: bisect.bisect_left(gaps, stop)]
            own = sum(gap % self.workers == worker for gap in skipped)
            return len(range(worker, stop, self.workers)) - own

        given = [sound(worker, position) for worker in range(self.workers)]
        rounds, last = max((count, worker) for worker, count in enumerate(given))
        return all(
            count
            == min(rounds - (worker > last), math.inf if length is None else sound(worker, length))
            for worker, count in enumerate(given)
        )


class MarkTimer:
    """Says when a stream's state may be taken again, which can cost a millisecond."""

    def __init__(self) -> None:
        self._began = self._next = 0.0

    def due(self) -> bool:
        self._began = time.perf_counter()
        return self._began >= self._next

    def done(self) -> None:
        self._next = self._began + (time.perf_counter() - self._began) / _MARKS_SHARE
