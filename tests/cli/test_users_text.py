"""Control characters in any name or key stay text, in every command's output for every format."""

import ast
import json
import logging
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import ImageDraw

import feedline as fl
from support.commands import command
from support.kspace_files import bart_samples, bart_trajectory, write_cfl, write_hdf5
from support.small_datasets import coco_content, coco_file, encoded, flip_byte, noise

# "QQ" follows each line break, so a line that begins with it has been broken by a name.
TEXT = "a\nQQ\x1b[2J\rQQ\x9b\x85QQ\u202e\u2028QQ\x7f\x07[red]{0}%s"
NAME = TEXT + os.fsdecode(b"\xff")  # for files, whose names need not be UTF-8
PNG = encoded(noise(0))


def assert_is_text(*outputs):
    for line in "\n".join(outputs).split("\n"):
        assert line.isprintable() and not line.startswith("QQ"), ascii(line)


def image_folder(root):
    for label in NAME, "plain":
        (root / label).mkdir()
        (root / label / f"{NAME}.png").write_bytes(PNG)
    (root / NAME / f"cut{NAME}.png").write_bytes(PNG[:60])
    (root / NAME / f"other.{NAME}").write_bytes(b"")
    return [root]


def shards(root):
    example = {TEXT: PNG, f"label/{TEXT}": 1, "image/class/text": os.fsencode(NAME)}
    examples = [{**example, "image/class/label": 0, "image/filename": os.fsencode(NAME)}] * 9
    examples[4] = {**examples[4], TEXT: PNG[:60]}
    paths = fl.write_tfrecord(examples, root / NAME, shards=3).paths
    flip_byte(paths[0], 100)
    paths[2].unlink()
    return [root]


def mixed_shards(root):
    fl.write_tfrecord([{TEXT: 1}], root / f"1{NAME}", shards=1)
    fl.write_tfrecord([{TEXT: b"text", f"more{TEXT}": 1.5}], root / f"2{NAME}", shards=1)
    return [root]


def hdf5_rows(root):
    with h5py.File(path := root / f"{NAME}.h5", "w") as file:
        pixels, chunks = np.stack([noise(0)] * 4), (1, 24, 32, 3)
        rows = file.create_dataset(TEXT, data=pixels, chunks=chunks, compression="gzip")
        rows.attrs[TEXT] = file.attrs[TEXT] = TEXT
        file[f"label/{TEXT}"], file["name"] = np.arange(4), [TEXT] * 4
        file[f"fields{TEXT}"] = np.zeros(4, [(TEXT, "i4")])
        file.create_dataset(f"unwritten{TEXT}", (4, 2), "f4", chunks=(1, 2))
        file[f"short{TEXT}"] = np.arange(3)
        file[f"link{TEXT}"] = h5py.ExternalLink(f"{TEXT}.h5", TEXT)
        file[f"soft{TEXT}"] = h5py.SoftLink(f"/nowhere{TEXT}")
        layout = h5py.VirtualLayout((4, 2), "f4")
        layout[:] = h5py.VirtualSource(f"{TEXT}.h5".replace("%", ""), "x", (4, 2))
        file.create_virtual_dataset(f"virtual{TEXT}", layout)
        offset = rows.id.get_chunk_info(0).byte_offset
    flip_byte(path, offset + 20)
    return [path, "--column", TEXT, "--column", "name"]


def hdf5_whole(root):
    return hdf5_rows(root)[:1]


def hdf5_group(root):
    path = write_hdf5(root / f"{NAME}.h5", **{f"{TEXT}/{n}{TEXT}": noise(n) for n in range(3)})
    return [path, "--group", TEXT]


def coco(root):
    content = coco_content()
    content["categories"][0]["name"] = TEXT
    content["images"][0]["file_name"] = f"{TEXT}.png"
    content["images"][1]["file_name"] = f"absent{TEXT}.png"
    content["annotations"].append({**content["annotations"][0], "id": TEXT, "bbox": [0, 0, 0, 0]})
    path = coco_file(root, content)
    (root / "val/a.png").rename(root / "val" / f"{TEXT}.png")
    return [path]


def wrong_coco(root):
    content = coco_content()
    content["annotations"][0].update(id=TEXT, category_id=TEXT)
    return [coco_file(root, content)]


def undecodable_keys(root):
    fl.write_tfrecord([{NAME: PNG, "label": TEXT}], root / "a")
    return [root]


def undecodable_datasets(root):
    with h5py.File(root / "a.h5", "w") as file:
        file[b"train/" + os.fsencode(NAME)], file["label"] = noise(0)[None], [os.fsencode(NAME)]
    return [root / "a.h5"]


def undecodable_coco(root):
    content = coco_content()
    content["categories"][0]["name"] = content["images"][1]["file_name"] = NAME
    path = coco_file(root)
    path.write_text(json.dumps(content))
    return [path]


def bart(root):
    write_cfl(root / f"{NAME}_traj", bart_trajectory())
    return [write_cfl(root / NAME, bart_samples()), "-t", root / f"{NAME}_traj.cfl"]


def unknown_file(root):
    (root / NAME).write_bytes(os.fsencode(NAME))
    return [root / NAME]


def nothing(root):
    return [root / NAME]


def url(root):
    return [f"memory://{TEXT}/{TEXT}"]


READABLE = [image_folder, shards, hdf5_rows, hdf5_group, coco]
UNDECODABLE = [undecodable_keys, undecodable_datasets, undecodable_coco]
DATA = [
    *READABLE,
    *UNDECODABLE,
    mixed_shards,
    hdf5_whole,
    wrong_coco,
    bart,
    unknown_file,
    nothing,
    url,
]
COMMANDS = [
    ["inspect"],
    ["inspect", "--label", NAME],
    ["inspect", "--column", NAME],
    ["inspect", "--images", NAME],
    ["inspect", "--index", NAME],
    ["verify"],
    ["convert", NAME],
    ["convert", f"{NAME}.h5", "--skip-damaged", "--overwrite"],
    ["convert", NAME, "--skip-damaged", "--overwrite"],
    ["index", "-o", f"{NAME}.json"],
    ["index", "-o", f"{NAME}.json", "--skip-damaged"],
    ["preview", "-o", f"{NAME}.png"],
    ["preview", "--tensorboard", f"logs{TEXT}"],
    ["preview", "--key", NAME],
    ["preview", "-o", f"{NAME}/{NAME}.png"],
    ["bench", "--seconds", 0.01],
    ["recon", "-o", f"{NAME}.png"],
]


@pytest.fixture
def drawn(monkeypatch):
    """The texts that are drawn into pictures."""
    texts, draw = [], ImageDraw.ImageDraw.text

    def record(self, place, text, **options):
        texts.append(text)
        draw(self, place, text, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return texts


@pytest.mark.filterwarnings("always")
@pytest.mark.parametrize("make", DATA)
def test_every_command(tmp_path, capsys, monkeypatch, drawn, make):
    (root := tmp_path / NAME).mkdir()
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    path, *options = make(root)
    shown = ""
    for name, *more in COMMANDS:
        takes_options = (name == "recon") == (make is bart) and name not in ("verify", "index")
        own = options if takes_options else []
        for form in ([], ["--json"]) if name != "index" else ([],):
            out, err = command(capsys, name, path, *more, *own, *form, code=None)
            assert_is_text(out, err)
            shown += out + err
            if form and out:
                json.loads(out)
    assert r"a\nQQ\x1b[2J\rQQ\x9b\x85QQ\u202e\u2028QQ\x7f\x07[red]{0}%s" in shown
    assert all(text.isprintable() for text in drawn)
    assert any("QQ" in text for text in drawn) or make not in READABLE


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("make", READABLE)
def test_the_printed_python_names_the_same_data(tmp_path, capsys, make):
    (root := tmp_path / NAME).mkdir()
    line = command(capsys, "inspect", *make(root)).out.splitlines()[-1].partition(" = ")[2]
    strings = [node.value for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Constant)]
    assert any("a\nQQ\x1b" in str(each) for each in strings)
    assert len(eval(line, {"fl": fl}))


def test_classes_with_control_characters_are_counted(tmp_path, capsys):
    fl.write_tfrecord([{"label": name} for name in ("cat", "d\x1bog", "d\x1bog")], tmp_path / "a")
    assert r"d\x1bog  2" in command(capsys, "inspect", tmp_path).out


@pytest.mark.parametrize(
    "arguments",
    [
        [NAME],
        [f"--{NAME}"],
        ["inspect", "a", NAME],
        ["inspect", "a", f"--{NAME}"],
        ["preview", "a", "--preset", NAME],
        ["convert", "a", "b", "--compression", NAME],
        ["demo", "-o", f"{NAME}.txt"],
        ["devices", NAME],
        ["recon", "a", "--method", NAME],
        ["recon", "a", "--device", NAME],
    ],
    ids=lambda arguments: ascii(" ".join(arguments).replace(NAME, "X")),
)
def test_usage_errors(capsys, arguments):
    out, err = command(capsys, *arguments, code=2)
    assert_is_text(out, err)
    assert "qq" in err.lower()


def test_the_help_keeps_its_lines(capsys):
    out, err = command(capsys, code=None)
    assert "\n  convert " in out + err


def test_the_demo_and_its_logged_skips(tmp_path, capsys, monkeypatch, drawn):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])  # as outside pytest
    (root := tmp_path / NAME).mkdir()
    out, err = command(capsys, "demo", *image_folder(root), "-o", tmp_path / f"{NAME}.png")
    assert_is_text(out, err, *drawn)
    assert "skipped" in err and "QQ" in out


def test_a_traceback(tmp_path):
    arguments = "preview", tmp_path, "-o", f"{NAME}.txt"
    result = subprocess.run(
        [sys.executable, "-m", "feedline", *arguments],
        capture_output=True,
        env={**os.environ, "FEEDLINE_TRACEBACK": "1"},
    )
    assert_is_text(error := result.stderr.decode())
    assert "Traceback (most recent call last):\n  File" in error and "QQ" in error
