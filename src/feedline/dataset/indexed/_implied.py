"""Finding the columns that a step need not fetch, since the other columns tell their values."""

from __future__ import annotations

from typing import Any

from feedline.dataset.indexed._batch import Batch
from feedline.dataset.indexed._node import Apply, Node, Read, Step


def implied_keys(node: Node) -> frozenset[Any]:
    """Return the source's `implied_keys`, if no step up to `node` may have changed that."""
    if isinstance(node, Read):
        return node._source.implied_keys
    if isinstance(node, Apply):
        return node._stage.implied_after(implied_keys(node.child))
    if isinstance(node, Step) and (type(node).fetch is Step.fetch or isinstance(node, Batch)):
        return implied_keys(node.child)
    return frozenset()
