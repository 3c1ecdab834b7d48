"""Odd and damaged NIfTI files."""

import gzip
import itertools
import os

import numpy as np
import pytest

import feedline as fl
from support.peers import peer
from support.volume_files import (
    AFFINE,
    SHAPE,
    assert_reads,
    assert_same,
    edit_header,
    flips_and_cuts,
    read_or_refuse,
    save_cases,
    save_nifti,
    voxels,
    whole,
)

nibabel = peer("nibabel")


def with_long_name(data):
    packed = gzip.compress(data)
    return packed[:3] + b"\x08" + packed[4:10] + b"n" * 20_000 + b"\0" + packed[10:]


def in_members(data):
    bounds = itertools.pairwise([0, 0, 100, 353, 700, len(data)])
    return b"".join(gzip.compress(data[start:stop]) for start, stop in bounds)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.nii.gz", bytes),
        ("a.nii", gzip.compress),
        ("a.nii.gz", in_members),
        ("a.nii.gz", with_long_name),
        ("a.nii.gz", lambda data: gzip.compress(data) + bytes(600)),
        ("a.nii.gz", lambda data: gzip.compress(data + b"more")),
    ],
)
def test_odd_compression_is_read(tmp_path, name, pack):
    data = save_nifti(tmp_path / "plain.nii", voxels()).read_bytes()
    (tmp_path / name).write_bytes(pack(data))
    assert_reads(tmp_path / name, voxels())


HARMS = {
    "checksum": lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:],
    "cut trailer": lambda data: data[:-4],
    "cut stream": lambda data: data[: len(data) // 2],
    "cut before compressing": lambda data: gzip.compress(gzip.decompress(data)[:-1]),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_stream_fails_its_case_and_leaves_no_copy(tmp_path, cache, harm):
    columns, _ = save_cases(tmp_path, [(20, 20, 20)] * 2, save_nifti, ".nii.gz")
    path = tmp_path / "imagesTr/case_0.nii.gz"
    path.write_bytes(HARMS[harm](path.read_bytes()))
    for read, count in (fl.read_volumes, 1), (fl.read_patches, 3):
        options = {"size": 2, "per_volume": count} if count > 1 else {}
        with pytest.raises(fl.CorruptRecordError) as caught:
            read(columns, **options)[0]
        iterator = iter(read(columns, **options, on_error="skip"))
        assert [each["name"] for each in iterator] == ["case_1"] * count
        assert {error.path for error in [caught.value, *iterator.skipped]} == {str(path)}
    # Only the sound case's image and label have copies.
    assert [each.suffix for each in cache.glob("*.voxels*")] == [".voxels"] * 2


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize(
    "fields", [{"dim": [3, 32767, 32767, 32767, 1, 1, 1, 1]}, {"vox_offset": 1e30}], ids=str
)
def test_a_header_that_declares_too_much_is_refused_on_opening(tmp_path, suffix, fields):
    path = edit_header(save_nifti(tmp_path / f"a{suffix}", voxels()), **fields)
    with pytest.raises(fl.CorruptRecordError, match="its header declares"):
        fl.read_volumes({"x": path})


def test_different_shapes_fail_the_case_and_name_both_files(tmp_path):
    columns, _ = save_cases(tmp_path, [SHAPE] * 2, save_nifti, ".nii")
    save_nifti(tmp_path / "labelsTr/case_0.nii", voxels((9, 7, 6)))
    with pytest.raises(fl.FeatureError, match=r"labelsTr/case_0\.nii.*imagesTr/case_0\.nii"):
        fl.read_patches(columns, 4)[0]


@pytest.mark.parametrize("lost", ["hdr", "img"])
def test_half_a_pair(tmp_path, lost):
    save_nifti(tmp_path / "a.img", voxels(), kind="Nifti1Pair")
    os.remove(tmp_path / f"a.{lost}")
    with pytest.raises(fl.CorruptRecordError, match=f"a.{lost}, is missing"):
        whole(tmp_path)


def test_analyze_is_named(tmp_path):
    nibabel.AnalyzeImage(voxels(), AFFINE).to_filename(tmp_path / "a.img")
    with pytest.raises(fl.CorruptRecordError, match="Analyze"):
        whole(tmp_path)


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("kind", ["Nifti1Image", "Nifti2Image"])
def test_any_change_of_a_header_gives_nibabels_volume_or_our_error(tmp_path, cache, kind):
    image = getattr(nibabel, kind)(voxels(), AFFINE)
    image.set_qform(AFFINE, 1)
    image.set_sform(None, 0)
    sound, compared = image.to_bytes(), 0
    for number, data in enumerate(flips_and_cuts(sound, image.header.sizeof_hdr)):
        (path := tmp_path / f"{number}.nii").write_bytes(data)
        if (found := read_or_refuse(path, usual=voxels())) is not None:
            assert len(data) == len(sound)
            if not np.array_equal(found, voxels()):
                with np.errstate(all="ignore"):
                    expected = np.asarray(type(image).from_bytes(data).dataobj)
                assert np.array_equal(found.squeeze(), expected.squeeze(), equal_nan=True), number
                compared += 1
    assert compared >= 5


def test_any_change_of_a_stream_gives_the_volume_or_our_error(tmp_path, cache):
    array = voxels((4, 3, 2))
    sound = save_nifti(tmp_path / "a.nii.gz", array).read_bytes()
    for number, data in enumerate(flips_and_cuts(sound, len(sound))):
        (path := tmp_path / f"{number}.nii.gz").write_bytes(data)
        if (found := read_or_refuse(path)) is not None:
            assert len(data) == len(sound)
            assert_same(found, array)
