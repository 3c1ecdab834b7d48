"""One file, and the values that go into it."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import feedline as fl
from support.limits import set_limits
from support.processes import SIMD_LEVELS, run_python
from support.written import payloads

NUMERIC = (
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.unsigned_integer_dtypes()
    | arrays.floating_dtypes()
    | arrays.complex_number_dtypes()
)


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_the_bytes_of_a_known_record(tmp_path, level):
    code = """
        import sys, feedline as fl
        with fl.TFRecordWriter(sys.argv[1]) as writer:
            writer.write(b"abc")
    """
    run_python(code, tmp_path / "a", FEEDLINE_SIMD=level)
    assert (tmp_path / "a").read_bytes().hex() == "0300000000000000b099490e6162636e57f121"


@given(arrays.arrays(NUMERIC, arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_keep_dtype_shape_and_bits(tmp_path_factory, array):
    path = tmp_path_factory.mktemp("array") / "a"
    with fl.TFRecordWriter(path) as writer:
        writer.write({"x": array, "strided": array.T})
    native = array.astype(array.dtype.newbyteorder("="))
    found = fl.read_tfrecord(path)[0]
    for key, expected in ("x", native), ("strided", native.T):
        assert (found[key].dtype, found[key].shape) == (expected.dtype, expected.shape)
        assert found[key].tobytes() == expected.tobytes()


def test_what_was_read_can_be_written(tmp_path):
    def example(n):
        return {
            "int": n,
            "float": n / 4,
            "double": np.float64(n / 10),
            "text": "é" * n,
            "list": list(range(n)),
            "strings": [b"a\0"] * n,
            "boxes": np.ones((n, 4), np.float32),
            "mask": np.ones((n, 2), np.uint8),
        }

    first = fl.read_tfrecord(fl.write_tfrecord(map(example, range(4)), tmp_path / "a").paths)
    second = fl.read_tfrecord(fl.write_tfrecord(first, tmp_path / "b").paths)
    for n, found in enumerate(second):
        expected = example(n) | {"text": ("é" * n).encode()}
        assert found.keys() == expected.keys()
        assert list(found.pop("strings")) == expected["strings"]
        for key, value in found.items():
            np.testing.assert_array_equal(value, expected[key], strict=key in ("boxes", "mask"))
    assert len(second) == 4


@pytest.mark.parametrize(
    "value",
    [
        2**63,
        [1, -(2**63) - 1],
        [[1, 2**63]],
        1e300,
        None,
        {1},
        {"a": 1},
        [1, "a"],
        [1, None],
        [[1], [1, 2]],
        "\udc80",
        np.array([1], object),
        np.array([b"a", None], object),
        np.zeros(1, "M8[s]"),
        np.zeros(1, [("a", "i4")]),
        np.zeros(1, np.longdouble),
        np.ma.array([1], mask=[True]),
        {"int64_list": {"value": [1.5]}},
    ],
    ids=ascii,
)
def test_a_refused_value_is_named_and_harms_nothing(tmp_path, value):
    with fl.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(b"1")
        with pytest.raises(fl.FeatureError, match="record 1: 'key' cannot be stored"):
            writer.write({"fine": 1, "key": value})
        writer.write(b"2")
    assert payloads(tmp_path / "a") == [b"1", b"2"]


def test_the_limit_on_a_record(tmp_path, monkeypatch):
    set_limits(monkeypatch, record_bytes=100)
    with fl.TFRecordWriter(tmp_path / "a") as writer:
        writer.write(bytes(100))
        for example in bytes(101), {"x": np.zeros(100)}:
            with pytest.raises(fl.FeatureError, match="2 GiB"):
                writer.write(example)


def test_the_earlier_file_stays_until_the_writer_closes(tmp_path):
    path = tmp_path / "new folder" / "a.gz"
    with fl.TFRecordWriter(path, "GZIP") as writer:
        writer.write(b"old")
    with pytest.raises(ValueError, match="is closed"):
        writer.write(b"late")
    with pytest.raises(KeyError), fl.TFRecordWriter(path) as writer:
        writer.write(b"new")
        writer.flush()
        raise KeyError
    with pytest.warns(fl.FeedlineWarning, match="never closed"):
        fl.TFRecordWriter(path).write(b"new")
    with pytest.raises(fl.StorageError, match="exists already"):
        fl.TFRecordWriter(path, overwrite=False)
    assert payloads(path) == [b"old"] and os.listdir(path.parent) == ["a.gz"]


def test_paths_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe", tmp_path / "file" / "a":
        with pytest.raises(fl.StorageError):
            fl.TFRecordWriter(path)
    assert sorted(os.listdir(tmp_path)) == ["file", "pipe"]


def test_threads_share_a_writer(tmp_path):
    records = [bytes([n]) * 40_000 for n in range(100)]
    with fl.TFRecordWriter(tmp_path / "a.zlib", "zlib") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, records))
    assert sorted(payloads(tmp_path / "a.zlib")) == records


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "u8"])
def test_integer_scalars_are_int64_lists_and_come_back_with_their_type(tmp_path, dtype):
    ends = [False, True] if dtype == "?" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    labels = np.array([1, *ends], dtype)
    paths = fl.write_tfrecord(({"y": y} for y in labels), tmp_path / "a").paths
    assert payloads(paths[0])[0].count(b"\x1a\x03\x0a\x01\x01") == 1  # int64_list { value: 1 }
    np.testing.assert_array_equal(fl.read_tfrecord(paths).batch(3)[0]["y"], labels, strict=True)
    wide = fl.read_tfrecord(paths, {"y": fl.Fixed((), "int64")}).take(2).batch(2)[0]["y"]
    assert wide.tolist() == labels[:2].tolist()


def test_a_listed_integer_that_does_not_fit_its_description_is_damage(tmp_path):
    paths = fl.write_tfrecord([{"y": 300, "y/.array": "|u1[]"}], tmp_path / "a").paths
    with pytest.raises(fl.CorruptRecordError, match="describes"):
        fl.read_tfrecord(paths)[0]
