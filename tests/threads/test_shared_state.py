"""State that threads share. Only a Python without a GIL can show most of these races."""

import os
import pickle
from functools import partial

import numpy as np
import pytest

import feedline as fl
from feedline._native import chunks, tar
from feedline.formats.hdf5 import _file
from feedline.formats.tfrecord._sources import RecordSource
from feedline.formats.volumes._stored import Caches
from feedline.storage import _background
from feedline.storage._background import for_each
from feedline.storage._cache import DiskCache
from support.hdf5_files import make, whole
from support.numbered import numbered_shards, numbers
from support.races import again_and_again, together


def test_each_item_is_done_once_and_its_result_is_in_its_place(monkeypatch):
    monkeypatch.setattr(_background, "_QUICK_SECONDS", 0)
    items, done = list(range(200_000)), []
    assert for_each(lambda item, _: done.append(item) or item, items) == items
    assert len(done) == len(items)


def test_records_are_read_while_other_threads_attach_their_shard(tmp_path, monkeypatch):
    paths, steps = numbered_shards(tmp_path, [5000]), []

    def recording(method):
        def record(*arguments):
            steps.append(partial(method, *arguments))
            method(*arguments)

        return record

    for name in "_set_index", "_set_bytes":
        monkeypatch.setattr(RecordSource, name, recording(getattr(RecordSource, name)))
    dataset = fl.read_tfrecord(paths).select("n").prefetch(0, threads=1)
    assert len(steps) == 2

    def read():
        assert np.array_equal(whole(dataset, "n"), np.arange(5000))

    again_and_again(read, *steps)


def test_members_are_looked_up_while_other_threads_attach_their_shard():
    table, suffixes = tar.Table([0, 1]), [b"%0200d" % n for n in range(500)]
    # Each member has a start, a count of blocks, and its suffix's number above its headers'.
    members = np.array([(n, 1, n << 16) for n in range(500)], np.uint32)
    attach = partial(table.set, 0, members, np.array([500], np.uint32), suffixes)

    def look_up():
        assert [suffix for _, suffix in table.members(0, 0)] == suffixes

    attach()
    again_and_again(attach, look_up)


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_threads_that_load_the_same_indexes_read_as_one_does(tmp_path, compression):
    dataset = fl.read_tfrecord(numbered_shards(tmp_path, [20] * 20, compression)).shuffle(seed=1)
    pickled = pickle.dumps(dataset)  # A pickle holds no index.
    expected = numbers(dataset.prefetch(0, threads=1))
    for _ in range(3):
        unloaded = pickle.loads(pickled).batch(4).prefetch(threads=16)
        assert [n for batch in unloaded for n in batch["n"].tolist()] == expected


def test_slabs_are_gathered_while_other_threads_evict_them():
    # These two numbers share a place among the recent slabs, so each row is looked up.
    slabs, rows = {}, np.tile([0, 512], 1000)

    def replace():
        for _ in range(1000):
            slabs[0] = memoryview(bytearray(b"a"))
            slabs[512] = memoryview(bytearray(b"b"))

    def gather():
        chunks.gather(slabs, np.zeros(513, bool), 1, rows, out := np.zeros(len(rows), np.uint8))
        assert out.tobytes() == b"ab" * 1000

    replace()
    again_and_again(replace, gather)


def test_hdf5_files_are_read_while_other_threads_drop_theirs(tmp_path, monkeypatch):
    monkeypatch.setattr(_file, "_OPEN_FILES", 2)
    words = [b"one", b"three"]  # Only h5py can read these.
    path = make(tmp_path / "words.h5", {"x": words})
    pickled = pickle.dumps(fl.read_hdf5(path))

    def read():
        assert pickle.loads(pickled)[1]["x"] == words[1]

    again_and_again(read, read)


def test_no_size_of_a_decoded_copy_is_lost():
    caches = Caches(0)
    together(*[lambda: [caches.add_decoded_bytes(1) for _ in range(50_000)]] * 4)
    assert caches.decoded_bytes == 200_000


def test_no_room_in_the_cache_folder_is_given_twice(tmp_path):
    cache = DiskCache(os.fspath(tmp_path), 1 << 40)

    def take(times):
        for _ in range(times):
            with cache._room_for(1):
                pass

    take(1)
    room = cache._room
    together(*[partial(take, 20_000)] * 4)
    assert cache._room == room - 80_000
