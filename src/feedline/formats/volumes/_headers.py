"""Opening a NIfTI or NumPy file by its header. nibabel and NumPy parse those."""

from __future__ import annotations

import logging
import posixpath
from typing import Any

import numpy as np

from feedline._errors import (
    CorruptRecordError,
    FeatureError,
    FeedlineError,
    IncompleteExampleError,
    Location,
    StorageError,
    printable,
)
from feedline._extras import require
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.tar._npy import LONGEST_HEADER, read_header
from feedline.formats.volumes._finding import GIVE_THE_DATASET
from feedline.formats.volumes._gzip import SIGNATURE, GzipArray, inflated_head
from feedline.formats.volumes._plain import PlainArray
from feedline.formats.volumes._stored import Caches, Shape, damage
from feedline.formats.volumes._volume import FileVolume
from feedline.storage._file import File
from feedline.storage._file_types import seems_to_be
from feedline.storage._remote import MissingError

# For each version: the class of its header, the header's size, and where its signature lies.
_NIFTI = {b"1": ("Nifti1Header", 348, 344), b"2": ("Nifti2Header", 540, 4)}
_LONGEST_NIFTI = 540
# nibabel reports what it mends in a header. This logger has no handler, and no parent.
_silent = logging.Logger("nibabel", logging.CRITICAL + 1)


def open_file(file: File, caches: Caches) -> FileVolume:
    is_image = file.name.lower().removesuffix(".gz").endswith(".img")
    header = _other_of_pair(file, "hdr") if is_image else file
    head = header.read(0, LONGEST_HEADER)
    if head.startswith(b"\x93NUMPY"):
        return _open_npy(file, head, caches)
    compressed = head.startswith(SIGNATURE)
    head = inflated_head(header, head, _LONGEST_NIFTI) if compressed else head
    for version, (class_name, size, at) in _NIFTI.items():
        if len(head) < size or head[at : at + 4] not in (b"n+%s\0" % version, b"ni%s\0" % version):
            continue
        is_pair = header.name.lower().removesuffix(".gz").endswith(".hdr")
        if is_pair:
            file = file if is_image else _other_of_pair(file, "img")
            compressed = file.name.lower().endswith(".gz") and file.read(0, 3) == SIGNATURE
        kind = GzipArray if compressed else PlainArray
        return _open_nifti(file, head[:size], class_name, kind, is_pair, caches)
    raise _not_a_volume(header, head)


def _open_nifti(
    file: File, block: bytes, class_name: str, kind: type[PlainArray], is_pair: bool, caches: Caches
) -> FileVolume:
    nibabel = require("nibabel", "nifti", "Reading NIfTI")
    try:
        with np.errstate(all="ignore"):
            header = getattr(nibabel, class_name)(block, check=False)
            header.check_fix(_silent)
            shape = tuple(map(int, header.get_data_shape()))
            dtype, affine = header.get_data_dtype(), header.get_best_affine()
            offset, (slope, intercept) = header.get_data_offset(), header.get_slope_inter()
    except (nibabel.spatialimages.HeaderDataError, ValueError, OverflowError, KeyError) as error:
        raise damage(f"its header is damaged: {printable(str(error))}.", file) from error
    if offset < 0 or min(shape, default=0) < 0:
        raise damage(f"its header is damaged: it gives the shape {shape} at byte {offset}.", file)
    # The fourth axis is time, and ITK puts channels after it.
    if len(shape) == 5 and shape[3] == 1:
        shape = (*shape[:3], shape[4])
    stored, axes = shape[::-1], _reversed_axes(shape)
    scaling = None if slope is None or (slope, intercept) == (1, 0) else (slope, intercept)
    has_colors = bool(dtype.names)
    if has_colors:  # The colours of a voxel lie together, and are never scaled.
        stored, axes = (*stored, len(dtype.names)), (*axes, len(axes))
        dtype, scaling = np.dtype(np.uint8), None
    offset = offset if is_pair else max(offset, len(block) + 4)
    array = kind(file, offset, stored, _numeric(dtype, file), caches)
    return FileVolume(array, axes, np.asarray(affine, np.float64), scaling, has_colors)


def _open_npy(file: File, head: bytes, caches: Caches) -> FileVolume:
    try:
        shape, fortran, dtype, offset = read_header(np.frombuffer(head, np.uint8))
    except CorruptRecordError:
        raise damage("its header is damaged or cut short.", file) from None
    if min(shape, default=0) < 0:
        raise damage(f"its header is damaged: it gives the shape {shape}.", file)
    array = PlainArray(
        file, offset, shape[::-1] if fortran else shape, _numeric(dtype, file), caches
    )
    return FileVolume(array, _reversed_axes(shape) if fortran else tuple(range(len(shape))))


def _reversed_axes(shape: Shape) -> Shape:
    return tuple(reversed(range(len(shape))))


def _numeric(dtype: np.dtype[Any], file: File) -> np.dtype[Any]:
    if dtype.kind not in "biufc":
        cause = printable(f"it holds {dtype}, and not numbers.")
        raise IncompleteExampleError(cause, "", Location(file.name))
    return dtype


def _other_of_pair(file: File, suffix: str) -> File:
    """The .img of a .hdr, or the reverse. Either may be compressed."""
    name = posixpath.basename(file.name)
    stem, _, own = name[: len(name.lower().removesuffix(".gz"))].rpartition(".")
    plain = f"{stem}.{suffix.upper() if own.isupper() else suffix}"
    names = [plain, f"{plain}.gz"]
    for each in reversed(names) if name.lower().endswith(".gz") else names:
        try:
            (other := file.sibling(each)).size  # noqa: B018
            return other
        except StorageError as error:
            if not isinstance(error, MissingError) and not isinstance(
                error.__cause__, FileNotFoundError
            ):
                raise
    raise damage(f"the other file of its pair, {printable(plain)}, is missing.", file)


def _not_a_volume(file: File, head: bytes) -> FeedlineError:
    place = Location(file.name)
    if is_hdf5(file):
        return FeatureError("this is an HDF5 file.", GIVE_THE_DATASET, place)
    if not file.size:
        return damage("the file is empty.", file)
    sizes = int.from_bytes(head[:4], "little"), int.from_bytes(head[:4], "big")
    if 540 in sizes or (348 in sizes and len(head) < 348):
        return damage("its header is damaged or cut short.", file)
    if 348 in sizes:
        cause = "its header has no NIfTI signature: it is damaged, or in the older Analyze format."
        return CorruptRecordError(cause, "nibabel can save an Analyze volume as NIfTI.", place)
    if guess := seems_to_be(head):
        cause = f"this is not a NIfTI or NumPy file: it seems to be {guess[0]}."
        return CorruptRecordError(cause, guess[1], place)
    return damage("this is not a NIfTI or NumPy file, or its header is damaged.", file)
