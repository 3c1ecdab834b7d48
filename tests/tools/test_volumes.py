"""The commands and `fl.preview` on volumes in NumPy's files."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.tools import _inspect_scans
from support.commands import command, report
from support.sheets import cells

SHAPE = 32, 28, 16


def labels(n):
    """A large class, and a small one in which the three planes should meet."""
    values = np.zeros(SHAPE, np.uint8)
    values[2:14, 2:14, 2:9], values[20 + n, 22, 12] = 1, 2
    values[20 + n, 2:5, 2:5] = values[2:5, 22, 2:5] = values[2:5, 2:5, 12] = 1
    return values


@pytest.fixture
def cases(tmp_path):
    for kind in "images", "labels":
        (tmp_path / "d" / kind).mkdir(parents=True)
    for n in range(3):
        np.save(tmp_path / f"d/images/c{n}.npy", np.indices(SHAPE).sum(axis=0).astype("i2"))
        np.save(tmp_path / f"d/labels/c{n}.npy", labels(n))
    return tmp_path / "d"


def columns(folder):
    return {"image": folder / "images/*.npy", "label": folder / "labels/*.npy"}


def cut(path):
    path.write_bytes(path.read_bytes()[:-10])


def test_inspect_counts_voxels_and_says_when_it_samples(cases, capsys, monkeypatch):
    found = report(capsys, "inspect", cases)
    assert found["cases"][2] == {
        "name": "c2",
        "shape": list(SHAPE),
        "spacing": None,
        "orientation": None,
    }
    assert found["bytes"] == sum(path.stat().st_size for path in cases.glob("*/*"))
    counts = [entry["count"] for entry in found["classes"]["counts"]]
    assert counts == (3 * np.bincount(labels(0).ravel())).tolist()
    monkeypatch.setattr(_inspect_scans, "_COUNTED_VOXELS", 1)
    assert "a sample of 1 of the cases" in command(capsys, "inspect", cases).out
    assert "voxels of all cases" in command(capsys, "inspect", cases, "--all").out


def test_verify_lists_every_bad_file(cases, capsys):
    assert "No faults. Sound: 3 cases." in command(capsys, "verify", cases).out
    cut(cases / "images/c0.npy"), cut(cases / "labels/c0.npy")
    np.save(cases / "labels/c1.npy", labels(1)[1:])
    np.save(cases / "images/lone.npy", labels(1)), cut(cases / "images/lone.npy")
    found = report(capsys, "verify", cases, code=1)
    expected = [
        ("images/lone.npy", "no file for 'label'"),
        ("images/c0.npy", "truncated"),
        ("labels/c0.npy", "truncated"),
        ("labels/c1.npy", "images/c1.npy"),
        ("images/lone.npy", "truncated"),
    ]
    for fault, (path, words) in zip(found["faults"], expected, strict=True):
        assert fault["path"] == str(cases / path) and words in fault["cause"]
    assert found["examples"] == 1
    assert "convert" not in command(capsys, "verify", cases, code=1).out


def test_a_case_with_other_channels_than_the_rest(cases, capsys):
    np.save(cases / "images/c1.npy", np.zeros((*SHAPE, 4), "i2"))
    found = report(capsys, "verify", cases, code=1)
    assert [fault["path"] for fault in found["faults"]] == [str(cases / "images/c1.npy")]
    assert found["examples"] == 2
    found = report(capsys, "inspect", cases)
    assert found["features"][0]["shape"] == [*SHAPE, None]
    assert "differ in the channels of image" in " ".join(found["notes"])


def test_inspect_says_that_it_pools_the_channels_of_labels(cases, capsys):
    assert "together" not in command(capsys, "inspect", cases).out
    for n in range(3):
        np.save(cases / f"labels/c{n}.npy", np.eye(3, dtype="u1")[labels(n)])
    assert "3 channels of label are counted together" in command(capsys, "inspect", cases).out


@pytest.mark.parametrize("name", ["inspect", "verify", "preview"])
def test_no_command_holds_a_volume_whole(tmp_path, capsys, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for file in "a.npy", "a_seg.npy":
        np.lib.format.open_memmap(file, "w+", np.int32, (256, 256, 256))[9, 9, 9] = 1
    command(capsys, name, ".", "--help")
    tracemalloc.start()
    try:
        command(capsys, name, ".")
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()


def test_preview_goes_through_the_small_class_and_passes_over_damage(cases, tmp_path, capsys):
    cut(cases / "images/c1.npy")
    shown = report(capsys, "preview", cases, "-o", tmp_path / "sheet.png", "--size", 32)
    assert shown["captions"] == [
        f"{n}: c{n}, axis {axis} at {position}"
        for n in (0, 2)
        for axis, position in enumerate((20 + n, 22, 12))
    ]
    assert "c1.npy" in " ".join(shown["notes"])
    with Image.open(shown["file"]) as sheet:
        third = np.asarray(sheet)[6:38, 82 + 2 : 82 + 30]
    np.testing.assert_array_equal(np.ptp(third, axis=-1) > 0, labels(0)[..., 12] > 0)


def test_a_large_plane_is_thinned_out(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.add.outer(np.arange(4200), np.zeros(300)).astype("i2"))
    shown = report(capsys, "preview", tmp_path / "a.npy", "-o", tmp_path / "sheet.png")
    assert shown["captions"] == ["0: a"]
    with Image.open(shown["file"]) as sheet:
        np.testing.assert_allclose(np.asarray(sheet)[6:262, 134, 0], np.arange(256), atol=2)


def test_bench_times_patches_and_convert_refuses(cases, tmp_path, capsys):
    timing = report(capsys, "bench", cases, "--seconds", 0.01, "--patch", 8)
    assert next(iter(eval(timing["python"], {"fl": fl})))["label"].shape == (4, 8, 8, 8)
    timing = report(capsys, "bench", cases, "--seconds", 0.01, "--patch", 8, "--batch-size", 64)
    assert timing["python"].endswith(".batch(64)")
    assert "read_patches" in command(capsys, "convert", cases, tmp_path / "out", code=2).err


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.batch(2),
        lambda ds: ds.filter(lambda _: True),
        lambda ds: ds.map(lambda e: (e["image"][None] / 7, e["label"][None].astype("f4"))).batch(2),
        lambda ds: ds.map(lambda e: {"x": np.stack([e["image"]] * 2, -1), "seg": e["label"]}),
        lambda ds: fl.from_sequence(list(ds)),
    ],
)
def test_a_pipeline_of_volumes_shows_three_planes(cases, step):
    volumes = fl.read_volumes(columns(cases))
    plain = cells(fl.preview(volumes))
    assert len(plain) == 9 and all(np.ptp(cell, axis=-1).any() for cell in plain)
    np.testing.assert_allclose(cells(fl.preview(step(volumes))), plain, atol=1)


def test_patches_show_three_planes_and_slices_one(cases):
    patches = fl.read_patches(columns(cases), (16, 16, 3))
    assert len(fl.preview(patches.select("image").batch(2), 2).captions) == 6
    slices = patches.map(lambda e: {"image": e["image"].T})
    assert fl.preview(slices).captions == ["0", "1", "2"]


@pytest.mark.parametrize("count", [1, 70])
def test_convert_takes_the_images_beside_more_volumes(tmp_path, capsys, count):
    for number in range(count):
        (inner := tmp_path / f"mixed/s{number}/png").mkdir(parents=True)
        Image.new("L", (4, 4)).save(inner / "0.png")
        for name in "t1", "seg":
            (inner.parent / f"{name}.nii").touch()
    command(capsys, "convert", tmp_path / "mixed", tmp_path / "out")
    assert len(fl.read_tfrecord(f"{tmp_path}/out@*")) == count
