"""`map` with a `Transform`, and a transform's call on one example."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from feedline._arguments import integer, one_of
from feedline._errors import FeedlineError, warn
from feedline.dataset._chunk import DRAW, INDEX, SLOT, Chunk, Failure, make_ids, ragged_keys
from feedline.dataset._context import Context, Execution, MemoryOrigin, Origin, listed, no_keys
from feedline.dataset._elements import (
    MismatchError,
    as_dict,
    check_keys,
    collate,
    count_rows,
    like,
    missing_key,
    take_rows,
    to_numpy,
)
from feedline.dataset._example_groups import ExampleGroup, group_examples
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Indices, Ragged
from feedline.dataset._random import fold
from feedline.dataset._results import in_calls
from feedline.dataset._stages import RandomKeys, Stage, Wanted
from feedline.dataset._transform import Key, Scope, Transform
from feedline.dataset._user_columns import ColumnTypes, call_checked, unshared


class MapTransform(Stage):
    costly = True
    #: The inputs that stay as they are, without being outputs.
    _kept: frozenset[Key] = frozenset()

    def __init__(
        self, before: PipelineInfo, transform: Transform, seed: int, numbered: bool = True
    ) -> None:
        #: The transform as the user gave it. A subclass may call it through another.
        self.transform = self._transform = transform
        self._name = type(transform).__name__
        self._inputs = _declared(transform, "inputs")
        self._outputs = _declared(transform, "outputs")
        # Our own transforms are tested, so only a user's results are checked.
        self._builtin = type(transform).__module__.startswith("feedline.")
        self._new = frozenset(transform._feedline_new_outputs if self._builtin else ())
        self._types = ColumnTypes(f"{self._name}.apply", ' To pad a batch, set scope = "batch".')
        scope = one_of(f"{self._name}.scope", transform.scope, get_args(Scope))
        self._takes_batches = scope == "batch"
        if self._takes_batches and not before.batched:
            raise ValueError(f'{self._name} has scope "batch": map it after batch()')
        if transform.random:
            own = integer(f"{self._name}.seed", transform.seed)
            self._random = RandomKeys(int(fold(own, seed)[0]) if seed else own, before, numbered)
        self.info = self._random.info if self._random else before
        if before.keys is not None:
            check_keys(self._inputs, before.keys, self._name)
            keys = self._merged(dict.fromkeys(before.keys), dict.fromkeys(self._outputs))
            self.info = self.info.but(keys=tuple(keys))

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None or self._unwanted(wanted):
            return wanted
        return wanted.difference(self._outputs).union(self._inputs)

    def fresh_after(self, before: frozenset[Any]) -> frozenset[Any]:
        return before.difference(self._inputs, self._outputs) | self._new

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        if self._unwanted(wanted):
            return chunk
        if self._builtin:
            # Our own transforms write only to input that they own, so they may be run again.
            return self._apply(chunk, origin, execution)

        def apply_to_rows(rows: slice) -> Chunk:
            return self._apply(chunk.take(rows), origin, execution)

        made = in_calls(self, apply_to_rows, chunk.ids[SLOT], self._outputs, execution)
        made.failures = [*chunk.failures, *made.failures]
        return made

    def _apply(self, chunk: Chunk, origin: Origin, execution: Execution) -> Chunk:
        with execution.timed(self._name):
            if isinstance(chunk.data, dict):
                made, errors = self._run(chunk.data, chunk.ids, origin, execution)
                if not self._builtin and len(errors) < len(chunk):
                    self._types.check(made)
                failures = execution.failures(errors, chunk.ids, origin)
                return replace(chunk, data=self._merged(chunk.data, made)).without(failures)
            if chunk.members is None:
                return self._apply_to_examples(chunk, origin, execution)
            return self._apply_to_batches(chunk, chunk.members, origin, execution)

    def _unwanted(self, wanted: Wanted) -> bool:
        return wanted is not None and wanted.isdisjoint(self._outputs)

    def _merged(self, before: dict[Any, Any], made: dict[Any, Any]) -> dict[Any, Any]:
        used_up = set(self._inputs).difference(made, self._kept)
        return {key: value for key, value in before.items() if key not in used_up} | made

    def _run(
        self, columns: dict[Any, Any], ids: Indices, origin: Origin, execution: Execution
    ) -> tuple[dict[Any, Any], dict[int, Exception]]:
        """Call the transform once. Return the columns that it made, and the rows that it lost."""
        draws = partial(self._random.of_examples, ids) if self._random else no_keys
        context = Context(ids.shape[1], execution.pool, draws, self._takes_batches)

        def apply_to_rows(rows: slice, context: Context) -> Any:
            return self._transform.apply({k: columns[k][rows] for k in self._inputs}, context)

        try:
            check_keys(self._inputs, columns, self._name)
            if self._builtin:
                made = dict(self._call_builtin(columns, context))
            else:
                name = f"{self._name}.apply"
                made = call_checked(name, apply_to_rows, self._outputs, self._outputs, context)
                made = unshared(made)
        except FeedlineError as error:
            # The error is about a whole column, so one example stands for all.
            if context.rows:
                row = error.row if isinstance(error, MismatchError) else 0
                error._at(origin.locate(int(ids[INDEX, row])))
            raise
        except Exception as error:
            error.add_note(f"Raised in {self._name}, for the examples {listed(ids[INDEX])}.")
            raise
        return made, context._errors

    def _call_builtin(self, columns: dict[Any, Any], context: Context) -> Mapping[Any, Any]:
        return self._transform.apply({k: columns[k] for k in self._inputs}, context)

    def _apply_to_examples(self, chunk: Chunk, origin: Origin, execution: Execution) -> Chunk:
        """Apply the transform to a user's examples, with a call for each group that stacks.

        Which examples meet in a chunk depends on timing. So only values of the same shape and
        dtype share a call, and an example that fails beside others is tried again alone.
        """
        elements, ragged = chunk.items(), list(chunk.ragged_by_row())
        tables = [
            element.copy() if type(element) is dict else as_dict(element) for element in elements
        ]
        values = {key: self._values_of(key, tables, chunk.ids, origin) for key in self._inputs}
        errors: dict[int, Exception] = {}
        raised: dict[int, FeedlineError] = {}
        failed_together: list[ExampleGroup] = []

        def apply_to_group(group: ExampleGroup) -> None:
            rows = group.rows
            try:
                made, failed = self._run(group.columns, chunk.ids[:, rows], origin, execution)
            except FeedlineError as error:
                if len(rows) == 1:
                    raised[rows[0]] = error
                else:
                    failed_together.extend(group.singles(range(len(rows))))
                return
            if failed:
                if len(rows) == 1:
                    errors[rows[0]] = failed[0]
                else:
                    failed_together.extend(group.singles(failed))
                sound = np.delete(np.arange(len(rows)), list(failed))
                rows, made = np.take(rows, sound).tolist(), take_rows(made, sound)
            self._write_rows(made, [tables[row] for row in rows])
            after = group.ragged.difference(self._outputs) | ragged_keys(made)
            for row in rows:
                ragged[row] = after

        execution.for_each(apply_to_group, group_examples(values, ragged))
        execution.for_each(apply_to_group, failed_together)
        if raised:
            raise raised[min(raised)]
        data = [t if type(e) is dict else like(e, t) for e, t in zip(elements, tables, strict=True)]
        made = replace(chunk, data=data, ragged=ragged)
        return made.without(execution.failures(errors, chunk.ids, origin))

    def _values_of(
        self, key: Key, tables: list[dict[Any, Any]], ids: Indices, origin: Origin
    ) -> list[Any]:
        try:
            return [table[key] for table in tables]
        except KeyError:
            row = next(row for row, table in enumerate(tables) if key not in table)
            place = origin.locate(int(ids[INDEX, row]))
            raise missing_key(key, tables[row], self._name)._at(place) from None

    def _write_rows(self, made: dict[Any, Any], tables: list[dict[Any, Any]]) -> None:
        """Put the rows of the columns that were made into the examples, in place of the inputs."""
        for key in set(self._inputs).difference(made, self._kept):
            for table in tables:
                del table[key]
        for key, column in made.items():
            for table, value in zip(tables, column, strict=True):
                table[key] = value

    def _apply_to_batches(
        self, chunk: Chunk, members: list[Indices], origin: Origin, execution: Execution
    ) -> Chunk:
        batches, members = list(chunk.items()), list(members)
        skipped: list[Failure] = []
        failed: dict[int, Failure] = {}
        for row, batch in enumerate(batches):
            values = as_dict(batch)
            check_keys(self._inputs, values, self._name)
            size = members[row].shape[1]
            values |= {key: self._as_column(key, values[key], size) for key in self._inputs}
            if values:
                size = len(values[self._inputs[0]]) if self._inputs else count_rows(batch)
            ids = fit_ids(members[row], chunk.ids[:, row], size)
            made, errors = self._run(values, ids, origin, execution)
            values = self._merged(values, made)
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
                if not fatal:
                    failed[row].error.add_note(
                        "It cannot be skipped, since its batch must stay full and has no sound "
                        f"example to repeat. Map {self._name} before batch()."
                    )
                continue
            skipped += here
            rows = np.resize(sound, ids.shape[1]) if self.info.full_batches else sound
            batches[row], members[row] = take_rows(batches[row], rows), ids[:, rows]
            if self.info.padded and "valid" in values:
                batches[row]["valid"][len(sound) :] = False
        done = replace(chunk, data=batches, members=members, failures=[*chunk.failures, *skipped])
        return done.without(failed)

    def _as_column(self, key: Key, value: Any, rows: int) -> Any:
        """Return one value of a batch as the column that the transform gets before `batch`."""
        if isinstance(value, list):
            return collate(value, ()) if value else Ragged(value)
        if not _is_nested_batch(value, rows):
            return value if isinstance(value, Ragged) else np.asarray(value)
        if isinstance(value, tuple):
            if self.info.mapped_batches and len(value) == rows:
                warn(
                    f"{self._name} takes the tuple under {key!r} for one entry an example, but it "
                    "could be a tuple of columns. Let your function return an array or a list."
                )
                return np.asarray(value)
            if all(isinstance(part, np.ndarray) and part.ndim == 1 for part in value):
                return np.stack(value, axis=1)
        return Ragged(take_rows(value, row) for row in range(rows))


def apply_to_one(transform: Transform, example: Any, index: int | None, epoch: int) -> Any:
    """Do the work of `Transform.__call__`. A transform of batches gets a batch of one."""
    stage = transform._feedline_stage(PipelineInfo(batched=True), seed=0)
    bare = not isinstance(example, Mapping | tuple) and len(stage._inputs) == 1
    ids = ids_of_call(index, epoch)
    element = {stage._inputs[0]: example} if bare else example
    values = {k: to_numpy(v) if k in stage._inputs else v for k, v in as_dict(element).items()}
    chunk = Chunk(ids, [like(element, values)])
    chunk = stage.apply(chunk, None, MemoryOrigin(), Execution())
    if chunk.failures:
        raise chunk.failures[0].error
    (made,) = chunk.items()
    return made[stage._outputs[0]] if bare and len(made) == 1 else made


def ids_of_call(index: int | None, epoch: int) -> Indices:
    """The ids of an element outside a pipeline. Without `index`, its draws are new."""
    # The system's random numbers differ between forked workers, unlike a generator's of ours.
    draw = int.from_bytes(os.urandom(7)) if index is None else 0
    number = 0 if index is None else integer("index", index)
    return make_ids(np.array([number]), integer("epoch", epoch), draw)


def _declared(transform: Transform, name: str) -> tuple[Key, ...]:
    keys = getattr(transform, name, None)
    if not isinstance(keys, tuple | list) or not all(isinstance(key, Key) for key in keys):
        raise TypeError(
            f'{type(transform).__name__}.{name} must be a tuple of keys, as in ("image",), '
            f"not {keys!r}"
        )
    return tuple(keys)


def _is_nested_batch(value: Any, rows: int) -> bool:
    """Whether the value is a dict or tuple of columns, as `batch` makes of dicts and tuples."""
    if not isinstance(value, Mapping | tuple):
        return False
    try:
        return count_rows(value) == rows
    except FeedlineError:
        return False


def fit_ids(members: Indices | None, own: Indices, rows: int) -> Indices:
    """Ids for the rows of a batch, whose number a user's function may have changed."""
    if members is not None and members.shape[1] == rows:
        return members
    ids = np.repeat(own[:, None], rows, axis=1)
    ids[DRAW] = fold(ids[DRAW], np.arange(rows))
    return ids
