"""Reading from moto's S3 server, which runs on loopback in a process of its own."""

import multiprocessing
import pickle
import socket
import subprocess
import sys
import time
import traceback

import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command
from support.images import encode, picture
from support.numbered import FEATURES, numbered_shards, numbers
from support.peers import peer
from support.wire import example, framed, ints

s3fs = peer("s3fs")
peer("moto")
SECRET = "not-a-real-secret"
READERS = [fl.read_tfrecord, fl.stream_tfrecord]


@pytest.fixture(scope="module")
def options():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    arguments = [sys.executable, "-m", "moto.server", "-H", host, "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex((host, port)):
                        break
                time.sleep(0.1)
            yield {"key": "dummy", "secret": SECRET, "endpoint_url": f"http://{host}:{port}"}
        finally:
            server.kill()
            server.wait()


@pytest.fixture(scope="module")
def store(options):
    store = s3fs.S3FileSystem(**options)
    store.mkdir("data")
    return store


@pytest.fixture
def upload(store, tmp_path):
    """Copies the test's folder to the bucket, and gives its URL."""

    def upload():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        store.pipe({f"data/{p.relative_to(tmp_path.parent)}": p.read_bytes() for p in files})
        return f"s3://data/{tmp_path.name}"

    return upload


@pytest.mark.parametrize("read", READERS)
def test_patterns(tmp_path, upload, options, read):
    paths = numbered_shards(tmp_path, [3, 4], "gzip")
    (tmp_path / "notes.txt").write_text("no records")
    (tmp_path / "odd").mkdir()
    (tmp_path / "odd/part0").write_bytes(paths[0].read_bytes())
    numbered_shards(tmp_path / ".unpublished", [1])
    url = upload()
    assert numbers(read(f"{url}/.unp*/train*", storage_options=options)) == [0]
    for pattern in ["", "/", "/train@2", "/train@*", "/train-0000?-*", "/**/train*"]:
        assert numbers(read(url + pattern, storage_options=options)) == list(range(7))
    assert numbers(read([f"{url}/odd", paths[1]], storage_options=options)) == list(range(7))


def test_a_listing_of_over_a_thousand_keys(store, options):
    names = [f"data/many/m-train.tfrecord-{n:05}-of-01010" for n in range(1010)]
    store.pipe({name: framed([example(n=ints(n))]) for n, name in enumerate(names)}, batch_size=8)
    lengths = b",".join([b'"1"'] * 1010)
    info = b'{"name": "m", "splits": [{"name": "train", "shardLengths": [%s]}]}' % lengths
    store.pipe_file("data/many/dataset_info.json", info)
    for pattern in ["s3://data/many", "s3://data/many/m-*"]:
        dataset = fl.read_tfrecord(pattern, FEATURES, storage_options=options)
        assert len(dataset) == 1010 and numbers(dataset.skip(995)) == list(range(995, 1010))


def test_errors_name_the_url(tmp_path, upload, store, options):
    numbered_shards(tmp_path, [1, 1, 1])[1].unlink()
    url = upload()
    for path, cause in [
        (url, "missing: train-00001"),
        (f"{url}/test@3", "no shards named like test-00000"),
        (f"{url}/x*", "matches no file"),
        ("s3://absent/a", "no such file or bucket"),
    ]:
        with pytest.raises(fl.StorageError, match=cause) as caught:
            fl.read_records(path, storage_options=options)
        assert caught.value.path == path
        assert SECRET not in "".join(traceback.format_exception(caught.value))
    store.pipe_file(f"{url}/.train.publishing", b"")
    for path in (url, f"{url}/train-*"):
        with pytest.raises(fl.StorageError, match="interrupted"):
            fl.read_records(path, storage_options=options)


def test_an_object_that_is_replaced_is_not_served_from_the_cache(tmp_path, upload, store, options):
    url = f"{upload()}/a"
    for payload in (b"old", b"new"):
        store.pipe_file(url, framed([payload]))
        assert fl.read_records(url, storage_options=options)[0]["record"] == payload


def test_an_index_in_the_bucket(tmp_path, upload, options, capsys, cache):
    numbered_shards(tmp_path, [3, 4], "gzip")
    url = upload()
    settings = [f"--storage-option={key}={value}" for key, value in options.items()]
    command(capsys, "index", url, "-o", f"{url}/index.json", *settings)
    for entry in cache.glob("*.*"):
        entry.unlink()
    dataset = fl.read_records(url, index=f"{url}/index.json", storage_options=options)
    assert len(dataset) == 7 and not list(cache.glob("*.*"))
    assert list(dataset) == list(fl.read_records(tmp_path))


def _exit_unless_whole(dataset):
    sys.exit(sorted(numbers(dataset)) != list(range(12)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("read", READERS)
def test_pickling_and_fork(tmp_path, upload, options, monkeypatch, cache, read):
    numbered_shards(tmp_path, [3] * 4)
    dataset = read(upload(), storage_options=options).shuffle(window=4)
    copy = pickle.loads(pickle.dumps(dataset))
    for user in ("child", "parent", "copy"):
        for entry in cache.glob("*.*"):
            entry.unlink()
        if user == "child":
            child = multiprocessing.get_context("fork").Process(
                target=_exit_unless_whole, args=[dataset], daemon=True
            )
            child.start()
            child.join(60)
            assert child.exitcode == 0
        else:
            assert sorted(numbers(copy if user == "copy" else dataset)) == list(range(12))


@pytest.mark.parametrize("inner", ["", "train/"])
def test_imagenet(tmp_path, upload, options, inner):
    photos = [encode(picture(60, 90, n)) for n in range(3)]
    examples = [{"image/encoded": photo, "image/class/label": 5} for photo in photos]
    (tmp_path / inner).mkdir(exist_ok=True)
    fl.write_tfrecord(examples, tmp_path / f"{inner}train", shards=2)
    (batch,) = fl.read_imagenet(upload(), "train", storage_options=options).batch(3)
    np.testing.assert_equal(batch, next(iter(fl.read_imagenet(tmp_path, "train").batch(3))))


def test_hdf5(tmp_path, upload, options):
    for part, name in enumerate(["a.h5", "b.data"]):
        with h5py.File(tmp_path / name, "w") as file:
            file["n"] = np.arange(5) + 5 * part
    (tmp_path / "notes.txt").write_text("no rows")
    assert numbers(fl.read_hdf5(upload(), storage_options=options)) == list(range(10))
