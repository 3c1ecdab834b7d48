import importlib.util

import numpy as np
from PIL import Image

from support.peers import missing
from support.tutorials import check


def needs(*names):
    for name in names:
        if not importlib.util.find_spec(name):
            missing(f"the tutorial needs {name}, which is not installed")


def test_classify_photos(tmp_path):
    needs("torch")
    *_, accuracy = check("classify-photos", tmp_path, tolerance=0.2)
    assert accuracy >= 0.95


def test_shards_and_ranks(tmp_path):
    needs("torch")
    straight, resumed = check("shards-and-ranks", tmp_path, tolerance=0.03)
    assert straight == resumed >= 0.95


def test_segment_volumes(tmp_path):
    needs("torch", "nibabel")
    # The preview chooses its planes by the prediction, so a few other voxels can change them.
    numbers = check("segment-volumes", tmp_path, tolerance=0.1, same_pixels=False)
    network, threshold = np.reshape(numbers[-6:], (3, 2)).T
    assert network.mean() > 0.8 and (network > threshold + 0.25).all()
    with Image.open(tmp_path / "predicted-nodules.png") as picture:
        coloured = np.ptp(np.asarray(picture), axis=-1) > 30
    assert 0.02 < coloured.mean() < 0.1


def test_mri(tmp_path):
    needs("torch")
    *_, zero_filled, network, total_variation = check("mri", tmp_path, tolerance=0.03)
    assert total_variation < network < 0.7 * zero_filled
