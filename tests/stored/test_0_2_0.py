"""Files that version 0.2.0 wrote open in this one, and its pipelines give what they gave.

tests/peers/test_stored.py has those that need an extra.
"""

import json

import numpy as np
import pytest

import feedline as fl
from support import stored_0_2_0 as stored
from support.stored_0_2_0_pipelines import NEEDS, PIPELINES, THROUGH_THE_CACHE, picture

NAMES = [name for name in PIPELINES if name not in NEEDS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return stored.copy(tmp_path_factory.mktemp("moved") / "x")


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_and_an_epoch_give_what_they_gave(folder, name):
    stored.check_from_the_start(name, folder)


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_resumes_with_the_same_order_and_draws(folder, name):
    stored.check_resumed(name, folder)


def test_no_stored_pipeline_is_left_out():
    assert stored.read_json("checkpoints.json").keys() == PIPELINES.keys()


@pytest.mark.parametrize("name", [name for name in THROUGH_THE_CACHE if name not in NEEDS])
def test_a_cache_that_it_filled_does_no_harm(folder, name, tmp_path):
    stored.check_with_the_stored_cache(name, folder, tmp_path)


@pytest.mark.parametrize("index", [None, "tar-index.json"])
@pytest.mark.parametrize("read", [fl.read_tar, fl.stream_tar])
def test_tar_shards(folder, cache, read, index):
    examples = read(folder / "train@3", index=index and folder / index)
    for n, found in enumerate(examples := sorted(examples, key=lambda example: example["cls"])):
        written = stored.tar_example(n)
        assert int(found.pop("__key__")) == n
        assert np.array_equal(fl.image.decode(found.pop("png")), written["png"])
        np.testing.assert_array_equal(found.pop("depth.npy"), written["depth"], strict=True)
        assert json.loads(found.pop("json")) == written["json"]
        assert json.loads(found.pop("tags.json")) == written["tags"]
        assert found == {
            "cls": n,
            "year.cls": written["year"],
            "caption.txt": written["caption"],
            "html": written["html"].encode(),
            "score.npy": written["score"],
            "raw_blob": written["raw/blob"],
        }
    assert len(examples) == stored.COUNT


@pytest.mark.parametrize(
    ("read", "shards", "image", "mask"),
    [
        (fl.read_tfrecord, "converted@1", "image/encoded", "mask/encoded"),
        (fl.read_tar, "converted-pairs@1", "png", "mask.png"),
    ],
)
def test_converted_pairs_of_image_and_mask(folder, read, shards, image, mask):
    for n, found in zip(range(6), read(folder / shards), strict=True):
        assert np.array_equal(fl.image.decode(found[image]), picture(n))
        labels = fl.image.decode(found[mask], channels="mask")
        assert np.array_equal(labels.squeeze(), picture(n)[..., 0] % 3)


def test_lists_of_arrays_in_hdf5(folder):
    for n, found in zip(range(3), fl.read_hdf5(folder / "lists.h5"), strict=True):
        expected = np.stack(stored.hdf5_example(n)["steps"])
        np.testing.assert_array_equal(found["steps"], expected, strict=True)
