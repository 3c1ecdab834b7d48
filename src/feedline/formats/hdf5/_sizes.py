"""Sizes that a file only declares, checked before memory is spent or HDF5 trusts them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import h5py
import numpy as np
from h5py import h5f, h5i, h5z

from feedline._errors import Location, StorageError
from feedline._machine import memory_shortage
from feedline._native import chunks
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._batches import inflated_exactly
from feedline.formats.hdf5._chunks import damaged_data, inflated
from feedline.formats.hdf5._file import H5PY_ERRORS, Hdf5File, failure_in
from feedline.formats.hdf5._layout import CHECKSUM, DEFLATE, SHUFFLE, DatasetLayout

_COPIES = 3  # of an example that is not read straight into its batch
_BLOCK_BYTES = 24  # what the cache and a windowed shuffle keep for each run of rows
_BLOCK_ROWS = 1024
_LZF = h5z.FILTER_LZF
_BLOSC, _LZ4, _BITSHUFFLE, _ZSTD = 32001, 32004, 32008, 32015
_BITSHUFFLE_LZ4, _BITSHUFFLE_ZSTD = 2, 3


def require_room(layout: DatasetLayout, whole: bool, path: str) -> None:
    """Refuse a dataset that memory cannot serve. An example is a row, or the `whole` of it."""
    example = layout.row_bytes * (layout.rows if whole else 1)
    needs = {
        "reading one example": example * (1 if layout.offset is not None else _COPIES),
        "keeping track of its rows": _BLOCK_BYTES
        * layout.rows
        // (layout.slab_rows or _BLOCK_ROWS),
    }
    if layout.slab_rows and layout.chunks:
        needs[f"decoding a chunk of {layout.chunks}"] = 2 * layout.chunk_bytes
    what = max(needs, key=needs.__getitem__)
    if shortage := memory_shortage(needs[what]):
        raise StorageError(
            f"{layout.name!r} declares the shape {layout.shape}, and {what} {shortage}.",
            "If that is as it should be, leave it out, or write it anew in smaller parts.",
            Location(path),
        )


def check_chunks(dataset: h5py.Dataset, layout: DatasetLayout, first: int) -> None:
    """Raise if a chunk of the slab that begins at row `first` decodes to a wrong size.

    HDF5 would read past the end of a short one, and inflate a long one without limit.
    """
    if layout.filters:
        for corner in _corners(layout, first):
            checked_chunk(dataset, layout, corner, dataset.id.get_type().get_size())


class RowLengths:
    """The lengths that variable-length rows declare, each looked at once. Used under h5py's lock.

    HDF5 fills as much memory as a row declares, up to 2^32 values, before it notices damage.
    """

    def __init__(self, file: Hdf5File, layout: DatasetLayout) -> None:
        self._file, self._layout = file, layout
        self._step = layout.chunks[0] if layout.chunks else _BLOCK_ROWS
        self._seen = np.zeros(-(-layout.rows // self._step), bool)
        self._too_long: set[int] = set()

    def check(self, dataset: h5py.Dataset, rows: slice | Indices) -> None:
        for row in range(rows.start, rows.stop) if isinstance(rows, slice) else rows.tolist():
            if not self._seen[block := row // self._step]:
                self._look(dataset, block * self._step)
                self._seen[block] = True
            if row in self._too_long:
                raise damaged_data(self._layout.name, "a value claims to be longer than the file")

    def _look(self, dataset: h5py.Dataset, first: int) -> None:
        layout, holder = self._layout, h5i.get_file_id(dataset.id)
        # A value is stored as its length, then the address and number of its place in a heap.
        entry = 8 + holder.get_create_plist().get_sizes()[0]
        inner = h5py.check_vlen_dtype(layout.dtype)
        most = holder.get_filesize() // (inner.itemsize if isinstance(inner, np.dtype) else 1)
        parts: list[bytes | None] = []
        width = math.prod((layout.chunks or layout.shape)[1:])
        if layout.chunks:
            parts += (checked_chunk(dataset, layout, at, entry) for at in _corners(layout, first))
        elif (start := dataset.id.get_offset()) and dataset.file.filename == self._file.path:
            data = np.empty(min(self._step, layout.rows - first) * width * entry, np.uint8)
            self._file.read(np.array([start + first * width * entry], np.int64), data)
            parts.append(data.tobytes())
        for part in filter(None, parts):
            lengths = np.ndarray(len(part) // entry, "<u4", part, strides=entry)
            self._too_long.update((first + np.flatnonzero(lengths > most) // width).tolist())


def _corners(layout: DatasetLayout, first: int) -> Iterator[tuple[int, ...]]:
    assert layout.chunks
    axes = map(range, itertools.repeat(0), layout.shape[1:], layout.chunks[1:])
    return itertools.product([first], *axes)


def checked_chunk(
    dataset: h5py.Dataset, layout: DatasetLayout, corner: tuple[int, ...], item_size: int
) -> bytes | None:
    """Raise if the chunk decodes to a wrong size. Gives its values if the check decoded them."""
    codes = [code for code, _ in layout.filters]
    packers = [code for code in codes if code not in (SHUFFLE, CHECKSUM)]
    if packers not in ([], [DEFLATE], [_LZF], [_BLOSC], [_LZ4], [_BITSHUFFLE], [_ZSTD]):
        return None
    if h5i.get_file_id(dataset.id).get_intent() & h5f.ACC_RDWR:
        return None  # this process is writing the file, and HDF5 would store the chunk anew
    size = math.prod(layout.chunks or ()) * item_size
    # More than these filters make of any chunk. Without it, h5py allocates the size that is
    # listed, or a chance one if nothing was ever written.
    growth = 4 * size if packers in ([_LZ4], [_BITSHUFFLE]) else size // 4  # with tiny blocks
    room = np.empty(size + growth + 4096, np.uint8)
    try:
        mask, data = dataset.id.read_direct_chunk(corner, out=room)
    except H5PY_ERRORS as error:
        if failure_in(error, ""):
            raise
        if not isinstance(error, ValueError):
            return None  # it was never written, or the read will say what is wrong
        if (listed := dataset.id.get_chunk_info_by_coord(corner).size) > len(room):
            detail = f"a chunk of {size:,} bytes is listed as {listed:,}"
            raise damaged_data(layout.name, detail) from None
        return None
    applied = [code for bit, code in enumerate(codes) if not mask >> bit & 1]
    plain, sound = None, True
    if not packers or packers[0] not in applied:
        plain, sound = data, not data or len(data) >= size
    elif data:
        place = applied.index(packers[0])
        expected = size + 4 * (CHECKSUM in applied[:place])
        packed = data[: len(data) - 4 * (CHECKSUM in applied[place:])]
        if packers == [DEFLATE]:
            plain = inflated_exactly(packed, expected) or inflated(packed, expected)
            sound = plain is None or len(plain) == expected
        else:
            sound = _decodes_to(expected, packed, packers[0], dataset)
    if not sound:
        raise damaged_data(layout.name, f"a chunk does not hold {size:,} bytes")
    return None if plain is None or SHUFFLE in applied else plain[:size]


def _decodes_to(size: int, packed: bytes, packer: int, dataset: h5py.Dataset) -> bool:
    """Whether the packed bytes decode to `size` bytes, as far as shows without decoding."""
    if packer == _BLOSC:  # its header has the sizes before and after
        before, after = (int.from_bytes(packed[at : at + 4], "little") for at in (4, 12))
        return before == size and after <= len(packed)
    data = np.frombuffer(packed, np.uint8)
    if packer == _LZF:
        return chunks.lzf_size(data) == size
    if packer == _LZ4:
        return chunks.is_lz4_chunk(data, size)
    if packer == _ZSTD:
        return chunks.is_zstd_chunk(data, size)
    options = dataset.id.get_create_plist().get_filter_by_id(_BITSHUFFLE)[1]
    item_size, _, codec = (*options[2:], 0, 0, 0)[:3]
    if codec in (_BITSHUFFLE_LZ4, _BITSHUFFLE_ZSTD):
        return chunks.is_bitshuffle_chunk(data, size, item_size, codec == _BITSHUFFLE_ZSTD)
    return item_size > 0 and len(data) == size
