import json
import shutil

import pytest

import feedline as fl
from support.commands import command
from support.numbered import FEATURES, numbered_shards, numbers
from support.wire import COMPRESS, flip, header


@pytest.fixture
def index(tmp_path, capsys):
    numbered_shards(tmp_path / "data", [5, 6, 7])
    path = tmp_path / "index.json"
    assert "18 records in 3 shards" in command(capsys, "index", tmp_path / "data", "-o", path).out
    return path


def test_it_moves_with_the_data_and_saves_the_pass(tmp_path, index, cache):
    state = iter(fl.read_tfrecord(tmp_path / "data").shuffle()).state_dict()
    moved = shutil.move(tmp_path / "data", tmp_path / "moved")
    shutil.rmtree(cache)
    dataset = fl.read_tfrecord(moved, FEATURES, index=index)
    assert len(dataset) == 18 and not cache.exists()
    assert numbers(dataset) == list(range(18))
    iter(dataset.shuffle()).load_state_dict(state)
    assert len(fl.read_records(f"{moved}/train-00001-of-00003", index=index)) == 6


def test_an_accent_may_be_spelt_either_way(tmp_path, capsys):
    (shard,) = fl.write_tfrecord([b"a", b"b"], tmp_path / "caf\xe9").paths
    command(capsys, "index", shard, "-o", tmp_path / "i")
    respelt = shard.rename(str(shard).replace("\xe9", "e\u0301"))
    assert len(fl.read_records(respelt, index=tmp_path / "i")) == 2


def test_namesakes_in_other_folders_are_told_apart(tmp_path, capsys):
    numbered_shards(tmp_path / "a", [2], "gzip")
    numbered_shards(tmp_path / "b/a", [3], "gzip")
    command(capsys, "index", tmp_path / "a", tmp_path / "b/a", "-o", tmp_path / "i")
    assert numbers(fl.read_tfrecord(tmp_path / "a", index=tmp_path / "i")) == [0, 1]
    assert numbers(fl.read_tfrecord(tmp_path / "b/a", index=tmp_path / "i")) == [0, 1, 2]


def test_an_index_of_other_data_is_refused(tmp_path, index):
    for counts, prefix, cause in [
        ([5, 6, 8], "train", "bytes, and had"),
        ([5, 6, 7], "test", "does not list"),
    ]:
        numbered_shards(tmp_path / prefix, counts, prefix=prefix)
        with pytest.raises(fl.StorageError, match=cause):
            fl.read_records(tmp_path / prefix, index=index)
    path = tmp_path / "data/train-00002-of-00003"
    flip(path, -1)
    with pytest.raises(fl.StorageError, match="not those that were indexed"):
        fl.read_records(path, index=index)[0]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text[:-9], "damaged"),
        (lambda text: text.replace('"records": 5', '"records": -5'), "damaged"),
        (lambda text: text.replace('"records": 5', '"records": 0'), "damaged"),
        (lambda text: text.replace('"records": 5', '"records": 4'), "has 5 records"),
        (lambda text: "[]", "not an index"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, index, edit, cause):
    index.write_text(edit(index.read_text()))
    with pytest.raises(fl.StorageError, match=cause):
        list(fl.read_records(tmp_path / "data", index=index))


def test_damage_is_recorded_when_asked(tmp_path, capsys):
    (path,) = numbered_shards(tmp_path, [3])
    flip(path, 0)
    output = tmp_path / "i.json"
    assert "--skip-damaged" in command(capsys, "index", path, "-o", output, code=1).err
    command(capsys, "index", path, "-o", output, "--skip-damaged")
    assert json.loads(output.read_text())["shards"][0]["records"] == 2
    with pytest.raises(fl.CorruptRecordError):
        fl.read_records(path, index=output)
    assert numbers(fl.read_tfrecord(path, index=output, on_error="skip")) == [1, 2]


@pytest.mark.parametrize("compression", COMPRESS)
@pytest.mark.parametrize("content", [b"", header(99) + b"cut short"])
def test_a_shard_without_records_can_be_listed(tmp_path, capsys, compression, content):
    path, output = tmp_path / "a.tfrecord", tmp_path / "i.json"
    path.write_bytes(COMPRESS[compression](content))
    paths = [path, *fl.write_tfrecord([{"n": 1}], tmp_path / "sound").paths]
    command(capsys, "index", *paths, "-o", output, "--skip-damaged")
    assert len(fl.read_records(paths, index=output, on_error="skip")) == 1


def test_only_an_index_is_overwritten(tmp_path, index, capsys):
    command(capsys, "index", tmp_path / "data", "-o", index)
    path = tmp_path / "data/train-00000-of-00003"
    assert "--overwrite" in command(capsys, "index", path, "-o", path, code=1).err
    assert len(fl.read_records(path)) == 5
