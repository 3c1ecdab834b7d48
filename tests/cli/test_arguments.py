"""Wrong arguments get a message and an exit code, and the user's text stays text."""

import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command
from support.small_datasets import digits_file, encoded, noise, photo_shards


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["nowhere", "out"], 1, "no such file"),
        (["notes.csv", "out"], 1, "CSV"),
        (["in.h5", "out", "--masks"], 2, "only for a COCO file"),
        (["in.h5", "out", "--column", "nope"], 1, "features"),
        (["in.h5", "out/"], 2, "must end in a name"),
        (["in.h5", "out.h5", "--shards", 2], 2, "--shards"),
        (["in.h5", "in.h5", "--overwrite"], 2, "is the source"),
    ],
)
def test_mistakes_in_convert_get_a_message(tmp_path, capsys, monkeypatch, arguments, code, message):
    monkeypatch.chdir(tmp_path)
    digits_file("in.h5"), photo_shards(tmp_path)
    (tmp_path / "notes.csv").write_text("name,label\na,1\n")
    assert message in command(capsys, "convert", *arguments, code=code).err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--key", "id"], 1, "no images under id"),
        (["--key", "nope"], 2, "'photo'"),
        (["--preset", "vgg"], 2, "resnet_v1"),
        (["--augment"], 2, "--preset"),
        (["-o", "sheet.txt"], 2, ".png"),
    ],
)
def test_mistakes_in_preview_get_a_message(tmp_path, capsys, monkeypatch, arguments, code, message):
    monkeypatch.chdir(tmp_path)
    fl.write_tfrecord([{"photo": encoded(noise(0)), "id": 1}], "a")
    assert message in command(capsys, "preview", ".", *arguments, code=code).err


@pytest.mark.parametrize(
    ("arguments", "code", "meant"),
    [
        ("inspct in.h5", 2, "Did you mean 'inspect'?"),
        ("inspect in.h5 --lable x", 2, "--label"),
        ("inspect in.h5 --per fle", 2, "Did you mean 'file'?"),
        ("verify in.h5 --per rows", 2, "Did you mean 'row'?"),
        ("convert in.h5 out --compression gz", 2, "Did you mean 'gzip'?"),
        ("inspect in.h5 --column scans/frist", 1, "Did you mean 'scans/first'?"),
        ("inspect in.h5 --column table/lable", 1, "Did you mean 'label'?"),
        ("inspect in.h5 --group scnas", 1, "Did you mean 'scans'?"),
        ("inspect . --column image=in.h5:scans/frist", 1, "Did you mean 'scans/first'?"),
        ("recon in.h5 --crop heder", 2, "Did you mean 'header'?"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(tmp_path, capsys, monkeypatch, arguments, code, meant):
    monkeypatch.chdir(tmp_path)
    with h5py.File("in.h5", "w") as file:
        file["scans/first"], file["table"] = np.ones((4, 4, 4)), np.ones(4, [("label", "i8")])
    assert meant in command(capsys, *arguments.split(), code=code).err


def test_the_list_of_commands_cuts_no_summary_short(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in command(capsys, "--help").out.partition("Commands:")[2]


def test_a_url_for_the_sheet_is_refused_without_its_password(tmp_path, capsys):
    error = command(capsys, "preview", tmp_path, "-o", "memory://me:hunter2@b/x.png", code=2).err
    assert "local path" in error and "hunter2" not in error


def test_an_absurd_batch_size_is_a_wrong_argument(tmp_path, capsys):
    assert "--batch-size" in command(capsys, "bench", tmp_path, "--batch-size", 10**20, code=2).err


def test_keys_stay_text(tmp_path, capsys):
    fl.write_tfrecord([{"[red]\x1b[2J\nlabel": 1}], tmp_path / "a")
    assert "[red]\\x1b[2J\\nlabel" in command(capsys, "inspect", tmp_path).out
