"""What `--ray` sends to other processes survives pickling. This needs no Ray."""

import pickle

import pytest

import feedline as fl
from feedline.formats._format import ReadOptions, WriteOptions
from feedline.tools._convert import convert
from feedline.tools._open import find_dataset
from feedline.tools._verify import verify
from support.small_datasets import coco_file, digits_file, flip_byte, photo_shards


def test_files_can_be_verified_in_other_processes(tmp_path):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def far_map(function, files):
        return [sent(sent(function)(file)) for file in files]

    flip_byte(photo_shards(tmp_path)[1], 100)
    files = find_dataset(str(tmp_path), ReadOptions())
    found = verify(files, far_map)
    assert found == verify(files)
    assert (found.examples, len(found.problems)) == (11, 1)


@pytest.mark.parametrize("source", ["train@3", "annotations/instances_val.json", "val", "in.h5"])
def test_what_is_written_can_be_sent_to_another_process(tmp_path, source):
    photo_shards(tmp_path), coco_file(tmp_path), digits_file(tmp_path / "in.h5")

    def far_writer(examples, *_, **__):
        copy = list(pickle.loads(pickle.dumps(examples)))
        assert repr(copy) == repr(list(examples))
        return fl.WriteReport(records=len(copy))

    found = find_dataset(str(tmp_path / source), ReadOptions())
    made, _ = convert(found, WriteOptions("out", writer=far_writer), skip_damaged=True, seed=0)
    assert made.records > 1
