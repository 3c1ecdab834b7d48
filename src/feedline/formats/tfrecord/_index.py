"""Where the records of one shard lie, and what damage lies between them."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._native import records as native
from feedline.dataset._ragged import Indices

FRAMING = 16  # the bytes around each payload
HEADER = 12  # those of them that come before it
VERSION = 1  # of the packed form, and of how damage is counted

_PACKED = struct.Struct("<IIQQQ")  # version, compression, size, digest, count of damage
_DAMAGE = struct.Struct("<QQQI")  # then the cause
COMPRESSIONS = ("", "gzip", "zlib")


class Damage(NamedTuple):
    """A stretch of a file that gives no record. It counts as one record in messages."""

    before: int  # how many sound records precede it
    offset: int
    size: int
    cause: str


class Index(NamedTuple):
    sizes: NDArray[np.uint32]  # of the payloads
    damage: tuple[Damage, ...]
    digest: int  # of every record's size and stored checksum
    size: int  # of the plain bytes
    compression: str = ""

    def starts(self) -> Indices:
        steps = np.zeros(len(self.sizes) + 1, np.int64)
        steps[1:] = self.sizes
        steps[1:] += FRAMING
        for damage in self.damage:
            steps[damage.before] += damage.size
        return np.cumsum(steps, out=steps)[:-1]

    def pack(self) -> bytes:
        compression = COMPRESSIONS.index(self.compression)
        parts = [_PACKED.pack(VERSION, compression, self.size, self.digest, len(self.damage))]
        for *place, cause in self.damage:
            parts += [_DAMAGE.pack(*place, len(cause.encode())), cause.encode()]
        return b"".join([*parts, self.sizes.data])


def unpack(data: memoryview) -> Index | None:
    """The inverse of `Index.pack`, or None for anything else."""
    try:
        version, compression, size, digest, count = _PACKED.unpack_from(data)
        at, damage = _PACKED.size, []
        for _ in range(count):
            before, offset, span, length = _DAMAGE.unpack_from(data, at)
            at += _DAMAGE.size + length
            damage.append(Damage(before, offset, span, str(data[at - length : at], "utf-8")))
        sizes = np.frombuffer(bytes(data[at:]), np.uint32)
        index = Index(sizes, tuple(damage), digest, size, COMPRESSIONS[compression])
    except (struct.error, ValueError, IndexError):
        return None
    covered = int(sizes.sum(dtype=np.int64)) + FRAMING * len(sizes) + sum(d.size for d in damage)
    fits = covered == size < 1 << 63 and sizes.max(initial=0) <= native.LARGEST_RECORD
    placed = at <= len(data) and all(d.before <= len(sizes) for d in damage)
    return index if version == VERSION and fits and placed else None


def build_index(
    file: native.Extent, check_in: Callable[[], object], on_damage: Callable[[int], object] = bool
) -> Index:
    """Follow the headers through a file.

    `check_in` is called now and then, and `on_damage` with the count so far. Either may raise.
    """
    parts, damage = [], []
    position = digest = count = 0
    while position < file.size:
        check_in()
        found = file.scan(position, digest)
        parts.append(found.sizes)
        count += len(parts[-1]) // 4
        position, digest = found.position, found.digest
        if found.stop not in (native.Stop.END, native.Stop.PAUSE):
            end, cause = measure_damage(file, found, check_in)
            damage.append(Damage(count, position, end - position, cause))
            on_damage(len(damage))
            position = end
    return Index(np.frombuffer(b"".join(parts), np.uint32), tuple(damage), digest, file.size)


def measure_damage(
    file: native.Extent, found: native.Scanned, check_in: Callable[[], object]
) -> tuple[int, str]:
    """Where the damage that stopped a scan ends, and what it is."""
    position, left = found.position, file.size - found.position
    if found.stop is native.Stop.CUT_HEADER:
        return file.size, f"the file is truncated: it ends {left} bytes into a record's header."
    if found.stop is native.Stop.CUT_PAYLOAD:
        missing = found.claimed + FRAMING - left
        return file.size, f"the file is truncated: the record lacks its last {missing:,} bytes."
    if found.stop is native.Stop.TOO_LARGE:
        cause = f"the record claims {found.claimed:,} bytes, and the limit is 2 GiB."
        end = position + FRAMING + found.claimed
        return end if end <= file.size else _next_header(file, position, check_in), cause
    cause = "the record's length fails its checksum."
    # An exact end comes first, since a payload may itself hold what look like records.
    if exact := file.end_of_damaged(position):
        return exact, cause
    end = _next_header(file, position, check_in)
    return end, f"{cause} No record can be found in the next {end - position:,} bytes."


def _next_header(file: native.Extent, position: int, check_in: Callable[[], object]) -> int:
    step = 16 << 20
    for start in range(position + 1, file.size, step):
        check_in()
        if header := file.find_header(start, start + step):
            return header
    return file.size
