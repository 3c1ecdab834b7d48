"""A store that goes silent gives its error within the time limit, and may come back."""

import fcntl
import itertools
import shutil
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from email.utils import formatdate

import numpy as np
import pytest

import feedline as fl
from feedline.storage._background import start
from feedline.storage._outage import Outage
from feedline.storage._remote import retrying
from support.commands import command
from support.faulty_s3 import running_s3
from support.limits import set_limits
from support.numbered import FEATURES, numbered_shards, numbers
from support.peers import peer, plain_gcsfs

LIMIT = 2
# This leaves room for a busy machine. Waiting once for each shard or thread takes far longer.
SLACK = 4


@contextmanager
def failing_in_time(monkeypatch, match="silent|Timeout"):
    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_STORAGE_TIMEOUT", str(LIMIT))
        began = time.monotonic()
        with pytest.raises(fl.StorageError, match=match):
            yield
        assert time.monotonic() - began < LIMIT + SLACK


@pytest.fixture
def readers(web, tmp_path, monkeypatch, cache, capsys):
    """Each gives 640 numbered examples, from 32 shards or many blocks."""
    set_limits(monkeypatch, copied_block_bytes=1 << 14)
    numbered_shards(tmp_path, [20] * 32, "gzip", 100)
    command(capsys, "index", tmp_path / "train@32", "-o", tmp_path / "index.json")
    rows = ({"n": n, "x": np.full(200, n), "text": "a" * 999} for n in range(640))
    fl.write_hdf5(rows, tmp_path / "a.h5")
    shutil.rmtree(cache)
    shards = {"paths": f"{web.url}/train@32", "index": tmp_path / "index.json"}
    return {
        "dataset": lambda: fl.read_tfrecord(features=FEATURES, on_error="skip", **shards),
        "stream": lambda: fl.stream_tfrecord(features=FEATURES, on_error="skip", **shards),
        "hdf5": lambda: fl.read_hdf5(f"{web.url}/a.h5", on_error="skip"),
    }


@pytest.mark.parametrize(
    ("reader", "fault", "room"),
    [
        *itertools.product(["dataset", "stream", "hdf5"], ["stall", "trickle"], ["1GB"]),
        ("dataset", "stall", "0"),
    ],
)
def test_a_job_fails_in_time_and_then_goes_on(web, readers, monkeypatch, reader, fault, room):
    monkeypatch.setenv("FEEDLINE_CACHE_SIZE", room)
    data, requests, seen = readers[reader](), itertools.count(), []
    web.fault = lambda method, _: fault if method == "GET" and next(requests) > 3 else None
    batches = iter(data.batch(2).prefetch(threads=16))
    with failing_in_time(monkeypatch):
        for batch in batches:
            seen += batch["n"].tolist()
    web.fault = lambda *_: None
    assert seen + [n for batch in batches for n in batch["n"].tolist()] == list(range(640))


def test_a_request_that_is_given_up_spares_threads_that_began_during_its_retries(monkeypatch):
    monkeypatch.setenv("FEEDLINE_STORAGE_TIMEOUT", str(LIMIT))
    outage, given_up, later = Outage(), threading.Event(), []

    def look():
        given_up.wait()
        return outage.shared_failure()

    def request():
        later.append(start(look))
        time.sleep(0.3)
        raise ConnectionResetError

    earlier = start(look)
    with pytest.raises(fl.StorageError):
        retrying("http://127.0.0.1/a", request, outage=outage, watched=False)
    given_up.set()
    assert earlier.result() is not None and later[0].result() is None


def test_a_wait_for_another_process_counts(web, readers, monkeypatch, cache):
    data = readers["dataset"]()
    (cache / "locks").mkdir(parents=True, exist_ok=True)
    web.fault = lambda *_: "stall"
    with ExitStack() as stack:
        for number in range(256):
            lock = stack.enter_context(open(cache / f"locks/{number:02x}", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        with failing_in_time(monkeypatch):
            list(data.shuffle().batch(640))


@pytest.mark.parametrize("pattern", ["train@32", "*", "", "a.h5"])
def test_opening(web, readers, monkeypatch, pattern):
    web.fault = lambda *_: "stall"
    with failing_in_time(monkeypatch, "set FEEDLINE_STORAGE_TIMEOUT"):
        fl.read_records(f"{web.url}/{pattern}")
    web.fault = lambda *_: None
    assert len(fl.read_records(f"{web.url}/train-00000-of-00032")) == 20


def test_a_trickle_is_asked_for_again(web, tmp_path, monkeypatch):
    set_limits(monkeypatch, silent_seconds=0.5)
    numbered_shards(tmp_path, [3], padding=9999)
    web.faults["train-00000-of-00001"] = ["trickle"]
    assert numbers(fl.read_tfrecord(f"{web.url}/train@1")) == [0, 1, 2]


def test_a_long_answer_that_keeps_coming_is_no_stall(web, tmp_path, monkeypatch):
    def slowly(handler, source, out):
        while piece := source.read(1 << 18):
            out.write(piece)
            time.sleep(0.05)

    handler = web.RequestHandlerClass.func
    monkeypatch.setattr(handler, "do_GET", handler.__base__.do_GET)  # which knows no ranges
    monkeypatch.setattr(handler, "copyfile", slowly)
    numbered_shards(tmp_path, [100], padding=1 << 18)
    data = fl.stream_tfrecord(f"{web.url}/train@1", FEATURES)
    monkeypatch.setenv("FEEDLINE_STORAGE_TIMEOUT", "4")
    assert numbers(data) == list(range(100))


@pytest.fixture
def stores(web, monkeypatch):
    """The options by which each scheme reaches the web server, which is enough for failures."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    peer("s3fs"), plain_gcsfs()
    return {
        "s3": {"key": "dummy", "secret": "dummy", "endpoint_url": web.url},
        "gs": {"token": "anon", "project": "test", "endpoint_url": web.url},
    }


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_the_retries_of_a_stores_package_count(web, stores, monkeypatch, scheme):
    web.fault = lambda *_: 403
    with pytest.raises(fl.StorageError):  # This loads the package.
        fl.read_records(f"{scheme}://bucket/*", storage_options=stores[scheme])
    web.fault = lambda *_: "stall"
    with failing_in_time(monkeypatch):
        fl.read_records(f"{scheme}://bucket/*", storage_options=stores[scheme])


def test_an_archive_on_a_silent_server(web, monkeypatch):
    web.fault = lambda *_: "stall"
    with failing_in_time(monkeypatch):
        fl.read_records(f"zip://a::{web.url}/a.zip")


def test_an_upload(monkeypatch):
    def records():
        s3.fault = lambda *_: back.wait(60) and None
        yield from [b"record"] * 64

    back = threading.Event()
    with running_s3() as s3:
        s3.client.create_bucket(Bucket=(bucket := uuid.uuid4().hex))
        arguments = {"shards": 64, "storage_options": s3.options}
        fl.write_tfrecord([b""], f"s3://{bucket}/first", storage_options=s3.options)
        with failing_in_time(monkeypatch):
            examples = records()
            fl.write_tfrecord(examples, f"s3://{bucket}/train", **arguments)
        back.set()


def test_an_upload_to_a_web_server(web, monkeypatch):
    def never(handler):
        back.wait(60)

    back = threading.Event()
    monkeypatch.setattr(web.RequestHandlerClass.func, "do_PUT", never, raising=False)
    with failing_in_time(monkeypatch), fl.TFRecordWriter(f"{web.url}/a") as writer:
        writer.write(bytes(20 << 20))
    back.set()


@pytest.mark.parametrize(
    ("scheme", "form"), [("http", "seconds"), ("http", "date"), ("s3", "seconds"), ("gs", "date")]
)
def test_retry_after_is_waited_out(web, stores, scheme, form):
    def busy(_, target):
        times.setdefault(target, []).append(time.monotonic())
        wait = 2 if form == "seconds" else formatdate(time.time() + 3.5, usegmt=True)
        return (503, {"Retry-After": wait}) if len(times[target]) == 1 else 403

    times, web.fault = {}, busy
    url = f"{web.url}/*" if scheme == "http" else f"{scheme}://bucket/*"
    with pytest.raises(fl.StorageError, match=r"403|Forbidden"):
        fl.read_records(url, storage_options=stores.get(scheme))
    gaps = [each[1] - each[0] for each in times.values() if each[1:]]
    assert gaps and min(gaps) >= 1.99


@pytest.mark.parametrize("wait", [3600, "9" * 400, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_retry_after_past_the_limit_is_an_error_at_once(web, wait):
    requests = []
    web.fault = lambda *request: requests.append(request) or (429, {"Retry-After": wait})
    with pytest.raises(fl.StorageError, match="asks for a wait of"):
        fl.read_records(f"{web.url}/a")
    assert len(requests) == 1


@pytest.mark.parametrize("wait", ["soon", "-5", "", "\xb2", "Mon, 01 Jan 2001 00:00:00 GMT"])
def test_retry_after_that_asks_for_nothing(web, tmp_path, wait):
    numbered_shards(tmp_path, [3])
    web.faults["train-00000-of-00001"] = [(503, {"Retry-After": wait})]
    assert numbers(fl.read_tfrecord(f"{web.url}/train@1")) == [0, 1, 2]


@pytest.mark.parametrize("text", ["0", "-1", "ten", "nan", "inf"])
def test_a_limit_that_is_no_time(web, monkeypatch, text):
    monkeypatch.setenv("FEEDLINE_STORAGE_TIMEOUT", text)
    with pytest.raises(ValueError, match="FEEDLINE_STORAGE_TIMEOUT must be a number of seconds"):
        fl.read_records(f"{web.url}/a")
