"""Files of volumes, and NumPy's own slices of them."""

import gzip
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

import feedline as fl
from support.hdf5_files import make
from support.peers import peer

SHAPE = (9, 7, 5)
AFFINE = np.array([[0, -1.5, 0, 10], [2, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])


def voxels(shape=SHAPE, dtype="int16", seed=0):
    """Noise with no zeros, so that padding shows."""
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def _new(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def save_npy(path, array):
    with open(path := _new(path), "wb") as file:
        np.save(file, array)
    return path


def save_hdf5(path, array, **options):
    """The value for `columns` that names it."""
    return make(_new(path), {"x": array}, **options), "x"


def save_nifti(path, array, affine=AFFINE, kind="Nifti1Image", order="<"):
    image_class = getattr(peer("nibabel"), kind)
    header = image_class.header_class(endianness=order)
    image_class(array, affine, header, dtype=array.dtype).to_filename(_new(path))
    return path


def edit_header(path, **fields):
    """Set fields of a NIfTI-1 header, which nibabel would mend or recompute on saving."""
    packed = path.suffix == ".gz"
    data = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
    header = peer("nibabel").Nifti1Header(data[:348], check=False)
    for name, value in fields.items():
        header[name] = value
    data = header.binaryblock + data[348:]
    path.write_bytes(gzip.compress(data) if packed else data)
    return path


def numbered_files(folder, *names):
    """Volumes that are filled with their places among `names`."""
    return [save_npy(folder / name, np.full(SHAPE, n, "u1")) for n, name in enumerate(names)]


def save_cases(folder, shapes, save=save_npy, suffix=".npy"):
    """Images and labels in the Decathlon's layout. It gives `columns`, and the arrays by name."""
    arrays = {}
    for number, shape in enumerate(shapes):
        image = voxels(shape, seed=number)
        arrays[name := f"case_{number}"] = {"image": image, "label": (image // 45).astype("u1")}
        for key, array in arrays[name].items():
            save(folder / f"{key}sTr" / f"{name}{suffix}", array)
    return {key: folder / f"{key}sTr" / f"*{suffix}" for key in ("image", "label")}, arrays


def aged(path):
    """A coarse clock could otherwise give a later change the same time."""
    os.utime(path, (0, 0))
    return path


def whole(column, **options):
    """The one volume that a value for `columns` names."""
    (case,) = fl.read_volumes({"x": column}, **options).prefetch(0)
    return case["x"]


def cut(volume, corner, size, fill=0):
    """The slice of the padded volume."""
    pads = [(n, n) for n in size] + [(0, 0)] * (volume.ndim - len(size))
    box = tuple(slice(at + n, at + 2 * n) for at, n in zip(corner, size, strict=True))
    return np.pad(volume, pads, constant_values=fill)[box]


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(found, expected)


def assert_reads(column, expected, size=(4, 9, 3), **options):
    """Both readers give `expected`: whole, and in random patches."""
    assert_same(whole(column, **options), expected)
    patches = list(fl.read_patches({"x": column}, size, per_volume=5, **options))
    assert len(patches) == 5
    for patch in patches:
        assert_same(patch["x"], cut(expected, patch["corner"], size))


def assert_patches_match(patches, arrays):
    patches = list(patches)
    assert patches
    for patch in patches:
        for key, volume in arrays[patch["name"]].items():
            assert_same(patch[key], cut(volume, patch["corner"], patch[key].shape[:3]))


def places(patches):
    return [(patch["name"], *patch["corner"].tolist()) for patch in patches]


def bytes_read():
    """What this process has read from files so far, on Linux."""
    return int(Path("/proc/self/io").read_text().split()[1])


def flips_and_cuts(data, length):
    """`data` with each of its first bytes changed, and cut before each."""
    for at in range(length):
        yield data[:at]
        for bits in 1 << at % 8, 0xFF:
            yield data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]


def read_or_refuse(column, usual=None):
    """The volume, or None if it is refused. Any error but feedline's own is raised.

    Patches are read too, unless the volume equals `usual`.
    """
    volume = None
    with suppress(fl.FeedlineError):
        volume = whole(column)
    if usual is None or not np.array_equal(volume, usual):
        # Complex values have no statistics.
        options = {"share": 1, "statistics": [] if np.iscomplexobj(volume) else "x"}
        with suppress(fl.FeedlineError):
            list(fl.read_patches({"x": column}, 3, foreground="x", **options).prefetch(0))
    return volume
