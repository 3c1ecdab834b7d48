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


def header_xml(matrix, recon=None, lines=None, trajectory="cartesian", extra=""):
    """ISMRMRD's header. `lines` are the first counter's centre and maximum."""

    def space(name, sizes):
        x, y, z = (*sizes, 1)[:3]
        return (
            f"<{name}><matrixSize><x>{x}</x><y>{y}</y><z>{z}</z></matrixSize><fieldOfView_mm>"
            f"<x>{x / 2}</x><y>{y / 2}</y><z>{3 * z}</z></fieldOfView_mm></{name}>"
        )

    centre, last = lines or (matrix[1] // 2, matrix[1] - 1)
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><experimentalConditions>'
        "<H1resonanceFrequency_Hz>123200000</H1resonanceFrequency_Hz></experimentalConditions>"
        f"<encoding>{space('encodedSpace', matrix)}{space('reconSpace', recon or matrix)}"
        "<encodingLimits><kspace_encoding_step_1><minimum>0</minimum>"
        f"<maximum>{last}</maximum><center>{centre}</center></kspace_encoding_step_1>"
        f"</encodingLimits><trajectory>{trajectory}</trajectory>{extra}</encoding></ismrmrdHeader>"
    )


def write_fastmri(
    path,
    slices=3,
    coils=4,
    shape=(48, 28),
    crop=(24, 24),
    padding=(2, 3),
    mask=None,
    seed=0,
    **storage,
):
    """A file in fastMRI's layout, of a noisy phantom with values near 1e-4. Returns the path.

    Args:
        coils: None for a single-coil file, which has no such axis.
        crop: the size of the target, and the header's reconSpace. A target that is wider than the
            image has zeros at its sides.
        padding: how many columns of k-space at the left and the right are zero.
        mask: of the columns. It makes a test file, which is undersampled and has no target.
        storage: arguments of h5py's `create_dataset`, such as `chunks`.
    """
    rng, (height, width) = np.random.default_rng(seed), shape
    rows = min(crop[0], height)  # The readout is oversampled, so the object fills only these.
    volume = mri.phantom((2 * slices + 2, rows, width))[slices // 2 + 1 :][:slices]
    images = np.zeros((slices, 1, *shape), np.float32)
    images[:, 0, (height - rows) // 2 :][:, :rows] = 1e-4 * volume
    maps = mri.simulate_maps(shape, coils or 1)
    kspace = np.empty((slices, coils or 1, *shape), np.complex64)
    for grid, image in zip(kspace, images, strict=True):
        noise = rng.standard_normal((*grid.shape, 2), np.float32).view(np.complex64)[..., 0]
        grid[...] = _centred(np.fft.fft2, image * maps) + 1e-6 * noise
    kspace[..., : padding[0]] = kspace[..., width - padding[1] :] = 0
    lines = width // 2 - padding[0], width - sum(padding) - 1
    with h5py.File(path, "w") as file:
        file["ismrmrd_header"] = header_xml(shape, crop, lines).encode()
        file.attrs.update(acquisition="CORPD_FBK", patient_id=f"{seed:064x}")
        if mask is None:
            target = np.stack([_target(grid, crop) for grid in kspace])
            if coils is None:  # This stands for the image of all coils, which is not the target.
                file["reconstruction_rss"] = 1.1 * target
            file["reconstruction_rss" if coils else "reconstruction_esc"] = target
            file.attrs.update(max=float(target.max()), norm=float(np.linalg.norm(target)))
        else:
            kspace[..., ~np.asarray(mask, bool)] = 0
            file["mask"] = np.asarray(mask, np.float32)
            file.attrs.update(acceleration=4, num_low_frequency=round(0.08 * width))
        file.create_dataset("kspace", data=kspace if coils else kspace[:, 0], **storage)
    return path


def _centred(transform, values):
    shifted = np.fft.ifftshift(values, (-2, -1))
    return np.fft.fftshift(transform(shifted, norm="ortho"), (-2, -1))


def _target(grid, crop):
    image = np.linalg.norm(_centred(np.fft.ifft2, grid), axis=0)
    lacking = np.maximum(np.subtract(crop, image.shape), 0)
    image = np.pad(image, [(count // 2, count - count // 2) for count in lacking])
    top, left = np.subtract(image.shape, crop) // 2
    return image[top : top + crop[0], left : left + crop[1]].astype(np.float32)
