"""What batches are made of."""

import gc
from collections import namedtuple

import numpy as np
import pytest

import feedline as fl
from support.sources import numbers

Pair = namedtuple("Pair", "image label")


def test_tuples_bare_arrays_and_nested_values_batch_alike():
    ds = numbers(2)
    assert ds.map(lambda e: np.full(3, e["x"])).batch(2)[0].tolist() == [[0] * 3, [1] * 3]
    pair = ds.map(lambda e: Pair({"a": float(e["x"])}, b"a\0")).batch(2)[0]
    assert (pair.image["a"].tolist(), list(pair.label)) == ([0.0, 1.0], [b"a\0", b"a\0"])


def test_values_must_stack_unless_named_ragged():
    ds = numbers(4).map(lambda e: {"v": np.ones(e["x"] // 3)})
    with pytest.raises(fl.FeatureError, match=r"(?s)record 3.*\(1,\).*ragged=\['v'\]"):
        list(ds.batch(2))
    even, uneven = (batch["v"] for batch in ds.batch(2, ragged=["v"]))
    assert isinstance(even, fl.Ragged)
    assert uneven.padded(-1).tolist() == [[-1], [1]]


def test_examples_must_share_their_keys():
    with pytest.raises(fl.FeatureError, match="keys"):
        list(numbers(2).map(lambda e: {int(e["x"]): 0}).batch(2))


def test_a_ragged_value_passed_through_a_map_stays_ragged():
    ds = fl.from_arrays({"v": [[1], [2], [3, 4]], "name": ["a", "b", "é"]}).map(dict).batch(2)
    assert [type(batch["v"]) for batch in ds] == [fl.Ragged] * 2
    assert list(ds[1]["name"]) == ["é"]


def test_ragged_indexing_and_padding(tmp_path):
    lists = [np.array(values, np.int64) for values in ([0], [], [1, 2, 3])]
    fl.write_tfrecord([{"v": values} for values in lists], tmp_path / "lists")
    # A reader gives slices of one buffer, where a Ragged of ours holds a list.
    spans = fl.read_tfrecord(tmp_path, {"v": fl.VarLen(np.int64)}).batch(3)[0]["v"]
    for ragged in (spans, fl.Ragged(spans)):
        assert (len(ragged), ragged[-1].tolist(), len(ragged[1:])) == (3, [1, 2, 3], 2)
        assert ragged[np.array([True, False, True])].padded(9).tolist() == [[0, 9, 9], [1, 2, 3]]
        with pytest.raises(TypeError, match="padded"):
            np.asarray(ragged)
    assert fl.Ragged([b"ab", b"c"]).padded().tolist() == [[97, 98], [99, 0]]
    assert fl.Ragged([[b"a"], []]).padded().tolist() == [[b"a"], [b""]]
    assert fl.Ragged([np.ones((1, 2)), np.ones((2, 1))]).padded().shape == (2, 2, 2)


@pytest.mark.parametrize("cached", [False, True])
def test_batches_belong_to_the_user(cached):
    images = np.arange(12.0)[:, None].repeat(40_000, axis=1)
    ds = fl.from_arrays({"image": images, "v": [np.ones(n) for n in range(12)]})
    ds = (ds.cache() if cached else ds).batch(2)
    for batch in ds.repeat(2):
        batch["image"][:] = batch["v"][1][:] = -1
    views = [batch["image"][:, ::9999] for batch in ds.repeat(4)]
    gc.collect()
    assert np.array_equal(np.concatenate(views), np.tile(images[:, ::9999], (4, 1)))
    assert all((batch["v"][1] == 1).all() for batch in ds)


@pytest.mark.parametrize("cached", [False, True])
def test_a_function_that_pads_only_short_values_gives_arrays(cached):
    def pad(example):
        v = example["v"]
        return {"v": v if len(v) == 3 else np.pad(v, (0, 3 - len(v)))}

    ds = fl.from_arrays({"v": [np.ones(n % 4) for n in range(400)]}).map(pad)
    ds = ds.cache() if cached else ds
    assert {batch["v"].shape for batch in ds.repeat(2).batch(2)} == {(2, 3)}


def test_large_integers_are_not_rounded():
    for ids in ([2**63 + 1, 1], [2**63 + 1, -1], [2**64, 1]):
        assert fl.from_arrays({"id": ids}).batch(2)[0]["id"].tolist() == ids


def test_from_arrays_takes_empty_lists_and_dicts():
    ds = fl.from_arrays({"labels": [[], [1, 2]], "meta": [{"a": 1}, {"a": 2}]})
    assert [(e["labels"].dtype, e["meta"]["a"]) for e in ds] == [(np.int64, 1), (np.int64, 2)]


@pytest.mark.parametrize("value", [0.5, -1, np.int64(-1), np.nan])
def test_padding_that_the_type_cannot_hold_is_refused(value):
    with pytest.raises(ValueError, match="uint8 values cannot be padded"):
        fl.Ragged([np.ones(1, np.uint8), np.ones(2, np.uint8)]).padded(value)


def test_a_number_beside_a_string_stays_a_number():
    ds = fl.from_arrays({"x": [1, 2]}).map(lambda example: {"pair": [int(example["x"]), b"a\0"]})
    assert ds.batch(2)[0]["pair"].tolist() == [[1, b"a\0"], [2, b"a\0"]]


def test_masked_values_are_not_read_as_data():
    with pytest.raises(ValueError, match="'x' has masked values"):
        fl.from_arrays({"x": np.ma.masked_equal([1, -999], -999)})
    assert fl.from_arrays({"x": np.ma.masked_equal([1, 2], -999)})[1]["x"] == 2


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "<i4", ">i4", "complex64"])
@pytest.mark.parametrize("shape", [(1,), (0, 3), (30, 31), (100, 90)])
def test_arrays_from_a_function_stack_as_in_numpy(dtype, shape):
    arrays = list(np.random.default_rng(0).integers(0, 3, (150, *shape)).astype(dtype))
    arrays[1::3] = map(np.flip, arrays[1::3])
    arrays[2::3] = map(np.asfortranarray, arrays[2::3])
    numbers = fl.from_arrays({"n": np.arange(len(arrays))})
    (batch,) = numbers.map(lambda example: arrays[example["n"]]).batch(len(arrays))
    np.testing.assert_array_equal(batch, np.stack(arrays), strict=True)
    assert batch.flags.writeable
