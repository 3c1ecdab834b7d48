"""A format of lines of text supplies only its indexing and its reading, and gets the rest."""

import gzip
import os
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.dataset._stream import Stream
from feedline.formats.sharded._index import ShardFormat, ShardIndex
from feedline.formats.sharded._index_file import read_index, write_index
from feedline.formats.sharded._inflate import plain_pieces
from feedline.formats.sharded._interleave import RecordBlock
from feedline.formats.sharded._source import ShardedSource
from feedline.formats.sharded._stream import ShardStream
from feedline.storage._listing import find_files
from support.numbered import numbers


class Lines(ShardFormat):
    name, stream_function, framing = "Lines", "stream_lines", 1

    def begins_with_record(self, head, file=None):
        return head[:1].isdigit()

    def build_index(self, path, fd, base, size, check_in, inflated):
        lines = os.pread(fd, size, base).splitlines()
        return ShardIndex(np.uint32(list(map(len, lines))), (), sum(map(int, lines)), size)

    def inflation_guard(self, path, out):
        return lambda: None


class LineSource(ShardedSource):
    format, keys = Lines(), ("n",)

    def _begin(self):
        super()._begin()
        self._starts = np.zeros(len(self), np.int64)

    def _set_index(self, number, index):
        self._starts[self.bounds[number] : self.bounds[number + 1]] = index.starts(1)

    def _set_bytes(self, number, plain):
        pass

    def _offset(self, index):
        return int(self._starts[index])

    def read(self, indices, keys, context):
        return {"n": np.array([self._number(index) for index in indices], np.int64)}

    def _number(self, index):
        with open(self._attach(int(self._shards_of(index))).path, "rb") as file:
            file.seek(self._offset(index))
            return int(file.readline())


class LineStream(ShardStream):
    format = Lines()

    def _read_blocks(self, file, stored):
        data = np.frombuffer(b"".join(plain_pieces(self.format, file, stored)[1]), np.uint8)
        yield RecordBlock(data, np.append(0, np.flatnonzero(data == ord("\n")) + 1), 0, 0)

    def _columns(self, records, context):
        spans = zip(records.starts, records.ends, strict=True)
        return {"n": np.array([int(records.buffer[a:b].tobytes()) for a, b in spans])}


@pytest.fixture
def files(tmp_path):
    for shard in range(4):
        text = b"".join(b"%d\n" % n for n in range(shard * 9, shard * 9 + 9))
        (tmp_path / f"{shard}.txt").write_bytes(gzip.compress(text) if shard % 2 else text)
    return find_files(tmp_path)


def test_it_gets_inflated_copies_cached_indexes_and_pickles(files, cache):
    dataset = fl.from_source(LineSource(files, False, [None] * 4))
    assert len([*cache.glob("*.index")]) == 4 and len([*cache.glob("*.plain")]) == 2
    assert numbers(pickle.loads(pickle.dumps(dataset))) == list(range(36))


def test_it_gets_index_files(files, tmp_path):
    assert write_index(Lines(), files, str(tmp_path / "index"), {}, False, False) == [9] * 4
    told = read_index(Lines(), files, tmp_path / "index", None)
    assert numbers(fl.from_source(LineSource(files, False, told))) == list(range(36))


def test_its_shards_are_shuffled_and_dealt_to_ranks(files):
    stream = Stream(LineStream(files, None, ("n",), False)).shuffle(0, window=4)
    shares = [numbers(stream.shard(rank, 3)) for rank in range(3)]
    assert list(map(len, shares)) == [12] * 3
    assert sorted(np.concatenate(shares)) == list(range(36))


def test_errors_name_it(tmp_path):
    (tmp_path / "a").write_bytes(b"%PDF-1.7")
    with pytest.raises(fl.StorageError, match="not a Lines file: it seems to be a PDF"):
        LineSource(find_files(tmp_path), False, [None])
