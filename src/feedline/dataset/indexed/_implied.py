"""Finding the columns that a step need not fetch, since the other columns tell their values."""

from __future__ import annotations

from typing import Any

from feedline.dataset.indexed._fresh import passes_rows_on
from feedline.dataset.indexed._node import Apply, Node, Read


def implied_keys(node: Node) -> frozenset[Any]:
    """Return the source's `implied_keys`, if no step up to `node` may have changed that."""
    if isinstance(node, Read):
        return node._source.implied_keys
    if isinstance(node, Apply):
        return node._stage.implied_after(implied_keys(node.child))
    return implied_keys(node.child) if passes_rows_on(node) else frozenset()
