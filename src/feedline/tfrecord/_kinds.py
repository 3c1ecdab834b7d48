"""Notices a key that goes into one kind of list in some records, and another in others."""

from __future__ import annotations

import warnings

import numpy as np

from feedline._errors import FeedlineWarning, printable
from feedline._native import records as native
from feedline.tfrecord._stored import BYTES, FLOAT, INT64, SIBLING, decode_key, quoted

_NOUNS = {BYTES: "bytes", FLOAT: "floats", INT64: "integers"}
_HEADER, _FOOTER = 12, 4
_WAITING_BYTES = 32 << 10  # small records share a call
_SURVEY_RECORDS = 1024  # then a new survey begins, so that its memory stays flat
_MOST_KEYS = 10_000


class KindWatch:
    """Looks at finished records, so it sees those of every worker, and messages made elsewhere.

    It only warns, since TensorFlow's writer takes such records too.
    """

    def __init__(self, target: object) -> None:
        self._target = printable(str(target))
        self._waiting: list[bytes] = []
        self._bytes = 0
        self._survey = native.Survey()
        self._kinds: dict[tuple[bool, bytes], set[int]] = {}

    def add(self, record: bytes) -> None:
        self._waiting.append(record)
        self._bytes += len(record)
        if self._bytes >= _WAITING_BYTES:
            self._look()
            if self._survey.examples >= _SURVEY_RECORDS:
                self.check()

    def check(self) -> None:
        """Warn of each key that has become mixed since the last call."""
        self._look()
        survey, self._survey = self._survey, native.Survey()
        for sequence in False, True:
            summaries = survey.summaries(sequence)
            counts = {summary[0]: summary[1] for summary in summaries}
            for key, count, filled, *_ in summaries:
                # Arrays that describe themselves come back whatever their types.
                if counts.get(key + SIBLING.encode()) != count:
                    self._note(sequence, key, {kind for kind in _NOUNS if filled[kind]})

    def _look(self) -> None:
        bounds = np.array([0, *map(len, self._waiting)], np.int64).cumsum()
        buffer = np.frombuffer(b"".join(self._waiting), np.uint8)
        self._survey.add(buffer, bounds[:-1] + _HEADER, bounds[1:] - _FOOTER)
        self._waiting, self._bytes = [], 0

    def _note(self, sequence: bool, key: bytes, kinds: set[int]) -> None:
        before = self._kinds.get((sequence, key), set())
        if before or len(self._kinds) < _MOST_KEYS:
            self._kinds[sequence, key] = before | kinds
        if len(before) < 2 <= len(before | kinds):
            first, second = (_NOUNS[kind] for kind in sorted(before | kinds)[:2])
            warnings.warn(
                f"{self._target}: {quoted(decode_key(key))} holds {first} in some records and "
                f"{second} in others, so no Fixed or VarLen feature of one type can read it. "
                "Give it one type in every example, such as with float().",
                FeedlineWarning,
                stacklevel=2,
            )
