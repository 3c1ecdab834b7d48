"""Copying small views, which would otherwise keep a large array or buffer alive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.dataset._ragged import Ragged, Spans

# A view may keep this many bytes alive for each example beyond twice its own, since a copy costs
# more than it saves.
_SPARE_BYTES = 1 << 10
_SPARE_BYTES_OF_RESULT = 16 << 10
_SMALL_OWNER = 64 << 10


def trimmed(data: Any) -> Any:
    """Return a chunk's data, with copies of the views that use little of an array."""
    used: Counter[int] = Counter()
    sizes: dict[int, int] = {}
    for view in _views(data):
        owner, size = _owner(view)
        sizes[id(owner)] = size
        used[id(owner)] += view._nbytes() if isinstance(view, Spans) else view.nbytes
    if not sizes:
        return data
    rows = len(data if isinstance(data, list) else next(iter(data.values())))
    spare = max(rows * _SPARE_BYTES, _SMALL_OWNER)
    wasteful = {owner for owner, size in sizes.items() if size > 2 * used[owner] + spare}
    return _with_copies(data, wasteful) if wasteful else data


def trimmed_result(value: Any, given: Any) -> Any:
    """Return what a function made of `given`, with copies of the views that use little of an array.

    A view of the function's input keeps alive only that example's part of the column.
    """
    wasteful, parts = set(), None
    for view in _views(value):
        owner, size = _owner(view)
        most = 2 * (view._nbytes() if isinstance(view, Spans) else view.nbytes)
        if size <= most + _SPARE_BYTES_OF_RESULT:
            continue
        if parts is None:
            parts = {id(_owner(part)[0]): part for part in _views(given)}
        part = parts.get(id(owner))
        if part is None or (
            isinstance(part, np.ndarray) and part.nbytes > most + _SPARE_BYTES_OF_RESULT
        ):
            wasteful.add(id(owner))
    return _with_copies(value, wasteful) if wasteful else value


def _views(value: Any) -> Iterator[Any]:
    """Yield the arrays and `Spans` in a value whose memory belongs to something else."""
    kind = type(value)
    if kind is Spans or (kind is np.ndarray and value.base is not None):
        yield value
    elif kind is dict or kind is Ragged or kind is list or isinstance(value, tuple):
        items = value.values() if kind is dict else value._items if kind is Ragged else value
        if kind is dict or not {bytes, str, int, float}.issuperset(map(type, items)):
            for item in items:
                yield from _views(item)


def _owner(view: Any) -> tuple[object, int]:
    """Return what holds a view's memory, and its size."""
    owner = view.buffer if type(view) is Spans else view
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    whole = owner.base.obj if isinstance(owner.base, memoryview) else owner.base
    return (whole, len(whole)) if isinstance(whole, bytes | bytearray) else (owner, owner.nbytes)


def _with_copies(value: Any, owners: set[int]) -> Any:
    kind = type(value)
    if kind is np.ndarray or kind is Spans:
        if id(_owner(value)[0]) not in owners:
            return value
        return value.copy(order="K") if kind is np.ndarray else _packed(value)
    if kind is dict:
        return {key: _with_copies(item, owners) for key, item in value.items()}
    if kind is Ragged or kind is list or kind is tuple:
        return kind(_with_copies(item, owners) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_with_copies(item, owners) for item in value)
    return value


def _packed(spans: Spans) -> Spans:
    bounds = zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
    buffer = np.concatenate([spans.buffer[:0], *(spans.buffer[start:end] for start, end in bounds)])
    lengths = spans.ends - spans.starts
    ends = np.cumsum(lengths)
    return Spans(buffer, ends - lengths, ends, spans.kind)
