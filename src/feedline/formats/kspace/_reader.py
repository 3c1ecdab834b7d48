"""Raw MRI data, in any of four formats, as a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from feedline._arguments import OnError, one_of
from feedline._errors import counted, first_few, warn
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._reader_names import shown_as
from feedline.formats.kspace._cfl import cfl_path
from feedline.formats.kspace._open import may_hold_kspace
from feedline.formats.kspace._source import ColumnName, KspaceSource
from feedline.formats.kspace._trajectory import ScanOptions, load_trajectory
from feedline.mri._arrays import image_shape
from feedline.mri._frequencies import UNITS, Units
from feedline.storage._file import File
from feedline.storage._listing import find_files, without_file_scheme
from feedline.storage._patterns import PathLike, Paths, entries_of
from feedline.storage._remote import Options


def read_kspace(
    paths: Paths,
    trajectory: Literal["cartesian"] | ArrayLike | PathLike | None = None,
    units: Units | None = None,
    *,
    columns: Iterable[ColumnName | str] | None = None,
    shape: Iterable[int] | None = None,
    on_error: OnError = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read raw MRI data from fastMRI, ISMRMRD, BART or CG-SENSE challenge files.

    Args:
        paths: A file, folder, pattern or URL, or a list of them. In a folder, files without
            k-space are ignored. URLs need the extra `remote`.
        trajectory: Where the samples lie in k-space. It is an array, a local BART, `.npy` or HDF5
            file, or "cartesian" for a grid. An array may be `(M, ndim)`, `(spokes, read, ndim)`
            or BART's `(3, read, spokes)`. None takes it from the files, but BART's have none.
        units: The trajectory's units: "radians/pixel", "cycles/pixel" or "cycles/fov". None means
            the first for arrays and `.npy` files, and the last for BART's and the challenge's
            files. For ISMRMRD it means the units that the samples show.
        columns: The names of the columns to read, of those below. None means `kspace`, `om` and
            `shape`, and also `calibration` if a file has one.
        shape: The image's sizes. None takes them from the header or from the trajectory.
        on_error: "raise" stops at a damaged file or example, and "skip" leaves it out.
        storage_options: Options for the file system of paths that are URLs.

    Returns:
        A dataset with an example for each image, such as a slice. A column whose size differs
        between examples is a `Ragged` in every batch. The files may hold these columns.

        - `kspace` is complex64 `(coils, M)`, with one readout after another. A file that stores a
          whole grid gives `(coils, *shape)`.
        - `om` is the trajectory, float64 `(M, ndim)` in radians per pixel. For a grid it lists
          the cells in C order. Column k goes with axis k of the image.
        - `shape` holds the image's sizes.
        - `target` is fastMRI's float32 image, and `max` is its largest value in the whole file.
        - `crop` holds the sizes of the finished image, which are those of the target, or else
          the header's `reconSpace`.
        - `file` is the file's name, and `slice` is the example's number in that file.
        - `mask` is true where a grid was measured. It broadcasts to `shape`.
        - `noise` is ISMRMRD's noise scan, complex64 `(coils, n)`, scaled to the image's bandwidth.
        - `calibration` is ISMRMRD's separate calibration scan, complex64 `(coils, *block)`. It is
          the centre of the image's grid, with k = 0 at `block // 2` and zeros where nothing was
          measured. An example that has none gives an empty array.

    Example:
        >>> import h5py
        >>> with h5py.File("scan.h5", "w") as file:  # 3 slices and 4 coils, in fastMRI's layout
        ...     file["kspace"] = np.ones((3, 4, 32, 32), np.complex64)
        >>> scans = fl.read_kspace("scan.h5", columns=("kspace", "slice"))
        >>> len(scans), scans[2]["kspace"].shape, int(scans[2]["slice"])
        (3, (4, 32, 32), 2)
    """
    keys = None if columns is None else _checked_columns(columns)
    cartesian = isinstance(trajectory, str) and trajectory.lower() == "cartesian"
    options = ScanOptions(
        None if trajectory is None or cartesian else load_trajectory(trajectory),
        cartesian,
        None if units is None else one_of("units", units, UNITS),
        None if shape is None else image_shape(shape),
    )
    files, unnamed = _find(paths, options, storage_options)
    dataset = from_source(KspaceSource(files, unnamed, options, keys, on_error))
    return shown_as(dataset, "read_kspace", paths)


def _checked_columns(columns: Any) -> tuple[str, ...]:
    names = [columns] if isinstance(columns, str) else columns
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise TypeError(f"columns must be a list of names, not {columns!r:.80}")
    keys = [one_of("each of columns", name, get_args(ColumnName)) for name in names]
    if not keys:
        raise ValueError("columns is empty")
    # A set's order differs between processes, and ranks must agree.
    return tuple(sorted(keys) if isinstance(names, set | frozenset) else dict.fromkeys(keys))


def _find(
    paths: Paths, options: ScanOptions, storage: Options | None
) -> tuple[list[File], set[str]]:
    """The files, and the names of those that came from a folder or a pattern."""
    unnamed = set()

    def belongs(file: File) -> bool:
        unnamed.add(file.name)
        is_trajectory = options.trajectory and file.name == options.trajectory.path
        return not is_trajectory and may_hold_kspace(file)

    entries = list(map(without_file_scheme, entries_of(paths)))
    entries = [e if os.path.isdir(e) else cfl_path(os.path.expanduser(e)) or e for e in entries]
    # In a set, the two names of a BART pair count once.
    named = set(entries) if isinstance(paths, set | frozenset) else entries
    files = find_files(named, storage, belongs=belongs, kind="k-space files")
    # Coil maps from BART often lie beside the scans. As k-space they would need a trajectory.
    strays = [f for f in files if f.name in unnamed and f.name.lower().endswith(".cfl")]
    if 0 < len(strays) < len(files) and options.trajectory is None and not options.cartesian:
        names = first_few([os.path.basename(file.name) for file in strays], 3)
        warn(f"passed over {counted(len(strays), 'file')} of BART's without a trajectory: {names}")
        files = [file for file in files if file not in strays]
    return files, unnamed
