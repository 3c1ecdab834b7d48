"""Writing to S3, to fsspec's other file systems and to a web server."""

import itertools
import tempfile
import traceback
import uuid
from contextlib import suppress

import numpy as np
import pytest

import feedline as fl
from feedline.compat import tfrecord_lib
from feedline.storage._remote_folder import RemoteFolder
from support.commands import command
from support.faulty_s3 import SECRET, running_s3
from support.limits import set_limits
from support.peers import peer

fsspec = peer("fsspec")
peer("s3fs")
RECORDS = [b"record %d" % n for n in range(30)]


@pytest.fixture(scope="module")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture
def bucket(s3):
    s3.fault = None
    s3.client.create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


@pytest.fixture(autouse=True)
def spool(tmp_path_factory, monkeypatch):
    """The temporary folder, which every write must leave empty."""
    folder = tmp_path_factory.mktemp("spool")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    set_limits(monkeypatch, retry_pauses=(0.001,) * 3)
    yield folder
    assert not list(folder.glob("feedline-*"))


def on_disk(folder, examples, **arguments):
    paths = fl.write_tfrecord(examples, folder / "train", overwrite=True, **arguments).paths
    return {path.name: path.read_bytes() for path in paths}


def in_memory(folder):
    files = fsspec.filesystem("memory").store
    prefix = folder.removeprefix("memory:/") + "/"
    return {k.removeprefix(prefix): v.getvalue() for k, v in files.items() if k.startswith(prefix)}


@pytest.mark.parametrize("arguments", [{}, {"shards": 3, "compression": "gzip"}])
def test_s3_gets_the_bytes_that_a_disk_gets(s3, bucket, tmp_path, arguments):
    url = f"s3://{bucket}/train"
    report = fl.write_tfrecord(RECORDS, url, storage_options=s3.options, **arguments)
    expected = on_disk(tmp_path, RECORDS, **arguments)
    assert s3.objects(bucket) == expected
    assert report.paths == [f"s3://{bucket}/{name}" for name in expected]
    assert (report.records, report.bytes) == (30, sum(map(len, expected.values())))


def test_only_the_earlier_shards_are_replaced_and_only_on_request(s3, bucket, tmp_path):
    url, options = f"s3://{bucket}/train", {"storage_options": s3.options}
    s3.client.put_object(Bucket=bucket, Key="train.json", Body=b"{}")
    fl.write_tfrecord(RECORDS, url, shards=3, **options)
    before = s3.objects(bucket)
    with pytest.raises(fl.StorageError, match="has 3 shards already"):
        fl.write_tfrecord([b"new"], url, **options)
    with pytest.raises(fl.FeatureError):
        fl.write_tfrecord([b"new", {"bad": None}], url, overwrite=True, **options)
    assert s3.objects(bucket) == before
    fl.write_tfrecord([b"new"], url, shards=2, overwrite=True, **options)
    assert s3.objects(bucket) == on_disk(tmp_path, [b"new"], shards=2) | {"train.json": b"{}"}


@pytest.mark.parametrize(
    ("scheme", "shards", "piece"), [("s3", 2, 6 << 20), ("memory", 2, 1 << 20), ("memory", None, 0)]
)
def test_the_local_disk_holds_only_a_part(
    s3, bucket, spool, tmp_path, monkeypatch, scheme, shards, piece
):
    set_limits(
        monkeypatch,
        spool_bytes=2 << 20,
        upload_piece_bytes=piece,
        uploads_at_once=1,
        shard_bytes=1 << 20,
    )
    records = [np.random.default_rng(n).bytes(1 << 18) for n in range(200)]
    held = []

    def watched():
        for record in records:
            with suppress(FileNotFoundError):
                held.append(sum(path.stat().st_size for path in spool.glob("feedline-*/*")))
            yield record

    options = s3.options if scheme == "s3" else None
    fl.write_tfrecord(
        watched(), f"{scheme}://{bucket}/train", shards=shards, storage_options=options
    )
    stored = s3.objects(bucket) if scheme == "s3" else in_memory(f"memory://{bucket}")
    assert stored == on_disk(tmp_path, records, shards=shards)
    assert 0 < max(held) <= max(5 * piece, 5 << 20)


def test_passing_failures_are_tried_again(s3, bucket, tmp_path):
    seen = set()

    def first_time(*request):
        return request not in seen and (seen.add(request) or 503)

    s3.fault = first_time
    fl.write_tfrecord(RECORDS, f"s3://{bucket}/train", shards=2, storage_options=s3.options)
    s3.fault = None
    assert {method for method, _ in seen} >= {"GET", "PUT", "DELETE"}
    assert s3.objects(bucket) == on_disk(tmp_path, RECORDS, shards=2)


@pytest.mark.parametrize("status", [403, 500])
def test_a_lasting_failure_names_the_url_without_credentials(s3, bucket, status):
    s3.fault = lambda method, path: method == "PUT" and path.endswith("new.1") and status
    with pytest.raises(fl.StorageError, match=f"s3://{bucket}/train: it cannot be written") as info:
        fl.write_tfrecord(RECORDS, f"s3://{bucket}/train", shards=2, storage_options=s3.options)
    assert SECRET not in "".join(traceback.format_exception(info.value))
    assert s3.objects(bucket) == {}


def test_a_missing_bucket_is_found_before_any_work_and_not_made(s3, bucket):
    examples = iter(RECORDS)
    with pytest.raises(fl.StorageError, match="no such file or bucket"):
        fl.write_tfrecord(examples, "s3://misspelt/train", storage_options=s3.options)
    assert next(examples) == RECORDS[0]
    assert "misspelt" not in [each["Name"] for each in s3.client.list_buckets()["Buckets"]]


def test_the_next_writer_finishes_publishing(s3, bucket, tmp_path):
    url, options = f"s3://{bucket}/train", {"storage_options": s3.options}
    s3.fault = lambda method, path: method == "PUT" and "00001-of" in path and 403
    with pytest.raises(fl.StorageError, match="next writer of this prefix will finish"):
        fl.write_tfrecord(RECORDS, url, shards=2, **options)
    s3.fault = None
    with pytest.raises(fl.StorageError, match="interrupted"):
        fl.read_records(f"{url}@2", **options)
    with pytest.raises(fl.StorageError, match="has 2 shards already"):
        fl.write_tfrecord([b"other"], url, **options)
    assert len(fl.read_records(f"s3://{bucket}", **options)) == len(RECORDS)
    assert s3.objects(bucket) == on_disk(tmp_path, RECORDS, shards=2)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("scheme", ["memory://", "dir://"])
def test_a_kill_at_any_request_leaves_the_old_set_the_new_one_or_a_marker(
    tmp_path, monkeypatch, scheme
):
    # The sets have the same names and sizes, which is when a mix would pass unnoticed.
    sets = [[letter * 5] * 3 for letter in (b"a", b"b")]
    old, new = (on_disk(tmp_path, records, shards=3) for records in sets)
    ask, marked = RemoteFolder._ask, 0
    for limit in itertools.count():
        folder = uuid.uuid4().hex
        url = f"{scheme}{folder}/train"
        options = {"path": "/", "target_protocol": "memory"} if scheme == "dir://" else {}
        arguments = {"shards": 3, "storage_options": options}
        fl.write_tfrecord(sets[0], url, **arguments)
        requests = itertools.count()

        def until_killed(store, request, requests=requests, limit=limit):
            if next(requests) >= limit:
                raise Killed
            return ask(store, request)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(RemoteFolder, "_ask", until_killed)
            fl.write_tfrecord(sets[1], url, overwrite=True, **arguments)
            break
        left = in_memory(f"memory://{folder}")
        shown = {name: data for name, data in left.items() if not name.startswith(".")}
        interrupted = ".train.publishing" in left
        marked += interrupted
        if interrupted:
            assert shown.items() <= old.items() or shown.items() <= new.items()
        else:
            assert shown in (old, new)
        with pytest.raises(fl.StorageError, match="already"):
            fl.write_tfrecord([], url, **arguments)
        after = in_memory(f"memory://{folder}")
        assert {n: d for n, d in after.items() if ".tmp/" not in n} == (
            new if interrupted else shown
        )
        fl.write_tfrecord(sets[0], url, overwrite=True, **arguments)
        assert in_memory(f"memory://{folder}") == old
    assert marked >= 6


def test_of_two_writers_the_later_one_publishes(tmp_path):
    folder = f"memory://{uuid.uuid4().hex}"

    def overtaken():
        yield b"first"
        fl.write_tfrecord(RECORDS, f"{folder}/train", shards=2)

    with pytest.raises(fl.StorageError, match="another writer"):
        fl.write_tfrecord(overtaken(), f"{folder}/train", shards=2, overwrite=True)
    assert in_memory(folder) == on_disk(tmp_path, RECORDS, shards=2)


def test_one_file(s3, bucket, tmp_path):
    url, options = f"s3://{bucket}/a[1].tfrecord", {"storage_options": s3.options}
    with fl.TFRecordWriter(url, **options) as writer:
        writer.write(b"kept")
        assert "a[1].tfrecord" not in s3.objects(bucket)
    with pytest.raises(KeyError), fl.TFRecordWriter(url, **options) as writer:
        writer.write(b"dropped")
        raise KeyError
    with pytest.raises(fl.StorageError, match="exists already"):
        fl.TFRecordWriter(url, overwrite=False, **options)
    (expected,) = on_disk(tmp_path, [b"kept"]).values()
    assert s3.objects(bucket) == {"a[1].tfrecord": expected}


def test_one_file_goes_to_a_signed_url(s3, bucket, tmp_path):
    url = s3.client.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "one"})
    statuses = [503]
    s3.fault = lambda *_: statuses and statuses.pop()
    with fl.TFRecordWriter(url) as writer:
        writer.write(b"kept")
    assert s3.objects(bucket) == {"one": next(iter(on_disk(tmp_path, [b"kept"]).values()))}
    s3.fault = lambda *_: 403
    with pytest.raises(fl.StorageError, match="HTTP 403") as refused:
        fl.TFRecordWriter(url).close()
    with pytest.raises(ValueError, match="HTTP cannot list") as unfit:
        fl.write_tfrecord(RECORDS, url)
    assert "Signature" not in f"{refused.value}{unfit.value}"


def test_the_model_garden_writer(s3, bucket, tmp_path):
    tfrecord_lib.check_and_make_dir(f"s3://{bucket}")
    tfrecord_lib.write_tf_record_dataset(
        f"s3://{bucket}/train", RECORDS, lambda r: (r, 0), 2, 0, False, storage_options=s3.options
    )
    assert s3.objects(bucket) == on_disk(tmp_path, RECORDS, shards=2)


def test_convert(s3, bucket, tmp_path, capsys):
    expected = on_disk(tmp_path, [{"n": n} for n in range(5)])
    settings = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
    result = command(capsys, "convert", tmp_path, f"s3://{bucket}/train", *settings)
    assert s3.objects(bucket) == expected
    assert f"s3://{bucket}/train-00000-of-00001.tfrecord" in result.out


def test_names_and_local_urls(tmp_path):
    for url in "s3://bucket", "s3://bucket/folder/":
        with pytest.raises(ValueError, match="must end in a name"):
            fl.write_tfrecord(RECORDS, url)
    report = fl.write_tfrecord(RECORDS, f"file://{tmp_path}/train")
    assert report.paths == list(tmp_path.iterdir())
