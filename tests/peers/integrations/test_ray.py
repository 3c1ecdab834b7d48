"""Reading and writing on a cluster of two nodes."""

import io
import ipaddress
import json
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import feedline as fl
from feedline.integrations.ray import to_ray, write_tar, write_tfrecord
from support import docstrings, own_data
from support.commands import command, feedline
from support.faulty_s3 import running_s3
from support.peers import peer
from support.ray_cluster import two_nodes
from support.written import payloads, visible

# Ray leaves files and subprocesses to the garbage collector, and uses names that it deprecates.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore:::ray",
)
ray = peer("ray")
COUNT = 120


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with two_nodes() as running:
        yield running


def photo(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (40, 48, 3), np.uint8)
    Image.fromarray(pixels).save(output := io.BytesIO(), "JPEG")
    return output.getvalue()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    examples = (
        {
            "image/encoded": photo(n),
            "label": n,
            "boxes": [0.5 * k for k in range(n % 4)],
            "words": [b"w%d" % k for k in range(n % 3)],
            "mask": np.full((2, 3), n, np.uint8),
            "kspace": np.full(2, n + 1j, np.complex64),
        }
        for n in range(COUNT)
    )
    folder = tmp_path_factory.mktemp("source")
    fl.write_tfrecord(examples, folder / "train", shards=3)
    return folder


def dying_once(flag, label):
    """A map whose worker is killed at one example, the first time that it is met."""

    def function(example):
        if example["label"] == label and not os.path.exists(flag):
            with open(flag, "w") as file:
                file.write(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return example

    return function


def records(paths):
    return [payload for path in paths for payload in payloads(path)]


def same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, value in ours.items():
        if key == "image":
            assert np.array_equal(value, theirs[key])
        else:
            assert plain(value) == plain(theirs[key]), key


def plain(value):
    return value.tolist() if hasattr(value, "tolist") else value


def in_order(dataset):
    dataset.context.execution_options.preserve_order = True
    return dataset


def test_blocks_are_decoded_on_both_nodes_and_outlive_a_killed_worker(source, tmp_path):
    decode = fl.image.preset("resnet_v1", augment=True)
    dataset = fl.read_tfrecord(source).shuffle(3).map(decode)
    dataset.set_epoch(2)
    expected = list(dataset)
    flag = tmp_path / "killed"

    def placed(example):
        return example | {"node": ray.get_runtime_context().get_node_id()}

    ours = dataset.map(dying_once(flag, expected[70]["label"])).map(placed)
    ours.set_epoch(2)
    rows = in_order(to_ray(ours.batch(7, ragged=["boxes", "words"]), tasks=6)).take_all()

    assert int(flag.read_text()) != os.getpid()
    assert len({row.pop("node") for row in rows}) == 2
    assert len(rows) == COUNT
    for example, row in zip(expected, rows, strict=True):
        same(example, row)


@pytest.mark.parametrize("name", [name for name in docstrings.public_names() if ".ray." in name])
def test_the_examples_of_a_docstring_run(name, tmp_path, monkeypatch):
    assert ray.is_initialized()
    monkeypatch.chdir(tmp_path)
    report = docstrings.run_examples(name)
    assert not report, report


def pairs(examples):
    return [(int(example["x"]), float(example["noise"])) for example in examples]


@pytest.mark.parametrize("name", own_data.PIPELINES)
def test_a_users_own_data_is_read_and_written(name, tmp_path):
    dataset, twin = own_data.PIPELINES[name](), own_data.PIPELINES[name]()
    first, second = pairs(twin), pairs(twin)
    assert first != second and len(first) < len(twin)
    assert pairs(in_order(to_ray(dataset, tasks=3)).take_all()) == first
    twin.set_epoch(1)
    list(again := iter(twin))
    report = write_tfrecord(dataset, tmp_path / "copy", shards=2)
    assert pairs(fl.read_tfrecord(report.paths)) == second
    assert sum(map(len, report.skipped.values())) == len(again.skipped)


def test_classes_of_the_main_script_reach_the_workers(tmp_path):
    script = {"__name__": "__main__"}
    exec(own_data.IN_MAIN, script)
    expected = [float(example["x"]) for example in script["make"]()]
    assert [row["x"] for row in in_order(to_ray(script["make"]())).take_all()] == expected
    report = write_tfrecord(script["make"](), tmp_path / "copy", shards=2)
    assert [float(example["x"]) for example in fl.read_tfrecord(report.paths)] == expected


def test_a_round_trip_keeps_every_value(source, tmp_path):
    dataset = fl.read_tfrecord(source)
    report = write_tfrecord(to_ray(dataset), tmp_path / "copy", compression="gzip")
    assert report.records == COUNT
    assert report.bytes == sum(path.stat().st_size for path in report.paths)
    for before, after in zip(dataset, fl.read_tfrecord(tmp_path), strict=True):
        same(before, after)
        assert (after["mask"].dtype, after["kspace"].dtype) == (np.uint8, np.complex64)


def test_each_call_takes_the_next_epoch():
    dataset, twin = (fl.from_arrays({"n": np.arange(50)}).shuffle(1).take(40) for _ in range(2))
    for _ in range(2):
        rows = in_order(to_ray(dataset, tasks=3)).take_all()
        assert [row["n"] for row in rows] == [example["n"] for example in twin]


def test_a_ray_dataset_is_written_exactly_though_a_worker_is_killed(tmp_path):
    flag, die = tmp_path / "killed", dying_once(tmp_path / "killed", 777)

    def process(row):
        example = die({"label": row["id"], "padding": bytes(20_000)})
        return fl.Skip("a hundredth") if row["id"] % 100 == 99 else example

    report = write_tfrecord(ray.data.range(1000), tmp_path / "out/n", shards=3, process=process)
    assert flag.exists()
    assert sorted(os.listdir(tmp_path / "out")) == [
        f"n-0000{n}-of-00003.tfrecord" for n in range(3)
    ]
    labels = [example["label"] for example in fl.read_tfrecord(tmp_path / "out")]
    assert labels == [n for n in range(1000) if n % 100 != 99]
    assert report.skipped == {"a hundredth": list(range(99, 1000, 100))}


def test_our_dataset_is_written_exactly_though_a_worker_is_killed(source, tmp_path):
    dataset = fl.read_tfrecord(source).shuffle(5)
    expected = fl.write_tfrecord(dataset, tmp_path / "here")
    dataset.set_epoch(0)
    label = dataset[100]["label"]
    report = write_tfrecord(
        dataset.map(dying_once(tmp_path / "killed", label)), tmp_path / "out/n", shards=4
    )
    assert (tmp_path / "killed").exists()
    assert sorted((tmp_path / "out").iterdir()) == report.paths
    assert len(report.paths) == 4
    assert records(report.paths) == records(expected.paths)


@pytest.mark.parametrize("through_ray_data", [False, True])
def test_a_failed_job_leaves_the_earlier_shards(tmp_path, through_ray_data):
    fl.write_tfrecord([b"old"], tmp_path / "n")
    dataset = fl.from_arrays({"n": np.arange(40)})
    examples = to_ray(dataset, tasks=2) if through_ray_data else dataset
    with pytest.raises(fl.StorageError, match="overwrite=True"):
        write_tfrecord(examples, tmp_path / "n")
    with pytest.raises(fl.FeatureError, match="'n' cannot be stored"):
        write_tfrecord(
            examples,
            tmp_path / "n",
            process=lambda row: {"n": None} if row["n"] == 35 else row,
            overwrite=True,
        )
    assert os.listdir(tmp_path) == ["n-00000-of-00001.tfrecord"]
    assert visible(tmp_path) == {"n-00000-of-00001.tfrecord": [b"old"]}


def test_workers_write_to_and_read_from_s3(cluster, source):
    dataset = fl.read_tfrecord(source).select("label")
    with running_s3() as s3:
        s3.client.create_bucket(Bucket="data")
        report = write_tfrecord(dataset, "s3://data/n", shards=2, storage_options=s3.options)
        assert [f"s3://data/{key}" for key in s3.objects("data")] == report.paths
        rows = to_ray(fl.read_tfrecord("s3://data/n@2", storage_options=s3.options)).take_all()
        settings = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
        found = feedline("verify", "s3://data", "--ray", cluster.address, "--json", *settings)
    assert json.loads(found.stdout)["examples"] == COUNT
    assert sorted(row["label"] for row in rows) == list(range(COUNT))


def test_tar_shards_and_parquet_files(cluster, source, tmp_path):
    dataset = fl.read_tfrecord(source).select("image/encoded", "label")
    expected = [(each["image/encoded"], each["label"]) for each in dataset]
    assert write_tar(dataset, tmp_path / "tar/n", shards=3).records == COUNT
    rows = to_ray(fl.read_tar(tmp_path / "tar", {"image": "jpg", "label": "label.cls"}))
    rows.write_parquet(tmp_path / "parquet")
    rows = to_ray(fl.read_parquet(tmp_path / "parquet").shuffle()).take_all()
    assert sorted((row["image"], row["label"]) for row in rows) == sorted(expected)
    on_ray = "--ray", cluster.address, "--json"
    feedline("convert", "tar", "again/n.tar", "--shards", 2, *on_ray, cwd=tmp_path)
    assert list(fl.read_tar(tmp_path / "again")) == list(fl.read_tar(tmp_path / "tar"))
    assert (
        json.loads(feedline("verify", "parquet", *on_ray, cwd=tmp_path).stdout)["images"] == COUNT
    )


def test_more_shards_than_rows(tmp_path):
    report = write_tfrecord(ray.data.from_items([{"x": 0.5, "y": None}]), tmp_path / "n", shards=3)
    assert sorted(len(payloads(path)) for path in report.paths) == [0, 0, 1]
    assert fl.read_tfrecord(tmp_path)[0] == {"x": 0.5}


def test_damage_is_named_or_skipped(tmp_path):
    (path,) = fl.write_tfrecord(({"n": n} for n in range(40)), tmp_path / "in/n").paths
    data = bytearray(path.read_bytes())
    data[-6] ^= 1
    path.write_bytes(data)
    features = {"n": fl.Fixed((), "int64")}
    with pytest.raises(fl.CorruptRecordError, match="record 39"):
        to_ray(fl.read_tfrecord(path, features), tasks=2).take_all()
    skipping = fl.read_tfrecord(path, features, on_error="skip")
    assert to_ray(skipping, tasks=2).count() == 39
    report = write_tfrecord(skipping, tmp_path / "out/n", shards=2)
    assert (report.records, len(report.skipped["CorruptRecordError"])) == (39, 1)


def test_convert_and_verify(cluster, source, tmp_path):
    on_ray = "--ray", cluster.address, "--json"
    written = feedline("convert", source, "out/n", "--shards", 2, *on_ray, cwd=tmp_path)
    first, second = map(Path, json.loads(written.stdout)["files"])
    assert records([first, second]) == records(sorted(source.iterdir()))

    data = bytearray(second.read_bytes())
    data[-6] ^= 1
    second.write_bytes(data)
    found = json.loads(feedline("verify", "out", *on_ray, cwd=tmp_path, code=1).stdout)
    assert (found["examples"], found["images"]) == (COUNT - 1, COUNT - 1)
    assert [(fault["path"], fault["index"]) for fault in found["faults"]] == [(str(second), 59)]


def test_the_commands_refuse_what_cannot_work(source, tmp_path, capsys):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        refusals = {
            "no Ray cluster answers": command(capsys, "verify", source, "--ray", address, code=1),
            "HOST:PORT": command(capsys, "verify", source, "--ray", "no port", code=2),
            "--ray is for shards": command(
                capsys, "convert", source, tmp_path / "a.h5", "--ray", address, code=2
            ),
        }
    for words, output in refusals.items():
        assert words in output.err


def test_wrong_arguments(tmp_path):
    dataset = fl.from_arrays({"n": np.arange(4)})
    with pytest.raises(TypeError, match="has an index"):
        to_ray(dataset.filter(bool))
    with pytest.raises(ValueError, match="with an end"):
        to_ray(dataset.repeat())
    with pytest.raises(TypeError, match="Ray dataset or a feedline Dataset"):
        write_tfrecord([{"n": 1}], tmp_path / "n")


def test_the_cluster_listens_on_loopback_only(cluster):
    assert len([node for node in ray.nodes() if node["Alive"]]) == 2
    hosts = set()
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
