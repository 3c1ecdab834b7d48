"""The commands give for a URL what they give for the same files on a disk."""

import json
import tempfile
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline.storage._background import BackgroundTasks
from support.commands import command
from support.faulty_s3 import SECRET, running_s3
from support.images import encode, picture
from support.numbered import numbered_shards, numbers
from support.peers import peer
from support.wire import flip


@pytest.fixture(params=["shards", "hdf5"])
def data(request, tmp_path):
    (folder := tmp_path / "d").mkdir()
    examples = [{"image/encoded": encode(picture(30, 40, n)), "label": n % 3} for n in range(9)]
    if request.param == "shards":
        fl.write_tfrecord(examples, folder / "train", shards=3, compression="gzip")
    else:
        fl.write_hdf5(examples, folder / "a.h5")
    return folder


@pytest.mark.parametrize("name", ["inspect", "verify", "preview"])
def test_reports(web, data, tmp_path, capsys, name):
    more = ["--json", *["-o", tmp_path / "sheet.png"] * (name == "preview")]
    local = command(capsys, name, data, *more).out
    remote = command(capsys, name, web.url.replace("//", "//me:hunter2@") + "/d", *more).out
    assert remote == local.replace(str(data), f"{web.url}/d")


def test_convert_and_bench(web, data, tmp_path, capsys):
    for name, source in ("local", data), ("remote", f"{web.url}/d"):
        command(capsys, "convert", source, tmp_path / name / "n")
    np.testing.assert_equal(*(list(fl.read_records(tmp_path / n)) for n in ("local", "remote")))
    timing = json.loads(command(capsys, "bench", source, "--seconds", 0.01, "--json").out)
    assert timing["examples"] and source in timing["python"]


def test_damage_and_gaps(web, tmp_path, capsys):
    paths = numbered_shards(tmp_path / "d", [2, 2, 2])
    flip(paths[0], 14)
    paths[1].unlink()
    for url in f"{web.url}/d", f"{web.url}/d/train@3":
        found = json.loads(command(capsys, "verify", url, "--json", code=1).out)
        faulty = [f"{web.url}/d/{paths[n].name}" for n in (1, 0)]
        assert ([fault["path"] for fault in found["faults"]], found["examples"]) == (faulty, 3)
        assert "missing shards" in command(capsys, "convert", url, tmp_path / "o/n", code=1).err
    command(capsys, "convert", url, tmp_path / "o/n", "--skip-damaged")
    assert numbers(fl.read_tfrecord(tmp_path / "o")) == [1, 4, 5]
    command(capsys, "verify", f"{web.url}/d/{paths[2].name}")


def test_counting_is_announced_unless_there_is_an_index(web, tmp_path, capsys):
    numbered_shards(tmp_path / "d", [2, 2])
    command(capsys, "index", tmp_path / "d", "-o", tmp_path / "i.json")
    assert "Counting the records" in command(capsys, "inspect", f"{web.url}/d").err
    numbered_shards(tmp_path / "moved", [2, 2])
    shown = command(capsys, "inspect", f"{web.url}/moved", "--index", f"{web.url}/i.json?sig=1")
    assert not shown.err and f'index="{web.url}/i.json")' in shown.out


def test_storage_options_serve_both_ends_and_stay_secret(capsys):
    peer("s3fs")
    with running_s3() as s3:
        s3.client.create_bucket(Bucket="data")
        fl.write_tfrecord([{"n": 1}, {"n": 2}], "s3://data/a/n", storage_options=s3.options)
        settings = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
        command(capsys, "convert", "s3://data/a", "s3://data/b/n", *settings)
        first, second = s3.objects("data").values()
        shown = command(capsys, "inspect", "s3://data/b", *settings).out
        refusal = command(
            capsys, "convert", "s3://data/a", "s3://data/a/n", "--overwrite", *settings, code=2
        )
    assert first == second and "is the source" in refusal.err
    assert '"secret": ...' in shown and SECRET not in shown


def test_verify_outlasts_a_fetch_ahead_that_comes_late(web, tmp_path, capsys, monkeypatch):
    numbered_shards(tmp_path / "d", [2])
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    add, begun, ended = BackgroundTasks.add, threading.Event(), threading.Event()

    def add_late(tasks, key, task):
        def late():
            begun.set()
            time.sleep(0.3)
            task()
            ended.set()

        add(tasks, key, late)
        begun.wait()

    monkeypatch.setattr(BackgroundTasks, "add", add_late)
    command(capsys, "verify", f"{web.url}/d")
    assert ended.wait(60)
    assert not list(scratch.iterdir())
