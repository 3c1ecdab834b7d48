import os
import pickle
from typing import get_args

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline import mri
from feedline.formats.kspace._source import COLUMNS, ColumnName
from support.direct_sum import noise, relative_error
from support.kspace_files import (
    KSPACE,
    OM,
    READ,
    SHAPE,
    SPOKES,
    bart_samples,
    bart_trajectory,
    write_cfl,
    write_challenge,
    write_hdf5,
)


@pytest.fixture
def scan(tmp_path):
    return write_cfl(tmp_path / "scan", bart_samples())


@pytest.fixture
def traj(tmp_path):
    return write_cfl(tmp_path / "traj", bart_trajectory())


def assert_is_the_scan(dataset, shape=SHAPE):
    (example,) = dataset
    assert list(example) == ["kspace", "om", "shape"]
    assert example["kspace"].dtype == np.complex64
    np.testing.assert_array_equal(example["kspace"], KSPACE)
    np.testing.assert_allclose(example["om"], OM, atol=1e-6)
    assert tuple(example["shape"]) == shape


@pytest.mark.parametrize("name", ["scan", "scan.cfl", "scan.hdr", "scan.*", "*.cfl", "."])
def test_bart_files_go_by_any_of_their_names(tmp_path, scan, traj, name):
    assert_is_the_scan(fl.read_kspace(tmp_path / name, tmp_path / "traj"))


def test_readouts_may_lie_on_the_first_two_axes(tmp_path, traj):
    scan = write_cfl(tmp_path / "scan", bart_samples()[0, :, :, None])
    assert_is_the_scan(fl.read_kspace([scan], traj))


@pytest.mark.parametrize(
    "values",
    [OM, OM.reshape(SPOKES, READ, 2), OM.reshape(SPOKES, READ, 2).swapaxes(0, 1)],
    ids=["flat", "spokes first", "samples first"],
)
def test_a_trajectory_may_be_an_array_or_a_numpy_file(tmp_path, scan, values):
    # The readouts are oversampled, so their own field of view is twice the image's.
    assert_is_the_scan(fl.read_kspace(scan, values), (32, 32))
    np.save(tmp_path / "om.npy", values / (2 * np.pi))
    assert_is_the_scan(fl.read_kspace(scan, tmp_path / "om.npy", "cycles/pixel", shape=SHAPE))


def test_nothing_about_a_trajectory_is_guessed(scan):
    with pytest.raises(ValueError, match=r"scan\.cfl holds 1 x 32 x 27 x 3 .* trajectory"):
        fl.read_kspace(scan)
    for values in (OM / (2 * np.pi), bart_trajectory()):
        with pytest.raises(ValueError, match="Give its units"):
            fl.read_kspace(scan, values)
    with pytest.raises(ValueError, match="give shape"):
        fl.read_kspace(scan, mri.spiral(SPOKES, READ, 2))
    with pytest.raises(ValueError, match="Check the units"):
        fl.read_kspace(scan, OM, "cycles/fov")
    with pytest.raises(ValueError, match=r"27 readouts of 32 samples.*\(864, ndim\)"):
        fl.read_kspace(scan, OM[1:])
    with pytest.raises(ValueError, match="NaN"):
        fl.read_kspace(scan, OM * np.nan)
    with pytest.raises(ValueError, match="units must be one of"):
        fl.read_kspace(scan, OM, "mm")


def test_a_trajectory_too_wide_for_the_image_draws_a_warning(scan, traj):
    with pytest.warns(fl.FeedlineWarning, match=r"1\.99 times as wide.*crop"):
        fl.read_kspace(scan, traj, shape=(8, 8))
    with pytest.warns(fl.FeedlineWarning, match="Check the units"):
        fl.read_kspace(scan, OM, "cycles/pixel", shape=SHAPE)


def test_a_third_column_that_looks_like_weights_draws_a_warning(tmp_path, scan):
    values = bart_trajectory()
    values[2] = np.hypot(*values[:2])
    with pytest.warns(fl.FeedlineWarning, match="third column is read as kz.*density weights"):
        fl.read_kspace(scan, write_cfl(tmp_path / "traj", values))


def test_later_axes_are_examples_and_a_trajectory_may_vary_along_them(tmp_path):
    factors = np.arange(1, 7).reshape((2, 3), order="F")
    scan = write_cfl(tmp_path / "scan", bart_samples()[..., None, None, None] * factors[:, None])
    paths = np.stack([bart_trajectory(OM * sign) for sign in (1, -1, 0.5)], axis=-1)
    traj = write_cfl(tmp_path / "traj", paths[:, :, :, None, None, None])
    (batch,) = pickle.loads(pickle.dumps(fl.read_kspace(scan, traj))).batch(6)
    for row, sign in enumerate((1, 1, -1, -1, 0.5, 0.5)):
        assert relative_error(batch["kspace"][row], KSPACE * (row + 1)) < 1e-6
        assert relative_error(batch["om"][row], OM * sign) < 1e-6


@pytest.mark.parametrize(
    "header",
    [
        b"\xef\xbb\xbf# Dimensions\r\n1 32 27 3 1 1 \r\n# Command\r\nones 4\r\n",
        b"# Dimensions\r1\t32\t27\t3",
        b"# caf\xe9\n# Command\n7 7\n\n#dimensions\n\n# read, spokes\n 1 32 27 3  # radial\n",
        "# Dimensions\r\n1 32 27 3\r\n".encode("utf-16"),
        b"1 32 27 3\n",
    ],
)
def test_headers_as_editors_save_them(scan, traj, header):
    scan.with_suffix(".hdr").write_bytes(header)
    assert_is_the_scan(fl.read_kspace(scan, traj))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("", "gives no sizes"),
        ("# Dimensions\n1 32.5 27 3", r"line 2 .* '1 32\.5 27 3'"),
        ("# Dimensions\n1 0 27 3", "positive sizes"),
        ("# Dimensions\n1 32 27 4", "truncated"),
        ("# Dimensions\n1 32 27 2", "20,736 bytes.* need 13,824"),
        (None, r"scan\.hdr: cannot be read"),
    ],
)
def test_a_faulty_header_is_named(scan, traj, header, message):
    scan.with_suffix(".hdr").unlink()
    if header is not None:
        scan.with_suffix(".hdr").write_text(header)
    with pytest.raises(fl.FeedlineError, match=message):
        fl.read_kspace(scan, traj)


def test_the_challenge_format(tmp_path):
    assert_is_the_scan(fl.read_kspace(write_challenge(tmp_path / "brain.h5")))
    parts = np.ascontiguousarray(bart_samples()).view([("real", "f4"), ("imag", "f4")])
    other = write_hdf5(tmp_path / "matlab.h5", rawdata=parts)
    assert_is_the_scan(fl.read_kspace(other, tmp_path / "brain.h5"))
    with pytest.raises(ValueError, match="need a trajectory"):
        fl.read_kspace(other)


@pytest.mark.parametrize("kind", ["fastMRI", "single coil", "BART"])
def test_a_grid_keeps_its_axes_and_om_lists_its_cells(tmp_path, kind):
    images = noise(np.random.default_rng(0), (2, 1 if kind == "single coil" else 3, 6, 5))
    grid = mri.fft(images)
    if kind == "BART":
        path = write_cfl(tmp_path / "grid", grid.transpose(2, 3, 1, 0)[None])
    else:
        path = write_hdf5(tmp_path / "grid.h5", kspace=grid if kind == "fastMRI" else grid[:, 0])
    (batch,) = fl.read_kspace(path, "cartesian" if kind == "BART" else None).batch(2)
    np.testing.assert_array_equal(batch["kspace"], grid)
    samples = mri.NUFFT(batch["om"][1], batch["shape"][1]).forward(images[1]) / 30**0.5
    assert relative_error(samples.reshape(grid[1].shape), grid[1]) < 2e-5


def test_columns_are_ragged_where_the_files_differ_whatever_the_batch(tmp_path):
    for name, coils in (("a", 2), ("b", 3)):
        write_hdf5(tmp_path / f"{name}.h5", kspace=np.ones((2, coils, 4, 4), np.complex64))
    (tmp_path / "notes.txt").write_text("clutter")
    first, second = fl.read_kspace(tmp_path).batch(2)
    assert isinstance(first["kspace"], fl.Ragged)
    assert (first["kspace"][0].shape, second["kspace"][0].shape) == ((2, 4, 4), (3, 4, 4))
    assert (first["om"].shape, first["shape"].tolist()) == ((2, 16, 2), [[4, 4], [4, 4]])


def test_damage_is_located_and_can_be_skipped(tmp_path):
    grid = noise(np.random.default_rng(0), (3, 2, 8, 8))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("kspace", data=grid, chunks=(1, 2, 8, 8), fletcher32=True)
        offset = stored.id.get_chunk_info(1).byte_offset
    with open(tmp_path / "a.h5", "r+b") as file:
        file.seek(offset)
        file.write(b"damage")
    with pytest.raises(fl.CorruptRecordError, match=r"a\.h5: image 1"):
        list(fl.read_kspace(tmp_path))
    os.truncate(write_hdf5(tmp_path / "b.h5", kspace=grid), 1000)
    with pytest.raises(fl.StorageError, match=r"b\.h5: the file is truncated"):
        fl.read_kspace(tmp_path)
    examples = iter(fl.read_kspace(tmp_path, on_error="skip"))
    np.testing.assert_array_equal([example["kspace"] for example in examples], grid[::2])
    assert len(examples.skipped) == 2


def test_a_file_that_changes_is_not_misread(scan, traj):
    dataset = fl.read_kspace(scan, traj)
    os.truncate(scan, 80)
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        dataset[0]


def test_other_files_are_called_what_they_are(tmp_path, scan, traj):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    scan.write_text("version https://git-lfs.github.com/spec/v1\n")
    for path, message in [
        (tmp_path / "table.csv", "CSV text"),
        (scan, "Git LFS pointer"),
        (write_hdf5(tmp_path / "images.h5", images=np.zeros(3)), "holds images"),
        (write_hdf5(tmp_path / "real.h5", kspace=np.zeros((2, 4, 4, 2))), "must be complex"),
        (write_hdf5(tmp_path / "rows.h5", kspace=KSPACE[None], om=OM[None]), "read_hdf5"),
    ]:
        with pytest.raises(fl.StorageError, match=message):
            fl.read_kspace(path, traj)
    with pytest.raises(fl.StorageError, match="not a trajectory"):
        fl.read_kspace(scan, tmp_path / "table.csv")


@pytest.mark.parametrize(("values", "cause"), [(OM * 1j, "real numbers"), (OM * np.nan, "NaN")])
def test_a_faulty_numpy_trajectory_is_named(tmp_path, scan, values, cause):
    np.save(tmp_path / "om.npy", values)
    with pytest.raises(fl.StorageError, match=rf"om\.npy.*{cause}"):
        fl.read_kspace(scan, tmp_path / "om.npy")


def test_a_trajectory_url_is_refused_without_its_password(scan):
    with pytest.raises(fl.StorageError, match="only local files") as caught:
        fl.read_kspace(scan, "https://user:secret@127.0.0.1/om.npy")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("dtype", "field"),
    [("f4", "head/flags"), ([("head", [("flags", "u8")])], "head/encoding_space_ref")],
)
def test_a_table_that_is_not_of_readouts_is_named(tmp_path, dtype, field):
    size = "<encodedSpace><matrixSize><x>8</x><y>8</y></matrixSize></encodedSpace>"
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        file["dataset/xml"] = f"<header><encoding>{size}</encoding></header>"
        file["dataset/data"] = np.zeros(3, dtype)
    with pytest.raises(fl.StorageError, match=rf"odd\.h5.*lacks {field}"):
        fl.read_kspace(tmp_path / "odd.h5")


def test_a_misspelt_cartesian_gets_the_right_word(scan):
    with pytest.raises(fl.StorageError, match="Did you mean 'cartesian'"):
        fl.read_kspace(scan, "cartesain")


def test_the_names_that_editors_complete_are_those_of_the_columns():
    assert get_args(ColumnName) == tuple(COLUMNS)
