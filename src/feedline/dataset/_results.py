"""Counting the memory that a user's code returns, which nobody can tell in advance."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Collection
from typing import Any

from feedline._buffers import charged_to, current_account
from feedline.dataset._budget import BYTES_IN_FLIGHT, FIRST_ROWS, Account, OverBudget
from feedline.dataset._chunk import Chunk, Failure, join
from feedline.dataset._context import Execution
from feedline.dataset._elements import as_dict
from feedline.dataset._kept_arrays import note_results
from feedline.dataset._ragged import Indices, estimated_bytes, nbytes
from feedline.dataset._views import may_hold_views, trimmed

# Until a call returns, each of its rows is taken to need this much, with our copy of it.
_PRESUMED_BYTES = 2 << 20
_MOST_ROWS = 32  # in a quick call, which is enough to share Python's cost for it
_QUICK_SECONDS = 0.001
# The first calls are tiny, to show what a call costs by itself. On a busy machine most are slow.
_TIMED_CALLS = 16


def measure(value: Any, given: Any) -> tuple[Any, int]:
    """Return a function's result, trimmed, and its size without the values that it passed on."""
    if given is not None:
        note_results(_values(value), _values(given))
    old, size, has_views = set(map(id, _values(given))), 0, False
    for one in _values(value):
        if id(one) not in old:
            size += estimated_bytes(one, sampled=256)
            has_views = has_views or may_hold_views(one)
    return trimmed(value, given=given) if has_views else value, size


def _values(element: Any) -> Any:
    if isinstance(element, dict):
        return element.values()
    return element if isinstance(element, tuple) else (element,)


def postponed(slots: Indices, account: Account) -> list[Failure]:
    """Return the failures that stand for elements which a stopped task has not begun."""
    account.cut_short, error = True, OverBudget()
    return [Failure(slot, error) for slot in slots.tolist()]


class _CallHistory:
    """What the calls of one source or transform have shown."""

    def __init__(self) -> None:
        self.varies = False  # whether it gives arrays or byte strings that differ in size
        self.calls = 0
        self.quickest_call = self.quickest_row = math.inf

    def needs_small_calls(self) -> bool:
        # Code that is as slow for one row as for many may wait for a server, and needs large calls.
        waits = self.quickest_call > max(_QUICK_SECONDS, 1.5 * self.quickest_row)
        return self.varies and (self.calls < _TIMED_CALLS or not waits)

    def small_call(self, at_once: int) -> int:
        if self.calls < _TIMED_CALLS:
            return 1
        quick = min(int(_QUICK_SECONDS / (self.quickest_row + 1e-9)), _MOST_ROWS)
        return max(BYTES_IN_FLIGHT // _PRESUMED_BYTES // at_once, quick, 1)


_histories: weakref.WeakKeyDictionary[object, _CallHistory] = weakref.WeakKeyDictionary()


def in_calls(
    step: object,
    call: Callable[[slice], Chunk],
    slots: Indices,
    keys: Collection[Any],
    execution: Execution,
) -> Chunk:
    """Call a user's source or transform, which makes `keys`, for the rows that have these slots.

    If its values may grow at any row, it gets a few rows at a time.
    """
    account, pool = current_account(), execution.pool
    if pool is None or not isinstance(account, Account) or not len(slots):
        return call(slice(None))
    history = _histories.setdefault(step, _CallHistory())
    parts, start = [], 0
    while start < len(slots) and not (start and account.stopped):
        count, presumed = len(slots) - start, 0
        if not history.calls:
            count = min(count, FIRST_ROWS)
        elif history.needs_small_calls():
            count = min(count, history.small_call(min(account.share.tasks, pool.threads) or 1))
            presumed = count * _PRESUMED_BYTES
        with charged_to(None), pool.budget.unknown_results.borrowed(presumed):
            pool.check()
            if presumed:
                account.end_wait()
            if account.dismissed:
                break
            began = time.perf_counter()
            part = call(slice(start, start + count))
            seconds = time.perf_counter() - began
        pool.trim_heaps()
        history.calls += 1
        history.quickest_call = min(history.quickest_call, seconds)
        history.quickest_row = min(history.quickest_row, seconds / count)
        history.varies = history.varies or _varies(part, keys)
        made = part.data if isinstance(part.data, list) else {k: part.data[k] for k in keys}
        account.add(nbytes(made) if history.varies else estimated_bytes(made))
        parts.append(part)
        start += count
    if not parts:
        account.check()
    whole = join(parts)
    if start < len(slots):
        whole.failures = [*whole.failures, *postponed(slots[start:], account)]
    return whole


def _varies(chunk: Chunk, keys: Collection[Any]) -> bool:
    first = chunk.take(slice(1))
    ragged = first.ragged_by_row()[0].intersection(keys) if len(first) else ()
    return any(not isinstance(as_dict(first.items()[0])[key], str) for key in ragged)
