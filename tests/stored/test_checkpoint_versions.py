"""Checkpoints of every format version load, and give what the job would have gone on to give."""

import json
from pathlib import Path

import pytest

import feedline as fl
from support import stored_checkpoints as stored

ENTRIES = {
    f"{path.stem}: {name}": entry
    for path in sorted((Path(__file__).parent / "checkpoints").glob("*.json"))
    for name, entry in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", ENTRIES)
def test_a_stored_checkpoint_resumes(name):
    saved = ENTRIES[name]
    iterator = stored.resumed(saved["pipeline"], *saved["at"], saved["state"])
    # It must also survive being saved again, in today's version.
    again = stored.resumed(saved["pipeline"], *saved["at"], iterator.state_dict())
    assert stored.following(iterator) == stored.following(again) == saved["rest"] != []


@pytest.mark.parametrize("name", stored.ELASTIC)
def test_a_checkpoint_of_version_1_moves_to_another_world_size_once_saved_again(name):
    old = ENTRIES[f"1: {name}"]["state"]
    with pytest.raises(fl.CheckpointError, match="save it again"):
        stored.resumed(name, 2, 3, old)
    iterator = stored.resumed(name, 2, 3, stored.resumed(name, 1, 2, old).state_dict())
    next(iterator)
    assert stored.following(iterator) == ENTRIES[f"2: {name}, moved"]["rest"]


def test_the_version_that_is_written_has_stored_checkpoints():
    version = iter(stored.PIPELINES["steps"](0, 1)).state_dict()["version"]
    assert f"{version}: steps" in ENTRIES
