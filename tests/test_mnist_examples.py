import h5py
import numpy as np
import pytest

from support.examples import run_example


@pytest.mark.parametrize("script", ["mnist_hdf5.py", "mnist_generator.py"])
def test_every_digit_arrives_once_with_its_label(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    run_example("sample_data.py")
    batches = run_example(script)["batches"]
    pairs = [(b["image"], b["label"]) if isinstance(b, dict) else b for b in batches]
    assert sorted(len(images) for images, _ in pairs) == [10] + [11] * 90
    images, labels = map(np.concatenate, zip(*pairs, strict=True))
    assert (images.dtype, images.shape) == (np.float32, (1000, 28, 28, 1))
    assert (labels.dtype, labels.shape) == (np.uint8, (1000, 10))
    with h5py.File("sample-data/mnist.h5") as file:
        one_hot = np.eye(10)[file["targets"][:, 0]]
        stored = np.hstack([file["features"][:].reshape(1000, -1), one_hot]).tolist()
    read = np.hstack([images.reshape(1000, -1), labels]).tolist()
    assert read != stored
    assert sorted(read) == sorted(stored)
