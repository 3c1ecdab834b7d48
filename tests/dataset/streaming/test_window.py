"""A shuffle of columns, which native code copies, against the same shuffle of single elements."""

import numpy as np
import pytest

import feedline as fl
from feedline.dataset._chunk import INDEX, Chunk, make_ids
from feedline.dataset._ragged import Ragged, Spans
from feedline.dataset.streaming._window import dealt, joined
from support.limits import set_limits
from support.numbered import numbered_shards
from support.sources import column


def spans(rng, rows, shape, dtype, kind=None):
    buffer = rng.integers(0, 128, (50, *shape)).astype(dtype)
    starts, ends = np.sort(rng.integers(0, 51, (2, rows)), axis=0)
    return Spans(buffer, starts, ends, kind)


def part(rng, first, rows):
    columns = {
        "number": rng.integers(0, 99, rows),
        "bytes": spans(rng, rows, (), np.uint8, bytes),
        "objects": Ragged(map(str, range(first, first + rows))),
        "pixels": rng.integers(0, 99, (rows, 3, 5), np.uint8),
        "text": spans(rng, rows, (), np.uint8, str),
        "boxes": spans(rng, rows, (4,), np.float32),
        "strided": rng.random((rows, 4))[:, ::2],
        "empty": np.zeros((rows, 0)),
        "days": rng.integers(0, 99, rows).astype("datetime64[D]"),
        "swapped": rng.integers(0, 99, rows).astype(">i2"),
        "widths": spans(rng, rows, (), (np.int16, np.int32)[first > 0]),
    }
    return Chunk(make_ids(np.arange(first, first + rows), 7), columns)


def described(chunks):
    def describe(value):
        return (
            value if isinstance(value, bytes | str) else (value.dtype, value.shape, value.tolist())
        )

    return [
        (ids, [(key, describe(value)) for key, value in element.items()])
        for chunk in chunks
        for ids, element in zip(chunk.ids.T.tolist(), chunk.items(), strict=True)
    ]


@pytest.mark.parametrize("given", [0, 300, 900])
def test_columns_of_every_kind_keep_their_values(given, monkeypatch):
    set_limits(monkeypatch, shuffled_piece_bytes=1)
    rng = np.random.default_rng(given)
    parts = [part(rng, 0, 500), part(rng, 500, 1), part(rng, 501, 800).take(np.arange(399))]
    elements, order, kept = described(parts), rng.permutation(900), []
    assert described([joined(parts)]) == elements
    pieces = list(dealt(parts, order[:given], order[given:], kept))
    assert described(pieces + kept) == [elements[row] for row in order]
    assert [n for piece in pieces for n in piece.ids[INDEX]] == order[:given].tolist()
    assert all(type(one.data["bytes"]) is Spans and len(one) <= 256 for one in pieces + kept)


@pytest.mark.parametrize("window", [100, 1001, 9000])
def test_columns_are_shuffled_and_batched_as_single_elements_are(window):
    single = fl.from_generator(lambda: ({"x": np.int64(x)} for x in range(3000)))
    columns = fl.from_arrays({"x": np.arange(3000)}).map(fl.transforms.Rename({"x": "y"}))
    columns = columns.filter(lambda _: True).map(fl.transforms.Rename({"y": "x"}))
    first, second = (column(one.shuffle(window=window).batch(70)) for one in (single, columns))
    assert len(first) == 43 and all(map(np.array_equal, first, second))


def test_records_keep_their_order_whatever_the_blocks(tmp_path, monkeypatch):
    paths = numbered_shards(tmp_path, [900, 1500, 40, 1200], padding=100)
    paths[1].write_bytes(paths[1].read_bytes()[:150_000])

    def read():
        found = []
        with pytest.raises(fl.CorruptRecordError, match="truncated") as caught:
            for batch in fl.stream_tfrecord(paths).shuffle(window=500).batch(30):
                found += zip(batch["n"].tolist(), batch["padding"], strict=True)
        return found, caught.value.index, caught.value.offset

    whole = read()
    set_limits(monkeypatch, stream_block_bytes=5000, local_piece_bytes=5000)
    assert read() == whole and len(whole[0]) > 2000
    rng = np.random.default_rng(0)
    paddings = [rng.bytes(100) for _ in range(3640)]
    assert all(padding == paddings[n] for n, padding in whole[0])
