"""`map` with a built-in transform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from feedline._errors import FeedlineError
from feedline.dataset._chunk import DRAW, INDEX, SLOT, Chunk, Failure, ragged_keys
from feedline.dataset._context import Context
from feedline.dataset._elements import MismatchError, as_dict, check_keys, collate, like, take_rows
from feedline.dataset._execution import Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._random import fold
from feedline.dataset._stages import Randomness, Stage, Wanted
from feedline.dataset._transform import Transform


class MapTransform(Stage):
    costly = True

    def __init__(self, before: PipelineInfo, transform: Transform, seed: int) -> None:
        self._transform = transform
        self._name = type(transform).__name__
        self._random = None
        if transform.random:
            both = int(fold(transform.seed, seed)[0]) if seed else transform.seed
            self._random = Randomness(both, before)
        self.info = self._random.info if self._random else before
        if before.keys is not None:
            check_keys(transform.inputs, before.keys, self._name)
            keys = self._merged(dict.fromkeys(before.keys), dict.fromkeys(transform.outputs))
            self.info = self.info.but(keys=tuple(keys))

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None or self._unwanted(wanted):
            return wanted
        return wanted.difference(self._transform.outputs).union(self._transform.inputs)

    def signature(self) -> list[str]:
        return [self._random.signature] if self._random else []

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if self._unwanted(wanted):
            return chunk
        with execution.timed(self._name):
            if isinstance(chunk.data, dict):
                columns, errors = self._run(chunk.data, chunk.ids, origin, execution)
                return replace(chunk, data=columns).without(
                    execution.failures(errors, chunk.ids, origin)
                )
            if chunk.members is None:
                return self._apply_to_examples(chunk, origin, execution)
            return self._apply_to_batches(chunk, chunk.members, origin, execution)

    def _unwanted(self, wanted: Wanted) -> bool:
        return wanted is not None and wanted.isdisjoint(self._transform.outputs)

    def _merged(self, before: dict[Any, Any], made: dict[Any, Any]) -> dict[Any, Any]:
        inputs = self._transform.inputs
        return {k: v for k, v in before.items() if k in made or k not in inputs} | made

    def _run(
        self, columns: dict[Any, Any], ids: Indices, origin: Origin, execution: Execution
    ) -> tuple[dict[Any, Any], dict[int, Exception]]:
        random = self._random
        keys: Callable[[], Indices] | None = (lambda: random.of_examples(ids)) if random else None
        context = Context(ids.shape[1], execution.pool, keys)
        try:
            check_keys(self._transform.inputs, columns, self._name)
            made = self._transform.apply({k: columns[k] for k in self._transform.inputs}, context)
        except FeedlineError as error:  # about a whole column, for which one example stands
            if context.rows:
                row = error.row if isinstance(error, MismatchError) else 0
                error._at(origin.locate(int(ids[INDEX, row])))
            raise
        return self._merged(columns, made), context._errors

    def _apply_to_examples(self, chunk: Chunk, origin: Origin, execution: Execution) -> Chunk:
        """A user's examples go one at a time: a column of several might stack only by luck."""
        inputs, outputs = self._transform.inputs, self._transform.outputs
        elements = list(chunk.items())
        ragged = list(chunk.ragged_by_row())
        errors: dict[int, Exception] = {}

        def body(start: int, stop: int) -> None:
            for row in range(start, stop):
                values = as_dict(elements[row])
                values |= {k: collate([values[k]], ragged[row], k) for k in inputs if k in values}
                values, failed = self._run(values, chunk.ids[:, row : row + 1], origin, execution)
                if failed:
                    errors[row] = failed[0]
                    continue
                made = {key: values[key] for key in outputs}
                ragged[row] = ragged[row].difference(outputs) | ragged_keys(made)
                elements[row] = like(elements[row], values | {k: v[0] for k, v in made.items()})

        Context(len(chunk), execution.pool).parallel(len(chunk), body)
        made = replace(chunk, data=elements, ragged=ragged)
        return made.without(execution.failures(errors, chunk.ids, origin))

    def _apply_to_batches(
        self, chunk: Chunk, members: list[Indices], origin: Origin, execution: Execution
    ) -> Chunk:
        batches, members = list(chunk.items()), list(members)
        skipped: list[Failure] = []
        failed: dict[int, Failure] = {}
        for row, batch in enumerate(batches):
            values = as_dict(batch)
            check_keys(self._transform.inputs, values, self._name)
            values |= {key: _as_column(values[key]) for key in self._transform.inputs}
            ids = fit_ids(members[row], chunk.ids[:, row], len(values[self._transform.inputs[0]]))
            values, errors = self._run(values, ids, origin, execution)
            batches[row] = like(batch, values)
            if not errors:
                continue
            failures = execution.failures(dict(sorted(errors.items())), ids, origin)
            sound = np.delete(np.arange(ids.shape[1]), list(failures))
            here = [
                failure._replace(slot=int(chunk.ids[SLOT, row])) for failure in failures.values()
            ]
            fatal = [failure for failure in here if not failure.skipped]
            if fatal or (self.info.full_batches and not len(sound)):
                failed[row] = (fatal or here)[0]._replace(skipped=False)
                continue
            skipped += here
            rows = np.resize(sound, ids.shape[1]) if self.info.full_batches else sound
            batches[row], members[row] = take_rows(batches[row], rows), ids[:, rows]
            if self.info.padded and "valid" in values:
                batches[row]["valid"][len(sound) :] = False
        made = replace(chunk, data=batches, members=members, failures=[*chunk.failures, *skipped])
        return made.without(failed)


def _as_column(value: Any) -> Any:
    if isinstance(value, list):
        return collate(value, ()) if value else Ragged(value)
    return value if isinstance(value, Ragged) else np.asarray(value)


def fit_ids(members: Indices | None, own: Indices, rows: int) -> Indices:
    """Ids for the rows of a batch, whose number a user's function may have changed."""
    if members is not None and members.shape[1] == rows:
        return members
    ids = np.repeat(own[:, None], rows, axis=1)
    ids[DRAW] = fold(ids[DRAW], np.arange(rows))
    return ids
