"""Ending a dataset's pass with an error when every example is skipped."""

from __future__ import annotations

from contextlib import closing

from feedline.dataset._chunk import EPOCH, Chunks
from feedline.dataset._context import Execution
from feedline.dataset._damage import Losses, holds_examples, probes
from feedline.dataset.indexed._node import Node, Request
from feedline.dataset.indexed._prefetch import prefetched


def sound_chunks(node: Node, start: int, epoch: int, execution: Execution) -> Chunks:
    """Return the chunks of `prefetched`, which end with an error if all examples are skipped."""
    chunks = prefetched(node, start, epoch, execution)
    return _until_only_damage(chunks, node, epoch, execution) if node.info.skips else chunks


def _until_only_damage(chunks: Chunks, node: Node, epoch: int, execution: Execution) -> Chunks:
    losses = Losses()
    with closing(chunks):
        for chunk in chunks:
            losses.add(chunk)
            if losses.count and chunk.failures:
                slot = chunk.failures[0].slot
                reached = node.resolve(Request.of(slot, slot + 1, epoch))[EPOCH].max()
                if losses.fill_an_epoch(int(reached), 2 * node.extent):
                    if node.length is None or not _has_sound(node, epoch, execution):
                        raise losses.error()
                    losses.clear()
            yield chunk
            del chunk
    if losses.count and not losses.met_sound and not _has_sound(node, epoch, execution):
        raise losses.error()


def _has_sound(part: Node, epoch: int, execution: Execution) -> bool:
    """Look for a sound example beyond what `shard`, `take` or a checkpoint has left."""
    node = part.uncut()
    return any(
        holds_examples(node.fetch(Request.of(position, position + 1, epoch), execution))
        for position in probes(node.length)
    )
