"""Damaged and mismatched cases, files that change, and wrong arguments."""

import os
import sys
from functools import partial

import numpy as np
import pytest

import feedline as fl
from support.hdf5_files import make
from support.volume_files import SHAPE, aged, save_cases, save_hdf5, save_npy, voxels, whole

READERS = {
    "volumes": fl.read_volumes,
    "patches": partial(fl.read_patches, size=4, foreground="image", share=1, statistics="image"),
    "grid": partial(fl.read_patches, size=16, stride=16),
}
HARMS = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1),
    "header is damaged": lambda path: os.truncate(path, 20),
    "empty": lambda path: os.truncate(path, 0),
    "not a NIfTI or NumPy": lambda path: path.write_text("<html>Not found</html>"),
    "not numbers": lambda path: save_npy(path, np.full(SHAPE, None)),
    r"imagesTr/case_1\.npy is \(9, 7, 5\)": lambda path: save_npy(path, voxels((9, 5, 7))),
    r"shape \(9, 0, 5\)": lambda path: save_npy(path, voxels((9, 0, 5))),
    r"shape \(\)": lambda path: save_npy(path, voxels(())),
    "64 axes": lambda path: save_npy(path, voxels().reshape(*SHAPE, *[1] * 61).repeat(2, -1)),
}


@pytest.mark.parametrize("cause", HARMS)
@pytest.mark.parametrize("reader", READERS)
def test_a_bad_case_fails_alone(tmp_path, reader, cause):
    columns, _ = save_cases(tmp_path, [SHAPE] * 3)
    HARMS[cause](path := tmp_path / "labelsTr/case_1.npy")
    dataset = READERS[reader](columns)
    assert len(dataset) == 3 and dataset[2]["name"] == "case_2"
    with pytest.raises(fl.FeedlineError, match=cause) as caught:
        dataset[1]
    assert caught.value.path == str(path)
    iterator = iter(READERS[reader](columns, on_error="skip").batch(3))
    assert [name for batch in iterator for name in batch["name"]] == ["case_0", "case_2"]
    assert [error.path for error in iterator.skipped] == [str(path)]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("reader", READERS)
def test_opening_raises_if_no_case_is_sound(tmp_path, reader, on_error):
    columns, _ = save_cases(tmp_path, [SHAPE] * 2)
    for path in tmp_path.glob("labelsTr/*"):
        os.truncate(path, 200)
    with pytest.raises(fl.CorruptRecordError, match=r"case_0\.npy.*truncated") as caught:
        READERS[reader](columns, on_error=on_error)
    assert "on_error" not in str(caught.value)


def test_hdf5_files_that_are_cut_or_lack_the_dataset(tmp_path):
    for name in "ab":
        save_hdf5(tmp_path / f"{name}.h5", voxels())
    os.truncate(tmp_path / "b.h5", 1000)
    make(tmp_path / "c.h5", {"y": voxels()})
    make(tmp_path / "d.h5", {"x": np.full(SHAPE, b"text")})
    iterator = iter(fl.read_volumes({"x": (tmp_path / "*.h5", "x")}, on_error="skip"))
    assert [case["name"] for case in iterator] == ["a"]
    for error, cause in zip(iterator.skipped, ["truncated", "no dataset", "numbers"], strict=True):
        assert cause in str(error)


@pytest.mark.parametrize("name", ["a.h5", "*.h5", ""])
def test_hdf5_files_need_a_dataset(tmp_path, name):
    save_hdf5(tmp_path / "a.h5", voxels())
    with pytest.raises(fl.FeedlineError, match="Give the dataset too"):
        whole(tmp_path / name, on_error="skip")


@pytest.mark.parametrize("name", ["a.npy", "*.npy", ""])
def test_nothing_is_there(tmp_path, name):
    with pytest.raises(fl.StorageError, match=tmp_path.name):
        whole(tmp_path / name, on_error="skip")


def test_only_a_size_that_is_too_long_is_blamed(tmp_path):
    path = save_npy(tmp_path / "a.npy", voxels((5, 5)))
    with pytest.raises(fl.FeatureError, match="Give a size"):
        fl.read_patches({"x": path}, (2, 2, 2))
    with pytest.raises(fl.FeatureError) as caught:
        whole(save_npy(path, voxels(5)))
    assert "size" not in caught.value.remedy


@pytest.mark.parametrize("change", ["cut", "rewrite", "delete"])
@pytest.mark.parametrize("format", ["npy", None, "gzip", "lzf"])
@pytest.mark.parametrize("reader", ["volumes", "patches"])
def test_a_file_that_changes_in_use_is_not_taken_for_damage(tmp_path, reader, format, change):
    path = tmp_path / "a"
    save = save_npy if format == "npy" else partial(save_hdf5, compression=format)
    column = save(path, voxels())
    save(other := tmp_path / "b", voxels(seed=1))
    aged(path)
    dataset = READERS[reader]({"image": column}, on_error="skip")
    assert len(list(dataset)) == 1
    {
        "cut": lambda: os.truncate(path, 200),
        "rewrite": lambda: path.write_bytes(other.read_bytes()),
        "delete": path.unlink,
    }[change]()
    with pytest.raises(fl.StorageError, match=r"changed|No such file"):
        list(dataset)


def test_nifti_without_nibabel_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    (path := tmp_path / "a.nii").write_bytes(bytes(344) + b"n+1\0" + bytes(100))
    with pytest.raises(ModuleNotFoundError, match=r"feedline\[nifti\]"):
        whole(path, on_error="skip")


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"columns": "images/*.npy"}, TypeError, "columns must be a dict"),
        ({"columns": {}}, ValueError, "columns is empty"),
        ({"columns": {"x": 3}}, TypeError, "paths must be"),
        ({"size": 0}, ValueError, "size must be at least 1"),
        ({"size": 2.5}, TypeError, "size must be an integer"),
        ({"size": "96"}, TypeError, "size must be an integer"),
        ({"size": (4, 4, 4, 4)}, ValueError, "two or three"),
        ({"size": (4, -1)}, ValueError, "size must be at least 1"),
        ({"per_volume": 0}, ValueError, "per_volume"),
        ({"per_volume": 2**63}, ValueError, "too many patches"),
        ({"seed": -1}, ValueError, "seed"),
        ({"share": 1.5}, ValueError, "share"),
        ({"share": np.nan}, ValueError, "share"),
        ({"share": "half"}, ValueError, "share"),
        ({"foreground": "mask"}, ValueError, "foreground must be one of None, 'image', 'label'"),
        ({"stride": 5}, ValueError, "leaves gaps"),
        ({"stride": 0}, ValueError, "stride"),
        ({"stride": (2, 2), "size": (4, 4, 4)}, ValueError, "as many numbers"),
        ({"stride": 2, "foreground": "label"}, ValueError, "fixed grid"),
        ({"stride": 2, "per_volume": 2}, ValueError, "fixed grid"),
        ({"fill": 255}, TypeError, "fill must give"),
        ({"fill": {"mask": 1}}, ValueError, "fill"),
        ({"stack": "mask"}, ValueError, "stack"),
        ({"statistics": True}, ValueError, "statistics"),
        ({"channels": 0}, ValueError, "channels"),
        ({"cache_bytes": -1}, ValueError, "cache_bytes"),
        ({"on_error": "ignore"}, ValueError, "on_error"),
    ],
    ids=str,
)
def test_wrong_arguments(tmp_path, arguments, error, text):
    columns, _ = save_cases(tmp_path, [SHAPE])
    with pytest.raises(error, match=text):
        fl.read_patches(**{"columns": columns, "size": 4, **arguments})


def test_sizes_may_be_numpys(tmp_path):
    columns, _ = save_cases(tmp_path, [SHAPE])
    for size in np.int64(4), np.array(4), np.array([4, 4, 4]):
        assert fl.read_patches(columns, size)[0]["image"].shape == (4, 4, 4)


def test_names_that_the_reader_adds_and_complex_statistics_are_refused(tmp_path):
    path = save_npy(tmp_path / "a.npy", voxels(dtype="c8"))
    with pytest.raises(ValueError, match="adds the column 'affine'"):
        fl.read_volumes({"affine": path})
    with pytest.raises(ValueError, match="adds the column 'corner'"):
        fl.read_patches({"corner": path}, 4)
    with pytest.raises(ValueError, match="is complex"):
        whole(path, statistics="x")
