"""ISMRMRD: groups that each hold an XML header and one row for each readout."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from feedline._errors import CorruptRecordError, Location, first_few
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._layout import members_of
from feedline.formats.kspace._readout_positions import ImageReadouts, ReadoutPositions
from feedline.formats.kspace._readouts import (
    CALIBRATION,
    CALIBRATION_AND_IMAGING,
    NOISE,
    UNREAD,
    ReadoutTable,
    dwell_time,
    grouped,
    kept_samples,
    missing_fields,
)
from feedline.formats.kspace._reference_scans import CalibrationScan, NoiseScan, closest, completed
from feedline.formats.kspace._scan import ExampleShapes, NoKspaceError, Scan
from feedline.formats.kspace._trajectory import ScanOptions
from feedline.mri._arrays import Array
from feedline.storage._patterns import natural_key

_Measurement = tuple[ReadoutTable, Any]  # with the headers of its readouts
_USUAL_GROUP = "dataset"
# The members of a group that are read, and those that only say how to reconstruct it.
_UNNAMED = ("xml", "data", "config", "config_file")


def is_measurement(item: object) -> bool:
    return isinstance(item, h5py.Group) and "xml" in item and "data" in item


def measurement_groups(handle: h5py.File) -> list[str]:
    """The groups that hold a header and readouts. The usual one comes first."""
    groups = [name for name, item in [("", handle), *members_of(handle)] if is_measurement(item)]
    groups = [name for name in groups if not missing_fields(handle[f"{name}/data"])] or groups
    return sorted(groups, key=lambda name: (name != _USUAL_GROUP, natural_key(name)))


def open_measurements(file: Hdf5File, groups: list[str], options: ScanOptions) -> list[Scan]:
    """A scan for each group with imaging data. Any group may hold their noise scan."""
    measurements: dict[str, _Measurement] = {}

    @contextmanager
    def if_possible(group: str) -> Iterator[None]:
        """A group beside the usual one may need another trajectory, which must not stop that."""
        try:
            yield
        except (CorruptRecordError, ValueError):
            if group == _USUAL_GROUP or _USUAL_GROUP not in groups:
                raise
            unread.append(f"the measurement {group}")

    with file.opened() as handle:
        unread = _other_members(handle, groups)
        for group in groups:
            with if_possible(group):
                table = ReadoutTable(file, handle, group)
                measurements[group] = table, table.heads(handle)
    in_file = list(measurements.values())
    flags = int(np.bitwise_or.reduce(np.concatenate([heads["flags"] for _, heads in in_file])))
    unread += [f"readouts for {name}" for name, kind in UNREAD.items() if flags & kind]
    scans: list[Scan] = []
    for group, measurement in measurements.items():
        with if_possible(group):
            imaging, separate = _imaging_and_calibration(*measurement)
            if len(imaging):
                scans.append(IsmrmrdScan(measurement, imaging, separate, in_file, options))
            elif len(separate):
                unread.append(f"the calibration scan in {group}")
    if not scans:
        count = sum(len(heads) for _, heads in in_file)
        cause = f"none of its {count:,} readouts is imaging data."
        raise NoKspaceError(cause, "It may be a noise scan.", Location(file.path))
    if unread:
        scans[0].warnings.append(f"these parts of the file are not read: {first_few(unread, 16)}.")
    return scans


class IsmrmrdScan(Scan):
    """An example is all the readouts of one image, in the order in which they are stored."""

    def __init__(
        self,
        measurement: _Measurement,
        imaging: Array,
        separate: Array,
        in_file: list[_Measurement],
        options: ScanOptions,
    ) -> None:
        """`imaging` and `separate` are the rows of the images and of the calibration scan."""
        self._table, heads = measurement
        super().__init__(self._table.path)
        groups, self._images = grouped(heads, imaging), []
        for key, rows in groups.items():
            encoding = self._table.encodings[key[0]]
            self._images.append(ImageReadouts(rows, encoding, options.shape or encoding.matrix))
        self.sizes = [self._sizes(image, heads[image.rows]) for image in self._images]
        self._positions = ReadoutPositions(self._table, heads, self._images, options)
        self.warnings += self._positions.warnings
        self._dwell_times = [dwell_time(heads[image.rows[0]]) for image in self._images]
        self._noise: dict[int, NoiseScan] = {}
        for coils in {sizes.kspace[0] for sizes in self.sizes}:
            found = (NoiseScan(*each, coils) for each in (measurement, *in_file))
            if noise := next((each for each in found if each.shape[1]), None):
                self._noise[coils] = noise
        self._calibrations = self._match(groups, heads, separate, options)
        self.has_calibration = any(self._calibrations)

    def representatives(self) -> range:
        return range(len(self.sizes))

    def shape_of(self, key: str, index: int) -> tuple[int, ...]:
        (coils, _), image = self.sizes[index]
        if key == "mask" and self._positions.on_grid(self._images[index].encoding):
            return image
        if key == "calibration" and (calibration := self._calibrations[index]):
            return calibration.shape
        if key != "noise":
            return super().shape_of(key, index)
        if coils not in self._noise:
            raise self.lacks(key, f"it has no noise scan of {coils} coils")
        return self._noise[coils].shape

    def crop(self, index: int) -> tuple[int, ...]:
        if not (recon := self._images[index].encoding.recon):
            raise self.lacks("crop", "its header has no reconSpace")
        # A scanner interpolates a smaller matrix up to this size, and we do not.
        return tuple(map(min, recon, self.sizes[index].image))

    def fill(self, index: int, out: dict[str, Array]) -> None:
        image = self._images[index]
        readouts = self._table.read(image.rows) if out.keys() & {"kspace", "om", "mask"} else []
        if "kspace" in out:
            np.concatenate([each.samples for each in readouts], axis=1, out=out["kspace"])
        if "om" in out:
            out["om"][...] = self._positions.om(image, readouts)
        if "mask" in out:
            shape = np.array(image.shape)
            cells = np.rint(self._positions.om(image, readouts) * shape / (2 * math.pi))
            out["mask"][...] = False
            out["mask"][*((cells.astype(np.int64) + shape // 2) % shape).T] = True
        if "noise" in out:
            out["noise"][...] = self._noise[len(out["noise"])].read(self._dwell_times[index])
        if "calibration" in out and (calibration := self._calibrations[index]):
            out["calibration"][...] = calibration.read()

    def _sizes(self, image: ImageReadouts, heads: Any) -> ExampleShapes:
        axes, kept = len(image.encoding.matrix), kept_samples(heads)
        for field in ("active_channels", "trajectory_dimensions"):
            if len(values := np.unique(heads[field])) > 1:
                cause = f"the readouts of one image have {field} of {values.tolist()}."
                raise _damage(cause, self.path)
        if kept.min() < 0 or not kept.any():
            cause = f"readout {image.rows[kept.argmin()]} discards all its samples."
            raise _damage(cause, self.path)
        if len(image.shape) != axes:
            raise ValueError(f"shape must have {axes} sizes here, not {image.shape}")
        return ExampleShapes((int(heads["active_channels"][0]), int(kept.sum())), image.shape)

    def _match(
        self,
        images: dict[tuple[int, ...], Array],
        heads: Any,
        separate: Array,
        options: ScanOptions,
    ) -> list[CalibrationScan | None]:
        """Each image's calibration scan, if one fits it."""
        groups = grouped(heads, separate[kept_samples(heads[separate]) > 0])
        # The scan must be on a grid, with the image's coils and axes.
        fitting: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
        for key, rows in groups.items():
            encoding = self._table.encodings[key[0]]
            if encoding.cartesian or options.cartesian:
                coils = np.unique(heads["active_channels"][rows]).tolist()
                fitting.setdefault((*coils, len(encoding.matrix)), []).append(key)
        made: dict[tuple[tuple[int, ...], int], CalibrationScan] = {}
        found: list[CalibrationScan | None] = []
        for key, (_, encoding, shape), sizes in zip(images, self._images, self.sizes, strict=True):
            best = closest(key, fitting.get((sizes.kspace[0], len(shape)), []))
            if best and (best, key[0]) not in made:
                rows = completed(heads, groups[best], images.get(best, separate[:0]))
                made[best, key[0]] = CalibrationScan(self._table, heads, rows, encoding, shape)
            found.append(made[best, key[0]] if best else None)
        if groups and not made:
            self.warnings.append(
                "its separate calibration scan is not read, since it is not Cartesian, or has "
                "other coils, axes or slices than the images."
            )
        elif groups and not all(found):
            self.warnings.append("its separate calibration scan covers only some of the images.")
        return found


def _imaging_and_calibration(table: ReadoutTable, heads: Any) -> tuple[Array, Array]:
    """The rows of the images, and those of a calibration scan that must stay out of them."""
    rows = np.flatnonzero(heads["flags"] & (NOISE | sum(UNREAD.values())) == 0)
    spaces = heads["encoding_space_ref"][rows]
    if (spaces >= len(table.encodings)).any():
        cause = f"a readout names encoding {spaces.max()}, which the header lacks."
        raise _damage(cause, table.path)
    only = heads["flags"][rows] & (CALIBRATION | CALIBRATION_AND_IMAGING) == CALIBRATION
    # Such a scan has another contrast. The header says so, or the scan has an encoding to itself.
    separate = np.array([encoding.separate_calibration for encoding in table.encodings])[spaces]
    if not only.all():
        separate |= ~np.isin(spaces, spaces[~only])
    return rows[~(only & separate)], rows[only & separate]


def _other_members(handle: h5py.File, groups: list[str]) -> list[str]:
    """What a file holds beside its measurements, such as waveforms and finished images."""
    parents = {"/".join(g.split("/")[:n]) for g in groups for n in range(g.count("/") + 2)}
    names = []
    for name, _ in members_of(handle):
        parent, _, last = str(name).rpartition("/")
        if (
            parent in parents
            and name not in parents
            and not (parent in groups and last in _UNNAMED)
        ):
            names.append(str(name))
    return sorted(names, key=natural_key)


def _damage(cause: str, path: str) -> CorruptRecordError:
    return CorruptRecordError(cause, "", Location(path))
