"""Working out the features of a dataset from a sample of its records."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline._errors import FeatureError, Location, StorageError
from feedline._native import records as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices
from feedline.formats.tfrecord._features import Feature, Fixed, VarLen, can_be_fixed
from feedline.formats.tfrecord._heads import survey_heads
from feedline.formats.tfrecord._records import Records
from feedline.formats.tfrecord._stored import (
    BYTES,
    FLOAT,
    INT64,
    LIST_TYPES,
    SIBLING,
    Wanted,
    decode_key,
    parse_description,
)
from feedline.storage._objects import File, name_of

_MOST_RECORDS = 10_000
_MOST_BYTES = 100 * 10**6
_BYTES_AT_ONCE = 4 << 20
_MOST_INFLATED_SHARDS = 8


class _Seen(NamedTuple):
    """One key over the sample. `filled` and `empty` count lists by kind."""

    records: int
    filled: tuple[int, ...]
    empty: tuple[int, ...]
    fewest: int
    most: int
    descriptions: dict[bytes, int]


def infer(files: Sequence[File], records: Records | None, skips_errors: bool) -> list[Wanted]:
    """The features, then the feature lists, each in the order of their keys."""
    if records is None or (records.remote and not _is_small(records)):
        survey, place = survey_heads(files, skips_errors), Location(name_of(files[0]))
    else:
        survey = _survey(records, skips_errors)
        place = Location(records.locate(0).path if len(records) else None)
    features, lists = (
        {decode_key(summary[0]): _Seen(*summary[1:]) for summary in survey.summaries(sequence)}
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
            columns.append(Wanted(key, feature, inferred=True))
    for key, seen in lists.items():
        regular, shared = not key.startswith("image/object/"), key in features
        sibling = None if shared else features.get(key + SIBLING)
        feature = _steps(seen, sibling, regular, room) if sibling else _list(seen, regular)
        columns.append(Wanted(key, feature, inferred=True, sequence=True, may_share_key=shared))
    return columns


def _is_small(records: Records) -> bool:
    return len(records) <= _MOST_RECORDS and records.size <= _MOST_BYTES and records.fits_cache


def _survey(records: Records, skips_errors: bool) -> native.Survey:
    survey = native.Survey()
    sample = _sample(records)
    step = max(1, _BYTES_AT_ONCE * len(records) // max(1, records.size))
    failures: list[Exception] = []
    for start in range(0, len(sample), step):
        indices = sample[start : start + step]
        context = Context(len(indices))
        payloads, status = records.fetch(indices, context)
        failures += context._errors.values()
        sound = status == native.SOUND
        survey.add(payloads.buffer, payloads.starts[sound], payloads.ends[sound])
    # Damage is otherwise left for the read that meets it.
    for error in failures:
        if isinstance(error, StorageError) or (len(failures) == len(sample) and not skips_errors):
            raise error
    return survey


def _sample(records: Records) -> Indices:
    total = len(records)
    count = min(total, _MOST_RECORDS, max(2, _MOST_BYTES * total // max(1, records.size)))
    if records.fits_cache or count == total:
        return _spread(0, total, count)
    # Visiting every shard would inflate the whole dataset each time that it is opened.
    bounds = np.unique(records.bounds)
    shards = _spread(0, len(bounds) - 1, _MOST_INFLATED_SHARDS)
    share = max(1, count // len(shards))
    return np.concatenate([_spread(bounds[shard], bounds[shard + 1], share) for shard in shards])


def _spread(start: int, stop: int, count: int) -> Indices:
    """Up to `count` numbers evenly over a range, with both its ends."""
    count = min(count, stop - start)
    return start + np.arange(count, dtype=np.int64) * (stop - start - 1) // max(1, count - 1)


def _list(seen: _Seen, regular: bool) -> Feature:
    # Writers often give an empty list any kind, so those count only when there is nothing else.
    kind = max((FLOAT, INT64, BYTES), key=lambda kind: (seen.filled[kind], seen.empty[kind]))
    if regular and seen.fewest == seen.most > 0:
        return Fixed(() if seen.most == 1 else (seen.most,), LIST_TYPES[kind])
    return VarLen(LIST_TYPES[kind])


def _array(seen: _Seen, sibling: _Seen, regular: bool, room: int) -> Feature:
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


def _steps(seen: _Seen, sibling: _Seen, regular: bool, room: int) -> Feature:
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
