"""Plain copies of compressed HDF5 datasets, which are made when chunks are decoded again."""

import gc
import os
import weakref

import h5py
import pytest

import feedline as fl
from feedline.formats.volumes import _hdf5, _hdf5_copy
from support.volume_files import aged, assert_same, cut, save_hdf5, voxels

SIZE = (9, 10, 11)
FEW_CHUNKS = 4000  # bytes


@pytest.fixture(params=[(21, 26, 19, 2), (37, 26, 19)], ids=["plain", "bricks"])
def volume(request):
    return voxels(request.param, ">i2")


def saved(path, volume, compression="gzip"):
    column = save_hdf5(path, volume, chunks=(8, 8, 8, 1)[: volume.ndim], compression=compression)
    aged(path)
    return column


def patches(column, cache_bytes=FEW_CHUNKS, **options):
    return fl.read_patches({"x": column}, SIZE, per_volume=20, cache_bytes=cache_bytes, **options)


def check(dataset, volume):
    found = list(dataset)
    assert found
    for patch in found:
        assert_same(patch["x"], cut(volume, patch["corner"], SIZE))
    return found


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_a_later_job_decodes_nothing(tmp_path, cache, volume, monkeypatch, compression):
    column = saved(tmp_path / "a.h5", volume, compression)
    check(patches(column), volume)
    assert len(list(cache.glob("*.voxels"))) == 1
    monkeypatch.delattr(_hdf5._Chunked, "_read_chunks")
    check(patches(column, seed=1), volume)


@pytest.mark.parametrize(
    ("cache_bytes", "folder_size"), [(0, "1GB"), (1 << 20, "1GB"), (FEW_CHUNKS, "60kB")]
)
def test_none_is_made_if_unwanted_needless_or_too_large(
    tmp_path, cache, volume, monkeypatch, cache_bytes, folder_size
):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", folder_size)
    check(patches(saved(tmp_path / "a.h5", volume), cache_bytes).prefetch(0), volume)
    assert not list(cache.glob("*.voxels"))


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 100)])
def test_a_lost_copy_is_made_again(tmp_path, cache, volume, harm):
    dataset = patches(saved(tmp_path / "a.h5", volume))
    check(dataset, volume)
    size = (copy := next(cache.glob("*.voxels"))).stat().st_size
    harm(copy)
    check(dataset, volume)
    assert copy.stat().st_size == size


def test_a_new_file_is_not_read_from_the_old_copy(tmp_path, cache, volume):
    old = patches(saved(tmp_path / "a.h5", volume))
    check(old, volume)
    column = save_hdf5(tmp_path / "a.h5", volume + 1, compression="gzip")
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        list(old)
    check(patches(column), volume + 1)


def test_a_damaged_chunk_costs_only_the_patches_that_touch_it(tmp_path, cache, volume):
    column = saved(tmp_path / "a.h5", volume)
    with h5py.File(column[0], "r+") as file:
        file["x"].id.write_direct_chunk((16, 0, 0, 0)[: volume.ndim], b"not deflate")
    corners = patches(column).column("corner")
    sound = [c for c in corners.tolist() if not 16 - SIZE[0] < c[0] < 24 or max(c[1:]) >= 8]
    found = check(patches(column, on_error="skip"), volume)
    assert [patch["corner"].tolist() for patch in found] == sound != corners.tolist()
    assert not list(cache.glob("*.voxels*"))


def test_chunks_of_any_depth_get_a_copy(tmp_path, cache, monkeypatch):
    volume = voxels((60, 20, 20))
    monkeypatch.setattr(_hdf5_copy, "LARGEST_SLAB", volume[:7].nbytes)
    column = save_hdf5(tmp_path / "a.h5", volume, chunks=(7, 8, 8), compression="gzip")
    check(patches(column).repeat(2), volume)
    assert len(list(cache.glob("*.voxels"))) == 1


def test_very_many_chunks_get_no_index(tmp_path, volume, monkeypatch):
    monkeypatch.setattr(_hdf5, "_MOST_INDEXED", 10)
    monkeypatch.delattr(_hdf5, "ChunkIndex")
    check(patches(saved(tmp_path / "a.h5", volume), 0), volume)


def test_the_caches_go_with_their_dataset(tmp_path, volume):
    dataset = patches(saved(tmp_path / "a.h5", volume), foreground="x", share=1)
    dataset[0]
    chunks = weakref.ref(dataset._node.origin._caches.chunks)
    gc.disable()
    try:
        del dataset
        assert chunks() is None
    finally:
        gc.enable()
