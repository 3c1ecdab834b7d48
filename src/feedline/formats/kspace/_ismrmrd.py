"""ISMRMRD: an XML header, and one row for each readout."""

import math
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from feedline._errors import (
    CorruptRecordError,
    Location,
    StorageError,
    printable,
    warn,
)
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.kspace._hdf5 import StoredValues, read_whole
from feedline.formats.kspace._scan import ExampleShapes, Scan
from feedline.formats.kspace._trajectory import (
    UNIT_CHOICES,
    ScanOptions,
    arrange,
    units_of,
    warn_if_folded,
)
from feedline.mri._arrays import Array
from feedline.mri._frequencies import in_radians

# Flags count from 1. These mark noise, navigators, phase correction, feedback, dummy scans,
# surface coil correction and phase stabilisation.
_NOT_IMAGING = sum(1 << (flag - 1) for flag in (19, 23, 24, 26, 27, 28, 29, 30, 31))
_CALIBRATION_ONLY, _CALIBRATION_AND_IMAGING, _REVERSED = (1 << (flag - 1) for flag in (20, 21, 22))
# Readouts that differ in one of these belong to different images. The last counts fastest.
_IMAGE_COUNTERS = ("repetition", "set", "phase", "contrast", "slice")
_ROWS_AT_ONCE = 256
_HEAD = (
    "flags",
    "encoding_space_ref",
    "number_of_samples",
    "active_channels",
    "center_sample",
    "trajectory_dimensions",
    "discard_pre",
    "discard_post",
)
_COUNTERS = (*_IMAGE_COUNTERS, "kspace_encode_step_1", "kspace_encode_step_2")
# What is read of each row.
_FIELDS = (
    *(f"head/{name}" for name in _HEAD),
    *(f"head/idx/{name}" for name in _COUNTERS),
    "traj",
    "data",
)


class _EncodingSpace(NamedTuple):
    matrix: tuple[int, ...]  # x, y and, unless it is 1, z
    centre: tuple[int, ...]  # of the two phase-encoding counters
    cartesian: bool
    separate_calibration: bool


class _ImageReadouts(NamedTuple):
    rows: Array
    encoding: _EncodingSpace


class IsmrmrdScan(Scan):
    """An example is all the readouts of one image, in the order in which they are stored."""

    def __init__(self, file: Hdf5File, group: str, options: ScanOptions) -> None:
        super().__init__(file.path)
        name = f"{group}/data"
        with file.opened() as handle:
            encodings = _encodings(np.ravel(read_whole(file, handle, f"{group}/xml"))[0], file.path)
            table = handle[name]
            if missing := [path for path in _FIELDS if not _has_field(table, path)]:
                cause = f"{printable(name)} lacks {missing[0]}, a field of ISMRMRD's readouts."
                raise StorageError(cause, "Read other layouts with read_hdf5.", Location(file.path))
            self._table = StoredValues(file, handle, name)
            # In blocks, since a row's samples come along with its header.
            runs = (slice(n, min(n + _ROWS_AT_ONCE, len(table))) for n in _starts(len(table)))
            blocks = [self._table.read_from(table, run)["head"].copy() for run in runs]
            heads = np.concatenate([np.empty(0, table.dtype["head"]), *blocks])
        self._images = self._gather(heads, encodings)
        self.sizes = [self._sizes(image, heads[image.rows], options) for image in self._images]
        self._cartesian, self._units = options.cartesian, options.units
        self._trajectory: Array | None = None
        if options.trajectory is not None:
            self._use_trajectory(options, heads)
        elif not options.cartesian:
            self._choose_units(heads, options)

    def representatives(self) -> range:
        return range(len(self.sizes))

    def fill(self, index: int, out: dict[str, Array]) -> None:
        values = dict(zip(("kspace", "om"), self._read(index), strict=True))
        for key in out:
            out[key][...] = values[key]

    def _read(self, index: int) -> tuple[Array, Array]:
        image, shape = self._images[index], self.sizes[index].image
        lines = self._lines(image)
        kspace = np.concatenate([samples for samples, _, _ in lines], axis=1)
        if self._trajectory is not None:
            return kspace, in_radians(self._trajectory, shape, str(self._units))
        if self._cartesian or not lines[0][1].size:
            points = np.concatenate([_counted(head, image.encoding) for _, _, head in lines])
            return kspace, in_radians(points, shape, "cycles/fov")
        points = np.concatenate([points for _, points, _ in lines])
        return kspace, in_radians(points, shape, str(self._units))

    def _gather(self, heads: Any, encodings: list[_EncodingSpace]) -> list[_ImageReadouts]:
        rows = np.flatnonzero(heads["flags"] & _NOT_IMAGING == 0)
        spaces = heads["encoding_space_ref"][rows]
        if (spaces >= len(encodings)).any():
            raise self._damage(f"a readout names encoding {spaces.max()}, which the header lacks.")
        # A reference scan of its own has another contrast, and must not be mixed into the image.
        separate = np.array([encoding.separate_calibration for encoding in encodings])[spaces]
        kinds = heads["flags"][rows] & (_CALIBRATION_ONLY | _CALIBRATION_AND_IMAGING)
        rows = rows[~(separate & (kinds == _CALIBRATION_ONLY))]
        if not len(rows):
            cause = f"none of its {len(heads):,} readouts is imaging data."
            raise StorageError(cause, "It may be a noise scan.", Location(self.path))
        counters = [heads["encoding_space_ref"], *(heads["idx"][name] for name in _IMAGE_COUNTERS)]
        keys, which = np.unique(np.stack(counters, 1)[rows], axis=0, return_inverse=True)
        return [
            _ImageReadouts(rows[which.ravel() == n], encodings[key[0]])
            for n, key in enumerate(keys)
        ]

    def _sizes(self, image: _ImageReadouts, heads: Any, options: ScanOptions) -> ExampleShapes:
        matrix, kept = image.encoding.matrix, _kept(heads)
        for field in ("active_channels", "trajectory_dimensions"):
            if len(values := np.unique(heads[field])) > 1:
                raise self._damage(f"the readouts of one image have {field} of {values.tolist()}.")
        if kept.min() < 0 or not kept.any():
            raise self._damage(f"readout {image.rows[kept.argmin()]} discards all its samples.")
        if options.shape is not None and len(options.shape) != len(matrix):
            raise ValueError(f"shape must have {len(matrix)} sizes here, not {options.shape}")
        return ExampleShapes(
            (int(heads["active_channels"][0]), int(kept.sum())), options.shape or matrix
        )

    def _use_trajectory(self, options: ScanOptions, heads: Any) -> None:
        """Use the caller's trajectory for every image."""
        assert options.trajectory is not None
        self._units = units_of(options.trajectory, options)
        for image in self._images:
            kept = _kept(heads[image.rows])
            read, spokes = (kept[0], len(kept)) if (kept == kept[0]).all() else (kept.sum(), 1)
            stack, _ = arrange(options.trajectory.values, int(read), spokes, (), self.path)
            self._trajectory = stack.reshape(-1, stack.shape[-1])
            if stack.shape[-1] != len(image.encoding.matrix):
                raise ValueError(
                    f"{printable(self.path)} has a matrix of {image.encoding.matrix}, "
                    f"but the trajectory has {stack.shape[-1]} axes"
                )
        warn_if_folded(stack, self.sizes[-1].image, self._units, self.path)

    def _choose_units(self, heads: Any, options: ScanOptions) -> None:
        """The format does not fix the units. Take the caller's, or work them out from the data."""
        for image in self._images:
            columns, encoding = heads["trajectory_dimensions"][image.rows[0]], image.encoding
            if columns < len(encoding.matrix) and (columns or not encoding.cartesian):
                raise ValueError(
                    f"{printable(self.path)} does not store where its samples lie. Give "
                    "trajectory (--trajectory): a file, or 'cartesian' to go by its line counters"
                )
        for image in self._images:
            if heads["trajectory_dimensions"][image.rows[0]]:
                try:
                    lines = [points for _, points, _ in self._lines(image)]
                except CorruptRecordError:
                    continue  # reported when this example is read
                self._units = options.units or _evident_units(lines, image.encoding, self.path)
                shape = options.shape or image.encoding.matrix
                warn_if_folded(np.concatenate(lines), shape, self._units, self.path)
                return

    def _lines(self, image: _ImageReadouts) -> list[tuple[Array, Array, Any]]:
        """Each readout's `(coils, n)` samples, stored `(n, ndim)` coordinates and header."""
        rows = [
            self._table.read(image.rows[n : n + _ROWS_AT_ONCE]) for n in _starts(len(image.rows))
        ]
        lines = []
        for number, row in zip(image.rows, np.concatenate(rows), strict=True):
            head = row["head"]
            count, coils = int(head["number_of_samples"]), int(head["active_channels"])
            columns = int(head["trajectory_dimensions"])
            if (row["data"].size, row["traj"].size) != (2 * coils * count, columns * count):
                cause = f"readout {number} does not hold the {count} samples of its header."
                raise CorruptRecordError(cause)
            kept = slice(int(head["discard_pre"]), count - int(head["discard_post"]))
            samples = np.asarray(row["data"], np.float32).view(np.complex64).reshape(coils, count)
            # Writers add columns, such as density weights, after the coordinates.
            points = row["traj"].reshape(count, columns)[kept, : len(image.encoding.matrix)]
            if not np.isfinite(points).all():
                raise CorruptRecordError(f"readout {number} has a trajectory that is not finite.")
            lines.append((samples[:, kept], points, head))
        return lines

    def _damage(self, cause: str) -> CorruptRecordError:
        return CorruptRecordError(cause, "", Location(self.path))


def _has_field(table: Any, path: str) -> bool:
    dtype: Any = getattr(table, "dtype", np.dtype(object))  # it may be a group
    for name in path.split("/"):
        if name not in (dtype.names or ()):
            return False
        dtype = dtype[name]
    return True


def _starts(rows: int) -> range:
    return range(0, rows, _ROWS_AT_ONCE)


def _kept(heads: Any) -> Array:
    count = heads["number_of_samples"].astype(np.int64)
    return np.asarray(count - heads["discard_pre"] - heads["discard_post"])


def _counted(head: Any, encoding: _EncodingSpace) -> Array:
    """A Cartesian readout's places in cycles per field of view, from its counters."""
    count = int(head["number_of_samples"])
    along = np.arange(count)[:: -1 if head["flags"] & _REVERSED else 1]
    along = along[int(head["discard_pre"]) : count - int(head["discard_post"])]
    # Many writers leave the centre at 0. A whole line that began there would be half outside.
    unset = head["center_sample"] == 0 and count == encoding.matrix[0]
    points = np.empty((len(along), 3))
    points[:, 0] = along - (count // 2 if unset else int(head["center_sample"]))
    for axis in (1, 2):
        points[:, axis] = int(head["idx"][f"kspace_encode_step_{axis}"]) - encoding.centre[axis - 1]
    return points[:, : len(encoding.matrix)]


def _evident_units(lines: list[Array], encoding: _EncodingSpace, path: str) -> str:
    size = encoding.matrix[0]
    spans = {"cycles/pixel": 1.0, "radians/pixel": 2 * math.pi, "cycles/fov": float(size)}
    if encoding.cartesian and len(lines[0]) > 1:
        # Neighbours on a grid are one cycle per field of view apart, which proves the units.
        steps = np.abs(np.diff(lines[0][:, 0]))
        for units, span in spans.items():
            if np.allclose(steps, span / size, rtol=1e-3, atol=0):
                return units
    reach = float(np.abs(np.concatenate(lines)).max(initial=0))
    spans["cycles/fov"] = float(max(encoding.matrix))
    fitting = [units for units, span in spans.items() if 0.9 < reach / (span / 2) < 1.1]
    facts = f"{printable(path)} does not give its trajectory's units. It reaches {reach:.4g}"
    if len(fitting) != 1:
        raise ValueError(f"{facts} for a matrix of {encoding.matrix}. Give {UNIT_CHOICES}")
    warn(f'{facts}, so it is read as "{fitting[0]}". Give units (--units) to confirm that.')
    return fitting[0]


def _encodings(xml: Any, path: str) -> list[_EncodingSpace]:
    text = xml.encode() if isinstance(xml, str) else bytes(xml)
    try:
        root = ElementTree.fromstring(text.strip(b"\0 \t\r\n"))
        encodings = [_encoding(element) for element in root.iterfind("{*}encoding")]
        if not encodings:
            raise ValueError("it has no encoding")
    except (ElementTree.ParseError, ValueError) as error:
        cause = f"its XML header is faulty: {printable(str(error))}."
        raise CorruptRecordError(cause, "", Location(path)) from error
    return encodings


def _encoding(element: ElementTree.Element) -> _EncodingSpace:
    def text(*names: str) -> str:
        return element.findtext("/".join("{*}" + name for name in names), "").strip().lower()

    x, y, z = (int(text("encodedSpace", "matrixSize", axis) or axis == "z") for axis in "xyz")
    if min(x, y) < 1:
        raise ValueError("encodedSpace has no matrixSize")
    centre = tuple(
        int(text("encodingLimits", f"kspace_encoding_step_{step}", "center") or size // 2)
        for step, size in ((1, y), (2, z))
    )
    return _EncodingSpace(
        (x, y, z) if z > 1 else (x, y),
        centre,
        text("trajectory") == "cartesian",
        text("parallelImaging", "calibrationMode") in ("separate", "external"),
    )
