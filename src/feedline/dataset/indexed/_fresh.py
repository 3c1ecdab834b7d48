"""Finding the columns that a step may change in place."""

from __future__ import annotations

from typing import Any, TypeGuard

from feedline.dataset.indexed._batch import Batch
from feedline.dataset.indexed._node import Apply, Node, Read, Step


def fresh_keys(node: Node) -> frozenset[Any]:
    """Return the keys whose arrays each fetch from `node` makes anew, and keeps nowhere.

    Work that is stopped fetches again, so it never meets what it has changed. A stream hands the
    same chunk to a second attempt, so its steps own nothing.
    """
    if isinstance(node, Read):
        return node._source.fresh_keys
    if isinstance(node, Apply):
        return node._stage.fresh_after(fresh_keys(node.child))
    return fresh_keys(node.child) if passes_rows_on(node) else frozenset()


def passes_rows_on(node: Node) -> TypeGuard[Step]:
    """Whether the node only chooses or groups its child's rows, and keeps none of them."""
    return isinstance(node, Step) and (type(node).fetch is Step.fetch or isinstance(node, Batch))
