import importlib.util

import numpy as np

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
    numbers = check("segment-volumes", tmp_path, tolerance=0.1)
    network, threshold = np.reshape(numbers[-6:], (3, 2)).T
    assert network.mean() > 0.8 and (network > threshold + 0.25).all()


def test_mri(tmp_path):
    needs("torch")
    *_, zero_filled, network, total_variation = check("mri", tmp_path, tolerance=0.03)
    assert total_variation < network < 0.7 * zero_filled
