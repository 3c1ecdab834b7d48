"""`shard` in a place where every rank fetches everything draws a warning that gives the cure."""

import re

import numpy as np
import pytest

import feedline as fl
from support.numbered import numbered_shards
from support.peers import peer


@pytest.fixture(params=["read_tfrecord", "read_hdf5", "stream_tfrecord"])
def readers(request, tmp_path):
    """The same data from a URL and from the disk."""
    if request.param == "read_hdf5":
        paths = fl.write_hdf5(({"n": np.int64(n)} for n in range(80)), tmp_path / "d/a.h5").paths
    else:
        paths = numbered_shards(tmp_path / "d", [10] * 8)
    for path in paths:
        peer("fsspec").filesystem("memory").pipe_file(
            f"/{tmp_path.name}/{path.name}", path.read_bytes()
        )
    read = getattr(fl, request.param)
    return read(f"memory://{tmp_path.name}"), read(tmp_path / "d")


STEPS = {
    "repeat": lambda data: data.repeat(2),
    "concat": lambda data: fl.concat([data, data]),
    "mix": lambda data: fl.mix([data, data], [1, 2]).map(dict).batch(2),
    "filter": lambda data: data.filter(bool),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_late_shard_of_remote_data_warns_with_a_line_that_works(readers, step):
    remote, local = readers
    if isinstance(remote, fl.Stream) and step != "filter":
        assert list(remote.shuffle(window=20).repeat(2).shard(0, 4, even=None))
        return
    with pytest.warns(fl.FeedlineWarning, match=rf"after {step}\(\).*every rank fetches") as caught:
        late = STEPS[step](remote.shuffle(window=20)).shard(1, 4)
    assert caught[0].filename == __file__
    assert len(list(late)) == len(list(STEPS[step](local.shuffle(window=20)).shard(1, 4))) > 0

    line = re.search(r"write (.*)\.$", str(caught[0].message))[1].replace("shard()", "shard(1, 4)")
    names = dict.fromkeys(["data", "a", "b"], remote) | {"n": 20, "weights": [1, 2], "count": 5}
    assert next(iter(eval(line, {"fl": fl, "keep": bool, **names})))

    with pytest.warns(fl.FeedlineWarning, match="every rank fetches"):
        STEPS[step](remote).shard(1, 4)

    # One rank needs everything anyway, and so does a full shuffle.
    STEPS[step](remote.shuffle(window=20)).shard(0, 1)
    if isinstance(remote, fl.Dataset):
        STEPS[step](remote.shuffle()).shard(1, 4)
