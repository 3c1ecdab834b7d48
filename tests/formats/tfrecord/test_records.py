import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from support.processes import run_python
from support.sources import read_at_once
from support.wire import example, ints, shard


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    sizes = [[], [0, 3, 5000, 1, 140_000, 2], [], [7] * 300, [60_000] * 3]
    groups = [[np.random.default_rng(i).bytes(n) for i, n in enumerate(part)] for part in sizes]
    for number, group in enumerate(groups):
        shard(folder / f"{number}.tfrecord", group, "gzip" if number == 4 else "plain")
    return fl.read_records(folder), [record for group in groups for record in group]


@given(st.lists(st.integers(0, 308) | st.integers(0, 8), max_size=60))
def test_any_indices_in_any_order(uneven, indices):
    dataset, records = uneven
    assert read_at_once(dataset, indices, "record").tolist() == [records[i] for i in indices]


def test_each_shard_with_records_is_a_block(uneven):
    assert uneven[0]._node.origin.blocks().tolist() == [0, 6, 306, 309]


def test_the_clutter_of_real_folders(tmp_path):
    for number, name in enumerate(["1.record", "2.tfrec.gz", "3-any-name", "10.bin"]):
        shard(tmp_path / name, [example(n=ints(number))], "gzip" if number % 2 else "plain")
    for name in ["1.record.bak", ".1.record", "events.out.tfevents.1.host"]:
        shard(tmp_path / name, [b"\xff"])
    for name in ["1.record.idx", "1.record.crc", "labels.pbtxt", "info.json", "README"]:
        (tmp_path / name).write_text("0 17\n")
    (tmp_path / "_SUCCESS").touch()
    before = sorted(tmp_path.iterdir())
    for paths in (tmp_path, tmp_path / "*"):
        assert [example["n"] for example in fl.read_tfrecord(paths)] == [0, 1, 2, 3]
    assert sorted(tmp_path.iterdir()) == before


def test_an_empty_file(tmp_path):
    path = shard(tmp_path / "a", [])
    assert list(fl.read_tfrecord(path).shuffle().batch(2)) == list(fl.read_records(path)) == []


def test_the_import_is_light():
    code = """
        import sys, feedline
        feedline.read_tfrecord
        print(*{"PIL", "h5py", "rich", "scipy", "typer", "zlib_ng"} & set(sys.modules))
    """
    assert run_python(code) == "\n"
