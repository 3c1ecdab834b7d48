import errno
import gzip
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import feedline as fl
from feedline.formats.volumes import _writer
from support.peers import peer

nibabel = peer("nibabel")

AFFINE = np.eye(4)
AFFINE[:3, :3] = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix() * [-0.7, 0.8, 2.5]
AFFINE[:3, 3] = 90, -126, -72
VOLUME = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


def voxels(path):
    return np.asarray(nibabel.load(path, mmap=False).dataobj)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 7), (5, 6, 7, 3), (1, 1, 1)])
def test_nibabel_reads_the_voxels_and_both_forms(tmp_path, rng, name, shape):
    array, path = rng.normal(size=shape).astype(np.float32), tmp_path / name
    report = fl.write_nifti(path, array, AFFINE)
    assert (report.paths, report.bytes) == ([path], path.stat().st_size)
    assert_array_equal(voxels(path), array, strict=True)
    header = nibabel.load(path).header
    assert type(header) is nibabel.Nifti1Header
    for form, code in header.get_sform(coded=True), header.get_qform(coded=True):
        assert code == 1
        assert_allclose(form, AFFINE, atol=1e-5)
    assert_allclose(header.get_zooms()[:3], [0.7, 0.8, 2.5][: len(shape)], rtol=1e-6)
    assert header.get_xyzt_units()[0] == "mm"


@pytest.mark.parametrize(
    ("values", "given", "stored"),
    [
        ([0, 1], "bool", "uint8"),
        ([0, 255], "int64", "uint8"),
        ([-1, 255], "int64", "int16"),
        ([0, 32768], "uint64", "int32"),
        ([0, 2**62 + 1], "int64", "int64"),
        ([0, 2**64 - 1], "uint64", "uint64"),
        ([0, 65535], "uint16", "uint16"),
        ([-3, 700], ">i2", "int16"),
        ([0.1, np.nan], "float16", "float32"),
        ([0.1, -np.inf], ">f8", "float64"),
        ([0.1, 1j], "complex64", "complex64"),
        ([0.1, 1j], "complex128", "complex128"),
    ],
)
def test_no_value_changes(tmp_path, values, given, stored):
    array = np.resize(np.array(values, given), (2, 3, 3))
    fl.write_nifti(tmp_path / "a.nii", array, AFFINE)
    assert voxels(tmp_path / "a.nii").dtype == stored
    assert_array_equal(voxels(tmp_path / "a.nii"), array)


def test_a_tensor_is_taken(tmp_path):
    torch = peer("torch")
    tensor = torch.tensor(VOLUME, dtype=torch.bfloat16, requires_grad=True)
    fl.write_nifti(tmp_path / "a.nii", tensor, torch.tensor(AFFINE))
    assert_array_equal(voxels(tmp_path / "a.nii"), VOLUME)


@pytest.mark.parametrize("block_bytes", [8, 100, 1000])
def test_a_view_is_written_in_parts(tmp_path, rng, monkeypatch, block_bytes):
    monkeypatch.setattr(_writer, "_BLOCK_BYTES", block_bytes)
    array = rng.normal(size=(3, 5, 12, 7)).transpose(1, 2, 3, 0)[::-1, ::2]
    fl.write_nifti(tmp_path / "a.nii.gz", array, AFFINE)
    assert_array_equal(voxels(tmp_path / "a.nii.gz"), array)
    assert len(gzip.decompress((tmp_path / "a.nii.gz").read_bytes())) == 352 + array.nbytes


@pytest.mark.parametrize(("length", "kind"), [(32767, "Nifti1Image"), (32768, "Nifti2Image")])
def test_long_axes_take_nifti_2(tmp_path, rng, length, kind):
    array = rng.integers(0, 255, (2, length, 1), np.uint8)
    fl.write_nifti(tmp_path / "a.nii", array, AFFINE)
    assert type(nibabel.load(tmp_path / "a.nii")).__name__ == kind
    assert_array_equal(voxels(tmp_path / "a.nii"), array)


def test_shear_is_left_to_the_sform(tmp_path):
    sheared = np.eye(4)
    sheared[1, 2] = 0.25
    fl.write_nifti(tmp_path / "a.nii", VOLUME, sheared)
    image = nibabel.load(tmp_path / "a.nii")
    assert_array_equal(image.affine, sheared)
    assert image.header["qform_code"] == 0


def test_folders_are_made_and_files_are_kept_unless_overwritten(tmp_path):
    path = tmp_path / "out/site/case.nii.gz"
    fl.write_nifti(path, VOLUME, AFFINE)
    with pytest.raises(fl.StorageError, match="overwrite=True"):
        fl.write_nifti(path, -VOLUME, AFFINE)
    assert_array_equal(voxels(path), VOLUME)
    fl.write_nifti(path, -VOLUME, AFFINE, overwrite=True)
    assert_array_equal(voxels(path), -VOLUME)
    assert os.listdir(path.parent) == [path.name]


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    fl.write_nifti(tmp_path / "a.nii", VOLUME, AFFINE)
    monkeypatch.setattr(os, "writev", full)
    with pytest.raises(fl.StorageError, match="Free some space"):
        fl.write_nifti(tmp_path / "a.nii", -VOLUME, AFFINE, overwrite=True)
    assert_array_equal(voxels(tmp_path / "a.nii"), VOLUME)
    assert os.listdir(tmp_path) == ["a.nii"]


def test_a_url(tmp_path):
    store, folder = peer("fsspec").filesystem("memory"), f"memory://{tmp_path.name}"
    url = f"{folder}/site/a.nii.gz"
    try:
        assert fl.write_nifti(url, VOLUME, AFFINE).paths == [url]
        with pytest.raises(fl.StorageError, match="exists already"):
            fl.write_nifti(url, VOLUME, AFFINE)
        image = nibabel.Nifti1Image.from_bytes(gzip.decompress(store.cat(url)))
        assert_array_equal(image.dataobj, VOLUME)
        assert len(store.find(folder)) == 1
    finally:
        store.rm(folder, recursive=True)


@pytest.mark.parametrize(
    ("name", "array", "affine", "message"),
    [
        ("a.npy", VOLUME, AFFINE, "must end in .nii or .nii.gz"),
        ("a.nii", VOLUME.ravel(), AFFINE, "2 to 7 axes"),
        ("a.nii", VOLUME[:0], AFFINE, "none of them empty"),
        ("a.nii", VOLUME.astype(str), AFFINE, "must hold numbers"),
        ("a.nii", VOLUME, AFFINE[None], "one case's 4x4 matrix"),
        ("a.nii", VOLUME, None, "one case's 4x4 matrix"),
        ("a.nii", VOLUME, AFFINE.T, "end in 0, 0, 0, 1"),
        ("a.nii", VOLUME, np.diag([1, np.nan, 1, 1]), "must be finite"),
        ("a.nii", VOLUME, np.diag([1, 0, 1, 1]), "a direction of its own"),
    ],
)
def test_wrong_arguments_write_nothing(tmp_path, name, array, affine, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.write_nifti(tmp_path / "out" / name, array, affine)
    assert os.listdir(tmp_path) == []
