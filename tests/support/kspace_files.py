"""Small scans of a known image, and the files that hold them."""

import h5py
import numpy as np

from feedline import mri
from support import direct_sum

SHAPE, READ, SPOKES, COILS = (16, 16), 32, 27, 3
OM = mri.radial(SPOKES, READ)
MAPS = mri.simulate_maps(SHAPE, COILS)
# Smooth, so that the corners of k-space, which spokes miss, hold nothing. No flip or
# transposition leaves it as it is.
_ROWS, _COLUMNS = np.mgrid[:16, :16]
IMAGE = np.exp(-((_ROWS - 6) ** 2) / 6 - (_COLUMNS - 9) ** 2 / 14).astype(np.float32)
KSPACE = direct_sum.forward(OM, SHAPE, MAPS * IMAGE).astype(np.complex64)


def write_cfl(stem, array):
    stem.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    stem.with_suffix(".cfl").write_bytes(array.astype("<c8").tobytes("F"))
    return stem.with_suffix(".cfl")


def bart_samples(kspace=KSPACE):
    """(1, read, spokes, coils)"""
    return kspace.reshape(COILS, SPOKES, READ).T[None]


def bart_trajectory(om=OM):
    """(3, read, spokes), in cycles per field of view."""
    cycles = np.column_stack([om * SHAPE / (2 * np.pi), np.zeros(len(om))])
    return cycles.reshape(SPOKES, READ, 3).T


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def write_challenge(path):
    return write_hdf5(path, rawdata=bart_samples(), trajectory=bart_trajectory())
