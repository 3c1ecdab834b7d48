"""Multipart uploads to S3 have equal parts, and none is left open."""

import os
import signal
import threading
import uuid

import numpy as np
import pytest

import feedline as fl
from support.faulty_s3 import running_s3
from support.limits import set_limits
from support.peers import peer

peer("s3fs")
RECORDS = [np.random.default_rng(n).bytes(1000 + 997 * (n % 7) ** 2) for n in range(20)]


@pytest.fixture(scope="module")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch):
    """A bucket that takes small parts, so that a small file is uploaded, joined and copied so."""
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    set_limits(
        monkeypatch,
        smallest_part_bytes=1,
        uploaded_part_bytes=60_000,
        copied_part_bytes=110_000,
        spool_bytes=100_000,
        upload_piece_bytes=1,
    )
    s3.fault = None
    s3.client.create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


def write(s3, bucket, **arguments):
    arguments = {"shards": 1, "overwrite": True, "storage_options": s3.options, **arguments}
    fl.write_tfrecord(RECORDS, f"s3://{bucket}/train", **arguments)


def open_uploads(s3, bucket):
    s3.fault = None
    return [
        each["Key"] for each in s3.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
    ]


def kind(request):
    """Which step of which multipart upload a request is."""
    path, query = request["PATH_INFO"], request["QUERY_STRING"]
    upload = "piece" if ".piece." in path else "join" if ".tmp/" in path else "copy"
    if request["REQUEST_METHOD"] == "POST":
        return upload, "begin" if query == "uploads" else "complete"
    return upload, "part" if "partNumber=2" in query else ""


@pytest.mark.parametrize(
    "arguments", [{}, {"shards": 2, "compression": "gzip"}], ids=["one", "two"]
)
def test_all_parts_but_the_last_are_equal(s3, bucket, tmp_path, monkeypatch, arguments):
    def recording(upload, body):
        uploads.append([upload.parts[number].size for number in sorted(upload.partlist)])
        return complete(upload, body)

    multipart = peer("moto.s3.models").FakeMultipart
    uploads, complete = [], multipart.complete
    monkeypatch.setattr(multipart, "complete", recording)
    monkeypatch.setattr("feedline.formats.sharded._writer.BLOCK_BYTES", 20_000)
    write(s3, bucket, **arguments)
    assert len(uploads) >= 3 and max(map(len, uploads)) >= 3
    assert all(len(set(sizes[:-1])) == 1 and 0 < sizes[-1] <= sizes[0] for sizes in uploads)
    local = fl.write_tfrecord(RECORDS, tmp_path / "train", **{"shards": 1, **arguments})
    assert s3.objects(bucket) == {path.name: path.read_bytes() for path in local.paths}
    assert not open_uploads(s3, bucket)


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("upload", ["piece", "join", "copy"])
@pytest.mark.parametrize(
    ("step", "fault"), [("part", 500), ("complete", 403), ("part", "interrupt")]
)
def test_a_failed_upload_is_aborted(s3, bucket, upload, step, fault):
    def failing(*_):
        if kind(s3.request) != (upload, step):
            return None
        if fault == "interrupt" and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
            ended.wait(1)
        return fault != "interrupt" and fault

    s3.fault, once, ended = failing, threading.Lock(), threading.Event()
    with pytest.raises(KeyboardInterrupt if fault == "interrupt" else fl.StorageError):
        write(s3, bucket)
    assert not open_uploads(s3, bucket)
    assert not s3.objects(bucket)


@pytest.mark.parametrize("step", ["begin", "complete"])
def test_an_answer_that_is_lost(s3, bucket, tmp_path, step):
    def losing(*_):
        if kind(s3.request)[1] == step and kind(s3.request) not in lost:
            lost.add(kind(s3.request))
            return s3.lose_answer()
        return None

    s3.fault, lost = losing, set()
    write(s3, bucket)
    assert len(lost) == 3 and not open_uploads(s3, bucket)
    (path,) = fl.write_tfrecord(RECORDS, tmp_path / "train", shards=1).paths
    assert s3.objects(bucket) == {path.name: path.read_bytes()}


def test_the_next_writer_aborts_what_could_not_be_aborted(s3, bucket):
    def lost_network(*_):
        down.append(kind(s3.request) == ("join", "part"))
        return any(down) and 403

    s3.client.create_multipart_upload(Bucket=bucket, Key="train-of-another-program")
    s3.fault, down = lost_network, []
    with pytest.raises(fl.StorageError):
        write(s3, bucket)
    assert len(open_uploads(s3, bucket)) == 2
    write(s3, bucket)
    assert open_uploads(s3, bucket) == ["train-of-another-program"]
