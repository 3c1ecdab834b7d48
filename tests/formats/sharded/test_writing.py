"""`write_tfrecord`: shards, workers and the report."""

import os
import signal
import tarfile
import threading

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline.formats.sharded import _writer
from support.limits import set_limits
from support.processes import run_python
from support.written import payloads, visible

# Earlier tests may have left threads behind, of which Python 3.12 warns at a fork.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def numbered(n):
    return b"%d" % n


def long_record(n):
    return numbered(n) * 3000


def test_round_robin(tmp_path):
    report = fl.write_tfrecord(map(numbered, range(5)), tmp_path / "t", shards=2)
    assert visible(tmp_path) == {
        "t-00000-of-00002.tfrecord": [b"0", b"2", b"4"],
        "t-00001-of-00002.tfrecord": [b"1", b"3"],
    }
    assert (report.paths, report.records, report.bytes) == (sorted(tmp_path.iterdir()), 5, 85)


def test_shards_by_size_keep_the_order(tmp_path, monkeypatch):
    set_limits(monkeypatch, shard_bytes=50)
    report = fl.write_tfrecord(map(numbered, range(6)), tmp_path / "t", suffix="")
    assert list(map(payloads, report.paths)) == [[b"0", b"1", b"2"], [b"3", b"4", b"5"]]
    assert report.paths[1].name == "t-00001-of-00002"
    assert list(map(payloads, fl.write_tfrecord([], tmp_path / "empty").paths)) == [[]]


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_the_bytes_do_not_depend_on_the_workers(tmp_path, compression):
    results = set()
    for workers, processes in (0, False), (1, False), (5, False), (3, True):
        options = {"workers": workers, "processes": processes, "compression": compression}
        report = fl.write_tfrecord(
            range(600), tmp_path / "t", shards=2, process=long_record, overwrite=True, **options
        )
        results.add(tuple(path.read_bytes() for path in report.paths))
    assert len(results) == 1
    assert payloads(report.paths[1]) == list(map(long_record, range(1, 600, 2)))


def test_processes_is_a_count_as_in_map(tmp_path):
    owner = os.getpid()

    def children(_):  # A fork server stands between the owner and its workers.
        return numbered(len(psutil.Process(owner).children(recursive=True)))

    before = len(psutil.Process().children(recursive=True))
    report = fl.write_tfrecord([0], tmp_path / "t", process=children, workers=0, processes=3)
    assert int(payloads(report.paths[0])[0]) >= before + 3
    (pid,) = fl.from_arrays({"n": [0]}).map(lambda _: os.getpid(), processes=True)
    assert pid != os.getpid()


def test_process_runs_in_parallel(tmp_path):
    together = threading.Barrier(3, timeout=20)
    report = fl.write_tfrecord(
        range(3), tmp_path / "t", process=lambda _: numbered(together.wait()), workers=3
    )
    assert sorted(payloads(report.paths[0])) == [b"0", b"1", b"2"]


def test_work_in_flight_is_bounded(tmp_path):
    finished, ahead = [], []

    def items():
        for n in range(3000):
            ahead.append(n - len(finished))
            yield n

    fl.write_tfrecord(
        items(), tmp_path / "t", process=lambda n: finished.append(n) or b"", workers=2
    )
    assert max(ahead) < 200


def test_skips_by_reason(tmp_path):
    def process(n):
        if n == 1:
            return fl.Skip("no \x1b[2J image", "b.jpg")
        if n == 2:
            return [b"2", *[fl.Skip("box past the edge", "c.jpg", partial=True)] * 2]
        return None if n == 3 else iter([numbered(n)] * 2)

    report = fl.write_tfrecord(range(4), tmp_path / "t", process=process)
    assert payloads(report.paths[0]) == [b"0", b"0", b"2"]
    assert report.skipped == {"no \x1b[2J image": ["b.jpg"], "process returned None": [3]}
    assert report.skipped_parts == {"box past the edge": ["c.jpg", "c.jpg"]}
    assert "skipped 2 parts, box past the edge: c.jpg" in str(report) and "\x1b" not in str(report)
    with pytest.warns(fl.FeedlineWarning, match="Every example was skipped"):
        fl.write_tfrecord(range(2), tmp_path / "u", process=lambda _: None)


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize("count", [2, 500])
def test_a_key_that_changes_its_type_draws_one_warning(tmp_path, count, processes):
    def process(n):
        return {"area": n if n < count // 2 else n + 0.5, "id": n}

    with pytest.warns(fl.FeedlineWarning, match='t: "area" holds floats .* integers') as caught:
        fl.write_tfrecord(range(count), tmp_path / "t", process=process, processes=processes)
    assert sum(each.category is fl.FeedlineWarning for each in caught) == 1


def test_a_change_of_type_in_one_file_or_between_steps(tmp_path):
    with (
        pytest.warns(fl.FeedlineWarning, match='"x" holds bytes .* integers'),
        fl.TFRecordWriter(tmp_path / "a", sequence_features=["x"]) as writer,
    ):
        writer.write({"x": [1, b"two"]})


def test_empty_lists_and_described_arrays_are_no_change_of_type(tmp_path):
    empty = {"int64_list": {"value": []}}
    examples = [{"x": empty, "y": np.ones(2, "u1")}, {"x": [0.5], "y": np.ones(2, "f4")}]
    fl.write_tfrecord(examples, tmp_path / "t")
    assert [each["y"].dtype for each in fl.read_tfrecord(tmp_path)] == ["u1", "f4"]


def test_salvage_in_place_reports_what_the_reader_passed_over(tmp_path):
    (path,) = fl.write_tfrecord([{"x": b"one"}, {"x": b"two"}, {"x": b"six"}], tmp_path / "t").paths
    path.write_bytes(path.read_bytes().replace(b"two", b"too"))
    damaged = fl.read_tfrecord(path, {"x": fl.Fixed((), bytes)}, on_error="skip")
    report = fl.write_tfrecord(damaged, tmp_path / "t", shards=2, overwrite=True)
    (where,) = report.skipped["CorruptRecordError"]
    assert "record 1" in where
    assert [each["x"] for each in fl.read_tfrecord(tmp_path)] == [b"one", b"six"]


def test_fewer_shards_over_more(tmp_path):
    fl.write_tfrecord([b"old"] * 8, tmp_path / "t", shards=8, compression="gzip")
    others = ["t-00000-of-00008.idx", "t-2-00000-of-00001.tfrecord", "at-00000-of-00001"]
    for name in others:
        (tmp_path / name).touch()
    with pytest.raises(fl.StorageError, match=r"8 shards already.*\n.*overwrite=True"):
        fl.write_tfrecord(iter(pytest.fail, None), tmp_path / "t", shards=4)
    report = fl.write_tfrecord([b"new"] * 4, tmp_path / "t", shards=4, overwrite=True)
    assert set(os.listdir(tmp_path)) == {*others, *(path.name for path in report.paths)}


class Stubborn(Exception):
    def __init__(self, first, second):  # so it cannot be unpickled
        super().__init__(f"{first} {second}")


def failing(item):
    kind, n = item
    if n == 40:
        if kind == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise {"raise": KeyError("k"), "stop": StopIteration(), "stubborn": Stubborn(1, 2)}[kind]
    return b"new"


@pytest.mark.parametrize(
    ("kind", "processes", "error", "message"),
    [
        ("raise", False, KeyError, "item 40"),
        ("raise", True, KeyError, "(?s)item 40.*in failing"),
        ("stop", False, RuntimeError, "StopIteration"),
        ("stubborn", True, RuntimeError, "Stubborn: 1 2"),
        ("die", True, fl.FeedlineError, r"died \(Killed"),
    ],
)
def test_a_worker_that_fails(tmp_path, kind, processes, error, message):
    (old,) = fl.write_tfrecord([b"old"], tmp_path / "t").paths
    items = ((kind, n) for n in range(10**9))
    with pytest.raises(error, match=message):
        fl.write_tfrecord(
            items, tmp_path / "t", process=failing, processes=processes, overwrite=True
        )
    assert list(tmp_path.iterdir()) == [old] and payloads(old) == [b"old"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_under_each_start_method(tmp_path, method):
    code = """
        import multiprocessing, sys, feedline as fl
        multiprocessing.set_start_method(sys.argv[2])
        fl.write_tfrecord(range(3), sys.argv[1], process=lambda n: bytes(n), processes=True)
    """
    run_python(code, tmp_path / "t", method)
    assert list(visible(tmp_path).values()) == [[b"", b"\0", b"\0\0"]]


def test_forked_processes_take_a_function_that_cannot_be_pickled(tmp_path):
    code = """
        import multiprocessing, os, sys, threading, cloudpickle, pytest, feedline as fl
        from feedline.compat import tfrecord_lib
        multiprocessing.set_start_method("fork")
        lock, parent = threading.Lock(), os.getpid()
        def process(n):
            with lock:
                return b"%d %d" % (n, os.getpid() != parent)
        with pytest.raises(TypeError, match="cannot pickle"):
            cloudpickle.dumps(process)
        fl.write_tfrecord(range(2), sys.argv[1] + "/a", process=process, processes=2)
        tfrecord_lib.write_tf_record_dataset(
            sys.argv[1] + "/b", range(2), lambda n: (process(n), 0), 1, 2, False
        )
    """
    run_python(code, tmp_path)
    assert list(visible(tmp_path).values()) == [[b"0 1", b"1 1"]] * 2


def test_an_os_error_of_the_users_is_not_blamed_on_the_shards(tmp_path):
    with pytest.raises(FileNotFoundError, match="item 0"):
        fl.write_tfrecord([tmp_path / "absent"], tmp_path / "t", process=open)


@pytest.mark.parametrize(
    ("shards", "compression", "ending", "members"),
    [(2, None, ".tar", ["024", "13"]), (None, "gzip", ".tar.gz", ["01", "23", "4"])],
)
def test_another_format_supplies_only_its_bytes(
    tmp_path, monkeypatch, shards, compression, ending, members
):
    set_limits(monkeypatch, shard_bytes=1024)
    (tmp_path / "t-00000-of-00009.tar").touch()
    (other,) = fl.write_tfrecord([b""], tmp_path / "t").paths
    encoding = _writer.ShardEncoding(lambda n: tarfile.TarInfo(n).tobuf(), [".tar"], bytes(1024))
    writer = _writer.ShardWriter(encoding, tmp_path / "t", shards, compression=compression)
    paths = writer.write(list("01234"), overwrite=True).paths
    assert set(tmp_path.iterdir()) == {*paths, other}
    for path, names in zip(paths, members, strict=True):
        with tarfile.open(path) as archive:
            assert path.name.endswith(ending) and archive.getnames() == list(names)
            archive.fileobj.seek(512 * len(names))
            assert archive.fileobj.read() == bytes(1024)


def test_more_shards_than_may_be_open(tmp_path):
    code = """
        import resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        fl.write_tfrecord([b"x"] * 100, sys.argv[1], shards=100)
    """
    run_python(code, tmp_path / "t")
    assert list(visible(tmp_path).values()) == [[b"x"]] * 100


@pytest.mark.parametrize(
    "wrong",
    [
        {"shards": 0},
        {"workers": -1},
        {"compression": "lz4"},
        {"process": 3},
        {"sequence_features": "key"},
        {"examples": {"x": [1]}},
        {"examples": [(1, 2)]},
        {"prefix": "folder/"},
    ],
)
def test_wrong_arguments(tmp_path, wrong):
    with pytest.raises((TypeError, ValueError)):
        fl.write_tfrecord(**{"examples": [b""], "prefix": tmp_path / "t"} | wrong)
    assert not os.listdir(tmp_path)
