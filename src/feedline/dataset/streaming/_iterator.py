"""The iterator of a `Stream`."""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from typing import Any

from feedline.dataset._checkpoint import Checkpoint, count_in, damaged, digest
from feedline.dataset._chunk import EPOCH, Chunk, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._damage import Losses
from feedline.dataset._info import PipelineInfo
from feedline.dataset._iterator import DataIterator
from feedline.dataset._loader_checks import warn_user
from feedline.dataset._ranks import find_rank
from feedline.dataset._threads import ThreadPool
from feedline.dataset.streaming._node import StreamNode, StreamPass, StreamRequest
from feedline.dataset.streaming._prefetch import ChunkQueue
from feedline.dataset.streaming._rest import Rest

# The steps forget what a checkpoint no longer needs after this many examples, or 16 windows.
_REMEMBERED = 1 << 16


class StreamIterator(DataIterator):
    """A pass over a stream. A checkpoint has its position, and the steps' notes on getting there.

    The position alone is enough, and is the same on all ranks. The notes save the time.
    """

    def __init__(self, node: StreamNode, epoch: int | None = None) -> None:
        super().__init__(node.info, node.origin.lost(), epoch)
        if node.info.uneven:
            warn_user(node.info.uneven)
        self._node = node
        self._pass: StreamPass | None = None
        self._notes: dict[str, Any] = {}  # those that the pass began with
        self._began_at = self._forgot_at = 0
        self._remembered = max(_REMEMBERED, 16 * (node.info.window or 0)) // node.info.rows

    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        if self._pass is not None:
            # A generator may not give the same elements twice, so only the user may ask for that.
            raise RuntimeError(
                "this pass over the stream ended with an error, an interrupt or a fork: "
                "make a new iterator, and give it this one's state_dict() to go on from here"
            )
        steps = self._notes.get("steps") if self._fits(self._notes) else None
        ahead, rest = self._info.steps_ahead, Rest(self._position)
        request = StreamRequest(
            self._epoch, self._epoch, defaultdict(Losses), rest, steps, ahead is not None
        )
        self._pass, self._began_at = self._node.begin(request, execution), self._position
        chunks = self._pass.chunks if self._position else _judged(self._pass.chunks, request)
        return chunks if ahead == 0 else ChunkQueue(chunks, pool, ahead).drain()

    def _queue(self, chunk: Chunk) -> None:
        if self._position > self._forgot_at + self._remembered:
            self._forgot_at = self._position
            self._latest_notes()
        ends = range(self._position + 1, self._position + 1 + len(chunk))
        self._ready.extend(zip(ends, chunk.ids[EPOCH].tolist(), chunk.items(), strict=True))

    def _redo(self) -> None:
        if self._node.is_repeatable():
            self._notes, self._pass = self._latest_notes(), None

    def _latest_notes(self) -> dict[str, Any]:
        if self._pass is None or self._position == self._began_at:
            return self._notes
        steps = self._pass.notes(Rest(self._position))
        return {"steps": steps, "fingerprint": self._fingerprint(steps)}

    def _fingerprint(self, steps: Any) -> str:
        """Tie notes to the step and the sizes that they are for, and to a rank that may differ."""
        ranks = None if self._node.is_level() else self._info.ranks
        if not (self._info.sharded or self._node.is_repeatable()):
            ranks = (find_rank(),)  # A generator may divide the data itself.
        place = [self._epoch, self._position, self._info.layout, ranks]
        return digest([json.dumps([*place, steps], default=repr)])

    def _fits(self, notes: dict[str, Any]) -> bool:
        return notes.get("fingerprint") == self._fingerprint(notes.get("steps"))

    def _progress(self) -> tuple[list[Any], dict[str, Any]]:
        finished = {"finished": list(self._info.layout)} if self._finished else {}
        return [self._position], self._latest_notes() | finished

    def _signature(self, version: int) -> tuple[list[str], PipelineInfo]:
        return self._node.signature(elastic=version > 1), self._info

    def _resume(self, state: Checkpoint) -> None:
        if len(state.progress) != 1:
            raise damaged()
        self._rewind(state.epoch, count_in(state.progress[0]), None)
        self._pass, self._notes, self._forgot_at = None, dict(state.notes or {}), self._position
        counts_steps = self._node.signature(elastic=True) != self._node.signature()
        if self._notes.pop("finished", None) == list(self._info.layout) and not counts_steps:
            # The pass is over for a rank with a longer share too.
            self._closed = self._finished = True
        elif self._notes and not self._fits(self._notes) and not state.is_from(self._info):
            logging.getLogger("feedline").warning(
                "the state is from another rank, whose share of the stream may be longer or "
                "shorter, so this rank must read to find its step %d. To resume at once, save "
                "each rank's own state.",
                self._position,
            )


def _judged(chunks: Chunks, request: StreamRequest) -> Chunks:
    """End a whole pass with an error, if one of its steps found nothing sound."""
    yield from chunks
    for losses in request.losses.values():
        if losses.are_all():
            raise losses.error()
