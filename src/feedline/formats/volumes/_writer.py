"""`write_nifti`: one array and its affine as a NIfTI file."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._extras import require
from feedline._machine import default_threads
from feedline._strided import copy_into
from feedline.dataset._elements import as_array
from feedline.formats.sharded._sink import BlockWriter, Sink
from feedline.storage._publish import writing
from feedline.storage._publish_url import destination_or_url, open_publication
from feedline.storage._remote import Options
from feedline.storage._report import WriteReport

_BLOCK_BYTES = 4 << 20
_MOST_AXES = 7
_LONGEST_NIFTI1_AXIS = 32767
_MOST_SHEAR = 1e-4  # as the cosine between two axes; less is the rounding of a stored affine


def write_nifti(
    path: str | os.PathLike[str],
    array: ArrayLike,
    affine: ArrayLike,
    *,
    overwrite: bool = False,
    storage_options: Options | None = None,
) -> WriteReport:
    """Write a volume as a NIfTI file. This needs the extra `nifti`.

    Missing folders are made, and the file gets its name only when it is complete. No value changes,
    but dtypes that other tools cannot read do. bool becomes uint8, and float16 and bfloat16 become
    float32. 64-bit integers become the first of uint8, int16 and int32 that holds them, if any.

    Args:
        path: A local path or a URL that ends in `.nii` or `.nii.gz`.
        array: The voxels, as `(x, y)`, `(x, y, z)` or `(x, y, z, channels)`. Give a 2-D array
            with channels a third axis, as in `array[:, :, None]`.
        affine: The 4 x 4 matrix that maps voxel indices to millimetres.
        overwrite: Whether to replace a file that already has this name.
        storage_options: Options that fsspec gets if `path` is a URL, such as credentials.

    Returns:
        A `WriteReport` with the file's path and size.

    Example:
        >>> labels = np.ones((32, 32, 20), np.int64)
        >>> report = fl.write_nifti("predicted/a.nii.gz", labels, np.diag([0.5, 0.5, 2, 1]))
        >>> case = fl.read_volumes({"label": "predicted/a.nii.gz"})[0]
        >>> case["label"].dtype.name, case["affine"].diagonal().tolist()
        ('uint8', [0.5, 0.5, 2.0, 1.0])
    """
    target = destination_or_url(path, "path", storage_options)
    name = target.name.lower()
    if not name.endswith((".nii", ".nii.gz")):
        raise ValueError(f"path must end in .nii or .nii.gz, not {target.name!r}")
    voxels = _checked_voxels(array)
    dtype = _stored_dtype(voxels)
    header = _header(voxels.shape, dtype, _checked_affine(affine))
    with writing(target), open_publication(target, overwrite) as publication:
        with publication.open_spool() as spool, BlockWriter(default_threads()) as blocks:
            sink = Sink(spool, "new.0", "gzip" if name.endswith(".gz") else None, blocks)
            sink.add(header)
            # NIfTI's first axis varies fastest.
            for part in _parts(voxels.T):
                sink.add(_as_bytes(part, dtype))
            sink.flush()
            files = blocks.finish([sink])
            spool.wait()
        publication.publish([target.name], files)
    written = target.resolve() if isinstance(target, Path) else str(target)
    return WriteReport(paths=[written], records=1, bytes=files[0].size)


def _checked_voxels(array: ArrayLike) -> NDArray[Any]:
    voxels = as_array(array)
    if not 2 <= voxels.ndim <= _MOST_AXES or not voxels.size:
        raise ValueError(
            f"array must have 2 to {_MOST_AXES} axes, none of them empty, "
            f"not the shape {voxels.shape}"
        )
    return voxels


def _checked_affine(affine: ArrayLike) -> NDArray[np.float64]:
    matrix = as_array(affine)
    if matrix.shape != (4, 4) or matrix.dtype.kind not in "iuf":
        raise ValueError(
            f"affine must be one case's 4x4 matrix, not {matrix.dtype} of the shape {matrix.shape}"
        )
    matrix = matrix.astype(np.float64)
    if not np.isfinite(matrix).all() or not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise ValueError(f"affine must be finite and end in 0, 0, 0, 1, not {matrix.tolist()}")
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise ValueError(f"affine must give each axis a direction of its own: {matrix.tolist()}")
    return matrix


def _stored_dtype(voxels: NDArray[Any]) -> np.dtype[Any]:
    """Return a type that holds every value, and that other tools read if there is such a one."""
    dtype = voxels.dtype.newbyteorder("=")
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind in "iu":
        if dtype.itemsize == 8:
            low, high = int(voxels.min()), int(voxels.max())
            for narrow in "uint8", "int16", "int32":
                if np.iinfo(narrow).min <= low and high <= np.iinfo(narrow).max:
                    return np.dtype(narrow)
        return dtype
    for wide in "float32", "float64", "complex64", "complex128":
        if np.can_cast(dtype, wide):
            return np.dtype(wide)
    raise TypeError(f"array must hold numbers of at most double precision, not {voxels.dtype}")


def _header(shape: tuple[int, ...], dtype: np.dtype[Any], affine: NDArray[np.float64]) -> bytes:
    """Return all that comes before the voxels."""
    nibabel = require("nibabel", "nifti", "Writing NIfTI")
    header = nibabel.Nifti2Header() if max(shape) > _LONGEST_NIFTI1_AXIS else nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_xyzt_units("mm")
    header.set_sform(affine, "scanner")
    # A qform cannot hold shear. Marked as unknown, it still gives the spacings and misleads nobody.
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    sheared = np.abs(directions.T @ directions - np.eye(3)).max() > _MOST_SHEAR
    header.set_qform(affine, "unknown" if sheared else "scanner")
    stream = io.BytesIO()
    header.write_to(stream)
    return stream.getvalue()


def _parts(voxels: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Cut an array into views that follow each other in C order, so that no copy is large."""
    step = _BLOCK_BYTES // (voxels.nbytes // len(voxels))
    if step:
        yield from (voxels[start : start + step] for start in range(0, len(voxels), step))
    else:
        for plane in voxels:
            yield from _parts(plane)


def _as_bytes(part: NDArray[Any], dtype: np.dtype[Any]) -> bytes:
    ordered = np.empty(part.shape, dtype)
    copy_into(ordered, part)
    return ordered.tobytes()
