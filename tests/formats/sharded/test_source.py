import errno
import os
import pickle
import shutil
import subprocess
import sys

import psutil
import pytest

import feedline as fl
from feedline.formats.sharded import _shard
from feedline.formats.tfrecord._index import TFRECORD
from support.limits import set_limits
from support.processes import run_python
from support.wire import COMPRESS, example, flip, ints, payloads_of, shard


def write_set(folder, compression="plain", shards=4, each=10, width=100):
    records = [(b"%d" % i).ljust(width, b".") for i in range(shards * each)]
    folder.mkdir(exist_ok=True)
    for i in range(shards):
        shard(folder / f"a-{i:05}-of-{shards:05}", records[i * each :][:each], compression)
    return records


def entries(cache, kind="*"):
    return sorted(cache.glob(f"*.{kind}"))


@pytest.mark.parametrize("compression", COMPRESS)
def test_the_work_is_done_once(tmp_path, cache, monkeypatch, compression):
    records = write_set(tmp_path, compression)
    fl.read_records(tmp_path)
    monkeypatch.setattr(TFRECORD, "build_index", None)
    monkeypatch.delattr(_shard, "plain_pieces")
    assert payloads_of(fl.read_records(tmp_path)) == records


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("harm", ["delete", "flip", "empty"])
def test_the_cache_can_be_harmed_at_any_moment(tmp_path, cache, compression, harm):
    records = write_set(tmp_path, compression)
    dataset = fl.read_records(tmp_path)
    for _ in range(2):
        for entry in entries(cache):
            flip(entry, -9) if harm == "flip" else entry.write_bytes(b"")
        if harm == "delete":
            shutil.rmtree(cache)
        assert payloads_of(dataset) == records
        assert payloads_of(fl.read_records(tmp_path)) == records


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch, compression):
    records = write_set(tmp_path / "data", compression)
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "file" / "cache"))
    assert sorted(payloads_of(fl.read_records(tmp_path / "data").shuffle())) == sorted(records)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this Python has no memfd_create")
def test_every_disk_is_full(tmp_path, cache, monkeypatch):
    records, write = write_set(tmp_path, "gzip"), os.pwrite

    def full(fd, *arguments):
        if "memfd" not in os.readlink(f"/proc/self/fd/{fd}"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(fd, *arguments)

    monkeypatch.setattr(os, "pwrite", full)
    assert payloads_of(fl.read_records(tmp_path)) == records
    assert not entries(cache)
    monkeypatch.delattr(os, "memfd_create")
    with pytest.raises(fl.StorageError, match=r"no room.*No space"):
        fl.read_records(tmp_path)


@pytest.mark.parametrize("budget", [0, 500, 3000])
def test_more_than_the_budget(tmp_path, cache, monkeypatch, budget):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", str(budget))
    set_limits(monkeypatch, always_inflated_bytes=2500)
    records = write_set(tmp_path, "gzip", shards=8)
    dataset = fl.read_records(tmp_path)
    with pytest.raises(fl.StorageError, match="window"):
        list(dataset.shuffle())
    assert payloads_of(dataset.prefetch(threads=1)) == records
    assert sorted(payloads_of(dataset.shuffle(window=20).prefetch(threads=1))) == sorted(records)
    assert sum(entry.stat().st_size for entry in entries(cache)) <= budget


def test_parts_that_fit_the_cache_only_apart_draw_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", "15000")
    records = [bytes([n]) * 1000 for n in range(20)]
    a = fl.read_records(shard(tmp_path / "a", records[:10], "gzip"))
    b = fl.read_records(shard(tmp_path / "b", records[10:], "gzip"))
    assert len(list(fl.concat([a, a]).shuffle())) == 20
    assert payloads_of(fl.concat([a, b])) == records
    with pytest.warns(fl.FeedlineWarning, match="together.*window="):
        assert sorted(payloads_of(fl.concat([a, b]).shuffle())) == records


@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("change", ["shrink", "overwrite", "replace", "delete"])
def test_a_file_that_changes_while_open(tmp_path, compression, change):
    path = shard(tmp_path / "a", [b"old"] * 9, compression)
    os.utime(path, (0, 0))  # or a coarse clock could give the change the same time
    dataset = fl.read_records(path, on_error="skip")
    assert payloads_of(dataset) == [b"old"] * 9
    if change == "shrink":
        os.truncate(path, 20)
    elif change == "delete":
        path.unlink()
    else:
        other = tmp_path / "b" if change == "replace" else path
        shard(other, [b"new"] * 9, compression).replace(path)
    with pytest.raises(fl.StorageError, match=r"has changed|No such file") as caught:
        payloads_of(dataset)
    assert caught.value.path == str(path)
    if change in ("overwrite", "replace"):
        assert payloads_of(fl.read_records(path)) == [b"new"] * 9


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_file_that_is_only_touched(tmp_path, compression):
    path = shard(tmp_path / "a", [b"same"], compression)
    dataset = fl.read_records(path)
    assert payloads_of(dataset) == [b"same"]
    os.utime(path, (0, 0))
    assert payloads_of(dataset) == [b"same"]


def test_the_fingerprint_follows_the_content(tmp_path):
    def state(name, records, compression="plain"):
        return iter(fl.read_records(shard(tmp_path / name, records, compression))).state_dict()

    first = state("a", [b"x", b"y"])
    assert first == state("b", [b"x", b"y"], "gzip")
    assert first not in (state("c", [b"x", b"z"]), state("d", [b"y", b"x"]))


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_pickle_is_small_and_needs_no_cache(tmp_path, cache, compression):
    path = shard(tmp_path / "a", [example(n=ints(i)) for i in range(2000)], compression)
    dataset = fl.read_tfrecord(path)
    assert dataset[5]["n"] == 5
    pickled = pickle.dumps(dataset)
    shutil.rmtree(cache)
    assert len(pickled) < 4000
    assert next(iter(pickle.loads(pickled).batch(2000)))["n"].tolist() == list(range(2000))


@pytest.mark.parametrize("budget", ["0", "1GB"])
def test_used_and_then_forked(tmp_path, budget):
    write_set(tmp_path / "a")
    write_set(tmp_path / "b", "gzip")
    code = """
        import os, pickle, sys, feedline as fl
        opened = fl.read_records(sys.argv[1:])
        datasets = [opened, pickle.loads(pickle.dumps(opened))]
        [dataset[45] for dataset in datasets]
        child = os.fork()
        for dataset in datasets:
            assert [int(e["record"].rstrip(b".")) for e in dataset] == list(range(40)) * 2
        if not child:
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code, tmp_path / "a", tmp_path / "b", FEEDLINE_CACHE_SIZE=budget) == "0\n"


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_more_shards_than_open_files(tmp_path, compression):
    write_set(tmp_path, compression, shards=200, each=2, width=4)
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        dataset = fl.read_records(sys.argv[1]).shuffle().prefetch(threads=4)
        print(len({example["record"] for example in dataset}))
    """
    assert run_python(code, tmp_path) == "400\n"


def test_files_are_closed_with_their_source(tmp_path):
    write_set(tmp_path)
    dataset = fl.read_records(tmp_path)
    assert all(dataset[index] for index in range(40))

    def held():
        return [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]

    assert held()
    del dataset
    assert not held()


def test_eight_ranks_start_at_once(tmp_path, cache):
    write_set(tmp_path, "gzip", shards=6)
    code = """if True:
        import sys, feedline as fl
        from feedline.formats.sharded import _shard
        inflate, calls = _shard.plain_pieces, []
        _shard.plain_pieces = lambda *arguments: calls.append(1) or inflate(*arguments)
        read = fl.read_records
        print(flush=True)
        sys.stdin.read()
        print(len({example["record"] for example in read(sys.argv[1])}), len(calls))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) for _ in range(8)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    results = []
    for rank in ranks:
        with rank:
            results.append(tuple(map(int, rank.stdout.read().split())))
    assert [records for records, _ in results] == [60] * 8
    assert sum(inflated for _, inflated in results) == len(entries(cache, "plain")) == 6
