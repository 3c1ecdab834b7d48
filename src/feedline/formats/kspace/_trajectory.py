"""Trajectories as people store them, their units, and the image size that they imply."""

from __future__ import annotations

import io
import math
import os
from typing import Any, NamedTuple

import numpy as np

from feedline._arguments import nearest
from feedline._errors import (
    CorruptRecordError,
    Location,
    StorageError,
    printable,
    warn,
)
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.kspace._cfl import CflArray, cfl_path
from feedline.formats.kspace._hdf5 import read_whole
from feedline.mri._arrays import Array
from feedline.mri._frequencies import in_radians
from feedline.storage._file import LocalFile, is_file
from feedline.storage._remote import require_local
from feedline.storage._small_files import read_small

UNIT_CHOICES = 'units (--units) as "cycles/fov", "cycles/pixel" or "radians/pixel"'


class Trajectory(NamedTuple):
    """Coordinates in any layout, and the units that their format prescribes."""

    values: Array
    units: str | None = None
    path: str | None = None


class ScanOptions(NamedTuple):
    """The arguments of `read_kspace` that add to what the files say, or replace it."""

    trajectory: Trajectory | None = None
    cartesian: bool = False
    units: str | None = None
    shape: tuple[int, ...] | None = None


def load_trajectory(given: Any) -> Trajectory:
    """Load a trajectory from an array, or from a BART, NumPy or HDF5 file."""
    if not isinstance(given, str | os.PathLike):
        return Trajectory(_coordinates(np.array(given)))
    require_local(given)
    path = os.path.abspath(os.path.expanduser(os.fsdecode(given)))
    if pair := cfl_path(path):
        cfl = CflArray(LocalFile(pair))
        if cfl.dims[0] not in (2, 3):
            cause = f"a trajectory's sizes are 3 x read x spokes, but these are {cfl}."
            raise StorageError(cause, "", Location(pair))
        values = cfl.read(0, math.prod(cfl.dims)).real.reshape(cfl.dims, order="F")
        return stored_trajectory(values, pair)
    if not is_file(path):
        remedy = "Did you mean 'cartesian'?" if nearest(given, ["cartesian"], 0.8) else ""
        raise StorageError("there is no such trajectory file.", remedy, Location(path))
    if is_hdf5(local := LocalFile(path)):
        with (stored := Hdf5File(local)).opened() as handle:
            if "trajectory" not in handle:
                raise StorageError("it has no dataset named 'trajectory'.", "", Location(path))
            return hdf5_trajectory(stored, handle)
    try:
        # NumPy takes a failed read of a real file for its end.
        values = _coordinates(np.lib.format.read_array(io.BytesIO(read_small(path, None))))
    except (TypeError, ValueError) as error:
        cause = f"this is not a trajectory that can be read ({printable(str(error))})."
        remedy = "Give a BART .cfl, a NumPy .npy, or an HDF5 file with a dataset 'trajectory'."
        raise StorageError(cause, remedy, Location(path)) from error
    return Trajectory(values, None, path)


def hdf5_trajectory(file: Hdf5File, handle: Any) -> Trajectory:
    return stored_trajectory(np.real(read_whole(file, handle, "trajectory")), file.path)


def stored_trajectory(values: Array, path: str) -> Trajectory:
    """Check a trajectory from a format whose units are cycles per field of view."""
    if not np.isfinite(values).all():
        raise CorruptRecordError("the trajectory holds a NaN or an infinity.", "", Location(path))
    return Trajectory(values, "cycles/fov", path)


def _coordinates(values: Array) -> Array:
    if values.dtype.kind not in "iuf":
        raise TypeError(
            f"trajectory must hold real numbers, a column for each axis, not {values.dtype}"
        )
    if not values.size or not np.isfinite(values).all():
        raise ValueError("trajectory must not be empty, nor hold a NaN or an infinity")
    return values


def arrange(
    values: Array, read: int, spokes: int, frames: tuple[int, ...], path: str
) -> tuple[Array, Array]:
    """Distinct trajectories `(count, spokes, read, ndim)`, and which one each frame has.

    `frames` are the data's sizes after the coils. A BART trajectory may vary along any of them.
    """
    found, count = values.shape, math.prod(frames)
    padded = (*found, *[1] * (4 + len(frames) - len(found)))
    own = padded[4 : 4 + len(frames)]
    which = np.zeros(count, np.int64)
    if (
        len(found) >= 3
        and found[0] <= 3
        and padded[1:4] == (read, spokes, 1)
        and values.size == found[0] * read * spokes * math.prod(own)
        and all(size in (1, wanted) for size, wanted in zip(own, frames, strict=True))
    ):
        numbers = np.arange(math.prod(own)).reshape(own, order="F")
        which = np.broadcast_to(numbers, frames).ravel(order="F")
        stack = values.reshape(found[0], read, spokes, -1, order="F").T
    elif found[:-1] in ((read * spokes,), (spokes, read)) and found[-1] <= 3:
        stack = values.reshape(1, spokes, read, -1)
    elif found[:-1] == (read, spokes) and found[-1] <= 3:
        stack = values.swapaxes(0, 1)[None]
    else:
        while len(found) > 3 and found[-1] == 1:
            found = found[:-1]
        raise ValueError(
            f"{printable(path)} has {spokes:,} readouts of {read:,} samples, so its trajectory "
            f"must have shape ({read * spokes}, ndim), ({spokes}, {read}, ndim) or "
            f"(3, {read}, {spokes}), not {found}"
        )
    flat = stack.shape[-1] == 3 and not stack[..., 2].any()
    return np.ascontiguousarray(stack[..., :2] if flat else stack), which


def units_of(trajectory: Trajectory, options: ScanOptions) -> str:
    """The caller's units, else the format's, else radians per pixel if the values allow that."""
    if units := options.units or trajectory.units:
        return units
    reach = float(np.abs(trajectory.values).max())
    if not 1.1 < reach <= 2.001 * math.pi:
        raise ValueError(
            f"the trajectory reaches {reach:.4g}, where radians per pixel would reach about 3.14. "
            f"Give its {UNIT_CHOICES}"
        )
    return "radians/pixel"


def warn_if_folded(points: Array, shape: tuple[int, ...], units: str, path: str) -> None:
    """Frequencies a whole turn apart are the same to the transform, which spoils the image."""
    axes = tuple(range(points.ndim - 1))
    low, high = in_radians([points.min(axes), points.max(axes)], shape, units)
    # The corners of PROPELLER's blades overshoot a little.
    if (turns := float((high - low).max()) / (2 * math.pi)) > 1.25:
        warn(
            f"{printable(path)}: in {units} the trajectory is {turns:.3g} times as wide as the "
            f"k-space of a {shape} image, and folds over. Check the units; for a smaller image, "
            "use crop (--crop) in place of shape."
        )


def may_be_weights(readouts: Array | list[Array]) -> bool:
    """Whether the third column of these readouts is more like density weights than like kz."""
    if readouts[0].shape[-1] < 3:
        return False
    third = [points[:, 2] for points in readouts]
    return all(each.min() >= 0 for each in third) and any(map(np.ptp, third))


def warn_if_weights(readouts: Array | list[Array], path: str) -> None:
    if may_be_weights(readouts):
        warn(
            "the trajectory's third column is read as kz, but it is never negative. If it holds "
            "density weights, give trajectory (--trajectory) without it.",
            path,
        )


def image_size(stack: Array, units: str, options: ScanOptions, path: str) -> tuple[int, ...]:
    """The caller's shape, or else the one that just holds `(count, spokes, read, ndim)`."""
    ndim: int = stack.shape[-1]
    if options.shape is not None:
        if len(options.shape) != ndim:
            raise ValueError(
                f"shape must have {ndim} sizes for this trajectory, not {options.shape}"
            )
        return options.shape
    reach = np.abs(stack).max(axis=(0, 1, 2)).astype(np.float64)
    if units == "cycles/fov":
        # Spokes seldom lie along an axis, and gradient delays push them a little past the edge.
        reach[reach > 0.95 * reach.max()] = reach.max()
        if reach.max() >= 4:
            return tuple(max(1, 2 * math.ceil(extent - 0.25)) for extent in reach)
    elif stack.shape[2] > 1:
        # Straight, evenly sampled readouts have a field of view of their own.
        steps = np.diff(stack[0].astype(np.float64), axis=1)
        step = float(np.linalg.norm(steps, axis=-1).mean())
        even = np.abs(steps - steps[:, :1]).max() < 0.01 * step
        if even and reach.min() > 0.9 * reach.max():
            size = round((1 if units == "cycles/pixel" else 2 * math.pi) / step)
            if 1 <= size <= 2 * stack.shape[2]:
                return (size,) * ndim
    raise ValueError(
        f"{printable(path)} does not give the image's size, and it does not follow from a "
        f"trajectory that reaches {reach.max():.4g} {units}. Check the units, or give shape "
        "(--shape)"
    )
