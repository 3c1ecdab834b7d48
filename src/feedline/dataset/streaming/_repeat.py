"""A stream's `repeat`."""

from __future__ import annotations

from collections import deque
from contextlib import closing
from typing import Any

from feedline.dataset._chunk import EPOCH, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._ranks import RankShare
from feedline.dataset.streaming._node import StreamNode, StreamPass, StreamRequest, StreamStep
from feedline.dataset.streaming._rest import Rest, only


class StreamRepeat(StreamStep):
    passes_to_files = True
    label = "repeat"

    def __init__(self, child: StreamNode, count: int | None) -> None:
        super().__init__(child)
        self.count = count
        span = child.info.span * (count or 1)
        self.info = child.info.laid_out(f"repeat({count})").but(span=span, stepwise=True)
        if count is None:
            self.info = self.info.but(uneven="", open_span=True)

    def dealt(self, share: RankShare) -> StreamNode | None:
        derived = super().dealt(share)
        if derived is not None and self.count is None:
            derived.info = derived.info.but(uneven="")
        return derived

    def begin(self, request: StreamRequest, execution: Execution) -> StreamPass:
        made = request.rest
        if request.notes is None and self.child.info.open_span:
            made = Rest()  # Only the elements of a round tell where the next one's epochs begin.
        rounds = _Rounds(self, request._replace(rest=made), execution)
        return StreamPass(only(request.rest, rounds.chunks(), made), rounds.notes, rounds.total)


class _Round:
    """One pass over the child. Its epochs are counted from the request's."""

    def __init__(self, number: int, first: int, epoch: int, next_epoch: int, below: StreamPass):
        self.number, self.epoch, self.next_epoch, self.below = number, epoch, next_epoch, below
        self.first = first  # the number of its first element


class _Rounds:
    """The rounds of one pass, from the earliest that still owes an element."""

    def __init__(self, step: StreamRepeat, request: StreamRequest, execution: Execution) -> None:
        self._step, self._request, self._execution = step, request, execution
        self._total: int | None = 0 if step.count == 0 else None
        self._rounds: deque[_Round] = deque()
        noted = request.notes or [[0, 0, 0, 0, None]]
        for entry, following in zip(noted, [*noted[1:], None], strict=True):
            number, first, epoch, next_epoch, notes = entry
            self._add(number, first, epoch, next_epoch, notes, following and following[1])

    def _add(
        self, number: int, first: int, epoch: int, next_epoch: int, notes: Any, end: int | None
    ) -> _Round:
        child, request = self._step.child, self._request
        own = request.of(request.rest.within(first, end), notes)
        own = own._replace(epoch=request.epoch + epoch, order=request.order + epoch)
        next_epoch = max(next_epoch, epoch + child.info.span)
        added = _Round(number, first, epoch, next_epoch, child.begin(own, self._execution))
        self._rounds.append(added)
        return added

    def total(self) -> int | None:
        return self._total

    def chunks(self) -> Chunks:
        waiting = self._rounds.copy()
        while self._total is None:
            current = waiting.popleft()
            with closing(current.below.chunks) as chunks:
                for chunk in chunks:
                    # Steps taken from an endless repeat span epochs that nobody could count before.
                    reached = int(chunk.ids[EPOCH].max()) + 1 - self._request.epoch
                    current.next_epoch = max(current.next_epoch, reached)
                    yield chunk
                    del chunk
            if waiting:
                continue
            number, length = current.number + 1, current.below.total() or 0
            if number == self._step.count or (not length and self._would_spin()):
                self._total = current.first + length
            else:
                first = current.first + length
                waiting.append(self._add(number, first, current.next_epoch, 0, None, None))

    def _would_spin(self) -> bool:
        """Whether to end after an empty round. If damage emptied it, the next may differ."""
        damaged = any(losses.lost_epochs for losses in self._request.losses.copy().values())
        return self._step.count is None and not damaged

    def notes(self, rest: Rest) -> Any:
        while len(self._rounds) > 1 and self._rounds[1].first <= rest.first:
            self._rounds.popleft()
        begun = [one for one in self._rounds.copy() if one.first <= rest.start]
        entries = []
        for one, following in zip(begun, [*begun[1:], None], strict=True):
            own = rest.within(one.first, following.first if following else None)
            notes = one.below.notes(own) if own.start else None
            entries.append([one.number, one.first, one.epoch, one.next_epoch, notes])
        return entries
