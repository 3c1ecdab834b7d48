"""The iterator of a `Dataset`."""

from __future__ import annotations

from itertools import islice
from typing import Any

from feedline._errors import CheckpointError
from feedline.dataset._checkpoint import VERSION, Checkpoint, count_in, damaged
from feedline.dataset._chunk import EPOCH, SLOT, Chunk, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._info import PipelineInfo
from feedline.dataset._iterator import DataIterator
from feedline.dataset._loader_checks import warn_user
from feedline.dataset._threads import ThreadPool
from feedline.dataset.indexed._node import Node, Progress, Step
from feedline.dataset.indexed._prefetch import prepare
from feedline.dataset.indexed._shard import ContiguousShard
from feedline.dataset.indexed._sound import sound_chunks

_BATCH_FIRST = "Put batch() in the pipeline, since a batch keeps its step when it loses an example."


class DatasetIterator(DataIterator):
    """A pass over a dataset. It can restart its threads after an error, Ctrl-C or `fork`."""

    def __init__(self, node: Node, epoch: int | None = None) -> None:
        super().__init__(node.info, node.origin.lost(), epoch)
        prepare(node)
        self._whole = self._node = node
        self._length = node.length
        self._queued = 0
        self._signatures: dict[int, tuple[list[str], PipelineInfo]] = {}
        # Skipped examples move ranks apart. They stood together at `since`, and before `_node`
        # began, this rank had delivered `sound` more elements and skipped `gaps`.
        self._apart: dict[str, Any] | None = None

    def _start(self, execution: Execution, pool: ThreadPool) -> Chunks:
        return sound_chunks(self._node, self._queued, self._epoch, execution)

    def _queue(self, chunk: Chunk) -> None:
        ends, epochs = (chunk.ids[SLOT] + 1).tolist(), chunk.ids[EPOCH].tolist()
        entries = list(zip(ends, epochs, chunk.items(), strict=True))
        if chunk.failures:
            # A failure keeps its own position, so that a checkpoint after an error loses nothing.
            # The sort is stable, which puts it after the element that ends there.
            entries += [(failure.slot, 0, failure) for failure in chunk.failures]
            entries.sort(key=lambda entry: entry[0])
        self._queued = max(ends[-1:] + [failure.slot + 1 for failure in chunk.failures])
        self._ready.extend(entries)

    def _redo(self) -> None:
        self._ready.clear()
        self._queued = self._position

    def _pass_over(self, count: int, skipped: int = 0) -> None:
        super()._pass_over(count, skipped)
        self._queued = self._position

    def _progress(self) -> tuple[Progress, dict[str, Any]]:
        if self._finished:  # Then the pass is over for a rank with a longer share too.
            return self._node.progress(self._node.lengths()[1]), {}
        progress = self._node.progress(self._position)
        if not (self._info.has_gaps and self._info.sharded):
            return progress, {}
        apart = self._apart or {"since": self._node.progress(0), "sound": 0, "gaps": 0}
        return progress, {
            "since": apart["since"],
            "sound": apart["sound"] + self._delivered,
            "gaps": apart["gaps"] + self._position - self._delivered,
            "layout": self._sizes(),
        }

    def _sizes(self) -> list[str]:
        return [step for step in self._info.layout if not step.startswith("take")]

    def _signature(self, version: int) -> tuple[list[str], PipelineInfo]:
        if version not in self._signatures:
            fixed, later = _last_fixed(self._whole, version)
            if version > 1 and isinstance(fixed, ContiguousShard):
                fixed = fixed.child
            self._signatures[version] = [*fixed.signature(), *later], fixed.info
        return self._signatures[version]

    def _resume(self, state: Checkpoint) -> None:
        progress, notes = state.progress, state.notes
        if state.version < VERSION and progress:
            counted = _last_fixed(self._whole, state.version)[0]
            progress = [*progress[:-1], *counted.progress(count_in(progress[-1]))]
        if not notes:
            return self._go_to(state.epoch, progress)
        since, sound, gaps = notes.get("since"), *map(count_in, map(notes.get, ("sound", "gaps")))
        if notes.get("layout") != self._sizes():
            _check_unskipped(gaps)
            return self._go_to(state.epoch, progress)
        if state.is_from(self._info):
            self._go_to(state.epoch, progress)
            self._apart = {"since": since, "sound": sound, "gaps": gaps}
        else:  # Only by reading can this rank learn how many examples it had skipped.
            self._go_to(state.epoch, since)
            elements = self._elements
            for _ in islice(self, sound):
                self._elements = elements
            self._stop()

    def _go_to(self, epoch: int, progress: Any) -> None:
        if type(progress) is not list or len(progress) != len(self._whole.progress(0)):
            raise damaged()
        self._node, self._queued, self._apart = self._whole.resumed(progress), 0, None
        self._rewind(epoch, 0, self._node.length)
        self._begun = progress != self._whole.progress(0)


def _last_fixed(node: Node, version: int) -> tuple[Node, list[str]]:
    """Return the last step whose sizes a checkpoint fixes, and the signature of those after it."""
    later: list[str] = []
    while isinstance(node, Step) and (label := node.elastic_label(version)) is not None:
        later[:0], node = label, node.child
    return node, later


def _check_unskipped(gaps: int) -> None:
    """Ranks that have skipped examples are at different places, and a state has only one."""
    if gaps:
        raise CheckpointError(
            "the state is from another world size, and its rank had skipped damaged examples "
            "before any batch(), so it does not tell how far the other ranks had come.",
            f"Resume on the earlier world size. {_BATCH_FIRST}",
        )
    warn_user(
        "the state is from another world size, and this pipeline skips damage before any batch(). "
        f"For each example that another rank had skipped, one will come again. {_BATCH_FIRST}"
    )
