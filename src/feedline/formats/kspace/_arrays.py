"""BART's and the CG-SENSE challenge's files, which store k-space as one array."""

import math

import numpy as np

from feedline._errors import Location, printable
from feedline.formats.hdf5._file import DamagedFile, Hdf5File
from feedline.formats.kspace._cfl import CflArray
from feedline.formats.kspace._grids import has_too_many_coils, require_shape, wrong_order
from feedline.formats.kspace._hdf5 import StoredValues, as_complex, complex_shape
from feedline.formats.kspace._scan import ExampleShapes, Scan
from feedline.formats.kspace._trajectory import (
    ScanOptions,
    Trajectory,
    arrange,
    hdf5_trajectory,
    image_size,
    units_of,
    warn_if_folded,
    warn_if_weights,
)
from feedline.mri._arrays import Array
from feedline.mri._frequencies import grid_frequencies, in_radians
from feedline.storage._file import File


class _SamplePositions:
    """Where the samples of equally long readouts lie, in each frame."""

    def __init__(
        self, trajectory: Trajectory, options: ScanOptions, dims: tuple[int, ...], path: str
    ) -> None:
        read, spokes, _, *frames = dims
        self._stack, self._which = arrange(trajectory.values, read, spokes, tuple(frames), path)
        warn_if_weights(self._stack[0], path)
        self._units = units_of(trajectory, options)
        self.shape = image_size(self._stack, self._units, options, path)
        warn_if_folded(self._stack, self.shape, self._units, path)

    def om(self, frame: int) -> Array:
        points = self._stack[self._which[frame]].reshape(-1, len(self.shape))
        return in_radians(points, self.shape, self._units)


class BartScan(Scan):
    """Each index of the axes after the coils is an example, the first of them counting fastest."""

    def __init__(self, file: File, options: ScanOptions) -> None:
        super().__init__(path := file.name)
        self._cfl = CflArray(file)
        space, (coils, *frames) = self._cfl.dims[:3], self._cfl.dims[3:]
        self._readouts = None
        if options.cartesian:
            image = tuple(size for size in space if size > 1) or (1,)
            require_shape(image, options, path)
            sizes = ExampleShapes((coils, *image), image)
            # One coil and a thin first or last axis is what an array without BART's z looks like.
            thin = coils == 1 and len(image) == 3 and 4 * min(image[::2]) <= sorted(image)[1]
            if thin or has_too_many_coils(coils, image):
                self.warnings.append(wrong_order(str(self._cfl), "x, y, z, coils"))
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

    def shape_of(self, key: str, index: int) -> tuple[int, ...]:
        if key == "mask" and self._readouts is None:
            return self.sizes[index].image
        return super().shape_of(key, index)

    def fill(self, index: int, out: dict[str, Array]) -> None:
        (coils, *samples), image = self.sizes[index]
        if "om" in out:
            out["om"][...] = self._readouts.om(index) if self._readouts else grid_frequencies(image)
        if "kspace" not in out and "mask" not in out:
            return
        count = coils * math.prod(samples)
        stored = self._cfl.read(index * count, count).reshape(*samples, coils, order="F")
        if "kspace" in out:
            out["kspace"][...] = np.moveaxis(stored, -1, 0)
        if "mask" in out:  # BART stores zeros where nothing was measured.
            out["mask"][...] = stored.any(axis=-1)


class ChallengeScan(Scan):
    """`rawdata` is `(1, read, spokes, coils)`: one example."""

    def __init__(self, file: Hdf5File, options: ScanOptions) -> None:
        super().__init__(file.path)
        trajectory = options.trajectory
        with file.opened() as handle:
            dims = complex_shape(handle["rawdata"], "rawdata", file.path)
            self._values = StoredValues(file, handle, "rawdata")
            if trajectory is None and "trajectory" in handle:
                trajectory = hdf5_trajectory(file, handle)
        if len(dims) != 4 or dims[0] != 1:
            cause = f"'rawdata' must have shape (1, read, spokes, coils), not {dims}."
            raise DamagedFile(cause, "", Location(file.path))
        if trajectory is None or options.cartesian:
            raise ValueError(
                f"{printable(file.path)} holds readouts, which need a trajectory: "
                "its own dataset 'trajectory', or one given as trajectory (--trajectory)"
            )
        self._readouts = _SamplePositions(trajectory, options, dims[1:], file.path)
        self.sizes = [ExampleShapes((dims[3], dims[1] * dims[2]), self._readouts.shape)]

    def fill(self, index: int, out: dict[str, Array]) -> None:
        if "kspace" in out:
            values = as_complex(self._values.read(slice(0, 1))[0])
            out["kspace"][...] = values.T.reshape(self.sizes[0].kspace)
        if "om" in out:
            out["om"][...] = self._readouts.om(0)
