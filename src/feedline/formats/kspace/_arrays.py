"""The formats that store k-space as one array: BART, the CG-SENSE challenge and fastMRI."""

import math
from typing import Any

import numpy as np

from feedline._errors import Location, StorageError, printable
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.kspace._cfl import CflArray
from feedline.formats.kspace._hdf5 import StoredValues
from feedline.formats.kspace._scan import ExampleShapes, Scan
from feedline.formats.kspace._trajectory import (
    ScanOptions,
    Trajectory,
    arrange,
    hdf5_trajectory,
    image_size,
    units_of,
    warn_if_folded,
)
from feedline.mri._arrays import Array
from feedline.mri._frequencies import grid_frequencies, in_radians

_PARTS = (("r", "i"), ("real", "imag"), ("re", "im"))


class _SamplePositions:
    """Where the samples of equally long readouts lie, in each frame."""

    def __init__(
        self, trajectory: Trajectory, options: ScanOptions, dims: tuple[int, ...], path: str
    ) -> None:
        read, spokes, _, *frames = dims
        self._stack, self._which = arrange(trajectory.values, read, spokes, tuple(frames), path)
        self._units = units_of(trajectory, options)
        self.shape = image_size(self._stack, self._units, options, path)
        warn_if_folded(self._stack, self.shape, self._units, path)

    def om(self, frame: int) -> Array:
        points = self._stack[self._which[frame]].reshape(-1, len(self.shape))
        return in_radians(points, self.shape, self._units)


class BartScan(Scan):
    """Each index of the axes after the coils is an example, the first of them counting fastest."""

    def __init__(self, path: str, options: ScanOptions) -> None:
        self.path, self._cfl = path, CflArray(path)
        space, (coils, *frames) = self._cfl.dims[:3], self._cfl.dims[3:]
        self._readouts = None
        if options.cartesian:
            image = tuple(size for size in space if size > 1) or (1,)
            sizes = _on_grid(coils, image, options, path)
        elif options.trajectory is None:
            # Radial data is also stored as read x spokes, which looks just like a grid.
            raise ValueError(
                f"{printable(path)} holds {self._cfl} samples, but BART's files do not say where "
                "they lie. Give trajectory (--trajectory): a file, or 'cartesian' for a grid"
            )
        else:
            read, spokes = space[1:] if space[0] == 1 else (space[0], space[1] * space[2])
            self._readouts = _SamplePositions(
                options.trajectory, options, (read, spokes, coils, *frames), path
            )
            sizes = ExampleShapes((coils, read * spokes), self._readouts.shape)
        self.sizes = [sizes] * math.prod(frames)

    def read(self, index: int) -> tuple[Array, Array]:
        (coils, *samples), image = self.sizes[index]
        count = coils * math.prod(samples)
        values = self._cfl.read(index * count, count)
        if self._readouts is not None:
            return values.reshape(coils, -1), self._readouts.om(index)
        grid = values.reshape(*image, coils, order="F")
        return np.moveaxis(grid, -1, 0), grid_frequencies(image)


class ChallengeScan(Scan):
    """`rawdata` is `(1, read, spokes, coils)`: one example."""

    def __init__(self, file: Hdf5File, options: ScanOptions) -> None:
        self.path = file.path
        trajectory = options.trajectory
        with file.opened() as handle:
            dims = _complex_shape(handle, "rawdata", file.path)
            self._values = StoredValues(file, handle, "rawdata")
            if trajectory is None and "trajectory" in handle:
                trajectory = hdf5_trajectory(file, handle)
        if len(dims) != 4 or dims[0] != 1:
            cause = f"'rawdata' must have shape (1, read, spokes, coils), not {dims}."
            raise StorageError(cause, "", Location(file.path))
        if trajectory is None or options.cartesian:
            raise ValueError(
                f"{printable(file.path)} holds readouts, which need a trajectory: "
                "its own dataset 'trajectory', or one given as trajectory (--trajectory)"
            )
        self._readouts = _SamplePositions(trajectory, options, dims[1:], file.path)
        self.sizes = [ExampleShapes((dims[3], dims[1] * dims[2]), self._readouts.shape)]

    def read(self, index: int) -> tuple[Array, Array]:
        values = _complex(self._values.read(slice(0, 1))[0])
        return values.T.reshape(self.sizes[0].kspace), self._readouts.om(0)


class FastMriScan(Scan):
    """`kspace` is `(slices, coils, height, width)`, or has no coils. A slice is an example."""

    def __init__(self, file: Hdf5File, options: ScanOptions) -> None:
        self.path = file.path
        with file.opened() as handle:
            dims = _complex_shape(handle, "kspace", file.path)
            self._values = StoredValues(file, handle, "kspace")
            has_trajectory = "om" in handle or "trajectory" in handle
        if len(dims) not in (3, 4) or has_trajectory:
            raise StorageError(
                f"'kspace' of shape {dims} is not fastMRI's, which is (slices, coils, height, "
                "width) and has no trajectory.",
                "Read other layouts with read_hdf5.",
                Location(file.path),
            )
        if options.trajectory is not None:
            raise ValueError(f"{printable(file.path)} is Cartesian, and takes no trajectory")
        coils = dims[1] if len(dims) == 4 else 1
        self.sizes = [_on_grid(coils, dims[-2:], options, file.path)] * dims[0]

    def read(self, index: int) -> tuple[Array, Array]:
        values = _complex(self._values.read(slice(index, index + 1))[0])
        return values.reshape(self.sizes[index].kspace), grid_frequencies(self.sizes[index].image)


def _on_grid(coils: int, image: tuple[int, ...], options: ScanOptions, path: str) -> ExampleShapes:
    if options.shape not in (None, image):
        raise ValueError(
            f"{printable(path)} is a grid of {image}, so its shape cannot be {options.shape}. "
            "Crop the image instead"
        )
    return ExampleShapes((coils, *image), image)


def _complex_shape(handle: Any, name: str, path: str) -> tuple[int, ...]:
    dataset = handle[name]
    if dataset.dtype.kind != "c" and dataset.dtype.names not in _PARTS:
        cause = f"'{name}' must be complex, or a compound of r and i, not {dataset.dtype}."
        raise StorageError(printable(cause), "Read other layouts with read_hdf5.", Location(path))
    if not dataset.size:
        raise StorageError(f"'{name}' is empty.", "", Location(path))
    return tuple(dataset.shape)


def _complex(values: Array) -> Array:
    if values.dtype.names is None:
        return values
    real, imaginary = values.dtype.names
    return np.asarray(values[real] + 1j * values[imaginary])
