"""Copying small views, which would otherwise keep a large array or buffer alive."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from feedline._buffers import charged_to, copy_of
from feedline.dataset._kept_arrays import is_kept_by_user
from feedline.dataset._ragged import DEEPEST, Ragged, Spans, nbytes

_T = TypeVar("_T")
# Views may keep this much alive beyond twice their own size, since a copy costs more than it saves.
_SPARE_BYTES = 16 << 10
_SPARE_BYTES_OF_ROW = 1 << 10
_MOST_KEYS = 256  # A larger dict is a table that examples share.
_CONTAINERS = (dict, list, tuple, Ragged)


def trimmed(value: _T, rows: int = 1, given: Any = None) -> _T:
    """Return an element or the data of a chunk, with copies of views that use little of an array.

    If it was made from `given`, which had only a part of some array, only that part counts.
    """
    used, sizes = _usage(value)
    spare = _SPARE_BYTES + rows * _SPARE_BYTES_OF_ROW
    wasteful = {owner for owner in used if sizes[owner] > 2 * used[owner] + spare}
    if wasteful and given is not None:
        parts, _ = _usage(given)
        wasteful -= {owner for owner in parts if parts[owner] <= 2 * used.get(owner, 0) + spare}
    if not wasteful:
        return value
    with charged_to(None):  # The copies free more than they take.
        copy: _T = _with_copies(value, wasteful)
    return copy


def may_hold_views(value: Any) -> bool:
    """Tell quickly whether `trimmed` needs to look at a value."""
    return value.base is not None if type(value) is np.ndarray else isinstance(value, _CONTAINERS)


def _usage(value: Any) -> tuple[dict[int, int], dict[int, int]]:
    """Return the bytes that the value's views use of each owner, and each owner's size, by id."""
    used: dict[int, int] = {}
    sizes: dict[int, int] = {}
    for view in _views(value):
        owner, size = _owner(view)
        used[id(owner)], sizes[id(owner)] = used.get(id(owner), 0) + nbytes(view), size
    return used, sizes


def _views(value: Any, depth: int = DEEPEST) -> Iterator[Any]:
    """Yield the arrays and `Spans` in a value whose memory belongs to something else."""
    kind = type(value)
    if kind is np.ndarray and is_kept_by_user(value):
        return
    if kind is Spans or (kind is np.ndarray and value.base is not None):
        yield value
    elif not depth or (kind is dict and len(value) > _MOST_KEYS):
        return
    elif kind is dict or kind is Ragged or kind is list or isinstance(value, tuple):
        items = value.values() if kind is dict else value._items if kind is Ragged else value
        if kind is dict or not {bytes, str, int, float}.issuperset(map(type, items)):
            for item in items:
                yield from _views(item, depth - 1)


def _owner(view: Any) -> tuple[object, int]:
    """Return what holds a view's memory, and its size."""
    owner = view.buffer if type(view) is Spans else view
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    whole = owner.base.obj if isinstance(owner.base, memoryview) else owner.base
    return (whole, len(whole)) if isinstance(whole, bytes | bytearray) else (owner, owner.nbytes)


def _with_copies(value: Any, owners: set[int], depth: int = DEEPEST) -> Any:
    if not any(id(_owner(view)[0]) in owners for view in _views(value, depth)):
        return value
    kind = type(value)
    if kind is np.ndarray or kind is Spans:
        return copy_of(value) if kind is np.ndarray else _packed(value)
    if kind is dict:
        return {key: _with_copies(item, owners, depth - 1) for key, item in value.items()}
    if kind is Ragged or kind is list or kind is tuple:
        return kind(_with_copies(item, owners, depth - 1) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_with_copies(item, owners, depth - 1) for item in value)
    return value


def _packed(spans: Spans) -> Spans:
    bounds = zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
    buffer = np.concatenate([spans.buffer[:0], *(spans.buffer[start:end] for start, end in bounds)])
    lengths = spans.ends - spans.starts
    ends = np.cumsum(lengths)
    return Spans(buffer, ends - lengths, ends, spans.kind)
