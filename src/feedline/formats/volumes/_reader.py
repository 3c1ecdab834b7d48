"""Volumes as a dataset: whole, or in patches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from feedline._arguments import OnError, integer, one_of, skips_errors
from feedline._errors import warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._reader_names import shown_as
from feedline.formats.hdf5._cache import DEFAULT_CACHE_BYTES
from feedline.formats.volumes._cases import Cases
from feedline.formats.volumes._channels import ChannelAxis
from feedline.formats.volumes._patches import GridPatches, PatchOptions, RandomPatches
from feedline.formats.volumes._source import CaseSource, VolumeSource
from feedline.storage._patterns import Paths


def read_volumes(
    columns: Mapping[str, Paths | tuple[Paths, str | list[str]]],
    *,
    stack: str | Iterable[str] = (),
    channels: ChannelAxis | None = None,
    statistics: str | Iterable[str] = (),
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read NIfTI, HDF5 or `.npy` volumes whole, with one example for each case.

    A case is the files that belong together, such as a scan and its labels. Nothing is resampled or
    reoriented. NIfTI needs the extra `nifti`, and gives nibabel's values and order of axes.

    Args:
        columns: A dict from each column's name to its files, as a pattern, a folder or a list, as
            in `{"image": "imagesTr/*.nii.gz"}`. For HDF5, give the files and the dataset, as in
            `("cases/*.h5", "image")`. Files are paired by the text that `*` matches.
        stack: The columns that have a file for each channel. Give such a column a list of patterns,
            or files whose names end in `_0000`, `_0001` and so on. Numbered files are also stacked
            without this, if another column has the case's name without a number.
        channels: Where HDF5 and NumPy files have their channel axis. None decides by their shapes.
        statistics: The columns that get a column `KEY/statistics`, which `volume.ZScore` needs.
            For each channel, it holds four numbers: the mean and the standard deviation of the
            whole volume's finite voxels, and then those of its non-zero voxels.
        on_error: With "skip", cases that are damaged, lack a file or differ in shape between
            their columns are left out.
        storage_options: Options that fsspec gets for paths that are URLs, such as credentials.

    Returns:
        A `Dataset` with each column as `(x, y, z)` or `(x, y, z, channels)`, the case's `name`, and
        its 4 x 4 `affine`, which is the identity for HDF5 and NumPy files. A column whose shape
        differs between cases is a `Ragged` in a batch.

    Example:
        >>> for name, depth in ("a", 20), ("b", 24):
        ...     np.save(f"{name}_ct.npy", np.zeros((32, 32, depth), np.int16))
        ...     np.save(f"{name}_seg.npy", np.zeros((32, 32, depth), np.uint8))
        >>> cases = fl.read_volumes({"image": "*_ct.npy", "label": "*_seg.npy"})
        >>> [(case["name"], case["label"].shape) for case in cases]
        [('a', (32, 32, 20)), ('b', (32, 32, 24))]
    """
    cases = Cases(
        columns,
        stack=stack,
        channels=channels,
        storage_options=storage_options,
        skips=skips_errors(on_error),
        cache_bytes=0,
    )
    dataset = _dataset(VolumeSource(cases, on_error, statistics), cases)
    return shown_as(dataset, "read_volumes", columns)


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
    channels: ChannelAxis | None = None,
    statistics: str | Iterable[str] = (),
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read patches of NIfTI, HDF5 or `.npy` volumes, without loading the whole volumes.

    The patches lie at random places, which change each epoch, or with `stride` on a fixed grid. All
    columns of a case, such as a scan and its labels, are cut at the same place. NIfTI needs the
    extra `nifti`.

    Args:
        columns: A dict from each column's name to its files, as a pattern, a folder or a list, as
            in `{"image": "imagesTr/*.nii.gz"}`. For HDF5, give the files and the dataset, as in
            `("cases/*.h5", "image")`. Files are paired by the text that `*` matches.
        size: The sides of a patch in voxels: three numbers, or two for tiles of 2-D arrays. One
            number stands for every axis.
        per_volume: How many random patches each case gives in an epoch.
        foreground: A column of labels, on whose non-zero voxels some patches are centred. Each
            class of the case is as likely as any other. With None, every patch may lie anywhere.
        share: The probability that a patch is centred on the foreground.
        stride: The step, in voxels, of a fixed grid that covers each volume. The last patch along
            an axis ends at the volume's edge. None gives random patches.
        seed: The seed for the places of random patches.
        fill: The value that pads each column where the volume is smaller than the patch, as in
            `{"image": -1024}`. The default is 0. A dtype that cannot hold the value is widened.
        stack: The columns that have a file for each channel. Give such a column a list of patterns,
            or files whose names end in `_0000`, `_0001` and so on. Numbered files are also stacked
            without this, if another column has the case's name without a number.
        channels: Where HDF5 and NumPy files have their channel axis. None decides by their shapes.
        statistics: The columns that get a column `KEY/statistics`, which `volume.ZScore` needs.
            For each channel, it holds four numbers: the mean and the standard deviation of the
            whole volume's finite voxels, and then those of its non-zero voxels.
        cache_bytes: How much memory may keep decompressed HDF5 chunks. The default is 512 MiB.
            With 0, none are kept on disk either.
        on_error: With "skip", the patches of damaged, mismatched or incomplete cases are left out.
        storage_options: Options that fsspec gets for paths that are URLs, such as credentials.

    Returns:
        A `Dataset` with each column in the shape `size`, followed by any channels. `name` is the
        case's name. `corner` is the int64 index of the patch's first voxel, and is negative where
        a small volume is padded on both sides. With `stride`, there are also the columns that
        `volume.blend` needs: the volume's `shape` and `affine`, and `grid`, whose two rows are the
        patch's size and the number of patches along each axis.

    Example:
        >>> np.save("ct.npy", np.zeros((32, 32, 24), np.int16))
        >>> patches = fl.read_patches({"image": "ct.npy"}, 16, per_volume=10)
        >>> len(patches), patches[0]["image"].shape
        (10, (16, 16, 16))
        >>> grid = fl.read_patches({"image": "ct.npy"}, (32, 32, 16), stride=16)
        >>> grid.column("corner").tolist()
        [[0, 0, 0], [0, 0, 8]]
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
        return shown_as(_dataset(source, cases), "read_patches", columns, size)
    strides *= cases.spatial // len(strides)
    if any(step > length for step, length in zip(strides, options.size, strict=True)):
        raise ValueError(f"a stride of {strides} leaves gaps between patches of {options.size}")
    dataset = _dataset(GridPatches(cases, options, strides), cases)
    return shown_as(dataset, "read_patches", columns, size)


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
