"""Chunks of filter plugins are checked before the plugins see them."""

import pickle

import h5py
import numpy as np
import pytest

import feedline as fl
from support.fault_jobs import write_virtual
from support.hdf5_files import make
from support.peers import peer
from support.processes import run_python

plugin = peer("hdf5plugin")

USUAL = {
    "zstd": plugin.Zstd(),
    "lz4": plugin.LZ4(),
    "lz4 blocks": plugin.LZ4(nbytes=100),
    **{f"bitshuffle {name}": plugin.Bitshuffle(64, name) for name in ("none", "lz4", "zstd")},
}
SETTINGS = [
    # Old releases of `plugin.Zstd` refuse a negative level, which HDF5 stores without a sign.
    *({**plugin.Zstd(), "compression_opts": (level % 2**32,)} for level in (-5, 1, 19)),
    *(plugin.LZ4(size) for size in (0, 1, 13, 4096)),
    *(plugin.Bitshuffle(size, name) for size in (0, 8, 4096) for name in ("none", "lz4", "zstd")),
]


def values(width, dtype):
    """Chunks of four rows: noise, zeros, a pattern, and half of one of small numbers."""
    rng, size = np.random.default_rng(0), width * np.dtype(dtype).itemsize
    data = rng.integers(1, 256, (14, size), np.uint8)
    data[4:8], data[8:12] = 0, np.arange(size) % 7
    data[12:] %= 3
    return data.view(dtype)


@pytest.mark.parametrize("extra", [{}, {"shuffle": True, "fletcher32": True}])
@pytest.mark.parametrize("setting", SETTINGS, ids=lambda each: str(tuple(each.values())))
def test_sound_chunks_give_h5pys_values(tmp_path, setting, extra):
    forms = [(1, "u1"), (75, "u1"), (33, "u2"), (9, "c16"), (5, "u1,u2"), (40_001, "u1")]
    for number, (width, dtype) in enumerate(forms):
        data = values(width, dtype)
        path = make(tmp_path / str(number), {"x": data}, chunks=(4, width), **setting, **extra)
        (batch,) = fl.read_hdf5(path).batch(14)
        with h5py.File(path) as file:
            assert batch["x"].tobytes() == file["x"][:].tobytes() == data.tobytes()


def assert_only_that_chunk_is_lost(path, chunk, data):
    with h5py.File(path, "r+") as file:
        file["x"].id.write_direct_chunk((8, 0), chunk)
    with pytest.raises(fl.CorruptRecordError, match="a chunk does not hold") as caught:
        fl.read_hdf5(path)[9]
    assert (caught.value.path, caught.value.index) == (str(path), 9)
    (batch,) = fl.read_hdf5(path, on_error="skip").batch(14)
    np.testing.assert_array_equal(batch["x"], np.delete(data, slice(8, 12), 0))


def stored_chunk(path):
    with h5py.File(path) as file:
        return file["x"].id.read_direct_chunk((8, 0))[1]


@pytest.mark.parametrize("name", USUAL)
def test_a_cut_chunk(tmp_path, name):
    data = values(301, "u2")
    for number, part in enumerate([0.0, 0.1, 0.5, 0.9, 0.9999]):
        path = make(tmp_path / str(number), {"x": data}, chunks=(4, 301), **USUAL[name])
        chunk = stored_chunk(path)
        assert_only_that_chunk_is_lost(path, chunk[: max(1, int(part * len(chunk)))], data)


@pytest.mark.parametrize("width", [100, 302])
@pytest.mark.parametrize("name", USUAL)
def test_a_whole_chunk_of_another_size(tmp_path, name, width):
    data = values(301, "u2")
    path = make(tmp_path / "a", {"x": data}, chunks=(4, 301), **USUAL[name])
    other = make(tmp_path / "b", {"x": values(width, "u2")}, chunks=(4, width), **USUAL[name])
    assert_only_that_chunk_is_lost(path, stored_chunk(other), data)


@pytest.mark.parametrize("name", ["lz4", "lz4 blocks", "bitshuffle lz4", "bitshuffle zstd"])
def test_a_chunk_whose_end_is_zeros(tmp_path, name):
    data = values(301, "u2")
    path = make(tmp_path / "a", {"x": data}, chunks=(4, 301), **USUAL[name])
    chunk = stored_chunk(path)
    assert_only_that_chunk_is_lost(path, chunk[: len(chunk) // 2].ljust(len(chunk), b"\0"), data)


def test_the_plugin_is_loaded_for_the_sources_of_a_virtual_dataset(tmp_path):
    data = np.arange(2 * 8 * 8, dtype="c8").reshape(2, 1, 8, 8)
    make(tmp_path / "source.h5", {"x": data}, **plugin.Bitshuffle())
    path = write_virtual(tmp_path / "a.h5", [("source.h5", "x", data)], "kspace")
    (tmp_path / "sent").write_bytes(pickle.dumps(fl.read_hdf5(path, on_error="skip")))
    for reader in (
        "fl.read_hdf5('a.h5', on_error='skip')",
        "fl.read_kspace('a.h5', on_error='skip')",
        "pickle.load(open('sent', 'rb'))",
    ):
        code = f"import pickle, feedline as fl; print(sum(e['kspace'].sum() for e in {reader}))"
        assert complex(run_python(code, cwd=tmp_path)) == data.sum()
    code = """
        import sys, feedline as fl
        sys.modules["hdf5plugin"] = None
        try:
            fl.read_hdf5("a.h5", on_error="skip")
        except fl.StorageError as error:
            print(error)
    """
    assert "needs the filter bitshuffle" in run_python(code, cwd=tmp_path)
