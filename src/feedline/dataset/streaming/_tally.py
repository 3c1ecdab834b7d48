"""Which input gave which elements, for a step of a stream that drops or splits its inputs."""

from __future__ import annotations

import threading
from array import array
from typing import Any

import numpy as np

from feedline._threading import after_fork
from feedline.dataset._chunk import Chunk
from feedline.dataset._ragged import Indices
from feedline.dataset.streaming._rest import Rest


class Tally:
    """Numbers a step's outputs, so that a checkpoint can name the inputs that are still needed.

    A note holds those inputs, and the number of each one's first output. Without a note, a resumed
    step has to take all its inputs again.
    """

    def __init__(self, rest: Rest, note: Any) -> None:
        self._rest = rest
        inputs = firsts = np.zeros(1, np.int64)
        if note is not None:
            shifts, listed = note
            firsts = np.append(rest.held, rest.start) if listed is None else np.array(listed)
            inputs = firsts + np.repeat(*np.array(shifts).T)
        #: The inputs that the step needs.
        self.asked = Rest(int(inputs[-1]), inputs[:-1])
        #: The number of the next output.
        self.count = int(firsts[-1])
        #: The number of outputs, once the inputs have ended.
        self.total: int | None = None
        self._held_firsts: Indices = firsts[:-1]
        self._taken = 0
        self._next_input = self.asked.start  # the one after the last that gave an output
        self._log = array("q")  # the input of each of the latest outputs
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def owed(self, given: int, slots: Indices, made: Chunk) -> Chunk:
        """Return what is owed of `made`, which came from the places `slots` of `given` inputs."""
        taken, first, held = self._taken, self.count, len(self.asked.held)
        self._taken += given
        early = int(np.searchsorted(slots, held - taken)) if taken < held else 0
        if early < len(slots):
            inputs = slots[early:] + (self.asked.start + taken - held)
            with self._lock:
                self._log.frombytes(inputs.tobytes())
                self.count, self._next_input = first + len(inputs), self._log[-1] + 1
        if not early and first >= self._rest.start:
            return made
        slots = slots[:early]
        numbers = self._held_firsts[taken + slots] + np.arange(early) - slots.searchsorted(slots)
        numbers = np.append(numbers, np.arange(first, self.count))
        return made.take(np.flatnonzero(self._rest.has(numbers)))

    def note(self, rest: Rest) -> tuple[Any, Rest]:
        """Return the note for a later `rest`, and the inputs that it needs. Forget earlier ones."""
        wanted = np.append(rest.held, rest.start)
        with self._lock:
            logged = np.append(np.array(self._log), self._next_input)
            base = self.count - len(self._log)
            starts = np.flatnonzero(np.diff(logged, prepend=-1))
            passed = max(int(np.searchsorted(starts, rest.first - base, "right")) - 1, 0)
            del self._log[: starts[passed]]
        inputs = np.append(self.asked.held, logged[starts])
        firsts = np.append(self._held_firsts, starts + base)
        places = np.unique(np.maximum(np.searchsorted(firsts, wanted, "right") - 1, 0))
        inputs, firsts = inputs[places], firsts[places]
        listed = None if np.array_equal(firsts, wanted) else firsts.tolist()
        return [_runs(inputs - firsts), listed], Rest(int(inputs[-1]), inputs[:-1])


def _runs(values: Indices) -> list[list[int]]:
    """Return each value with how often it comes in a row."""
    starts = np.flatnonzero(np.diff(values, prepend=values[0] + 1))
    return list(np.stack([values[starts], np.diff(starts, append=len(values))], axis=1).tolist())
