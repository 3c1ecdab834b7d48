import gc
import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
import traceback
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline.formats.sharded._source import ShardedSource
from feedline.storage import _attempt, _outage, _remote, _remote_file
from feedline.storage._background import waiting_for_threads
from feedline.storage._listing import find_files
from support.commands import command
from support.limits import set_limits
from support.numbered import FEATURES, numbered_shards, numbers
from support.peers import corpus, peer
from support.wire import flip, framed

FIRST = "train-00000-of-00002"
READERS = [fl.read_tfrecord, fl.stream_tfrecord]


@pytest.fixture
def index(tmp_path, tmp_path_factory, capsys):
    """Of 32 shards, each of 20 examples and 100 kB."""
    numbered_shards(tmp_path, [20] * 32, "gzip", 5000)
    path = tmp_path_factory.mktemp("index") / "index.json"
    command(capsys, "index", tmp_path, "-o", path)
    shutil.rmtree(os.environ["FEEDLINE_CACHE"])
    return path


@pytest.mark.parametrize("pattern", ["", "train@2", "train@*", "train-*"])
@pytest.mark.parametrize("read", READERS)
def test_patterns(web, tmp_path, read, pattern):
    numbered_shards(tmp_path / "d", [3, 4], "zlib")
    (tmp_path / "d/labels.txt").write_text("cat\n")
    assert numbers(read(f"{web.url}/d/{pattern}")) == list(range(7))


def test_a_missing_shard_is_named(web, tmp_path):
    numbered_shards(tmp_path, [1, 1, 1])[1].unlink()
    with pytest.raises(fl.StorageError, match="missing: train-00001-of-00003"):
        fl.read_records(f"{web.url}/train@3")
    with pytest.raises(fl.StorageError, match=r"/nothing: .* no such file"):
        fl.read_records(f"{web.url}/nothing")


@pytest.mark.parametrize("fault", ["drop", "cut", "short", 503, 429])
@pytest.mark.parametrize("read", READERS)
def test_passing_failures_are_retried(web, tmp_path, monkeypatch, read, fault):
    set_limits(monkeypatch, first_remote_piece_bytes=4000, remote_piece_bytes=7000)
    numbered_shards(tmp_path, [30, 30], "gzip", 1000)
    web.faults[FIRST] = [fault, None, fault, fault, None, fault]
    assert numbers(read(f"{web.url}/train@2", FEATURES)) == list(range(60))
    assert not web.faults[FIRST]


@pytest.mark.parametrize(("fault", "attempts"), [(403, 1), (500, 8), ("short", 8)])
@pytest.mark.parametrize("read", READERS)
def test_a_lasting_failure_names_the_url_without_secrets(web, tmp_path, read, fault, attempts):
    numbered_shards(tmp_path, [3, 3])
    web.query, web.faults[FIRST] = "sig=hunter%2F3", [fault] * 20
    url = web.url.replace("//", "//alice:hunter2@") + "/train@2?" + web.query
    with pytest.raises(fl.StorageError) as caught:
        numbers(read(url, FEATURES, on_error="skip"))
    assert caught.value.path == f"{web.url}/{FIRST}"
    assert len(web.faults[FIRST]) == 20 - attempts
    text = "".join(traceback.format_exception(caught.value))
    assert "hunter" not in text and "alice" not in text


def test_an_outage_is_waited_out_once_and_not_for_each_shard(web, index, tmp_path):
    dataset = fl.read_records(f"{web.url}/train@32", index=index).shuffle().batch(640)
    for path in tmp_path.iterdir():
        web.faults[path.name] = [503] * 100
    with pytest.raises(fl.StorageError, match="503"):
        list(dataset)
    web.faults["train-00000-of-00032"] = faults = [503] * 100
    with pytest.raises(fl.StorageError, match="503"):
        list(dataset)
    assert len(faults) > 92


def test_a_silent_server_is_asked_again(web, tmp_path, monkeypatch):
    set_limits(monkeypatch, silent_seconds=0.5)
    numbered_shards(tmp_path, [3, 3])
    web.faults[FIRST] = ["stall"]
    assert numbers(fl.read_tfrecord(f"{web.url}/train@2")) == list(range(6))


def test_hasty_failures_do_not_prolong_the_haste(web, tmp_path, monkeypatch):
    numbered_shards(tmp_path, [3, 3])
    file, web.faults[FIRST] = find_files(f"{web.url}/{FIRST}")[0], [503] * 10
    later = 0
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + later, sleep=time.sleep)
    for module in _outage, _remote, _attempt:
        monkeypatch.setattr(module, "time", clock)
    for _ in range(2):
        with pytest.raises(fl.StorageError):
            file.read(0, 4)
        later += 20
    assert len(web.faults[FIRST]) == 1 and len(file.read(0, 4)) == 4


@pytest.mark.parametrize("pattern", ["*/part-*", "**/part-*", "[ab]/**"])
def test_a_folder_that_fails_to_list_is_not_taken_for_empty(web, tmp_path, monkeypatch, pattern):
    set_limits(monkeypatch, silent_seconds=0.5)
    for folder, count in ("a", 2), ("b", 3), (".hidden", 1):
        numbered_shards(tmp_path / folder, [count], prefix="part")
    web.faults["b"] = ["stall"]
    assert numbers(fl.read_tfrecord(f"{web.url}/{pattern}")) == [0, 1, 0, 1, 2]
    assert not web.faults["b"]


def test_without_a_version_no_earlier_copy_is_trusted(web, tmp_path, monkeypatch):
    monkeypatch.setattr(web.RequestHandlerClass.func, "date_time_string", lambda *_: "")
    for first in b"old", b"new":
        (tmp_path / "a").write_bytes(framed([first, b"the same last record"]))
        assert fl.read_records(f"{web.url}/a")[0]["record"] == first


def test_a_server_without_ranges(web, tmp_path, monkeypatch):
    set_limits(monkeypatch, first_remote_piece_bytes=100)
    numbered_shards(tmp_path, [30, 30])
    web.ranges = False
    assert numbers(fl.read_tfrecord(f"{web.url}/train@2")) == list(range(60))
    assert set(web.fetches().values()) == {1}


def test_one_announced_pass_and_then_the_cached_index(web, tmp_path, cache, caplog):
    numbered_shards(tmp_path, [3, 4])
    with waiting_for_threads(30):
        assert numbers(fl.read_tfrecord(f"{web.url}/train@2")) == list(range(7))
    for copy in cache.glob("*.plain"):
        copy.unlink()
    assert len(fl.read_records(f"{web.url}/train@2")) == 7
    assert caplog.text.count("Counting the records of 2 shards") == 1
    assert set(web.fetches().values()) == {1}


def test_training_starts_early_and_shards_come_in_parallel(web, index):
    web.delay = 0.1
    dataset = fl.read_tfrecord(f"{web.url}/train@32", FEATURES, index=index)
    assert len(dataset) == 640 and not web.sent
    next(iter(dataset.shuffle(window=20).batch(4).prefetch(threads=1)))
    assert len(web.sent) < 16 and web.busiest >= 4


@pytest.mark.parametrize("read", READERS)
def test_data_larger_than_the_cache_is_fetched_once_an_epoch(web, index, cache, monkeypatch, read):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1300kB")
    dataset = read(f"{web.url}/train@32", FEATURES, index=index).shuffle(window=40)
    for _ in range(2):
        web.sent.clear()
        assert sorted(numbers(dataset)) == list(range(640))
        assert sum(web.fetches().values()) <= 32 * 1.1
        assert sum(path.stat().st_size for path in cache.glob("*.*")) <= 1_500_000


def test_a_strided_share_does_not_fetch_too_far_ahead(web, index, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1300kB")
    dataset = fl.read_tfrecord(f"{web.url}/train@32", FEATURES, index=index)
    wanted = []
    monkeypatch.setattr(ShardedSource, "anticipate", lambda _, indices: wanted.extend(indices))
    next(iter(dataset.shard(1, 10, even="pad").prefetch(0)))
    assert 20 < max(wanted) < 20 * 6  # where the cache holds 13 shards of 20


def test_a_loaders_worker_does_not_fetch_too_far_ahead(web, index, monkeypatch):
    module = peer("feedline.integrations._torch_dataset")
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1300kB")
    dataset = fl.read_tfrecord(f"{web.url}/train@32", FEATURES, index=index)
    wanted, worker = [], SimpleNamespace(id=1, num_workers=10, seed=0)
    monkeypatch.setattr(ShardedSource, "anticipate", lambda _, indices: wanted.extend(indices))
    monkeypatch.setattr(module, "get_worker_info", lambda: worker)
    next(iter(module.to_torch(dataset.prefetch(0))))
    assert 20 < max(wanted) < 20 * 6


def test_a_shuffle_too_wide_for_the_cache_is_noticed(web, index, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1MB")
    dataset = fl.read_tfrecord(f"{web.url}/train@32", FEATURES, index=index)
    with pytest.raises(fl.StorageError, match="window="):
        iter(dataset.shuffle())
    with pytest.warns(fl.FeedlineWarning, match="again and again"):
        iter(dataset.shuffle(window=600))


@pytest.mark.parametrize("read", READERS)
def test_a_rank_fetches_only_its_share(web, index, read):
    dataset = read(f"{web.url}/train@32", FEATURES, index=index)
    assert len(numbers(dataset.shuffle(window=40).shard(1, 4))) == 160
    assert sum(web.fetches().values()) == 8


@pytest.mark.parametrize("read", ["read_tfrecord", "stream_tfrecord"])
def test_processes_share_what_they_fetch(web, index, read):
    web.delay = 0.02
    script = f"""
import feedline as fl
dataset = fl.{read}("{web.url}/train@32", {{"n": fl.Fixed((), int)}}, index="{index}")
print(sum(example["n"] for example in dataset))
"""
    ranks = [subprocess.Popen([sys.executable, "-c", script], stdout=-1) for _ in range(2)]
    assert [int(rank.communicate()[0]) for rank in ranks] == [sum(range(640))] * 2
    assert set(web.fetches().values()) == {1}


@pytest.mark.parametrize("read", READERS)
def test_a_cache_that_cannot_be_written(web, tmp_path, monkeypatch, read):
    monkeypatch.setenv("FEEDLINE_CACHE", str(numbered_shards(tmp_path, [3, 4])[0] / "cache"))
    assert numbers(read(f"{web.url}/train@2")) == list(range(7))


def test_a_damaged_copy_is_fetched_again(web, tmp_path, cache):
    numbered_shards(tmp_path, [3])
    fl.read_records(f"{web.url}/train@1")
    flip(next(cache.glob("*.plain")), 14)
    assert numbers(fl.read_tfrecord(f"{web.url}/train@1", FEATURES)) == [0, 1, 2]


def test_a_shard_that_changes_is_an_error(web, index, tmp_path):
    dataset = fl.read_records(f"{web.url}/train@32", index=index, on_error="skip")
    os.utime(tmp_path / "train-00000-of-00032", (0, 0))
    with pytest.raises(fl.StorageError, match="has changed"):
        dataset[0]


@pytest.mark.parametrize("cache_size", ["0", "1GB"])
@pytest.mark.parametrize("when", [0, 1], ids=["before", "midway"])
def test_a_stream_gives_nothing_of_a_shards_next_version(
    web, tmp_path, monkeypatch, cache_size, when
):
    def write(version):
        with fl.TFRecordWriter(tmp_path / "a", overwrite=True) as writer:
            for _ in range(40):
                writer.write({"n": version, "padding": bytes(100_000)})
        os.utime(tmp_path / "a", (1000 * version,) * 2)

    def replacing(file, start, stop):
        if next(requests) == when:
            write(2)
        return request(file, start, stop)

    write(1)
    request, requests, given = _remote_file.RemoteFile._request, itertools.count(), []
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", cache_size)
    stream = fl.stream_tfrecord(f"{web.url}/a", FEATURES, on_error="skip")
    monkeypatch.setattr(_remote_file.RemoteFile, "_request", replacing)
    with pytest.raises(fl.StorageError, match="has changed"):
        given.extend(example["n"] for example in stream)
    assert set(given) == ({1} if when else set())


def tfds_folder(folder, counts, told):
    info = {"name": "toy", "splits": [{"name": "train", "shardLengths": list(map(str, told))}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return numbered_shards(folder, counts, prefix="toy-train.tfrecord")


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("told", [2, 4])
def test_wrong_metadata_is_an_error(web, tmp_path, read, told):
    tfds_folder(tmp_path, [3, 3], [3, told])
    with pytest.raises(fl.StorageError, match=f"has 3 records, .* says {told}"):
        numbers(read(f"{web.url}/toy-*", FEATURES, on_error="skip"))


def test_damage_that_metadata_does_not_know_of(web, tmp_path):
    flip(tfds_folder(tmp_path, [3, 3], [3, 3])[0], 0)
    with pytest.raises(fl.CorruptRecordError, match="record 0"):
        numbers(fl.read_tfrecord(f"{web.url}/toy-*", FEATURES))
    iterator = iter(fl.read_tfrecord(f"{web.url}/toy-*", FEATURES, on_error="skip"))
    assert [example["n"] for example in iterator] == [1, 2, 3, 4, 5]
    assert [error.index for error in iterator.skipped] == [0]


def test_counts_from_real_metadata(web, tmp_path):
    folder = shutil.copytree(corpus("tfrecord", "tfds_mnist", "3.0.1"), tmp_path / "mnist")
    remote = fl.read_records(f"{web.url}/mnist/mnist-test.tfrecord@1")
    assert list(web.sent) == ["mnist/dataset_info.json"]
    assert list(remote) == list(fl.read_records(folder / "mnist-test.tfrecord@1"))


def test_a_large_dataset_is_inferred_from_a_few_shards(web, index, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "1MB")
    dataset = fl.read_tfrecord(f"{web.url}/train@32", index=index)
    assert len(web.sent) == 8 and sorted(dataset[0]) == ["n", "padding"]


@pytest.mark.parametrize(
    "layout", [{}, {"chunks": (8, 500)}, {"compression": "gzip"}, {"compression": "lzf"}]
)
def test_hdf5_is_fetched_by_blocks(web, tmp_path, monkeypatch, layout):
    set_limits(monkeypatch, copied_block_bytes=1 << 16)
    values = np.random.default_rng(0).integers(0, 1 << 60, (400, 500))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, **layout)
        file["n"], file["name"] = np.arange(400), [f"row {n}" for n in range(400)]
    web.faults["a.h5"] = ["cut", None, "short"]
    dataset = fl.read_hdf5(f"{web.url}/a.h5")
    assert dataset[399]["name"] == "row 399" and web.fetches()["a.h5"] < 0.6
    (batch,) = pickle.loads(pickle.dumps(dataset)).shuffle().batch(400)
    assert sorted(batch["n"]) == list(range(400)) and (batch["x"] == values[batch["n"]]).all()
    assert web.fetches()["a.h5"] < 1.1


@pytest.mark.parametrize("layout", [{}, {"chunks": (8, 500), "compression": "gzip"}])
def test_hdf5_columns_in_use_are_fetched_ahead(web, tmp_path, monkeypatch, layout):
    set_limits(monkeypatch, copied_block_bytes=1 << 16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in "xy":
            values = np.random.default_rng(0).integers(0, 1 << 62, (200, 500))
            file.create_dataset(name, data=values, **layout)
    with iter(fl.read_hdf5(f"{web.url}/a.h5").select("x").prefetch(0)) as iterator:
        next(iterator)
        deadline = time.monotonic() + 20
        while web.fetches()["a.h5"] < 0.5 and time.monotonic() < deadline:
            time.sleep(0.01)
    assert 0.5 <= web.fetches()["a.h5"] < 0.7


def test_hdf5_checkpoints_move_and_a_shuffle_too_wide_is_noticed(web, tmp_path, monkeypatch):
    fl.write_hdf5(({"n": n, "x": np.full(999, n)} for n in range(50)), tmp_path / "a.h5")
    local, remote = (fl.read_hdf5(f"{at}/a.h5") for at in (tmp_path, web.url))
    assert iter(local).state_dict() == iter(remote).state_dict()
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "100kB")
    iter(local.shuffle()), iter(remote.shuffle(window=4))
    with pytest.warns(fl.FeedlineWarning, match="for every example. Pass window="):
        iter(remote.shuffle())


def test_hdf5_groups_and_errors(web, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/2"], file["g/10"] = [1, 2], [3, 4]
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["g"] = h5py.ExternalLink("a.h5", "/g")
        virtual = h5py.VirtualLayout((2,), int)
        virtual[:] = h5py.VirtualSource("a.h5", "g/2", (2,))
        file.create_virtual_dataset("v", virtual)
    (tmp_path / "c.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:-9])
    (tmp_path / "d.h5").write_bytes(b"\x93NUMPY" + bytes(99))
    examples = fl.read_hdf5_group(f"{web.url}/a.h5", "g")
    assert [example["image"].tolist() for example in examples] == [[1, 2], [3, 4]]
    for name, column, cause in [
        ("a", "x", "no dataset 'x'"),
        ("b", "v", "other files"),
        ("b", "g/2", "other files|no dataset"),
        ("c", "g/2", "truncated"),
        ("d", "x", "NumPy"),
    ]:
        with pytest.raises(fl.FeedlineError, match=cause) as caught:
            fl.read_hdf5(f"{web.url}/{name}.h5?sig=1", [column])
        assert caught.value.path == f"{web.url}/{name}.h5"
    web.faults["e.h5"] = [403]
    shutil.copy(tmp_path / "a.h5", tmp_path / "e.h5")
    with pytest.raises(fl.StorageError, match="403"):
        fl.read_hdf5_group([f"{web.url}/e.h5", f"{web.url}/a.h5"], "g", on_error="skip")


@pytest.fixture
def collector():
    """Puts the garbage collector's settings back after the test."""
    thresholds = gc.get_threshold()
    yield
    gc.enable()
    gc.set_threshold(*thresholds)


def test_hdf5_while_another_thread_could_collect_an_object_of_h5py(web, tmp_path, monkeypatch):
    def make_garbage(method, _):
        if method == "GET" and others:
            cycle = [others.pop()]
            cycle.append(cycle)
            del cycle
            [[] for _ in range(100_000)]  # This starts the collector, if it is on.

    monkeypatch.setenv("FEEDLINE_STORAGE_TIMEOUT", "30")
    fl.write_hdf5([{"n": 1}], tmp_path / "a.h5")
    web.fault, others = make_garbage, [h5py.File(tmp_path / "b.h5", "w")]
    monkeypatch.setattr("feedline.storage._remote.PAUSES", ())
    thresholds = gc.get_threshold()
    with waiting_for_threads(30):  # A thread that reads ahead may outlast the epoch.
        assert numbers(fl.read_hdf5(f"{web.url}/a.h5")) == [1] and not others
    assert gc.isenabled() and gc.get_threshold() == thresholds


@pytest.mark.parametrize(
    "change, enabled, threshold",
    [
        (gc.disable, False, 700),
        (lambda: gc.set_threshold(5000), True, 5000),
        (lambda: gc.set_threshold(0), True, 0),
    ],
)
def test_a_trainer_may_change_the_collector_during_a_fetch(
    web, tmp_path, collector, change, enabled, threshold
):
    def change_once(method, _):
        if method == "GET" and changes:
            changes.pop()()

    fl.write_hdf5([{"n": 1}], tmp_path / "a.h5")
    gc.set_threshold(700)
    web.fault, changes = change_once, [change]
    with waiting_for_threads(30):
        assert numbers(fl.read_hdf5(f"{web.url}/a.h5")) == [1]
    assert (gc.isenabled(), gc.get_threshold()[0]) == (enabled, threshold)


def test_thresholds_that_were_saved_during_a_fetch_do_not_last(web, tmp_path, collector):
    def save(method, _):
        if method == "GET":
            saved.append(gc.get_threshold())

    fl.write_hdf5([{"n": 1}], tmp_path / "a.h5")
    gc.set_threshold(600)
    web.fault, saved = save, []
    for _ in range(2):
        gc.set_threshold(*max(saved, default=[600]))
        with waiting_for_threads(30):
            assert numbers(fl.read_hdf5(f"{web.url}/a.h5")) == [1]
    assert max(saved)[0] > gc.get_threshold()[0] == 600
