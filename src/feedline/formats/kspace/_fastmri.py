"""fastMRI's files: a grid for each slice, with a finished image or else a mask."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import h5py
import numpy as np

from feedline._errors import CorruptRecordError, Location, printable, warn
from feedline.dataset._ragged import Indices
from feedline.formats.hdf5._cache import ChunkCache
from feedline.formats.hdf5._column import ColumnFinder
from feedline.formats.hdf5._file import DamagedFile, Hdf5File
from feedline.formats.kspace._grids import has_too_many_coils, require_shape, wrong_order
from feedline.formats.kspace._hdf5 import complex_shape, read_row, read_whole
from feedline.formats.kspace._header import EncodingSpace, parse_header
from feedline.formats.kspace._scan import ExampleShapes, Scan
from feedline.formats.kspace._trajectory import ScanOptions
from feedline.mri._arrays import Array
from feedline.mri._frequencies import grid_frequencies
from feedline.storage._background import BackgroundTasks

HEADER = "ismrmrd_header"
#: The target of several coils, and that of one. A single-coil file holds both.
TARGETS = ("reconstruction_rss", "reconstruction_esc")
# Padding below this share of the slice's peak is what rounding left of zeros.
_ROUNDING = 1e-6


class FastMriScan(Scan):
    """`kspace` is `(slices, coils, height, width)`, or has no coils. A slice is an example."""

    def __init__(
        self,
        file: Hdf5File,
        handle: h5py.File,
        arrays: dict[str, h5py.Dataset],
        keys: Collection[str],
        cache: ChunkCache,
    ) -> None:
        """`arrays` are the datasets of the open file. Only what `keys` need is checked."""
        super().__init__(file.path)
        dims = complex_shape(arrays["kspace"], "kspace", file.path)
        finder = ColumnFinder(file, handle, cache)
        self._rows = {"kspace": finder.of(arrays["kspace"], "kspace").rows}
        if len(dims) not in (3, 4) or "om" in arrays or "trajectory" in arrays:
            raise DamagedFile(
                f"'kspace' of shape {dims} is not fastMRI's, which is (slices, coils, height, "
                "width) and has no trajectory.",
                "Read other layouts with read_hdf5.",
                Location(file.path),
            )
        coils, image = dims[1] if len(dims) == 4 else 1, dims[-2:]
        self.sizes = [ExampleShapes((coils, *image), image)] * dims[0]

        name = next((n for n in (TARGETS if coils > 1 else TARGETS[::-1]) if n in arrays), "")
        target = (arrays[name].shape or ()) if name else ()
        header = self._header(arrays[HEADER]) if HEADER in arrays else None
        self._measured = range(image[1])
        if _seems_transposed(dims, header, target):
            order = "slices, coils, height, width" if len(dims) == 4 else "slices, height, width"
            self.warnings.append(wrong_order(" x ".join(map(str, dims)), order))
        elif header:
            self._measured = _measured_columns(header, image[1])
        recon = header.recon[:2] if header else ()
        self._crop = target[1:] if len(target) == 3 else recon

        #: Why each column that the file cannot give is lacking.
        self._lacking: dict[str, str] = {}
        test_file = ", as it is a test file" * ("mask" in arrays)
        if "max" not in handle.attrs:
            self._lacking["max"] = f"it has no such attribute{test_file}"
        if not name:
            self._lacking["target"] = f"it has no {' or '.join(TARGETS)}{test_file}"
            if "target" in keys and "max" in handle.attrs and not test_file:
                cause = f"it gives its target's maximum, but {self._lacking['target']}."
                raise DamagedFile(cause, "", Location(file.path))
        elif "target" in keys:
            if len(target) != 3 or target[:1] != dims[:1] or arrays[name].dtype.kind not in "iuf":
                cause = (
                    f"{name!r} must be {dims[0]:,} real images, not {target} {arrays[name].dtype}."
                )
                raise CorruptRecordError(printable(cause), "", Location(file.path))
            self._rows["target"] = finder.of(arrays[name], name).rows
        self._max = self._maximum(handle) if "max" in keys and "max" in handle.attrs else 0.0
        self._mask = np.zeros(image[1] if "mask" in keys else 0, bool)
        self._mask[self._measured.start : self._measured.stop] = True
        if "mask" in keys and "mask" in arrays:
            self._mask = self._mask & self._own_mask(read_whole(file, handle, "mask"))

    def check(self, options: ScanOptions) -> None:
        """Refuse arguments that contradict the file."""
        if options.trajectory is not None:
            raise ValueError(f"{printable(self.path)} is Cartesian, and takes no trajectory")
        require_shape(self.sizes[0].image, options, self.path)

    def shape_of(self, key: str, index: int) -> tuple[int, ...]:
        if key in self._lacking:
            raise self.lacks(key, self._lacking[key])
        if key == "target":
            return self._crop
        if key == "mask":
            return self._mask.shape
        return () if key == "max" else super().shape_of(key, index)

    def crop(self, index: int) -> tuple[int, ...]:
        if not self._crop:
            raise self.lacks("crop", "it has neither a target nor a header with reconSpace")
        return self._crop

    def fill(self, index: int, out: dict[str, Array]) -> None:
        for key, values in out.items():
            if key in self._rows:
                read_row(self._rows[key], index, values)
            elif key == "om":
                values[...] = grid_frequencies(self.sizes[index].image)
            elif key in ("mask", "max"):
                values[...] = self._mask if key == "mask" else self._max
        if "kspace" in out:
            self._clear_padding(out["kspace"])

    def prefetch(self, indices: Indices, keys: tuple[str, ...], tasks: BackgroundTasks) -> None:
        for key in self._rows.keys() & keys:
            self._rows[key].prefetch(indices, tasks)

    def _clear_padding(self, kspace: Array) -> None:
        """Solvers take zeros for not measured, and would fit anything else."""
        for side in (kspace[..., : self._measured.start], kspace[..., self._measured.stop :]):
            if not side.view(np.uint64).any():
                continue
            peak = np.abs(kspace[..., kspace.shape[-1] // 2]).max()
            if "padding" not in self.warned and np.abs(side).max() > _ROUNDING * peak:
                self.warned.add("padding")
                warn(
                    f"its header says that only columns {self._measured.start} to "
                    f"{self._measured.stop - 1} were measured, so the values beside them are read "
                    "as zeros. If they are data, correct the header's encodingLimits.",
                    self.path,
                )
            side[...] = 0

    def _header(self, stored: h5py.Dataset) -> EncodingSpace | None:
        try:
            return parse_header(stored[()], self.path)[0]
        except CorruptRecordError as error:
            self.warnings.append(f"{error.cause} So no column of k-space is known to be padding.")
            return None

    def _maximum(self, handle: h5py.File) -> float:
        value = np.asarray(handle.attrs["max"])
        if value.size != 1 or value.dtype.kind not in "iuf":
            raise CorruptRecordError("its attribute 'max' is no number.", "", Location(self.path))
        return float(value.item())

    def _own_mask(self, stored: Any) -> Array:
        """A test file's mask, of the columns or of all cells."""
        mask, image = np.asarray(stored), self.sizes[0].image
        if mask.dtype.kind in "biuf":
            for shape in (image[1:], image):
                if mask.squeeze().shape == tuple(size for size in shape if size > 1):
                    return mask.reshape(shape).astype(bool)
        cause = f"'mask' must be numbers of shape {image[1:]}, not {mask.shape} {mask.dtype}."
        raise CorruptRecordError(printable(cause), "", Location(self.path))


def _measured_columns(header: EncodingSpace, width: int) -> range:
    """The columns between the padding. Limits that do not reach past the centre were never set."""
    if not 0 < header.centre[0] <= header.last_line:
        return range(width)
    first = header.matrix[1] // 2 - header.centre[0]
    if first + header.last_line >= width:  # The array was cut, or the limits reach too far.
        first = width // 2 - header.centre[0]
    return range(max(first, 0), min(first + header.last_line + 1, width))


def _seems_transposed(
    dims: tuple[int, ...], header: EncodingSpace | None, target: tuple[int, ...]
) -> bool:
    slices, *coils, height, width = dims
    if coils and slices != coils[0] > 1 and target[:1] == (coils[0],):
        return True
    if header:
        matrix = header.matrix[:2]
        if (height, width) == matrix:
            return False
        if Counter(matrix) <= Counter(dims):
            return True
    if coils:
        return has_too_many_coils(coils[0], (height, width))
    return 4 * width <= min(slices, height)
