"""`map` and `filter` with a user's function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from feedline.dataset._chunk import INDEX, SLOT, Chunk, Failure
from feedline.dataset._context import Context, Execution, Origin, described, listed
from feedline.dataset._elements import as_dict
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged
from feedline.dataset._random import generator, key_of_batch
from feedline.dataset._stages import RandomKeys, Stage, Wanted

if TYPE_CHECKING:
    from feedline.dataset._processes import ProcessPool


# An element, its random key and the keys of its ragged values: the last arguments of `call`.
CallArguments = tuple[Any, int | None, frozenset[Any]]


class CallResult(NamedTuple):
    value: Any = None
    error: Exception | None = None
    untouched: frozenset[Any] = frozenset()  # the keys of ragged values that were passed on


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
        return CallResult(value)
    made = as_dict(value).items()
    return CallResult(value, None, frozenset(k for k, v in made if any(v is old for old in given)))


class MapFunction(Stage):
    costly = True
    _verb = "map"

    def __init__(
        self, before: PipelineInfo, function: Callable[..., Any], seed: int, processes: int = 0
    ) -> None:
        if not callable(function):
            raise TypeError(f"{self._verb} needs a function, not {function!r}")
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
        chunk = chunk.as_items()
        outcomes = self._call_all(chunk, execution)
        for row, outcome in enumerate(outcomes):
            if outcome.error is None and outcome.value is None:
                error = TypeError(f"the function of {self._name} returned None: add a return")
                outcomes[row] = CallResult(error=error)
        made = replace(
            chunk,
            data=[outcome.value for outcome in outcomes],
            ragged=[outcome.untouched for outcome in outcomes],
        )
        return made.without(self._failures(chunk, outcomes, origin))

    def _call_all(self, chunk: Chunk, execution: Execution) -> list[CallResult]:
        jobs = list(
            zip(chunk.items(), self._random_keys(chunk), chunk.ragged_by_row(), strict=True)
        )
        outcomes = [CallResult()] * len(jobs)
        processes = self._processes

        def body(start: int, stop: int) -> None:
            if processes and execution.pool and processes.allowed():
                outcomes[start:stop] = processes.call(jobs[start:stop], execution.pool)
            else:
                outcomes[start:stop] = [call(self._function, *job) for job in jobs[start:stop]]

        with execution.timed(self._name):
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
        failures = {}
        for row, (_, error, _) in enumerate(outcomes):
            if error is None:
                continue
            index = int(chunk.ids[INDEX, row])
            place = f"example {index}"
            if chunk.members is not None:
                place = f"the batch of examples {listed(chunk.members[row][INDEX])}"
            else:
                place += described(origin.locate(index))
            error.add_note(f"Raised in {self._name}, for {place}.")
            failures[row] = Failure(int(chunk.ids[SLOT, row]), error)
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
        kept = chunk.take(np.flatnonzero(keep))
        kept.failures = [*chunk.failures, *self._failures(chunk, outcomes, origin).values()]
        return kept


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # built-in functions may have no signature
        return False
