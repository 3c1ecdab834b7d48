"""An HDF5 file behind a URL. Only the blocks that are read are fetched."""

from __future__ import annotations

import io
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._file import SIGNATURE, File
from feedline.storage._copies import Blocks
from feedline.storage._formats import HEAD
from feedline.storage._objects import RemoteFile

_USER_BLOCKS = 8  # a larger user block is found only in a file with the usual suffix


def is_remote_hdf5(file: RemoteFile) -> bool:
    head = file.read(0, (512 << _USER_BLOCKS) + len(SIGNATURE))
    return any(head.startswith(SIGNATURE, at) for at in (0, *(512 << n for n in range(9))))


class BlockFile(File):
    remote = True

    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks.file.name)
        self._blocks = blocks
        self._stamp = blocks.file.size, 0

    def read(self, offsets: Indices, out: NDArray[np.uint8]) -> None:
        if not out.size:
            return
        rows = out.reshape(len(offsets), -1)
        if offsets.min() < 0 or offsets.max() + rows.shape[1] > self.size:
            raise self._damage("its structure is damaged: a dataset lies past the end of the file.")
        self._blocks.read(offsets.tolist(), [row.data for row in rows])

    def peek(self, start: int, size: int) -> bytes:
        return self._blocks.file.read(start, start + size)

    def anticipate(self, starts: Indices, sizes: Indices | int) -> None:
        self._blocks.anticipate(starts, sizes)

    def check(self) -> None:
        """Every block is checked against the file's version as it is fetched."""

    def _open(self) -> h5py.File:
        try:
            return h5py.File(_Reader(self._blocks), "r")
        except OSError as error:
            raise self._refusal(error) from error

    def _has_signature(self) -> bool:
        return is_remote_hdf5(self._blocks.file)

    def _start(self) -> bytes:
        return self._blocks.file.read(0, HEAD)


class _Reader(io.RawIOBase):
    """What h5py reads a file's structure through."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._at = blocks, 0

    def __repr__(self) -> str:
        return self._blocks.file.name  # which h5py takes for the file's name

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._blocks.file.size)[whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")[: max(0, self._blocks.file.size - self._at)]
        self._blocks.read([self._at], [out])
        self._at += len(out)
        return len(out)
