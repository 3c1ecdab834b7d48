"""Volumes as a dataset: whole, or in patches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from feedline._arguments import OnError, integer, one_of, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.volumes._cases import Cases
from feedline.formats.volumes._patches import GridPatches, PatchOptions, RandomPatches
from feedline.formats.volumes._source import CaseSource, VolumeSource
from feedline.storage._patterns import Paths


def read_volumes(
    columns: Mapping[str, Paths | tuple[Paths, str | list[str]]],
    *,
    stack: str | Iterable[str] = (),
    channels: str | None = None,
    statistics: str | Iterable[str] = (),
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """NIfTI, HDF5 or `.npy` volumes, with an example for each case, plus `name` and `affine`.

    The values, the order of axes and the affine are nibabel's. Channels are last. A column whose
    shape differs between cases is a `Ragged`.

    Args:
        columns: each column's files, as in `{"image": "imagesTr/*.nii.gz"}`, or for HDF5
            `{"image": ("cases/*.h5", "image")}`. Files pair by name, which is what `*` matched.
        stack: the columns that have a file for each channel: a list of patterns, or files that
            end in `_0000`, `_0001` and so on. The latter need no mention if a label names the case.
        channels: where HDF5 and NumPy files have their channel axis: "first" or "last". By
            default their shapes decide.
        statistics: the columns for which `KEY/statistics` is added, as `volume.ZScore` needs. It
            holds the whole volume's mean and standard deviation, then those of its non-zero voxels.
        on_error: "raise", or "skip" to pass over damaged, mismatched and unpaired cases.
        storage_options: for the file system of paths that are URLs.
    """
    cases = Cases(
        columns,
        stack=stack,
        channels=channels,
        storage_options=storage_options,
        skips=skips_errors(on_error),
        cache_bytes=0,
    )
    return _dataset(VolumeSource(cases, on_error, statistics), cases)


def read_patches(
    columns: Mapping[str, Paths | tuple[Paths, str | list[str]]],
    size: int | Iterable[int],
    *,
    per_volume: int = 1,
    foreground: str | None = None,
    share: float = 1 / 3,
    stride: int | Iterable[int] | None = None,
    seed: int = 0,
    fill: Mapping[str, float] | None = None,
    stack: str | Iterable[str] = (),
    channels: str | None = None,
    statistics: str | Iterable[str] = (),
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Patches of the cases that `read_volumes` gives, plus `name` and `corner`.

    All columns of a case get the same patch, and only the voxels or chunks that it needs are read.
    A volume that is smaller is padded on both sides, so `corner` may be negative. The arguments
    that are not listed here are those of `read_volumes`.

    Args:
        size: three numbers, or two for tiles of 2-D arrays. One number stands for all axes.
        per_volume: how many patches each case gives in an epoch. They are drawn anew each epoch.
        foreground: a column of labels. A patch is centred on one of its non-zero voxels with the
            probability `share`, and each class of the case is as likely as any other.
        stride: the step of a fixed grid that covers each volume, in place of random patches.
            It adds the columns `shape`, `grid` and `affine`, which `volume.blend` needs.
        seed: for the places of random patches.
        fill: the value with which a column is padded, as in `{"label": 255}`. By default 0.
            A column whose type cannot hold it gets a wider one.
        cache_bytes: the memory for decoded HDF5 chunks.
    """
    sizes = _numbers("size", size)
    strides = None if stride is None else _numbers("stride", stride)
    per_volume, seed = integer("per_volume", per_volume, 1), integer("seed", seed)
    if not isinstance(share, Real) or not 0 <= share <= 1:
        raise ValueError(f"share must be a number from 0 to 1, not {share!r}")
    if strides and (per_volume != 1 or foreground is not None):
        raise ValueError("stride gives a fixed grid, so it takes no per_volume or foreground")
    fill = {} if fill is None else fill
    if not isinstance(fill, Mapping) or not all(isinstance(v, Real) for v in fill.values()):
        raise TypeError(
            f'fill must give a number for each column, as in {{"label": 255}}: {fill!r}'
        )
    lengths = {len(each) for each in (sizes, strides or sizes)} - {1}
    if len(lengths) > 1:
        raise ValueError(f"stride must have as many numbers as size, not {stride!r}")
    cases = Cases(
        columns,
        stack=stack,
        channels=channels,
        storage_options=storage_options,
        spatial=max(lengths, default=None),
        skips=skips_errors(on_error),
        cache_bytes=cache_bytes,
    )
    options = PatchOptions(sizes * (cases.spatial // len(sizes)), fill, statistics, on_error)
    if strides is None:
        one_of("foreground", foreground, (None, *cases.keys))
        source = RandomPatches(cases, options, per_volume, foreground, float(share), seed)
        return _dataset(source, cases)
    strides *= cases.spatial // len(strides)
    if any(step > length for step, length in zip(strides, options.size, strict=True)):
        raise ValueError(f"a stride of {strides} leaves gaps between patches of {options.size}")
    return _dataset(GridPatches(cases, options, strides), cases)


def _dataset(source: CaseSource, cases: Cases) -> Dataset:
    for sentence in cases.warnings:
        warn(sentence, stacklevel=3)
    return from_source(source)


def _numbers(name: str, value: int | Iterable[int]) -> tuple[int, ...]:
    if isinstance(value, str) or not np.iterable(value):
        return (integer(name, value, 1),)
    numbers = tuple(integer(f"each number of {name}", each, 1) for each in value)
    if len(numbers) not in (2, 3):
        raise ValueError(f"{name} must have two or three numbers, not {numbers}")
    return numbers
