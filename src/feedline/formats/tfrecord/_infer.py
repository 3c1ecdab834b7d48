"""Working out the features of a dataset from a sample of its records."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from feedline._errors import FeatureError
from feedline.formats.tfrecord._features import Feature, Fixed, VarLen, can_be_fixed
from feedline.formats.tfrecord._sources import RecordSource
from feedline.formats.tfrecord._stored import (
    BYTES,
    FLOAT,
    INT64,
    LIST_TYPES,
    SIBLING,
    ColumnSpec,
    decode_key,
    parse_description,
)
from feedline.formats.tfrecord._survey import take_survey
from feedline.storage._file import File


class _KeySummary(NamedTuple):
    """One key over the sample. `filled` and `empty` count lists by kind."""

    records: int
    filled: tuple[int, ...]
    empty: tuple[int, ...]
    fewest: int
    most: int
    descriptions: dict[bytes, int]


def infer(
    files: Sequence[File], records: RecordSource | None, skips_errors: bool
) -> list[ColumnSpec]:
    """The features, then the feature lists, each in the order of their keys."""
    survey, place = take_survey(files, records, skips_errors)
    features, lists = (
        {
            decode_key(summary[0]): _KeySummary(*summary[1:])
            for summary in survey.summaries(sequence)
        }
        for sequence in (False, True)
    )
    if survey.foreign > survey.examples or (survey.foreign and not features and not lists):
        raise FeatureError(
            "these records are not Examples or SequenceExamples.",
            "Use read_records to get their bytes.",
            place,
        )
    columns, room, keys = [], survey.longest, features.keys() | lists.keys()
    for key, seen in features.items():
        if not (key.endswith(SIBLING) and key.removesuffix(SIBLING) in keys):
            regular = seen.records == survey.examples and not key.startswith("image/object/")
            sibling = features.get(key + SIBLING)
            feature = _array(seen, sibling, regular, room) if sibling else _list(seen, regular)
            columns.append(ColumnSpec(key, feature, inferred=True))
    for key, seen in lists.items():
        regular, shared = not key.startswith("image/object/"), key in features
        sibling = None if shared else features.get(key + SIBLING)
        feature = _steps(seen, sibling, regular, room) if sibling else _list(seen, regular)
        columns.append(ColumnSpec(key, feature, inferred=True, sequence=True, may_share_key=shared))
    return columns


def _list(seen: _KeySummary, regular: bool) -> Feature:
    # Writers often give an empty list any kind, so those count only when there is nothing else.
    kind = max((FLOAT, INT64, BYTES), key=lambda kind: (seen.filled[kind], seen.empty[kind]))
    if regular and seen.fewest == seen.most > 0:
        return Fixed(() if seen.most == 1 else (seen.most,), LIST_TYPES[kind])
    return VarLen(LIST_TYPES[kind])


def _array(seen: _KeySummary, sibling: _KeySummary, regular: bool, room: int) -> Feature:
    """`room` bounds the bytes of a record, so that a false description cannot size a batch."""
    found = set(filter(None, map(parse_description, sibling.descriptions)))
    dtypes = {description.dtype for description in found}
    always = sibling.records >= seen.records
    if regular and always and len(found) == 1:
        dtype, shape = next(iter(found))
        if can_be_fixed(shape, dtype) and math.prod(shape) <= room:
            return Fixed(shape, dtype)
    if not always:  # plain lists too, which have types of their own
        kinds = [kind for kind in LIST_TYPES if seen.filled[kind]]
        if kinds not in ([FLOAT], [INT64]) or dtypes != {LIST_TYPES[kinds[0]]}:
            return VarLen(None, shaped=True)
    return VarLen(dtypes.pop() if len(dtypes) == 1 else None, shaped=True)


def _steps(seen: _KeySummary, sibling: _KeySummary, regular: bool, room: int) -> Feature:
    """One step of a feature list that some records describe. `room` is as for `_array`."""
    parsed = [(parse_description(text), count) for text, count in sibling.descriptions.items()]
    wholes = [(whole, count) for whole, count in parsed if whole and whole.shape]
    steps = {whole.step() for whole, _ in wholes}
    dtypes = {step.dtype for step in steps}
    if sibling.most > 1 or len(dtypes) != 1:  # the survey keeps no descriptions of single steps
        return VarLen(None, shaped=True)
    dtype, shape = next(iter(steps))
    if sum(whole.shape[0] * count for whole, count in wholes) >= sum(seen.filled + seen.empty):
        if regular and len(steps) == 1 and can_be_fixed(shape, dtype) and math.prod(shape) <= room:
            return Fixed(shape, dtype)
        return VarLen(dtype, shaped=True)
    plain = _list(seen, regular)  # some steps have no description, and so types of their own
    if sum(map(bool, seen.filled)) > 1 or plain.dtype is bytes or plain.dtype != dtype:
        return VarLen(None, shaped=True)
    if isinstance(plain, VarLen):
        return VarLen(dtype, shaped=any(len(step.shape) != 1 for step in steps))
    return plain if steps == {(dtype, plain.shape)} else VarLen(dtype, shaped=True)
