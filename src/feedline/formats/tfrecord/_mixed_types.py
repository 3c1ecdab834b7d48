"""Warns of a key that holds one type in some records, and another type in others."""

from __future__ import annotations

from feedline._errors import printable, warn
from feedline._native import encode
from feedline.formats.tfrecord._stored import BYTES, FLOAT, INT64, SIBLING, decode_key, quoted

_NOUNS = {BYTES: "bytes", FLOAT: "floats", INT64: "integers"}
_MOST_KEYS = 10_000  # so that memory stays flat where each record has keys of its own


class MixedTypeCheck:
    """Looks at finished records, so it sees those of every worker, and messages made elsewhere.

    It only warns, since TensorFlow's writer takes such records too.
    """

    def __init__(self, target: str) -> None:
        self._target = printable(target)
        self._latest: list[tuple[bool, bytes, int]] = []
        # For each key, a bit for each kind of list seen: among plain lists, and among all. The two
        # are kept apart because arrays have a description, and read back whatever their types.
        self._kinds: dict[tuple[bool, bytes], tuple[int, int]] = {}

    def add(self, record: bytes) -> None:
        if (entries := encode.filled_lists(record)) == self._latest:
            return
        self._latest, keys = entries, {key for _, key, _ in entries}
        for sequence, key, kinds in entries:
            plain, every = before = self._kinds.get((sequence, key), (0, 0))
            after = plain | (0 if key + SIBLING.encode() in keys else kinds), every | kinds
            if after != before and (every or len(self._kinds) < _MOST_KEYS):
                self._kinds[sequence, key] = after
                if _is_mixed(*after) and not _is_mixed(*before):
                    self._warn(key, after[1])

    def _warn(self, key: bytes, kinds: int) -> None:
        first, second, *_ = (noun for kind, noun in _NOUNS.items() if kinds >> kind & 1)
        warn(
            f"{self._target}: {quoted(decode_key(key))} holds {first} in some records "
            f"and {second} in others, so no feature of one type can read it. "
            "Give it one type in every example, such as with float().",
            stacklevel=4,
        )


def _is_mixed(plain: int, every: int) -> bool:
    return bool(plain) and every.bit_count() > 1
