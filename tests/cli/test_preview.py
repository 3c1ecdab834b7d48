import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.tools._open_data import Reading, open_data
from feedline.tools._preview import View, preview
from support.commands import command, report
from support.small_datasets import (
    coco_file,
    coco_mask,
    encoded,
    noise,
    photo_examples,
    photo_shards,
)

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def first_picture(path, reading=None, **view):
    data = open_data(str(path), reading or Reading(), skip=True)
    return np.asarray(preview(data, View(**view)).pictures[0]).astype(int)


def test_the_sheet_has_labels_and_passes_over_damage(tmp_path, capsys):
    examples = photo_examples(3)
    examples[1]["image/encoded"] = examples[1]["image/encoded"][:-200]
    photo_shards(tmp_path, examples)
    shown = report(capsys, "preview", tmp_path, "-o", tmp_path / "sheet.png")
    assert shown["captions"] == ["0: label 0", "2: label 1"]
    assert "truncated" in shown["notes"][0]
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert np.asarray(sheet).std() > 20


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", ["resnet_v1", "torchvision"])
def test_a_mask_stays_on_its_object_through_a_preset(tmp_path, model, seed):
    path, view = coco_file(tmp_path), {"preset": fl.image.preset(model, True), "seed": seed}
    bare = first_picture(path, size=224, **view)
    tinted = (first_picture(path, Reading(masks=True), size=224, **view) != bare).any(axis=-1)
    white, black = (bare > 250).all(axis=-1), (bare < 5).all(axis=-1)
    assert tinted[white].all()
    assert not tinted[black].any()


@pytest.mark.parametrize(
    "boxes",
    [
        {
            f"image/object/bbox/{k}": [v]
            for k, v in zip(("xmin", "ymin", "xmax", "ymax"), edges, strict=True)
        }
        for edges in ((0.1, 0.25, 0.35, 0.75), (6.0, 10.0, 21.0, 30.0))
    ]
    + [{"objects/bbox": [0.25, 0.1, 0.75, 0.35]}],
)
def test_a_box_is_drawn_where_it_lies(tmp_path, boxes):
    fl.write_tfrecord([{"image": encoded(coco_mask() * 0), **boxes}], tmp_path / "a")
    rows, columns = first_picture(tmp_path, size=60).any(axis=-1).nonzero()
    drawn = [columns.min(), rows.min(), columns.max(), rows.max()]
    assert np.allclose(drawn, [6, 10, 21, 30], atol=1)


def test_a_map_of_classes_is_tinted(tmp_path):
    fl.write_hdf5([{"scan": np.zeros((40, 60), "f4"), "mask": coco_mask()}], tmp_path / "a.h5")
    assert np.array_equal(first_picture(tmp_path, size=60).any(axis=-1), coco_mask())


@pytest.mark.parametrize(
    "example",
    [
        {"x": RAMP[None]},
        {"x": RAMP[..., None] * 1e-9},
        {"x": RAMP * 1j},
        {"x": np.stack([RAMP * (n == 10) for n in range(20)])},
        {"x": RAMP.tobytes()},
        {"x": RAMP.astype("f4").tobytes(), "height": 16, "width": 16},
        {"x": RAMP.repeat(3).tobytes(), "height": 16, "width": 16, "depth": 3},
        {"x": RAMP.ravel().tolist()},
        {"x": encoded(RAMP.astype(np.uint16) * 4)},
        {"x": encoded(RAMP.astype(np.float32) / 255, "TIFF")},
    ],
)
def test_pixels_in_any_form_are_shown(tmp_path, example):
    fl.write_tfrecord([example], tmp_path / "a")
    assert np.allclose(first_picture(tmp_path, size=16), RAMP[..., None], atol=1)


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
def test_mistakes_get_a_message(tmp_path, capsys, monkeypatch, arguments, code, message):
    monkeypatch.chdir(tmp_path)
    fl.write_tfrecord([{"photo": encoded(noise(0)), "id": 1}], "a")
    assert message in command(capsys, "preview", ".", *arguments, code=code).err


def test_the_sheet_never_joins_an_image_folder(tmp_path, capsys, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    Image.new("RGB", (9, 9)).save("a.png")
    for output in [], ["-o", "a.png"]:
        assert "--output" in command(capsys, "preview", ".", *output, code=2).err
    command(capsys, "preview", ".", "-o", "../sheet.png")
    assert [image["image"].shape for image in fl.read_images(".").map(fl.image.Decode())] == [
        (9, 9, 3)
    ]


def test_a_url_for_the_sheet_is_refused_without_its_password(tmp_path, capsys):
    error = command(capsys, "preview", tmp_path, "-o", "memory://me:hunter2@b/x.png", code=2).err
    assert "local path" in error and "hunter2" not in error
