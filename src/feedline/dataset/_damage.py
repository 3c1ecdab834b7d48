"""Noticing that `on_error="skip"` finds nothing to go on with."""

from __future__ import annotations

import copy

from feedline._errors import FeedlineError
from feedline.dataset._chunk import Chunk

# An endless pass is given up after at least this many losses in a row.
_LOSSES = 1024
# It is also given up after this many epochs in a row with nothing but losses.
_LOST_EPOCHS = 64
# A stream that was cut short is judged if it has lost this many examples.
_SAMPLE = 64
#: A sound example is sought at this many places, before the data is said to have none.
PROBES = 256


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


def probes(length: int | None) -> range:
    """Return positions all over the data, since damage comes in runs."""
    total = length or 1 << 31
    return range(0, total, (total // PROBES) | 1)


class Losses:
    """The examples that a step has skipped since its last sound one, over all of a pass."""

    def __init__(self) -> None:
        self.met_sound = False
        self.first: BaseException | None = None
        self.count = 0
        #: How many of a stream's latest epochs had losses and nothing else.
        self.lost_epochs = 0
        self._first_epoch: int | None = None
        self._sound_epoch = False

    def add(self, chunk: Chunk) -> None:
        if holds_examples(chunk):
            self.clear()
            self._sound_epoch = True
        else:
            for failure in chunk.failures:
                if failure.skipped:
                    self.add_error(failure.error)

    def add_error(self, error: BaseException) -> None:
        self.first, self.count = self.first or error, self.count + 1

    def clear(self) -> None:
        """Note that there is a sound example."""
        self.met_sound, self.first, self.count, self._first_epoch = True, None, 0, None

    def fill_an_epoch(self, epoch: int, least: int = 0) -> bool:
        """Whether the losses cover a whole epoch before `epoch`, and number `least` or more."""
        if self.count and self._first_epoch is None:
            self._first_epoch = epoch
        return self.count >= max(least, _LOSSES) and epoch > (self._first_epoch or 0) + 1

    def end_epoch(self) -> None:
        """Note that a stream's step has had all the inputs of an epoch."""
        self.lost_epochs = self.lost_epochs + 1 if self.count and not self._sound_epoch else 0
        self._sound_epoch = False
        if self.lost_epochs == _LOST_EPOCHS:
            raise self.error()

    def are_all(self) -> bool:
        """Whether a stream's step has met enough to say that nothing is sound."""
        return not self.met_sound and bool(self.lost_epochs or self.count >= _SAMPLE)

    def error(self) -> BaseException:
        assert self.first is not None
        return nothing_sound(self.first)
