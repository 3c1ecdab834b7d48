import h5py
import numpy as np
import pytest

import feedline as fl
from support.commands import command, report
from support.hdf5_files import make
from support.small_datasets import coco_file, digits_file, photo_shards


def test_shards(tmp_path, capsys):
    paths = photo_shards(tmp_path)
    assert report(capsys, "inspect", tmp_path) == {
        "format": "tfrecord",
        "files": list(map(str, paths)),
        "bytes": sum(path.stat().st_size for path in paths),
        "examples": 12,
        "features": [
            {"key": "id", "dtype": "int64", "shape": [], "images": []},
            {"key": "image/class/label", "dtype": "int64", "shape": [], "images": []},
            {"key": "image/encoded", "dtype": "bytes", "shape": [], "images": ["JPEG"]},
        ],
        "classes": {
            "key": "image/class/label",
            "examples": 12,
            "counts": [
                {"label": 0, "name": None, "count": 8},
                {"label": 1, "name": None, "count": 4},
            ],
        },
        "datasets": [],
        "cases": None,
        "notes": [],
        "python": f'fl.read_tfrecord("{tmp_path}")',
    }


def test_hdf5_shows_chunks_and_advises_on_bad_ones(tmp_path, capsys):
    digits_file(tmp_path / "a.h5", chunks=(10, 1, 4, 6), compression="gzip")
    text = command(capsys, "inspect", tmp_path / "a.h5").out
    assert "chunks of 10 x 1 x 4 x 6" in text
    assert "75.0%" in text
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("x", (10**7, 1000), "u1", chunks=(1000, 1000), compression="gzip")
    assert (
        "shuffle(window=" in report(capsys, "inspect", tmp_path / "b.h5")["datasets"][0]["advice"]
    )


@pytest.mark.filterwarnings("ignore:.*shards is missing")
@pytest.mark.parametrize(
    "source", ["train@3", "gap", 'a "b\\.h5', "val", "annotations/instances_val.json", "raw@1"]
)
def test_the_line_of_python_reads_the_data(tmp_path, capsys, source):
    photo_shards(tmp_path), coco_file(tmp_path), digits_file(tmp_path / 'a "b\\.h5')
    photo_shards(tmp_path / "gap")[1].unlink()
    fl.write_tfrecord([b"\xff not an Example"] * 3, tmp_path / "raw")
    found = report(capsys, "inspect", tmp_path / source)
    examples = list(eval(found["python"]))
    assert len(examples) == found["examples"] > 0
    assert list(examples[0]) == [feature["key"] for feature in found["features"]]


def test_shapes_that_vary_and_one_hot_labels(tmp_path, capsys):
    examples = [{"x": np.ones((n + 1, 3), "f2"), "label": np.eye(4)[n % 2 + 2]} for n in range(5)]
    fl.write_tfrecord(examples, tmp_path / "a")
    found = report(capsys, "inspect", tmp_path)
    assert [(f["dtype"], f["shape"]) for f in found["features"]] == [
        ("float64", [4]),
        ("float16", [None, 3]),
    ]
    assert [(c["label"], c["count"]) for c in found["classes"]["counts"]] == [(2, 3), (3, 2)]


def test_a_large_dataset_is_sampled_unless_all_is_asked_for(tmp_path, capsys):
    path = make(tmp_path / "a.h5", {"label": np.arange(200_001) % 12})
    assert "in 200,000 of the examples" in command(capsys, "inspect", path).out
    classes = report(capsys, "inspect", path, "--all")["classes"]
    assert sum(each["count"] for each in classes["counts"]) == 200_001


def test_any_key_can_be_counted_as_the_label(tmp_path, capsys):
    photo_shards(tmp_path)
    classes = report(capsys, "inspect", tmp_path, "--all", "--label", "id")["classes"]
    assert [each["label"] for each in classes["counts"]] == list(range(12))
    assert "'id'" in command(capsys, "inspect", tmp_path, "--label", "nope", code=2).err


def test_a_folder_above_the_data_points_to_it(tmp_path, capsys):
    photo_shards(tmp_path / "mnist/3.0.1")
    assert report(capsys, "inspect", tmp_path)["python"].endswith('mnist/3.0.1")')
    (coco := tmp_path / "coco").mkdir()
    assert coco_file(coco).name in "".join(command(capsys, "inspect", coco, code=None))


def test_classes_are_counted_across_batches(tmp_path, capsys):
    labels = np.random.default_rng(0).integers(0, 5, 3000)
    for name, stored in ("plain", labels[:, None]), ("one-hot", np.eye(5)[labels]):
        found = report(capsys, "inspect", make(tmp_path / f"{name}.h5", {"label": stored}))
        counts = {each["label"]: each["count"] for each in found["classes"]["counts"]}
        assert counts == dict(enumerate(np.bincount(labels)))


@pytest.mark.parametrize(
    ("name", "message"),
    [("scan.raw", "may not be a TFRecord file"), ("scan.cfl", "feedline recon")],
)
def test_a_file_without_one_record_is_not_shown_as_empty_shards(tmp_path, capsys, name, message):
    np.linspace(1, 2, 1000, dtype=np.complex64).tofile(tmp_path / name)
    output = command(capsys, "inspect", tmp_path / name, code=1)
    assert message in output.err and not output.out


def test_a_file_of_references_says_why_it_has_no_rows(tmp_path, capsys):
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        file.create_dataset("cell", (3,), h5py.ref_dtype)
    assert "references do not count" in command(capsys, "inspect", tmp_path, code=1).err


def test_formats_are_told_apart_without_suffixes(tmp_path, capsys):
    digits_file(tmp_path / "digits-00000-of-00001")
    assert report(capsys, "inspect", tmp_path)["format"] == "hdf5"
    photo_shards(tmp_path / "other")[0].rename(tmp_path / "photos")
    assert "more than one dataset" in command(capsys, "inspect", tmp_path, code=1).err
    (tmp_path / "digits-00000-of-00001").rename(tmp_path / "part-0")
    (tmp_path / "photos").rename(tmp_path / "part-1")
    assert "more than one dataset" in command(capsys, "inspect", tmp_path, code=1).err
