"""What a patch holds, what it costs, and the grid."""

import itertools
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.volumes import _hdf5, _plain, _volume
from support.capped import capped
from support.volume_files import (
    SHAPE,
    assert_patches_match,
    assert_same,
    bytes_read,
    cut,
    places,
    save_cases,
    save_hdf5,
    save_npy,
    voxels,
    whole,
)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
_numbers = itertools.count()


@settings(max_examples=150)
@given(st.data(), st.sampled_from([2, 3]), st.sampled_from([(), (), (1,), (3,), (2, 2)]))
def test_any_patch_is_numpys_slice_of_the_padded_volume(tmp_path, data, spatial, channels):
    def choose(*choices):
        return data.draw(st.sampled_from(choices))

    shape, size = (tuple(choose(1, 2, 5, 8, most) for _ in range(spatial)) for most in (37, 34))
    volume = stored = voxels(shape + channels, choose("u1", "<i2", ">i2", "f4", "f8", "c16"))
    if (place := choose("first", "last")) == "first":
        stored = np.moveaxis(volume, range(spatial), range(-spatial, 0))
    path = tmp_path / f"{next(_numbers)}.npy"
    if (format := choose("C", "F", None, "gzip", "lzf")) in ("C", "F"):
        column = save_npy(path, np.asarray(stored, order=format))
    else:
        chunks = tuple(-(-n // choose(1, 2, 3)) for n in stored.shape)
        column = save_hdf5(path, stored, chunks=chunks, compression=format)
    options = {"channels": place, "fill": {"x": 101}, "cache_bytes": choose(0, 3000, 1 << 20)}
    with pytest.MonkeyPatch.context() as patch:
        if choose(False, True):
            patch.setattr(_plain, "_GAP_BYTES", choose(0, 16))
            patch.setattr(_plain, "_SCRATCH_BYTES", 2000)
            patch.setattr(_hdf5, "CALL_BYTES", 5000)
        (batch,) = fl.read_patches({"x": column}, size, per_volume=3, **options).batch(3)
    for values, corner in zip(batch["x"], batch["corner"], strict=True):
        assert_same(values, cut(volume, corner, size, 101))
        for at, length, side in zip(corner, shape, size, strict=True):
            assert 0 <= at <= length - side if length >= side else at == -((side - length) // 2)


def test_all_columns_get_the_same_patch(tmp_path):
    columns, arrays = save_cases(tmp_path, [SHAPE, (3, 12, 4)])
    patches = fl.read_patches(columns, 4, per_volume=6, foreground="label")
    assert len(patches) == 12 and list(patches[0]) == ["image", "label", "name", "corner"]
    assert_patches_match(patches, arrays)


def test_each_column_has_its_own_fill(tmp_path):
    columns, arrays = save_cases(tmp_path, [(2, 3, 6)])
    (patch,) = fl.read_patches(columns, 6, fill={"label": 255})
    assert patch["corner"].tolist() == [-2, -1, 0]
    for key, fill in ("image", 0), ("label", 255):
        assert_same(patch[key], cut(arrays["case_0"][key], (-2, -1, 0), (6, 6, 6), fill))


@pytest.mark.parametrize(
    ("stored", "fill", "dtype"),
    [
        ("u1", -1, "i2"),
        ("u1", 255.0, "u1"),
        ("u1", np.int64(256), "i2"),
        ("i1", 128, "i2"),
        ("?", 1, "?"),
        ("?", -1, "i1"),
        ("i2", 0.5, "f4"),
        ("i2", np.nan, "f4"),
        ("i2", -(2.0**100), "f4"),
        ("f4", -np.inf, "f4"),
        ("f2", 100_000.5, "f4"),
        ("f4", 1e300, "f8"),
    ],
)
def test_the_type_widens_to_hold_the_fill(tmp_path, stored, fill, dtype):
    volume = voxels((1, 1, 1), stored)
    (patch,) = fl.read_patches({"x": save_npy(tmp_path / "a.npy", volume)}, 3, fill={"x": fill})
    assert_same(patch["x"], cut(volume.astype(dtype), (-1, -1, -1), (3, 3, 3), fill))


@pytest.mark.parametrize("size", [(8, 8), 8])
def test_tiles_of_a_picture_and_its_mask(tmp_path, size):
    arrays = {"image": voxels((30, 20, 3), "u1"), "mask": voxels((30, 20), "u1") // 90}
    columns = {key: save_npy(tmp_path / f"{key}.npy", array) for key, array in arrays.items()}
    for tile in fl.read_patches(columns, size, per_volume=5, foreground="mask", share=1):
        assert tile["mask"].any()
        for key, array in arrays.items():
            assert_same(tile[key], cut(array, tile["corner"], (8, 8)))


@pytest.mark.parametrize(
    ("shape", "size", "stride", "starts"),
    [
        ((9, 8, 3), 4, 4, [(0, 4, 5), (0, 4), (0,)]),
        ((9, 4, 1), (4, 4, 5), (3, 1, 2), [(0, 3, 5), (0,), (-2,)]),
        ((7, 5), 3, (2, 3), [(0, 2, 4), (0, 2)]),
    ],
)
def test_the_grid_covers_each_volume(tmp_path, shape, size, stride, starts):
    columns, arrays = save_cases(tmp_path, [shape, shape])
    grid = fl.read_patches(columns, size, stride=stride)
    expected = [(name, *corner) for name in arrays for corner in itertools.product(*starts)]
    assert places(grid) == places(grid) == expected
    assert_patches_match(grid, arrays)
    assert list(grid[0]) == ["image", "label", "name", "corner", "shape", "grid", "affine"]
    assert tuple(grid[0]["shape"]) == shape


@pytest.mark.parametrize("format", ["C", "F", "hdf5"])
def test_statistics_are_those_of_the_whole_volume(tmp_path, monkeypatch, rng, format):
    monkeypatch.setattr(_volume, "_BLOCK_VOXELS", 50)
    volume = rng.normal([1e8, -3, 0], [1, 20, 0], (*SHAPE, 3))
    volume[rng.random(volume.shape) < 0.3] = 0
    volume[0, 0, 0, :2] = np.nan, np.inf
    if format == "hdf5":
        column = save_hdf5(tmp_path / "a.h5", volume, chunks=(4, 4, 4, 2))
    else:
        column = save_npy(tmp_path / "a.npy", np.asarray(volume, order=format))
    expected = np.zeros((4, 3))
    for channel in range(2):
        values = volume[..., channel][np.isfinite(volume[..., channel])]
        rest = values[values != 0]
        expected[:, channel] = values.mean(), values.std(), rest.mean(), rest.std()
    columns = {"x": column}
    for dataset in (
        fl.read_patches(columns, 12, statistics="x", fill={"x": 9}),
        fl.read_volumes(columns, statistics=["x"]),
    ):
        np.testing.assert_allclose(dataset[0]["x/statistics"], expected, rtol=1e-7)


def test_statistics_of_a_file_for_each_channel(tmp_path):
    arrays = [voxels(seed=n) * (n + 1) for n in range(2)]
    for number, array in enumerate(arrays):
        save_npy(tmp_path / f"a_{number:04}.npy", array)
    (patch,) = fl.read_patches({"x": tmp_path}, 2, stack="x", statistics="x")
    np.testing.assert_allclose(patch["x/statistics"].T, [[a.mean(), a.std()] * 2 for a in arrays])


@on_linux
@pytest.mark.parametrize("format", ["C", "F", "contiguous", "gzip", "lzf"])
def test_a_patch_reads_few_bytes(tmp_path, format):
    volume = voxels((128, 128, 128), "u1")
    if format in ("C", "F"):
        column = save_npy(tmp_path / "a.npy", np.asarray(volume, order=format))
    else:
        options = {} if format == "contiguous" else {"chunks": (16,) * 3, "compression": format}
        column = save_hdf5(tmp_path / "a.h5", volume, **options)
    patches = fl.read_patches({"x": column}, 8, per_volume=4, cache_bytes=0)
    patches[0]
    before = bytes_read()
    assert_patches_match([patches[n] for n in (1, 2, 3)], {"a": {"x": volume}})
    assert bytes_read() - before < 3 * volume.nbytes // 20


@on_linux
def test_decoded_chunks_are_kept(tmp_path):
    column = save_hdf5(tmp_path / "a.h5", voxels((32,) * 3), chunks=(16,) * 3, compression="gzip")
    for cache_bytes in 0, 1 << 20:
        patches = fl.read_patches({"x": column}, 32, cache_bytes=cache_bytes)
        patches[0]
        before = bytes_read()
        patches[0]
        assert (bytes_read() - before > 20_000) == (cache_bytes == 0)


def test_a_volume_is_read_whole_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(_plain, "_SCRATCH_BYTES", 500)
    volume = np.asfortranarray(voxels((70, 3, 41)))
    assert_same(whole(save_npy(tmp_path / "a.npy", volume)), volume)


@on_linux
def test_volumes_far_larger_than_memory(tmp_path):
    side = 8000
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (side,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(side**3 - 1, 1)
        file.write(b"\7")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (side,) * 3, "u1", chunks=(32,) * 3, compression=1)[-1, -1, -1] = 7
    statements = [
        each.format(column)
        for column in ("dict(x='a.npy')", "dict(x=('a.h5', 'x'))")
        for each in (
            "print(fl.read_patches({}, 64, stride=64)[-1]['x'].sum())",
            "print(sum(p['x'].size for p in fl.read_patches({}, 10, per_volume=5)))",
            "fl.read_volumes({})[0]",
        )
    ]
    outcomes = capped(tmp_path, *statements)
    (tmp_path / "a.npy").unlink()
    for last, sizes, refusal in outcomes[:3], outcomes[3:]:
        assert (last, sizes) == ("7\n", "5000\n")
        assert refusal.startswith("StorageError") and "read_patches" in refusal
