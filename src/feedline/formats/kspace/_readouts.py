"""ISMRMRD's table, with a row for each readout: a header, coordinates and samples."""

from typing import Any, NamedTuple

import h5py
import numpy as np

from feedline._errors import CorruptRecordError, Location, printable
from feedline.formats.hdf5._file import DamagedFile, Hdf5File
from feedline.formats.kspace._hdf5 import StoredValues, read_whole
from feedline.formats.kspace._header import EncodingSpace, parse_header
from feedline.mri._arrays import Array


def _flags(*numbers: int) -> int:
    return sum(1 << (number - 1) for number in numbers)


NOISE, CALIBRATION, CALIBRATION_AND_IMAGING, _REVERSED = map(_flags, (19, 20, 21, 22))
#: The kinds of readout that no column holds.
UNREAD = {
    "navigators": _flags(23),
    "phase correction": _flags(24),
    "feedback": _flags(26, 28),
    "dummy scans": _flags(27),
    "surface coil correction": _flags(29),
    "phase stabilisation": _flags(30, 31),
}
#: Readouts that differ in one of these belong to different images. The last counts fastest.
IMAGE_COUNTERS = ("repetition", "set", "phase", "contrast", "slice")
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
_COUNTERS = (*IMAGE_COUNTERS, "kspace_encode_step_1", "kspace_encode_step_2")
# What is read of each row.
_FIELDS = (
    *(f"head/{name}" for name in _HEAD),
    *(f"head/idx/{name}" for name in _COUNTERS),
    "traj",
    "data",
)


class Readout(NamedTuple):
    """One row, without the samples that its header discards."""

    samples: Array  # (coils, n)
    points: Array  # (n, columns), as stored
    head: Any


class ReadoutTable:
    """The readouts of one measurement. It holds no descriptor, and survives pickling."""

    def __init__(self, file: Hdf5File, handle: h5py.File, group: str) -> None:
        self.path, self._name = file.path, f"{group}/data"
        self.encodings = parse_header(read_whole(file, handle, f"{group}/xml"), file.path)
        if missing := missing_fields(handle[self._name]):
            cause = f"{printable(self._name)} lacks {missing[0]}, a field of ISMRMRD's readouts."
            raise DamagedFile(cause, "Read other layouts with read_hdf5.", Location(file.path))
        self._values = StoredValues(file, handle, self._name)

    def heads(self, handle: h5py.File) -> Any:
        """The headers of all readouts, while the file is being opened."""
        table = handle[self._name]
        # In blocks, since a row's samples come along with its header.
        runs = (slice(n, min(n + _ROWS_AT_ONCE, len(table))) for n in _starts(len(table)))
        blocks = [self._values.read_from(table, run)["head"].copy() for run in runs]
        return np.concatenate([np.empty(0, table.dtype["head"]), *blocks])

    def read(self, rows: Array) -> list[Readout]:
        """`rows` must ascend."""
        blocks = [self._values.read(rows[n : n + _ROWS_AT_ONCE]) for n in _starts(len(rows))]
        readouts = []
        for number, row in zip(rows, np.concatenate(blocks), strict=True):
            head = row["head"]
            count, coils = int(head["number_of_samples"]), int(head["active_channels"])
            columns = int(head["trajectory_dimensions"])
            if (row["data"].size, row["traj"].size) != (2 * coils * count, columns * count):
                cause = f"readout {number} does not hold the {count} samples of its header."
                raise CorruptRecordError(cause)
            kept = slice(int(head["discard_pre"]), count - int(head["discard_post"]))
            samples = np.asarray(row["data"], np.float32).view(np.complex64).reshape(coils, count)
            points = row["traj"].reshape(count, columns)[kept]
            readouts.append(Readout(samples[:, kept], points, head))
        return readouts


def missing_fields(table: Any) -> list[str]:
    return [path for path in _FIELDS if not _has_field(table, path)]


def grouped(heads: Any, rows: Array) -> dict[tuple[int, ...], Array]:
    """Split rows by the values of their encoding and `IMAGE_COUNTERS`, in the order of those."""
    counters = [heads["encoding_space_ref"], *(heads["idx"][name] for name in IMAGE_COUNTERS)]
    keys, which = np.unique(np.stack(counters, 1)[rows], axis=0, return_inverse=True)
    order = np.argsort(which := which.ravel(), kind="stable")
    parts = np.split(rows[order], np.bincount(which).cumsum())[:-1]
    return dict(zip(map(tuple, keys.tolist()), parts, strict=True))


def kept_samples(heads: Any) -> Array:
    count = heads["number_of_samples"].astype(np.int64)
    return np.asarray(count - heads["discard_pre"] - heads["discard_post"])


def dwell_time(head: Any) -> float:
    """The time between two samples, or 0 if it is not known."""
    time = float(head["sample_time_us"]) if "sample_time_us" in head.dtype.names else 0
    return time if 0 < time < np.inf else 0


def counted_cells(heads: Any, encoding: EncodingSpace, is_calibration: bool = False) -> Array:
    """`(M, ndim)` places of Cartesian readouts in cycles per field of view, from their counters."""
    firsts, steps = _first_cells(heads, encoding, is_calibration)
    kept = kept_samples(heads)
    cells = firsts.repeat(kept, axis=0)
    cells[:, 0] += steps.repeat(kept) * (
        np.arange(kept.sum()) - (kept.cumsum() - kept).repeat(kept)
    )
    return cells


def extent(
    heads: Any, encoding: EncodingSpace, is_calibration: bool = False
) -> tuple[Array, Array]:
    """The lowest and the highest of `counted_cells` on each axis."""
    heads = heads[kept_samples(heads) > 0]
    firsts, steps = _first_cells(heads, encoding, is_calibration)
    lasts = firsts.copy()
    lasts[:, 0] += steps * (kept_samples(heads) - 1)
    return np.minimum(firsts, lasts).min(axis=0), np.maximum(firsts, lasts).max(axis=0)


def _first_cells(heads: Any, encoding: EncodingSpace, is_calibration: bool) -> tuple[Array, Array]:
    """The cell of each readout's first kept sample, and its step along x: 1 or -1."""
    count, centre = (
        heads[name].astype(np.int64) for name in ("number_of_samples", "center_sample")
    )
    is_reversed = heads["flags"] & _REVERSED != 0
    # Many writers leave the centre at 0. A whole line that began there would be half outside.
    unset = (centre == 0) & (is_calibration | (count >= encoding.matrix[0]))
    centre = np.where(unset, (count - is_reversed) // 2, centre)
    steps = np.where(is_reversed, -1, 1)
    lines = [heads["idx"][f"kspace_encode_step_{axis}"].astype(np.int64) for axis in (1, 2)]
    firsts = np.stack([steps * (heads["discard_pre"] - centre), *lines], axis=1)
    return (firsts - (0, *encoding.centre))[:, : len(encoding.matrix)], steps


def _has_field(table: Any, path: str) -> bool:
    dtype: Any = getattr(table, "dtype", np.dtype(object))  # it may be a group
    for name in path.split("/"):
        if name not in (dtype.names or ()):
            return False
        dtype = dtype[name]
    return True


def _starts(rows: int) -> range:
    return range(0, rows, _ROWS_AT_ONCE)
