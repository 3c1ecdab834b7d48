"""Where the records of one shard lie, and what damage lies between them."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Indices

VERSION = 1  # This covers the packed form, and how damage is counted.
_LARGEST_RECORD = 1 << 31

_PACKED = struct.Struct("<IIQQQ")  # version, compression, size, digest, count of damage
_DAMAGE = struct.Struct("<QQQI")  # then the cause
COMPRESSIONS = ("", "gzip", "zlib")


class Damage(NamedTuple):
    """A stretch of a file that gives no record. It counts as one record in messages."""

    before: int  # how many sound records precede it
    offset: int
    size: int
    cause: str


class ShardIndex(NamedTuple):
    """Records lie end to end, but for damage. Each takes its size plus the format's framing."""

    sizes: NDArray[np.uint32]  # of the payloads
    damage: tuple[Damage, ...]
    digest: int  # of every record's size and stored checksum
    size: int  # of the plain bytes
    compression: str = ""

    def starts(self, framing: int) -> Indices:
        steps = np.zeros(len(self.sizes) + 1, np.int64)
        steps[1:] = self.sizes
        steps[1:] += framing
        for damage in self.damage:
            steps[damage.before] += damage.size
        return np.cumsum(steps, out=steps)[:-1]

    def ending_early(self, problem: str) -> ShardIndex:
        """Note a compressed stream that broke off. A record that it cut is the same damage."""
        damage = list(self.damage)
        if damage and damage[-1].offset + damage[-1].size == self.size:
            damage[-1] = damage[-1]._replace(cause=problem)
        else:
            damage.append(Damage(len(self.sizes), self.size, 0, problem))
        return self._replace(damage=tuple(damage))

    def pack(self) -> bytes:
        compression = COMPRESSIONS.index(self.compression)
        parts = [_PACKED.pack(VERSION, compression, self.size, self.digest, len(self.damage))]
        for *place, cause in self.damage:
            parts += [_DAMAGE.pack(*place, len(cause.encode())), cause.encode()]
        return b"".join([*parts, self.sizes.data])


def unpack(data: memoryview, framing: int) -> ShardIndex | None:
    """The inverse of `ShardIndex.pack`, or None for anything else."""
    try:
        version, compression, size, digest, count = _PACKED.unpack_from(data)
        at, damage = _PACKED.size, []
        for _ in range(count):
            before, offset, span, length = _DAMAGE.unpack_from(data, at)
            at += _DAMAGE.size + length
            damage.append(Damage(before, offset, span, str(data[at - length : at], "utf-8")))
        sizes = np.frombuffer(bytes(data[at:]), np.uint32)
        index = ShardIndex(sizes, tuple(damage), digest, size, COMPRESSIONS[compression])
    except (struct.error, ValueError, IndexError):
        return None
    covered = int(sizes.sum(dtype=np.int64)) + framing * len(sizes) + sum(d.size for d in damage)
    fits = covered == size < 1 << 63 and sizes.max(initial=0) <= _LARGEST_RECORD
    placed = at <= len(data) and all(d.before <= len(sizes) for d in damage)
    return index if version == VERSION and fits and placed else None


class ShardSummary(NamedTuple):
    """A shard's index without the places of its records."""

    records: int
    digest: int | None  # This is None where only the count is known, and the rest is a guess.
    size: int
    compression: str = ""
    damage: tuple[Damage, ...] = ()

    @classmethod
    def of(cls, index: ShardIndex) -> ShardSummary:
        return cls(len(index.sizes), index.digest, index.size, index.compression, index.damage)
