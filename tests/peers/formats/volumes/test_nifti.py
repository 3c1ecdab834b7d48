"""NIfTI files give nibabel's values, order of axes and affine."""

import gzip
from functools import partial

import numpy as np
import pytest

import feedline as fl
from feedline.formats.volumes import _plain, _volume
from support.peers import corpus, peer
from support.volume_files import (
    AFFINE,
    SHAPE,
    assert_patches_match,
    assert_reads,
    assert_same,
    edit_header,
    save_cases,
    save_hdf5,
    save_nifti,
    voxels,
    whole,
)
from support.warned import warnings_of

nibabel = peer("nibabel")
both_suffixes = pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])


def assert_matches_nibabel(path, **options):
    image = nibabel.load(path, mmap=False)
    assert_reads(path, np.asarray(image.dataobj), **options)
    assert_same(fl.read_volumes({"x": path})[0]["affine"], image.affine)


@both_suffixes
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8", "c8", "c16"]
)
def test_types_and_byte_orders(tmp_path, dtype, order, suffix):
    assert_matches_nibabel(save_nifti(tmp_path / f"a{suffix}", voxels(dtype=dtype), order=order))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", "12")
@pytest.mark.parametrize("name", ["a.nii", "A.NII.GZ", "a.hdr", "a.img", "a.img.gz", "A.HDR"])
def test_versions_and_pairs(tmp_path, name, version, order):
    kind = f"Nifti{version}{'Image' if 'nii' in name.lower() else 'Pair'}"
    assert_matches_nibabel(save_nifti(tmp_path / name, voxels(), kind=kind, order=order))
    assert fl.read_volumes({"x": tmp_path}).column("name")[0] == name[0]
    assert_same(whole(tmp_path / "*"), voxels())


def test_a_pair_of_which_only_the_voxels_are_compressed(tmp_path):
    path = save_nifti(tmp_path / "a.img", voxels(), kind="Nifti1Pair")
    (tmp_path / "a.img.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    for name in "a.hdr", "a.img.gz", "":
        assert_reads(tmp_path / name, voxels())


@both_suffixes
@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
def test_header_extensions(tmp_path, kind, suffix):
    image = getattr(nibabel, kind)(voxels(), AFFINE)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"text" * 9000))
    image.to_filename(path := tmp_path / f"a{suffix}")
    assert_matches_nibabel(path)


@pytest.mark.parametrize(("sform", "qform"), [(1, 1), (0, 1), (4, 0), (0, 0)])
def test_the_sform_comes_before_the_qform(tmp_path, sform, qform):
    image = nibabel.Nifti1Image(voxels(), None)
    image.set_sform(AFFINE)
    image.set_qform(np.diag([-2, 3, 4, 1]) + np.eye(4, k=3))
    image.to_filename(path := tmp_path / "a.nii")
    assert_matches_nibabel(edit_header(path, sform_code=sform, qform_code=qform))
    patch = fl.read_patches({"x": path}, 4, stride=4)[3]
    assert_same(patch["affine"], nibabel.load(path).affine)


@pytest.mark.parametrize(("slope", "inter"), [(0, 5), (np.nan, np.nan), (np.inf, 1), (1, 0)])
def test_without_a_real_slope_the_stored_values_and_type_are_kept(tmp_path, slope, inter):
    path = edit_header(save_nifti(tmp_path / "a.nii", voxels()), scl_slope=slope, scl_inter=inter)
    assert_reads(path, voxels())


@both_suffixes
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize(("slope", "inter"), [(1, -1024), (0.1, 0), (-2.7, 0.3), (70_001, 1)])
def test_scaled_values_are_exactly_nibabels(tmp_path, dtype, slope, inter, suffix):
    stored = (voxels(dtype="i8") * 0x123456789ABCD).astype(dtype)
    path = save_nifti(tmp_path / f"a{suffix}", stored, order=">")
    expected = nibabel.load(edit_header(path, scl_slope=slope, scl_inter=inter)).get_fdata()
    found = whole(path)
    assert found.dtype == ("f4" if slope == 1 and dtype in ("u1", "i2") else "f8")
    assert np.array_equal(found, expected)
    assert_reads(path, found)


def test_scaled_and_plain_cases_share_a_type(tmp_path):
    save_nifti(tmp_path / "a.nii.gz", voxels())
    edit_header(save_nifti(tmp_path / "b.nii", voxels()), scl_slope=0.5, scl_inter=1)
    options = {"columns": {"x": tmp_path}, "statistics": "x"}
    for dataset in fl.read_volumes(**options), fl.read_patches(size=SHAPE, **options):
        (batch,) = dataset.batch(2)
        assert_same(batch["x"], np.stack([voxels(), voxels() / 2 + 1]))
        np.testing.assert_allclose(batch["x/statistics"][:, 0], batch["x"].mean((1, 2, 3)))


@both_suffixes
@pytest.mark.parametrize("shape", [(9, 7), (*SHAPE, 1), (2, 20, 20, 20), (*SHAPE, 2, 3)], ids=str)
def test_other_numbers_of_axes(tmp_path, shape, suffix):
    path = save_nifti(tmp_path / f"a{suffix}", voxels(shape))
    assert_matches_nibabel(path, size=(4, 9, 3)[: len(shape)])


@both_suffixes
@pytest.mark.parametrize("stored", [(*SHAPE, 4), (*SHAPE, 1, 4)], ids=["4-D", "ITK"])
def test_an_image_with_channels_beside_a_plain_label(tmp_path, stored, suffix):
    image, label = voxels((*SHAPE, 4)), voxels(dtype="u1")
    columns = {
        "image": save_nifti(tmp_path / f"a{suffix}", image.reshape(stored)),
        "label": save_nifti(tmp_path / f"seg{suffix}", label),
    }
    assert_same(fl.read_volumes(columns, channels="first")[0]["image"], image)
    patches = fl.read_patches(columns, 4, per_volume=5, foreground="label")
    assert_patches_match(patches, {"a": {"image": image, "label": label}})


@both_suffixes
@pytest.mark.parametrize("colors", ["RGB", "RGBA"])
@pytest.mark.parametrize("shape", [SHAPE, (9, 7)], ids=str)
def test_colors_are_channels(tmp_path, shape, colors, suffix):
    values = voxels((*shape, len(colors)), "u1")
    path = save_nifti(tmp_path / f"a{suffix}", values.view([(c, "u1") for c in colors])[..., 0])
    edit_header(path, scl_slope=2, scl_inter=0)
    assert_reads(path, values, size=(4, 9, 3)[: len(shape)])
    assert fl.read_patches({"x": path}, 4)[0]["x"].shape == (*[4] * len(shape), len(colors))


@both_suffixes
def test_reading_in_small_blocks(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(_volume, "_WHOLE_BLOCK_BYTES", 200)
    monkeypatch.setattr(_plain, "_SCRATCH_BYTES", 100)
    monkeypatch.setattr(_plain, "_GAP_BYTES", 0)
    path = save_nifti(tmp_path / f"a{suffix}", voxels((40, 7, 5, 2)), order=">")
    assert_matches_nibabel(path, size=(35, 4, 6))
    assert_matches_nibabel(edit_header(path, scl_slope=0.3, scl_inter=1), size=(35, 4, 6))


def test_channels_in_the_layout_of_nnunet(tmp_path):
    image = voxels((*SHAPE, 4))
    for channel in range(4):
        save_nifti(tmp_path / f"imagesTr/case_{channel:04}.nii.gz", image[..., channel])
    save_nifti(tmp_path / "labelsTr/case.nii.gz", voxels(dtype="u1"))
    (tmp_path / "imagesTr/._case_0000.nii.gz").write_bytes(b"\0\5\26\7")
    columns = {key: tmp_path / f"{key}sTr/*.nii.gz" for key in ("image", "label")}
    assert_same(fl.read_volumes(columns)[0]["image"], image)
    assert_patches_match(fl.read_patches(columns, 6, per_volume=4), {"case": {"image": image}})


def test_a_real_ct():
    assert_matches_nibabel(corpus("volumes", "CT_pitch.nii.gz"), size=(48, 48, 48))


@pytest.mark.parametrize("name", ["Zstd", "LZ4", "Bitshuffle", "Blosc"])
def test_hdf5_plugins(tmp_path, name):
    array, plugin = voxels((20, 18, 16)) // 20, getattr(peer("hdf5plugin"), name)()
    assert_reads(save_hdf5(tmp_path / "a.h5", array, chunks=(8, 8, 8), **plugin), array)


READERS = [
    fl.read_volumes,
    partial(fl.read_patches, size=4),
    partial(fl.read_patches, size=4, stride=4),
]


@pytest.mark.parametrize("read", READERS, ids=["volumes", "patches", "grid"])
def test_affines_that_differ_draw_one_warning_at_the_users_line(tmp_path, read):
    columns, _ = save_cases(tmp_path, [SHAPE] * 3, save_nifti, ".nii")
    save_nifti(tmp_path / "labelsTr/case_0.nii", voxels(), AFFINE + np.eye(4, k=3) * 0.0003)
    read(columns)
    save_nifti(tmp_path / "labelsTr/case_1.nii", voxels(), AFFINE + np.eye(4, k=3))
    save_nifti(tmp_path / "labelsTr/case_2.nii", voxels(), AFFINE * [-1, 1, 1, 1])
    named = r"imagesTr/case_1\.nii and .*labelsTr/case_1\.nii differ by up to 1 mm.*1 other case"
    with pytest.warns(fl.FeedlineWarning, match=named) as caught:
        dataset = read(columns)
    assert [each.filename for each in caught] == [__file__]
    assert len(list(dataset)) == len(dataset)


def test_spacings_that_differ_widely_draw_a_warning(tmp_path):
    for name, depth in ("a", 1), ("b", 1.3):
        save_nifti(tmp_path / f"{name}.nii", voxels(), np.diag([0.8, 0.8, depth, 1]))
    fl.read_patches({"x": tmp_path}, 4)
    save_nifti(tmp_path / "c.nii", voxels(), np.diag([-0.8, 0.8, 5, 1]))
    (warning,) = warnings_of(lambda: fl.read_patches({"x": tmp_path}, 4))
    assert "'a' has 0.8 x 0.8 x 1 mm, and 'c' has 0.8 x 0.8 x 5 mm" in warning
