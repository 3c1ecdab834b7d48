import os
import shutil

import numpy as np
import pytest

import feedline as fl
from support.numbered import numbered_shards, numbers
from support.peers import peer
from support.wire import flip


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.stream_tfrecord])
def test_memory_archives_and_local_files(tmp_path, read):
    memory, folder = peer("fsspec").filesystem("memory"), tmp_path / "d"
    for path in numbered_shards(folder, [30] * 12, "gzip", 999):
        memory.pipe_file(f"/{tmp_path.name}/{path.name}", path.read_bytes())
    archive = shutil.make_archive(tmp_path / "a", "zip", folder)
    tar = shutil.make_archive(tmp_path / "a", "tar", tmp_path, "d")
    for url in [
        f"memory://{tmp_path.name}",
        f"zip://train-*::{archive}",
        f"tar://d/train@12::file://{tar}",
        f"file://{folder}",
    ]:
        assert numbers(read(url)) == list(range(360)), url


def test_a_spoilt_block_of_hdf5_in_the_cache_is_fetched_again(tmp_path, cache):
    rows = np.random.default_rng(0).integers(1, 256, (30, 100_000), np.uint8)
    (path,) = fl.write_hdf5(({"x": row} for row in rows), tmp_path / "a.h5").paths
    url = f"memory://{tmp_path.name}/a.h5"
    peer("fsspec").filesystem("memory").pipe_file(url, path.read_bytes())
    first = fl.read_hdf5(url)
    assert len(list(first)) == 30
    blocks = list(cache.glob("*.block"))
    assert len(blocks) == 2
    for make in (lambda: first), (lambda: fl.read_hdf5(url)):
        for block in blocks:
            flip(block, 500_000)
            os.utime(block, (0, 0))
        np.testing.assert_array_equal(next(iter(make().batch(30)))["x"], rows)
