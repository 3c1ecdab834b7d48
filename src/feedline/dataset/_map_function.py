"""`map` and `filter` with a user's function."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from feedline._arguments import first_line
from feedline._buffers import charged_to, current_account
from feedline.dataset._budget import Account
from feedline.dataset._chunk import INDEX, SLOT, Chunk, Failure
from feedline.dataset._context import Context, Execution, Origin, described, listed
from feedline.dataset._elements import as_dict
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged, Spans, nbytes
from feedline.dataset._random import generator, key_of_batch
from feedline.dataset._results import measure, postponed
from feedline.dataset._stages import RandomKeys, Stage, Wanted

if TYPE_CHECKING:
    from feedline.dataset._processes import ProcessPool


# An element, its random key and the keys of its ragged values: the last arguments of `call`.
CallArguments = tuple[Any, int | None, frozenset[Any]]
_NO_KEYS: frozenset[Any] = frozenset()


class CallResult(NamedTuple):
    value: Any = None
    error: Exception | None = None
    untouched: frozenset[Any] = _NO_KEYS  # the keys of ragged values that were passed on


def call(
    function: Callable[..., Any], element: Any, key: int | None, ragged: frozenset[Any]
) -> CallResult:
    """Run the user's function on one element, with a generator if there is a random key."""
    given = [value for name, value in as_dict(element).items() if name in ragged] if ragged else ()
    try:
        value = function(element) if key is None else function(element, rng=generator(key))
    except StopIteration as error:
        # Raised as it is, it would look like the end of the data.
        wrapped = RuntimeError("the function raised StopIteration")
        wrapped.__cause__ = error
        return CallResult(error=wrapped)
    except Exception as error:
        return CallResult(error=error)
    if not given:
        # This is twice as quick as calling the class, which matters for the quickest functions.
        return tuple.__new__(CallResult, (value, None, _NO_KEYS))
    made = as_dict(value).items()
    return CallResult(value, None, frozenset(k for k, v in made if any(v is old for old in given)))


_NOT_BEGUN = CallResult(error=RuntimeError("the task was stopped before this element"))
# Measuring a result takes longer than a quick call. But filling much memory takes time, so small
# results are measured only this often.
_MEASURING_SECONDS = 1e-4
_LARGE_BYTES = 64 << 10


def _call_while_room(
    function: Callable[..., Any], jobs: list[CallArguments], account: Account | None
) -> list[CallResult]:
    """Call the function for each job and count the results, until the task is stopped."""
    outcomes: list[CallResult] = []
    if account and account.stopped:
        return outcomes
    measured, uncounted, due, clock, last = 0, 0, 0.0, time.perf_counter, jobs[-1][0]
    for element, key, ragged in jobs:
        given = element.copy() if type(element) is dict else element
        outcomes.append(outcome := call(function, element, key, ragged))
        if clock() < due and element is not last:
            continue
        value, size = measure(outcome.value, given)
        if value is outcome.value and size < _LARGE_BYTES:
            uncounted += size * (len(outcomes) - measured)
            due = clock() + _MEASURING_SECONDS
        else:
            outcomes[-1], uncounted, due = outcome._replace(value=value), uncounted + size, 0.0
            for row in range(measured, len(outcomes) - 1):
                value, size = measure(outcomes[row].value, None)
                outcomes[row], uncounted = outcomes[row]._replace(value=value), uncounted + size
        measured = len(outcomes)
        if account and (uncounted >= _LARGE_BYTES or element is last):
            account.add(uncounted)
            uncounted = 0
            if account.stopped:
                break
    return outcomes


class MapFunction(Stage):
    costly = True
    _verb = "map"

    def __init__(
        self, before: PipelineInfo, function: Callable[..., Any], seed: int, processes: int = 0
    ) -> None:
        if not callable(function):
            cause = f"{self._verb} needs a function, not {first_line(function)}"
            # Crops, augmentations and the like say which argument takes them.
            if argument := getattr(type(function), "_passed_as", None):
                cause += f". Give it to Decode or Process, as in map(fl.image.Decode({argument}))."
            raise TypeError(cause)
        self._function = function
        self._name = f"{self._verb} {getattr(function, '__name__', type(function).__name__)}"
        self._random = RandomKeys(seed, before) if _takes_rng(function) else None
        self._processes: ProcessPool | None = None
        if processes:
            from feedline.dataset import _processes

            self._processes = _processes.ProcessPool(function, processes)
        info = self._random.info if self._random else before
        processes = max(processes, before.processes)
        self.info = info.but(keys=None, mapped_batches=before.batched, processes=processes)

    def needs(self, wanted: Wanted) -> Wanted:
        return None

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if isinstance(chunk.data, dict) and isinstance(account := current_account(), Account):
            # Each byte string is about to become an object of its own.
            account.add(sum(nbytes(one) for one in chunk.data.values() if isinstance(one, Spans)))
        chunk = chunk.as_items()
        outcomes = self._call_all(chunk, execution)
        values = [outcome.value for outcome in outcomes]
        ragged = [outcome.untouched for outcome in outcomes]
        made = Chunk(chunk.ids, values, chunk.failures, chunk.members, ragged)
        if type(None) not in set(map(type, values)):  # A call that failed has no value either.
            return made
        for row, outcome in enumerate(outcomes):
            if outcome.value is None and outcome.error is None:
                error = TypeError(f"the function of {self._name} returned None: add a return")
                outcomes[row] = CallResult(error=error)
        return made.without(self._failures(chunk, outcomes, origin))

    def _call_all(self, chunk: Chunk, execution: Execution) -> list[CallResult]:
        jobs = list(
            zip(chunk.items(), self._random_keys(chunk), chunk.ragged_by_row(), strict=True)
        )
        outcomes = [_NOT_BEGUN] * len(jobs)
        processes, current = self._processes, current_account()
        account = current if isinstance(current, Account) else None

        def body(start: int, stop: int) -> None:
            if processes and execution.pool and processes.allowed():
                done = processes.call(jobs[start:stop], execution.pool, account)
            else:
                done = _call_while_room(self._function, jobs[start:stop], account)
            outcomes[start : start + len(done)] = done

        # A function may change its argument, so it is never stopped half way.
        with execution.timed(self._name), charged_to(None):
            Context(len(jobs), execution.pool).parallel(len(jobs), body)
        return outcomes

    def _random_keys(self, chunk: Chunk) -> list[Any]:
        if self._random is None:
            return [None] * len(chunk)
        if chunk.members is None:
            return list(self._random.of_examples(chunk.ids).tolist())
        return [key_of_batch(self._random.of_examples(members)) for members in chunk.members]

    def _failures(
        self, chunk: Chunk, outcomes: list[CallResult], origin: Origin
    ) -> dict[int, Failure]:
        failures, not_begun = {}, []
        for row, (_, error, _) in enumerate(outcomes):
            if error is None:
                continue
            if error is _NOT_BEGUN.error:
                not_begun.append(row)
                continue
            index = int(chunk.ids[INDEX, row])
            place = f"example {index}"
            if chunk.members is not None:
                place = f"the batch of examples {listed(chunk.members[row][INDEX])}"
            else:
                place += described(origin.locate(index))
            error.add_note(f"Raised in {self._name}, for {place}.")
            failures[row] = Failure(int(chunk.ids[SLOT, row]), error)
        if not_begun:
            account = current_account()
            assert isinstance(account, Account)
            failures |= zip(not_begun, postponed(chunk.ids[SLOT, not_begun], account), strict=True)
        return failures


class Filter(MapFunction):
    _verb = "filter"

    def __init__(self, before: PipelineInfo, predicate: Callable[..., Any]) -> None:
        super().__init__(before, predicate, seed=0)
        self.info = self.info.but(keys=before.keys, mapped_batches=before.mapped_batches)

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        outcomes = self._call_all(chunk, execution)
        keep = np.zeros(len(chunk), bool)
        for row, outcome in enumerate(outcomes):
            if isinstance(outcome.value, Mapping | Ragged) or np.size(outcome.value) != 1:
                outcomes[row] = CallResult(error=TypeError("a predicate must give one truth value"))
            else:
                keep[row] = bool(outcome.value)
        with charged_to(None):  # A stop here would have the predicate called again.
            kept = chunk.take(slice(None) if keep.all() else np.flatnonzero(keep))
        kept.failures = [*chunk.failures, *self._failures(chunk, outcomes, origin).values()]
        return kept


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # built-in functions may have no signature
        return False
