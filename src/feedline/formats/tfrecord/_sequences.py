"""Feature lists: other readers take the steps of a batch as their rows."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from feedline._errors import FeedlineError, counted
from feedline._native import records as native
from feedline.dataset._ragged import Indices, Ragged, Spans
from feedline.dataset._source import Column
from feedline.formats.tfrecord._column_reader import BatchRecords, ColumnReader, ParsedColumn
from feedline.formats.tfrecord._columns import as_bytes, reader_for, split
from feedline.formats.tfrecord._features import Fixed, Raw, SerializedTensor, VarLen, can_be_fixed
from feedline.formats.tfrecord._stored import (
    SIBLING,
    ArrayDescription,
    ColumnSpec,
    EncodedFeature,
    encode_key,
    false_description_error,
    interpret,
    malformed_error,
    missing_error,
    parse_description,
    steps_are_listed,
)


class SequenceReader(ColumnReader):
    """Lists with no description are read together, and so are those whose steps have the same."""

    def __init__(self, wanted: ColumnSpec) -> None:
        key, feature = encode_key(wanted.key), wanted.feature
        super().__init__(wanted, native.Column(key, native.Mode.STEPS, b""))
        tensors = isinstance(feature, SerializedTensor)
        if wanted.inferred or not (tensors or isinstance(feature.dtype, type)):
            self.columns += (native.Column(key + SIBLING.encode(), native.Mode.STRINGS, b""),)
            if wanted.may_share_key:
                self.columns += (native.Column(key, native.Mode.STRINGS, b""),)
        self._plain = _StepReader(wanted)
        defaults = isinstance(feature, Fixed) and feature.default is not None
        self._optional = wanted.inferred or defaults or isinstance(feature, VarLen)
        shape = feature.shape if isinstance(feature, Fixed | Raw) and not defaults else (0,)
        self._least = math.prod(shape)

    def finish(self, parsed: list[ParsedColumn], rows: BatchRecords) -> Column:
        places, marks = parsed[0]
        for row in np.flatnonzero(marks).tolist():
            try:
                if marks[row] == native.ODD:
                    raise malformed_error()
                if not self._optional:
                    stored = rows.look_up(row, self.wanted.key)._replace(feature=None)
                    raise missing_error(self.wanted, stored)
            except FeedlineError as error:
                rows.fail(row, error)
        # A value takes a byte or more, and no memory is spent on lists too short for their shapes.
        room, counts = places[1] - places[0], places[2]
        odd = counts > room // max(1, self._least)
        described, alike = _descriptions(parsed, rows), defaultdict(list)
        for row, texts in described.items():
            whole = parse_description(texts[0]) if len(texts) == 1 else None
            if whole and whole.shape[:1] == (counts[row],) and math.prod(whole.shape) <= room[row]:
                alike[whole.step()].append(row)
            odd[row] = True
        groups = {step: members for step, members in alike.items() if self._takes(step)}
        if groups and not isinstance(self.wanted.feature, VarLen):
            ((step, members),) = groups.items()
            if len(members) == len(marks):
                return _steps_of(self.wanted.key, step).read(places, members, rows)
        column = self._plain.read(places * ~odd, range(len(marks)), rows)
        if not odd.any():
            return column
        items = column.tolist()
        flat = isinstance(self.wanted.feature, VarLen) and not self.wanted.feature.shaped
        for step, members in groups.items():
            arrays = _steps_of(self.wanted.key, step).read(places[:, members], members, rows)
            for row, array in zip(members, arrays, strict=True):
                items[row] = Ragged(each.reshape(-1) for each in array) if flat else array
            odd[members] = False
        for row in np.flatnonzero(odd).tolist():
            try:
                value = self._step_by_step(places[:, [row]], described.get(row), rows)
                items[row] = items[row] if value is None else value
            except FeedlineError as error:
                rows.fail(row, error)
        return Ragged(items)

    def _takes(self, step: ArrayDescription) -> bool:
        """Whether such steps are what was asked for, with no conversion."""
        feature = self.wanted.feature
        if isinstance(feature.dtype, type) or not can_be_fixed(step.shape, step.dtype):
            return False
        if feature.dtype is not None and feature.dtype != step.dtype:
            return False
        if isinstance(feature, VarLen):
            return feature.shaped or not self.wanted.inferred or len(step.shape) == 1
        return feature.shape == step.shape

    def _step_by_step(self, place: Indices, texts: list[bytes] | None, rows: BatchRecords) -> Any:
        """The general path for one list. None if it is empty and has no shape of its own."""
        starts, ends, _ = split(rows.buffer, place, steps=True)
        count, feature = len(starts), self.wanted.feature
        whole = parse_description(texts[0]) if texts and len(texts) == 1 else None
        if texts is None:
            texts = [b""] * count
        elif whole and whole.shape[:1] == (count,):
            texts = [whole.step().text()] * count
        elif len(texts) != count or count < 2:
            raise false_description_error(self.wanted.key, counted(count, "step"), texts)
        steps = []
        for step, (start, end, text) in enumerate(zip(starts, ends, texts, strict=True)):
            try:
                stored = EncodedFeature(rows.buffer[start:end].tobytes(), step_description=text)
                steps.append(interpret(self.wanted, stored))
            except FeedlineError as error:
                raise _at_step(step, error) from None
        if isinstance(feature, VarLen):
            if not (whole and feature.shaped):
                return Ragged(steps)
            if not steps:
                return np.empty(whole.shape, feature.dtype or whole.dtype)
        elif feature.shape is None or -1 in feature.shape:
            return Ragged(steps)
        return np.stack(steps) if steps else None


class _StepReader:
    """Reads lists whose steps all have one description, or none."""

    def __init__(self, wanted: ColumnSpec, description: bytes = b"") -> None:
        self._feature, self._description = wanted.feature, description
        self._reader = reader_for(wanted)
        self._schema = native.Schema(self._reader.columns, False)

    def read(self, places: Indices, members: list[int] | range, rows: BatchRecords) -> Ragged:
        """`members` are the rows whose lists are at `places`."""
        starts, ends, bounds = split(rows.buffer, np.ascontiguousarray(places), steps=True)

        def look_up(step: int, _: str) -> EncodedFeature:
            feature = rows.buffer[starts[step] : ends[step]].tobytes()
            return EncodedFeature(feature, step_description=self._description)

        def fail(step: int, error: Exception) -> None:
            member = int(np.searchsorted(bounds, step, "right")) - 1
            rows.fail(members[member], _at_step(step - bounds[member], error))

        outputs = self._reader.allocate(len(starts))
        marks = np.zeros((1, len(starts)), np.uint8)
        batch = native.Batch(self._schema, len(starts), marks, [as_bytes(outputs[0])])
        batch.parse_features(rows.buffer, starts, ends)
        parsed = [ParsedColumn(outputs[0], marks[0])]
        steps = self._reader.finish(parsed, BatchRecords(rows.buffer, look_up, fail))
        if isinstance(steps, np.ndarray):
            return Spans(steps, bounds[:-1], bounds[1:])
        shape = None if isinstance(self._feature, VarLen) else self._feature.shape
        if shape is not None and -1 not in shape:  # strings, which stack as objects
            strings = np.empty((len(steps), *shape), object)
            for step, value in enumerate(steps):
                if getattr(value, "shape", ()) == shape:  # else it has failed
                    strings[step] = value
            steps = strings
        return Ragged(steps[start:stop] for start, stop in pairwise(bounds.tolist()))


@functools.lru_cache(maxsize=256)
def _steps_of(key: str, step: ArrayDescription) -> _StepReader:
    feature = (Fixed if steps_are_listed(step) else Raw)(step.shape, step.dtype)
    return _StepReader(ColumnSpec(key, feature, sequence=True), step.text())


def _descriptions(parsed: list[ParsedColumn], rows: BatchRecords) -> dict[int, list[bytes]]:
    """The values of the sibling, for each row whose list has one."""
    if len(parsed) == 1:
        return {}
    (places, marks), lists = parsed[1], parsed[0]
    # A row that has failed has neither marks nor places.
    described = (lists.marks == 0) & ((marks == native.ODD) | (places[1] > places[0]))
    if len(parsed) == 3:  # If a feature shares the list's key, KEY/.array describes that feature.
        described &= parsed[2].marks == native.ABSENT
    starts, ends, bounds = split(rows.buffer, places, steps=False)
    texts = native.strings(rows.buffer, starts, ends)
    return {row: texts[bounds[row] : bounds[row + 1]] for row in np.flatnonzero(described).tolist()}


def _at_step(step: int, error: Exception) -> Exception:
    if isinstance(error, FeedlineError):
        error.cause = f"at step {step}, {error.cause}"
    return error
