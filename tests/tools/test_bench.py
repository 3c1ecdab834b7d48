import pytest

import feedline as fl
from feedline.tools._bench import find_bottleneck
from support.commands import command, report
from support.small_datasets import digits_file, photo_shards


def test_the_pipeline_that_is_printed_is_the_one_timed(tmp_path, capsys):
    photo_shards(tmp_path)
    options = "--seconds", 0.05, "--batch-size", 4, "--preset", "torchvision", "--threads", 1
    timing = report(capsys, "bench", tmp_path, *options)
    assert timing["examples"] == 4 * timing["stats"]["elements"]
    assert timing["stats"]["threads"] == 1
    assert {"read", "Decode"} <= timing["stats"]["stages"].keys()
    assert timing["advice"]
    batch = next(iter(eval(timing["python"], {"fl": fl})))
    assert batch["image"].shape == (4, 3, 224, 224)


def test_arrays_are_read_as_they_are(tmp_path, capsys):
    digits_file(tmp_path / "a.h5")
    assert "The bottleneck is" in command(capsys, "bench", tmp_path, "--seconds", 0.05).out
    assert "encoded images" in command(capsys, "bench", tmp_path, "--fast", code=2).err


def test_data_with_no_sound_image_ends_with_an_error(tmp_path, capsys):
    photo_shards(tmp_path, [{"image/encoded": b"\xff\xd8\xff\xe0 cut"}] * 3)
    assert "no sampled image" in command(capsys, "bench", tmp_path, "--seconds", 0.05, code=1).err


@pytest.mark.parametrize(
    ("stages", "wait", "cores", "step", "expected"),
    [
        ({"read": 1, "Decode": 3}, 0.1, 0.4, 0.2, "consumer"),
        ({"read": 8, "Decode": 72}, 3, 8, 0.2, "Decode"),
        ({"read": 78, "Decode": 2}, 10, 0.3, 0, "storage"),
        ({"read": 50, "Decode": 30}, 10, 3.2, 0, "storage"),
        ({"read": 80}, 10, 7.5, 0, "read"),
        ({"read": 80}, 10, 1, 0, "read"),  # eight threads that queue for one lock
    ],
)
def test_the_bottleneck(stages, wait, cores, step, expected):
    stats = {"elapsed": 10, "first_wait": 0, "wait": wait, "threads": 8, "stages": stages}
    assert find_bottleneck(stats, cores, step) == expected
