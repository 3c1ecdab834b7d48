"""Chunks that are decoded many at a time in native code, and those that it refuses."""

import os
import shutil
import zlib

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline.formats.hdf5 import _batches, _chunks, _slabs
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.volumes import _hdf5
from support.hdf5_files import make, rewrite_chunk, whole
from support.processes import run_python
from support.sources import read_at_once

DATA = np.random.default_rng(0).integers(0, 300, (11, 7, 5)).astype(">i2")
ROWS = [10, 3, 4, 5, 3, 0, 9, 8]
CHUNKS = [(1, 7, 5), (4, 7, 5), (3, 3, 2)]
CACHES = 0, 1 << 20
# In the order of writing. h5py adds its checksum last, and netCDF first.
FILTERS = [
    "deflate",
    "shuffle deflate",
    "fletcher32",
    "shuffle deflate fletcher32",
    "fletcher32 shuffle deflate",
]


def filtered(path, data, chunks, filters):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for name in filters.split():
        getattr(plist, f"set_{name}")()
    return make(path, {"x": data}, chunks=chunks, dcpl=plist)


def check_rows_and_patches(path, data):
    for cache_bytes in CACHES:
        rows = fl.read_hdf5(path, cache_bytes=cache_bytes)
        patches = fl.read_patches({"x": (path, "x")}, 4, per_volume=3, cache_bytes=cache_bytes)
        for some in ROWS[:3], ROWS:
            np.testing.assert_array_equal(read_at_once(rows, some), data[some])
        for patch in patches:
            box = tuple(map(slice, patch["corner"], patch["corner"] + 4))
            np.testing.assert_array_equal(patch["x"], data[box])


@pytest.fixture
def only_batches(monkeypatch):
    monkeypatch.delattr(_chunks, "read_chunk")
    monkeypatch.delattr(_hdf5, "read_chunk")
    monkeypatch.delattr(Hdf5File, "dataset")


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize("filters", FILTERS)
def test_sound_chunks_need_no_other_route(tmp_path, only_batches, filters, chunks):
    # Items of 8 bytes leave netCDF's checksum out of the shuffle, and an odd size pads its sum.
    for dtype in ">i2", "<f8", "u1":
        data = DATA.astype(dtype)
        check_rows_and_patches(filtered(tmp_path / f"{dtype[-1]}.h5", data, chunks, filters), data)


@pytest.mark.parametrize("value", [0, 255])
def test_checksums_whose_sums_are_multiples_of_65535(tmp_path, only_batches, value):
    data = np.full((1, 3 << 20), value, np.uint8)
    path = filtered(tmp_path / "a.h5", data, data.shape, "fletcher32")
    np.testing.assert_array_equal(whole(fl.read_hdf5(path)), data)


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
def test_work_is_cut_into_short_calls(tmp_path, monkeypatch, only_batches, chunks):
    monkeypatch.setattr(_batches, "_CHUNK_COST", _batches.CALL_BYTES // 3)
    monkeypatch.setattr(_slabs, "_KEPT_BYTES", _batches.CALL_BYTES)
    counts, call = [], _batches.BatchDecoder._call

    def counting(self, read, needed, everything):
        counts.append(len(needed := list(needed)))
        return call(self, read, needed, everything)

    monkeypatch.setattr(_batches.BatchDecoder, "_call", counting)
    check_rows_and_patches(filtered(tmp_path / "a.h5", DATA, chunks, "deflate"), DATA)
    assert max(counts) == 2


@pytest.mark.parametrize("filters", FILTERS)
def test_without_libdeflate(tmp_path, monkeypatch, filters):
    monkeypatch.setattr(_batches, "libdeflate", lambda: None)
    check_rows_and_patches(filtered(tmp_path / "a.h5", DATA, CHUNKS[2], filters), DATA)


def test_the_package_deflate_is_not_imported(tmp_path):
    """It may turn the GIL on in a free-threaded Python."""
    path = filtered(tmp_path / "a.h5", DATA, CHUNKS[0], "deflate")
    read = f"import sys, feedline; feedline.read_hdf5({str(path)!r})[0]"
    run_python(read + "; assert 'deflate' not in sys.modules")


@pytest.mark.parametrize("mask", [1, 2, 3])
def test_filters_that_were_left_out_of_a_chunk(tmp_path, only_batches, mask):
    path = filtered(tmp_path / "a.h5", DATA, CHUNKS[1], "shuffle deflate")
    items = DATA[4:8].view(np.uint8).reshape(-1, 2)
    stored = (items if mask & 1 else items.T).tobytes()
    with h5py.File(path, "r+") as file:
        file["x"].id.write_direct_chunk((4, 0, 0), b"longer" * 99)  # HDF5 may keep an old mask.
        stored = stored if mask & 2 else zlib.compress(stored)
        file["x"].id.write_direct_chunk((4, 0, 0), stored, mask)
    check_rows_and_patches(path, DATA)


@pytest.mark.parametrize("filters", FILTERS)
def test_a_changed_byte_loses_the_rows_that_h5py_loses(tmp_path, filters):
    """Each row has a chunk, and each chunk is changed at another place."""
    data = np.tile(DATA[0, :2], (64, 1, 1))
    path = filtered(tmp_path / "a.h5", data, (1, 2, 5), filters)
    with h5py.File(path, "r+") as file:
        for row in range(0, len(data), 2):
            stored = bytearray(file["x"].id.read_direct_chunk((row, 0, 0))[1])
            stored[-(row // 2) % len(stored)] ^= 1 << row % 7
            file["x"].id.write_direct_chunk((row, 0, 0), stored)
    sound = []
    with h5py.File(path) as file:
        for row in range(len(data)):
            try:
                sound += [row] * np.array_equal(file["x"][row], data[row])
            except OSError:
                continue
    assert len(sound) < 40
    for cache_bytes in CACHES:
        rows = fl.read_hdf5(path, on_error="skip", cache_bytes=cache_bytes).with_index()
        (batch,) = rows.batch(len(data))
        assert batch["index"].tolist() == sound
        np.testing.assert_array_equal(batch["x"], data[sound])


def test_a_cut_stream_is_not_completed_by_the_zeros_after_it(tmp_path):
    data = np.array([[255, 0]], np.uint8)
    assert zlib.compress(data).endswith(b"\0")
    path = filtered(tmp_path / "a.h5", data, (1, 2), "deflate")
    rewrite_chunk(path, "x", (0, 0), lambda stored: stored[:-1])
    with pytest.raises(fl.CorruptRecordError, match="is damaged"):
        whole(fl.read_hdf5(path))


@pytest.mark.parametrize("options", [{}, {"chunks": CHUNKS[0], "compression": "gzip"}])
def test_a_file_that_is_replaced_by_one_of_its_size_and_time(tmp_path, options):
    path, other = (make(tmp_path / name, {"x": DATA}, **options) for name in ("a.h5", "b.h5"))
    rows = fl.read_hdf5(path, cache_bytes=0)
    rows[0]
    path.chmod(0o400)
    np.testing.assert_array_equal(rows[1]["x"], DATA[1])
    other.write_bytes(other.read_bytes()[:-1] + b"?")
    shutil.copystat(path, other)
    os.replace(other, path)
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        rows[2]
