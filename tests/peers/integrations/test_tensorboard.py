import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.integrations.tensorboard import ImageWriter, log_images
from support.commands import command
from support.examples import run_example
from support.peers import peer
from support.processes import run_python
from support.small_datasets import photo_shards

peer("tensorboard")


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def logged(folder):
    """Each tag's images by step, as TensorBoard's own loader finds them."""
    loader = peer("tensorboard.backend.event_processing.event_accumulator")
    events = loader.EventAccumulator(str(folder), {"images": 0}).Reload()
    return {
        tag: {event.step: pixels(event.encoded_image_string) for event in events.Images(tag)}
        for tag in events.Tags()["images"]
    }


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_floats_are_scaled_as_by_tensorflow(tmp_path, channels):
    tf = peer("tensorflow")
    images = np.random.default_rng(0).random((5, 9, 7, channels), np.float32)
    images[1] = images[1] * 900 - 600
    images[2] = 0
    images[3, 2, 3, 0], images[3, 4, 4, -1] = np.nan, -np.inf
    with ImageWriter(tmp_path) as writer:
        writer.write(images, 7, name="x", count=4)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        summary = session.run(tf.compat.v1.summary.image("x", images, max_outputs=4))
    expected = tf.compat.v1.Summary.FromString(summary).value
    found = logged(tmp_path)
    assert list(found) == [value.tag for value in expected]
    for value in expected:
        # TensorFlow cuts off float32 products, so its 255 can be 254.
        difference = found[value.tag][7].astype(int) - pixels(value.image.encoded_image_string)
        assert abs(difference).max() <= 1
        assert np.count_nonzero(difference) <= 2


def test_batches_pass_through_and_are_visible_at_once(tmp_path):
    images = np.random.default_rng(0).integers(0, 99, (5, 2, 3, 4, 6), np.uint8)
    batches = [(each, "labels") for each in images]
    passing = log_images(batches, tmp_path, count=1, layout="CHW", every=2, first_step=10)
    assert all(next(passing) is batch for batch in batches)
    steps = logged(tmp_path)["batch/image"]
    passing.close()
    assert list(steps) == [10, 12, 14]
    assert np.array_equal(steps[14], images[4, 0].transpose(1, 2, 0))


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="count"):
        log_images([], tmp_path, count=0)
    with pytest.raises(ValueError, match="'photo'"):
        next(log_images([{"photo": 1}], tmp_path))
    with pytest.raises(ValueError, match=r"\(3, 8, 8\) with layout"):
        next(log_images([np.zeros((2, 3, 8, 8))], tmp_path))
    with pytest.raises(TypeError, match="Decode"):
        next(log_images([{"image": fl.Ragged([b"\xff\xd8"])}], tmp_path))


def test_tensorflow_is_not_imported(tmp_path):
    script = """
import sys, numpy
from feedline.integrations.tensorboard import log_images
list(log_images([numpy.ones((1, 4, 4))], "logs"))
assert "tensorflow" not in sys.modules
"""
    run_python(script, cwd=tmp_path)
    assert list(logged(tmp_path / "logs")) == ["batch/image/0"]


def test_preview_writes_summaries(tmp_path, capsys):
    photo_shards(tmp_path)
    options = "-n", 5, "-o", tmp_path / "a.png", "--tensorboard", tmp_path / "logs"
    command(capsys, "preview", tmp_path, *options)
    assert list(logged(tmp_path / "logs")) == [f"preview/image/{n}" for n in range(5)]


def test_the_example_logs_six_images_of_each_batch(tmp_path, monkeypatch):
    tf = peer("tensorflow")
    monkeypatch.chdir(tmp_path)
    run_example("sample_data.py")
    made = run_example("hdf5_to_tensorboard.py", "sample-data/images.h5")
    record = next(iter(tf.data.TFRecordDataset(str(made["report"].paths[0])))).numpy()
    features = tf.train.Example.FromString(record).features.feature
    assert set(features) == {"image_raw", "height", "width"}
    assert features["image_raw"].bytes_list.value == [made["images"][0]["image"].tobytes()]
    found = logged("logs")
    assert [list(steps) for steps in found.values()] == [list(range(16))] * 6
    last = made["batch"]["image_raw"][5]
    assert np.allclose(found["batch/image/5"][15], last / abs(last).max() * 127 + 128, atol=1.01)


def test_a_place_past_the_end_of_a_tuple(tmp_path):
    with pytest.raises(ValueError, match="key must be"):
        list(log_images([(np.zeros((2, 8, 8)),)], tmp_path, key=3))
