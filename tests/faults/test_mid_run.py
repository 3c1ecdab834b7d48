"""Files and the cache are harmed while an iterator is part of the way through its pass."""

import itertools
import os
import pickle
import shutil

import h5py
import numpy as np
import pytest

import feedline as fl
from support.hdf5_files import make
from support.wire import COMPRESS

SHARDS, EACH, WIDTH = 8, 40, 100_000
TOTAL = SHARDS * EACH
FEATURES = {"n": fl.Fixed((), "int64"), "version": fl.Fixed((), "int64")}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two sets with the same names and sizes, whose records lie at the same offsets."""
    folder, noise = tmp_path_factory.mktemp("versions"), np.random.default_rng(0).bytes(WIDTH)
    for version, compression in itertools.product([1, 2], [None, "gzip"]):
        examples = ({"n": n + 128, "version": version, "noise": noise} for n in range(TOTAL))
        prefix = folder / f"{compression}{version}/t"
        fl.write_tfrecord(examples, prefix, shards=SHARDS, compression=compression, suffix="")
    yield folder
    shutil.rmtree(folder)


def aged(paths):
    for path in paths:
        os.utime(path, (0, 0))  # or a coarse clock could give a change the same time
    return sorted(paths)


def harm(path, other, change):
    if change == "truncate":
        os.truncate(path, path.stat().st_size // 2)
    elif change == "overwrite":
        with open(path, "r+b") as file:
            file.write(other.read_bytes())
            file.truncate()
    else:
        os.replace(shutil.copy(other, path.with_name(".new")), path)


def begun(dataset):
    """An iterator that has given one batch, and has read little more."""
    iterator = iter(dataset.batch(4).prefetch(1, threads=1))
    return iterator, [next(iterator)]


def column(batches, key):
    return [value for batch in batches for value in batch[key].tolist()]


@pytest.mark.parametrize("change", ["truncate", "overwrite", "replace"])
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("reader", [fl.read_tfrecord, fl.stream_tfrecord], ids=["read", "stream"])
def test_shards_that_change_never_mix_old_and_new(tmp_path, versions, reader, compression, change):
    folder = shutil.copytree(versions / f"{compression}1", tmp_path / "data")
    paths = aged([*folder.iterdir()])
    dataset = reader(folder, FEATURES, on_error="skip")
    iterator, batches = begun(dataset)
    for path in paths[0], paths[-1]:
        harm(path, versions / f"{compression}2" / path.name, change)
    with pytest.raises(fl.StorageError, match="has changed") as caught:
        batches += iterator
        # An inflated copy serves the old data to the end of the pass.
        assert compression and reader is fl.read_tfrecord and len(batches) == TOTAL // 4
        batches += dataset.batch(4)
    assert caught.value.path in map(str, paths)
    assert set(column(batches, "version")) == {1} and not iterator.skipped
    shutil.rmtree(folder)


def test_a_stream_stops_inside_a_shard_that_is_overwritten(tmp_path, versions):
    for version in "12":
        parts = sorted((versions / f"None{version}").iterdir())
        (tmp_path / version).write_bytes(b"".join(part.read_bytes() for part in parts))
    iterator, batches = begun(fl.stream_tfrecord(aged([tmp_path / "1"]), FEATURES, on_error="skip"))
    harm(tmp_path / "1", tmp_path / "2", "overwrite")
    with pytest.raises(fl.StorageError, match="has changed"):
        batches.extend(iterator)
    assert set(column(batches, "version")) == {1} and not iterator.skipped
    shutil.rmtree(tmp_path)


def test_a_stream_sent_to_another_machine_reads_that_machines_copy(tmp_path, monkeypatch):
    (path,) = fl.write_tfrecord([{"n": 1}], tmp_path / "t").paths
    sent = pickle.dumps(fl.stream_tfrecord(path))
    aged([path])
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["", "elsewhere", "", "", ""]))
    assert list(pickle.loads(sent)) == [{"n": 1}]
    path.write_bytes(COMPRESS["gzip"](path.read_bytes()))
    with pytest.raises(fl.StorageError, match="has changed"):
        list(pickle.loads(sent))


def spoil(cache, how):
    if how == "delete":
        return shutil.rmtree(cache, ignore_errors=True)  # a thread may be adding to it
    for entry in [*cache.glob("*.index"), *cache.glob("*.plain")]:
        with open(entry, "r+b") as file:
            status = os.fstat(file.fileno())
            file.truncate(status.st_size // 2)
            if how == "rot":  # zeros, in a file with the size and the time that it had
                file.truncate(status.st_size)
                os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "harms", [["delete"] * 3, ["truncate"] * 3, ["rot"], ["delete", "rot"]], ids="-".join
)
def test_the_cache_is_spoilt_during_a_pass(versions, cache, harms):
    dataset = fl.read_tfrecord(versions / "gzip1", FEATURES).shuffle(seed=0)
    # A copy loads each shard's index only when it first reads that shard.
    iterator, batches = begun(pickle.loads(pickle.dumps(dataset)))
    for how in harms:
        assert any(cache.glob("*.plain"))
        spoil(cache, how)
        batches += itertools.islice(iterator, 20)
    batches += iterator
    assert column(batches, "n") == column(dataset.batch(64), "n")
    shutil.rmtree(cache)


LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (4, 50_000)},
    "deflated": {"chunks": (4, 50_000), "compression": "gzip"},
    "h5py": {"chunks": (4, 50_000), "compression": "lzf"},
}


@pytest.mark.parametrize("change", ["truncate", "overwrite", "replace"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_hdf5_file_that_changes_never_mixes_old_and_new(tmp_path, layout, change):
    for version in 1, 2:
        with h5py.File(tmp_path / str(version), "w") as file:
            file.create_dataset("x", data=np.full((80, 50_000), version, "u1"), **LAYOUTS[layout])
    iterator, batches = begun(fl.read_hdf5(aged([tmp_path / "1"]), on_error="skip").shuffle())
    harm(tmp_path / "1", tmp_path / "2", change)
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        batches.extend(iterator)
    assert all((batch["x"] == 1).all() for batch in batches) and not iterator.skipped


def touched(path, change):
    """Repeat a change until the file system's clock, which may be coarse, shows it."""
    before = path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == before:
        change()
        aged([path])


@pytest.mark.parametrize("change", ["overwrite", "replace"])
@pytest.mark.parametrize("layout", ["contiguous", "h5py"])
def test_an_hdf5_file_that_changes_but_keeps_its_size_and_time(tmp_path, layout, change):
    old, new = (
        make(tmp_path / v, {"x": np.full((80, 50_000), int(v), "u1")}, **LAYOUTS[layout])
        for v in "12"
    )
    assert old.stat().st_size == new.stat().st_size
    dataset = fl.read_hdf5(aged([old]))
    assert dataset[0]["x"][0] == 1
    touched(old, lambda: harm(old, new, change))
    with pytest.raises(fl.StorageError, match="changed or replaced"):
        dataset[79]


def test_an_hdf5_file_with_new_rights_links_or_inode_is_still_read(tmp_path):
    path = make(tmp_path / "a.h5", {"x": np.arange(100_000)})
    dataset, links = fl.read_hdf5(aged([path])), itertools.count()
    for change in (
        lambda: path.chmod(0o640),
        lambda: os.link(path, tmp_path / str(next(links))),
        lambda: harm(path, path, "replace"),
    ):
        touched(path, change)
        assert dataset[99_999]["x"] == 99_999
