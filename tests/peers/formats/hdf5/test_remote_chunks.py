"""Chunks of a remote file, which are decoded in batches from memory."""

import numpy as np
import pytest

import feedline as fl
from feedline.formats.hdf5 import _batches, _chunks
from support.hdf5_files import damage_chunk, make, whole
from support.peers import peer
from support.sources import read_at_once

fsspec = peer("fsspec")

# The rows deflate to very different sizes.
DATA = np.random.default_rng(0).integers(0, 1 << np.arange(20)[:, None], (20, 90), np.int32)


@pytest.fixture
def upload():
    def upload(path):
        fsspec.filesystem("memory").pipe("/chunks.h5", path.read_bytes())
        return "memory://chunks.h5"

    yield upload
    fsspec.filesystem("memory").rm("/chunks.h5")


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
@pytest.mark.parametrize("block", [64, 512, 1 << 20])
def test_rows_in_any_order(tmp_path, monkeypatch, upload, block, cache_bytes):
    monkeypatch.setattr(_batches, "BLOCK", block)
    monkeypatch.delattr(_chunks, "read_chunk")
    url = upload(make(tmp_path / "a.h5", {"x": DATA}, chunks=(3, 50), compression="gzip"))
    rows = [19, 0, 7, 8, 0, 13]
    found = read_at_once(fl.read_hdf5(url, cache_bytes=cache_bytes), rows)
    np.testing.assert_array_equal(found, DATA[rows])


def test_a_damaged_chunk_loses_only_its_rows(tmp_path, upload):
    path = make(tmp_path / "a.h5", {"x": DATA}, chunks=(1, 90), compression="gzip")
    damage_chunk(path, "x", 12)
    found = whole(fl.read_hdf5(upload(path), on_error="skip"))
    np.testing.assert_array_equal(found, np.delete(DATA, 12, 0))
