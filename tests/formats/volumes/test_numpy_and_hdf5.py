"""The values, types and channels of volumes in `.npy` and HDF5 files."""

import gc

import h5py
import numpy as np
import pytest

import feedline as fl
from support.hdf5_files import damage_chunk, make
from support.volume_files import (
    SHAPE,
    assert_reads,
    assert_same,
    save_cases,
    save_hdf5,
    save_npy,
    voxels,
    whole,
)

CHUNKS = {"chunks": (4, 3, 2)}
LAYOUTS = {
    "contiguous": {},
    "chunked": CHUNKS,
    "deflated": {**CHUNKS, "compression": "gzip"},
    "shuffled": {**CHUNKS, "compression": "gzip", "shuffle": True},
    "lzf": {**CHUNKS, "compression": "lzf"},
    "fletcher32": {**CHUNKS, "fletcher32": True},
    "larger chunks": {"chunks": (16, 16, 16), "maxshape": (None,) * 3, "compression": "gzip"},
    "user block": {**CHUNKS, "file_options": {"userblock_size": 512}},
    "newest format": {**CHUNKS, "compression": "gzip", "file_options": {"libver": "latest"}},
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "f2", ">f4", "i8", "f8", ">c8", "c16", "g"])
def test_npy(tmp_path, dtype, order):
    array = np.asarray(voxels(dtype=dtype), order=order)
    assert_reads(save_npy(tmp_path / "a.npy", array), array)


@pytest.mark.parametrize("dtype", ["?", "u1", "<i2", ">i2", ">f8", "c8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_hdf5(tmp_path, layout, dtype):
    array = voxels(dtype=dtype)
    assert_reads(save_hdf5(tmp_path / "a.h5", array, **LAYOUTS[layout]), array)


@pytest.mark.parametrize("options", [{}, CHUNKS, LAYOUTS["deflated"], LAYOUTS["lzf"]], ids=str)
def test_what_was_never_written_has_the_fill_value(tmp_path, options):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", SHAPE, "i2", fillvalue=-7, **options)
        if options:
            dataset[3:5, 2:4, 1:3] = 5
        expected = dataset[:]
    assert_reads((path, "x"), expected)


def test_a_virtual_dataset_follows_its_sources(tmp_path):
    array, layout = voxels(), h5py.VirtualLayout(SHAPE, "i2")
    for number, rows in enumerate([slice(0, 4), slice(4, 9)]):
        path, _ = save_hdf5(tmp_path / f"part{number}.h5", array[rows])
        layout[rows] = h5py.VirtualSource(path, "x", array[rows].shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_reads(column := (tmp_path / "a.h5", "x"), array)
    for _ in range(2):
        gc.collect()  # HDF5 keeps the sources of a dataset that is still open.
        (case,) = fl.read_volumes({"x": column}, statistics="x")
        assert case["x/statistics"][0] == pytest.approx(array.mean())
        array[4:] += 50
        save_hdf5(tmp_path / "new.h5", array[4:])[0].replace(path)


@pytest.mark.parametrize("layout", ["deflated", "fletcher32"])
def test_a_damaged_chunk_loses_only_the_patches_that_touch_it(tmp_path, layout):
    column = save_hdf5(tmp_path / "a.h5", voxels((8, 6, 4)), **LAYOUTS[layout])
    damage_chunk(*column, 7)
    with pytest.raises(fl.CorruptRecordError) as caught:
        whole(column)
    assert caught.value.path == str(column[0])
    size = CHUNKS["chunks"]
    grid = fl.read_patches({"x": column}, size, stride=size, on_error="skip")
    corners = [patch["corner"].tolist() for patch in grid]
    assert len(corners) == 7 and [4, 3, 2] not in corners


def test_one_file_with_a_group_for_each_case(tmp_path):
    arrays = {
        f"cases/p{n}/{key}": voxels(seed=n) + len(key) for n in (10, 2) for key in ("a", "bb")
    }
    path = make(tmp_path / "all.h5", arrays)
    cases = list(fl.read_volumes({key: (path, f"cases/*/{key}") for key in ("a", "bb")}))
    assert [case["name"] for case in cases] == ["p2", "p10"]
    for case in cases:
        assert all(
            np.array_equal(case[k], arrays[f"cases/{case['name']}/{k}"]) for k in ("a", "bb")
        )
        assert np.array_equal(case["affine"], np.eye(4))


def test_a_list_from_a_configuration_file_names_a_dataset_too(tmp_path):
    save_hdf5(tmp_path / "a.h5", voxels())
    assert_same(whole([f"{tmp_path}/*.h5", "/x"]), voxels())


def save_either(folder, key, array, format):
    if format == "hdf5":
        return save_hdf5(folder / f"{key}.h5", array, chunks=tuple(min(3, n) for n in array.shape))
    return save_npy(folder / f"{key}.npy", np.asarray(array, order=format))


@pytest.mark.parametrize("format", ["C", "F", "hdf5"])
@pytest.mark.parametrize("axis", [0, 3])
@pytest.mark.parametrize("channels", [1, 4])
def test_the_label_shows_where_the_channels_are(tmp_path, format, axis, channels):
    image = voxels((*SHAPE, channels))
    stored = {"image": np.moveaxis(image, 3, axis).copy(), "label": voxels()}
    columns = {key: save_either(tmp_path, key, array, format) for key, array in stored.items()}
    assert_same(fl.read_volumes(columns)[0]["image"], image)
    assert_same(fl.read_patches(columns, SHAPE)[0]["image"], image)


@pytest.mark.parametrize("format", ["C", "F", "hdf5"])
@pytest.mark.parametrize("channels", [(6,), (2, 6)])
def test_the_user_says_where_the_channels_are(tmp_path, format, channels):
    array = voxels((*channels, *SHAPE))
    column = save_either(tmp_path, "x", array, format)
    assert_reads(column, np.moveaxis(array, (-3, -2, -1), (0, 1, 2)), channels="first")
    assert_reads(column, array, channels="last")


def test_a_short_first_axis_is_the_channels_even_if_one_case_has_other_channels(tmp_path):
    for number, channels in enumerate([4, 4, 3]):
        save_npy(tmp_path / f"{number}.npy", voxels((channels, 20, 18, 16)))
    shapes = [case["x"].shape for case in fl.read_volumes({"x": tmp_path})]
    assert shapes == [(20, 18, 16, 4), (20, 18, 16, 4), (20, 18, 16, 3)]
    patches = fl.read_patches({"x": tmp_path}, 8)
    assert patches[0]["x"].shape == (8, 8, 8, 4)
    with pytest.raises(fl.FeatureError, match=r"2\.npy.*other channels"):
        patches[2]


def test_an_axis_of_one_channel_goes_if_other_files_lack_it(tmp_path):
    for number, array in enumerate([voxels(), voxels()[..., None]]):
        save_npy(tmp_path / f"{number}.npy", array)
    for dataset in fl.read_volumes({"x": tmp_path}), fl.read_patches({"x": tmp_path}, SHAPE):
        (batch,) = dataset.batch(2)
        assert_same(batch["x"], np.stack([voxels()] * 2))


def test_a_columns_type_holds_every_case(tmp_path):
    arrays = [voxels(dtype="u1") + 150, -voxels(dtype=">i2"), voxels(dtype="f2") / 4]
    for number, array in enumerate(arrays):
        save_npy(tmp_path / f"{number}.npy", np.asfortranarray(array))
    for dataset in fl.read_volumes({"x": tmp_path}), fl.read_patches({"x": tmp_path}, SHAPE):
        for case, array in zip(dataset, arrays, strict=True):
            assert_same(case["x"], array.astype("f4"))


def test_shapes_that_differ_are_ragged(tmp_path):
    columns, arrays = save_cases(tmp_path, [SHAPE, (3, 4, 5)])
    (batch,) = fl.read_volumes(columns).batch(2)
    assert isinstance(batch["image"], fl.Ragged) and batch["affine"].shape == (2, 4, 4)
    for name, image in zip(batch["name"], batch["image"], strict=True):
        assert_same(image, arrays[name]["image"])


def test_changing_a_result_changes_no_later_one(tmp_path):
    columns = {"x": save_hdf5(tmp_path / "a.h5", voxels(), chunks=SHAPE)}
    grid = fl.read_patches(columns, SHAPE, stride=1, statistics="x")
    for dataset in fl.read_volumes(columns, statistics="x"), grid:
        for key in "x", "affine", "x/statistics":
            before = dataset[0][key].copy()
            dataset[0][key][...] = 0
            assert_same(dataset[0][key], before)
