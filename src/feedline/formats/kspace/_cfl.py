"""BART's pair of files: sizes as text in NAME.hdr, and complex64 values in NAME.cfl."""

import codecs
import math
import os
import re

import numpy as np

from feedline._buffers import allocate
from feedline._errors import CorruptRecordError, Location, StorageError, printable
from feedline.mri._arrays import Array
from feedline.storage._file import File, changed_error, is_file
from feedline.storage._file_types import HEAD, seems_to_be

_LONGEST_HEADER = 1 << 20
_SIZES = re.compile(r"[0-9]{1,18}(?:[\s,]+[0-9]{1,18})*,?")


def cfl_path(path: str) -> str | None:
    """The .cfl file, if `path` names a pair: by either suffix or, as BART does, by none."""
    stem, suffix = os.path.splitext(path)
    if suffix.lower() == ".cfl":
        return path
    if suffix.lower() == ".hdr":
        return stem + (".CFL" if suffix.isupper() else ".cfl")
    return path + ".cfl" if not is_file(path) and is_file(path + ".cfl") else None


class CflArray:
    """A column-major array with at least four axes. It holds no descriptor."""

    def __init__(self, file: File) -> None:
        self.path = path = file.name
        self._file = file
        size = _existing(file).size
        header = os.path.basename(path)[:-4] + (".HDR" if path[-4:].isupper() else ".hdr")
        sizes = _dimensions(file.sibling(header))
        self.dims = (*sizes, *[1] * (4 - len(sizes)))
        if size != (expected := 8 * math.prod(sizes)):
            cause = f"it has {size:,} bytes, but its header's sizes {self} need {expected:,}."
            if seems := seems_to_be(self._file.read(0, HEAD)):
                raise StorageError(f"{cause} It seems to be {seems[0]}.", seems[1], Location(path))
            cut = "It is truncated: copy it again." if size < expected else ""
            raise CorruptRecordError(cause, cut, Location(path))

    def __str__(self) -> str:
        last = max((axis for axis, size in enumerate(self.dims) if size > 1), default=0)
        return " x ".join(map(str, self.dims[: last + 1]))

    def read(self, start: int, count: int) -> Array:
        """Give `count` values in the order in which they are stored."""
        values = allocate((1, count), "<c8")
        if not self._file.read_rows(np.array([8 * start]), values.view(np.uint8)):
            raise changed_error(self.path)
        return values.reshape(-1)


def _dimensions(header: File) -> tuple[int, ...]:
    data = _existing(header).read(0, _LONGEST_HEADER)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
    lines = [line.strip() for line in text.splitlines()]
    titles = [n for n, line in enumerate(lines) if re.fullmatch(r"#\s*dimensions:?", line, re.I)]
    # Other sections hold numbers too, so the title counts wherever there is one.
    for number in range(titles[0] if titles else 0, len(lines)):
        if line := lines[number].partition("#")[0].strip():
            sizes = tuple(map(int, re.findall("[0-9]+", line))) if _SIZES.fullmatch(line) else (0,)
            if all(sizes):
                return sizes
            cause = f"line {number + 1} should hold positive sizes, not '{printable(line[:60])}'."
            break
    else:
        cause = "it gives no sizes."
    remedy = "A BART header has the line '# Dimensions', then one such as '1 384 69 16'."
    raise StorageError(cause, remedy, Location(header.name))


def _existing(file: File) -> File:
    if not file.needs_copy and not is_file(file.name) and not os.path.exists(file.name):
        remedy = "BART's data needs both NAME.cfl and NAME.hdr."
        raise StorageError("cannot be read: there is no such file.", remedy, Location(file.name))
    return file
