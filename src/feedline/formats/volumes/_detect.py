"""Telling whether a path on the command line means volumes, mostly by names."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from feedline._errors import StorageError
from feedline.formats.volumes._names import is_volume_name, without_suffix
from feedline.storage._file import File
from feedline.storage._file_types import what_it_is
from feedline.storage._left_out import data_kind
from feedline.storage._listing import folder_at
from feedline.storage._remote import Options

# Other data often has arrays beside it, such as a mask, so it takes this many to outweigh a file.
_ARRAYS_FOR_A_FILE = 10
_HEADER, _VOXELS = re.compile(r"\.hdr(\.gz)?$", re.I), re.compile(r"\.img(\.gz)?$", re.I)
_IN_HDF5 = re.compile(r"(.+\.(?:h5|hdf5?|he5|mat|nc)):(?!:)(.+)", re.IGNORECASE | re.DOTALL)


def is_single_file(name: str) -> bool:
    """Whether the name is that of a volume, and not of one half of a pair of .hdr and .img."""
    return is_volume_name(name) and not _is_half(name)


def volumes_in(names: Sequence[str]) -> list[str]:
    """A pair goes by its header. BART's headers have no .img."""
    voxels = {without_suffix(name) for name in names if _VOXELS.search(name)}
    return [
        name
        for name in names
        if is_single_file(name) or (_HEADER.search(name) and without_suffix(name) in voxels)
    ]


def is_decathlon_json(path: str, storage: Options | None) -> bool:
    """Whether it is the dataset.json of the Decathlon or nnU-Net. A COCO file may have the name."""
    parent, name = os.path.split(path)
    folder = folder_at(parent or os.curdir, storage) if name == "dataset.json" else None
    return bool(folder and {"imagesTr", "labelsTr"}.intersection(folder.folders))


def among(files: Sequence[File]) -> bool:
    names = [file.name for file in files]
    if all(map(_is_half, names)):
        return _has_nifti_header(files[0])
    return volumes_prevail(count_kinds(names))


def count_kinds(names: Sequence[str]) -> Counter[str]:
    """The numbers of NIfTI volumes, of arrays, of images and of other files of data."""
    volumes = set(volumes_in(names))

    def kind_of(name: str) -> str:
        kind = data_kind(name)
        if name in volumes:
            return "array" if kind == "NumPy file" else "nifti"
        return {"image": "image", "NumPy file": "", "": ""}.get(kind, "other")

    return Counter(map(kind_of, names))


def volumes_prevail(counts: Counter[str]) -> bool:
    """Any folder may hold a .npy file, so those never count beside an image."""
    if counts["image"]:
        return counts["nifti"] > counts["image"]
    return counts["nifti"] > 0 or counts["array"] > _ARRAYS_FOR_A_FILE * counts["other"]


def split_dataset(value: str) -> tuple[str, str]:
    """The files and the dataset in `PATTERN.h5:DATASET`. Other formats have "" for the latter."""
    match = _IN_HDF5.fullmatch(value)
    return (match[1], match[2]) if match else (value, "")


def may_name_files(option: str) -> bool:
    """Whether a `--column` looks like a path. A tar suffix such as `depth.npy` does not."""
    pattern, dataset = split_dataset(option.partition("=")[2])
    return bool(dataset) or (
        is_volume_name(pattern) and (glob.has_magic(pattern) or "/" in pattern)
    )


def _is_half(name: str) -> bool:
    return bool(_HEADER.search(name) or _VOXELS.search(name))


def _has_nifti_header(file: File) -> bool:
    name = os.path.basename(file.name)
    header = _VOXELS.sub(
        lambda end: (".HDR" if end[0].isupper() else ".hdr") + (end[1] or ""), name
    )
    with suppress(StorageError):
        guess = what_it_is(file if header == name else file.sibling(header))
        return bool(guess and "NIfTI" in guess[0])
    return False
