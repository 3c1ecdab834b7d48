"""Noticing that `on_error="skip"` finds nothing to go on with."""

from __future__ import annotations

import copy

from feedline._errors import FeedlineError
from feedline.dataset._chunk import Chunk

# An endless pass is given up after at least this many losses in a row.
_LOSSES = 1024


def nothing_sound(damage: BaseException) -> BaseException:
    """Return one example's error, to be raised for all."""
    error = copy.copy(damage)
    if isinstance(error, FeedlineError):
        error.remedy = (
            "No sound example was found, so there is nothing to skip to. "
            "Check that this is the right data, and the right reader for it."
        )
    return error.with_traceback(None)


def holds_examples(chunk: Chunk) -> bool:
    """Whether there is an element, other than batches that lost all their examples."""
    return bool(len(chunk)) and (not chunk.members or any(ids.size for ids in chunk.members))


class Losses:
    """The examples that a step has skipped since its last sound one."""

    def __init__(self) -> None:
        self.met_sound = False
        self.first: BaseException | None = None
        self.count = 0
        self._first_epoch: int | None = None

    def add(self, chunk: Chunk) -> None:
        if holds_examples(chunk):
            self.met_sound, self.first, self.count, self._first_epoch = True, None, 0, None
        elif skipped := [failure.error for failure in chunk.failures if failure.skipped]:
            self.first, self.count = self.first or skipped[0], self.count + len(skipped)

    def check_epoch(self, epoch: int, least: int = 0) -> None:
        """Raise if the losses fill a whole epoch before `epoch`, and number `least` or more."""
        if self.first is not None:
            self._first_epoch = epoch if self._first_epoch is None else self._first_epoch
            if epoch > self._first_epoch + 1 and self.count >= max(least, _LOSSES):
                raise nothing_sound(self.first)

    def check_end(self) -> None:
        """Raise if the pass had losses and nothing else."""
        if self.first is not None and not self.met_sound:
            raise nothing_sound(self.first)
