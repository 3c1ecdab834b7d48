import contextlib
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from support.limits import set_limits
from support.wire import example, field, flip, floats, ints, shard, strings, varint


@pytest.fixture
def write(tmp_path):
    return lambda *payloads: shard(tmp_path / "a", payloads)


def batch(path, *features, **options):
    return next(iter(fl.read_tfrecord(path, *features, **options).batch(1000)))


def plain(value):
    if isinstance(value, np.ndarray):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, fl.Ragged) else value


def described(array):
    array = np.asarray(array)
    values = {"<f4": floats, "<i8": ints}.get(array.dtype.str)
    stored = values(*array.ravel().tolist()) if values else strings(array.tobytes())
    text = f"{array.dtype.str}[{','.join(map(str, array.shape))}]"
    return example({"x": stored, "x/.array": strings(text.encode())})


def remedy(error):
    """The `features` entry that an error suggests."""
    return eval("{" + re.search(r"put (.*) in \w*features", str(error))[1] + "}", {"fl": fl})


@pytest.mark.parametrize(
    ("stored", "feature", "expected"),
    [
        (ints(-(2**63), 2**63 - 1), fl.Fixed(2, int), [-(2**63), 2**63 - 1]),
        (ints(1, 2, 3, 255), fl.Fixed((2, 2), "uint8"), [[1, 2], [3, 255]]),
        (ints(-300), fl.Fixed((), "int16"), -300),
        (ints(0, 1), fl.VarLen(bool), [False, True]),
        (ints(7, -7), fl.VarLen("int32"), [7, -7]),
        (floats(0.5, 2), fl.Fixed([2], "float64"), [0.5, 2]),
        (floats(0.5), fl.Fixed((), "float16"), 0.5),
        (floats(0.5), fl.VarLen("float16"), [0.5]),
        (floats(), fl.VarLen("float32"), []),
        (b"", fl.VarLen("int64"), []),
        (b"", fl.Fixed((2,), "int64", default=-1), [-1, -1]),
        (b"", fl.Fixed((), bytes, default="none"), b"none"),
        (b"", fl.Fixed((), str, default=""), ""),
        (b"", fl.Fixed((2,), str, default=["a", "b"]), ["a", "b"]),
        (strings(b"a\0"), fl.Fixed((), bytes), b"a\0"),
        (strings("é😀".encode()), fl.Fixed((), str), "é😀"),
        (strings(b"a", b""), fl.Fixed((2, 1), bytes), [[b"a"], [b""]]),
        (strings(b"a", b"b"), fl.VarLen(str), ["a", "b"]),
        (strings(b"\1\0\2\0"), fl.Raw((2,), "uint16"), [1, 2]),
        (strings(b"\0\1\0\2"), fl.Raw((2,), ">u2"), [1, 2]),
        (strings(b"\1\2\3\4"), fl.Raw((None, 2), "uint8"), [[1, 2], [3, 4]]),
        (field(3, b"\x08\x01\x08" + varint(-2)), fl.VarLen(int), [1, -2]),
        (field(2, b"\x0d" + struct.pack("<f", 1.5)), fl.Fixed((), "f4"), 1.5),
        (field(3, field(1, b"\1\2") + b"\x08\3" + field(1, b"\4")), fl.VarLen(int), [1, 2, 3, 4]),
        (ints(1) + ints(2), fl.Fixed(2, int), [1, 2]),
        (ints(1) + floats(2) + ints(3) + field(9, b"new"), fl.VarLen(int), [3]),
    ],
)
def test_values(write, stored, feature, expected):
    column = batch(write(*[example(x=stored, other=ints(1))] * 2), {"x": feature})["x"]
    assert plain(column) == [expected] * 2
    if not isinstance(feature.dtype, type):
        assert column[0].dtype == feature.dtype.newbyteorder("=")
        fixed = not isinstance(feature, fl.VarLen) and -1 not in feature.shape
        assert isinstance(column, np.ndarray if fixed else fl.Ragged)


@pytest.mark.parametrize(
    ("stored", "feature", "message"),
    [
        (ints(1, 2), fl.Fixed((), int), "holds 2 int64 values"),
        (ints(), fl.Fixed((), int, default=0), "holds 0 int64 values"),
        (b"", fl.Fixed((), int), "has no value"),
        (ints(1), fl.Fixed((), "f4"), "holds 1 int64 value,"),
        (floats(1), fl.VarLen(int), "holds 1 float32"),
        (floats(), fl.VarLen(int), "holds 0 float32"),
        (floats(1), fl.Fixed((), bytes), "holds 1 float32"),
        (floats(1), fl.Raw((), "f4"), "holds 1 float32"),
        (floats(1e9), fl.Fixed((), "f2"), "does not fit"),
        (ints(256), fl.Fixed((), "uint8"), "does not fit"),
        (ints(1, -1), fl.VarLen("uint64"), "does not fit"),
        (ints(2), fl.Fixed((), bool), "does not fit"),
        (strings(b"a", b"b"), fl.Fixed((), bytes), "holds 2 byte strings"),
        (strings(b"a"), fl.Fixed((2,), bytes), "one string"),
        (strings(b"abc"), fl.Fixed((3,), "uint8"), "one string of 3 bytes"),
        (strings(b"abc"), fl.Raw((2,), "uint8"), "one string of 3 bytes"),
        (strings(b"abc"), fl.Raw((-1, 2), "uint8"), "one string of 3 bytes"),
        (strings(b"\xed\xa0\x80"), fl.Fixed((), str), "UTF-8"),
        (strings(b"a", b"\xff"), fl.VarLen(str), "UTF-8"),
    ],
)
def test_a_mismatch_raises_with_an_entry_that_works(write, stored, feature, message):
    path = write(example(x=stored))
    with pytest.raises(fl.FeatureError, match=message) as caught:
        batch(path, {"x": feature}, on_error="skip")
    assert (caught.value.path, caught.value.index) == (str(path), 0)
    assert len(batch(path, remedy(caught.value))["x"]) == 1


def test_a_missing_key_lists_those_present(write):
    with pytest.raises(fl.FeatureError, match=r'no key "image/encoded".*"img_raw", "label"'):
        path = write(example(img_raw=strings(b""), label=ints(1)))
        batch(path, {"image/encoded": fl.Fixed((), bytes)})


def test_the_last_of_a_key_wins(write):
    path = write(example(x=ints(1, 2), y=ints(3)) + example(x=floats(4)))
    assert fl.read_tfrecord(path)[0] == {"x": 4, "y": 3}


def test_lists_of_strings(write):
    path = write(*(example(x=strings(*values)) for values in ([], [b"a", b"b"], [b"a\0"])))
    assert plain(batch(path)["x"]) == [[], [b"a", b"b"], [b"a\0"]]


def test_inference(write):
    same = {"one": floats(1), "two": ints(1, 2), "image/object/area": floats(1), "none": ints()}
    path = write(
        example(same, count=ints(1), sometimes=ints(1), late=floats()),
        example(same, count=ints(1, 2), late=ints(5)),
    )
    found = batch(path)
    assert (found.pop("one").shape, found.pop("two").shape) == ((2,), (2, 2))
    assert all(isinstance(column, fl.Ragged) for column in found.values())
    assert {key: plain(column) for key, column in found.items()} == {
        "count": [[1], [1, 2]],
        "image/object/area": [[1], [1]],
        "late": [[], [5]],
        "none": [[], []],
        "sometimes": [[1], []],
    }
    assert found["late"][0].dtype == found["none"][0].dtype == np.int64


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (example(x=ints(1)), example(x=ints(1, 2))),
        (example(x=ints(1)), example(x=floats(1))),
        (example(x=ints(1)), example()),
        (example(x=ints(1)), example(x=ints(1), new=strings(b"a"))),
        (example(x=ints(1)), example(x=ints(1), lists={"new": [floats(1)]})),
        (example(x=strings(b"a")), described(np.uint8([1]))),
        (described(np.zeros((2, 3), "f4")), described(np.zeros((3, 2), "f4"))),
        (described(np.zeros(6, "f4")), described(np.zeros((3, 2), "f4"))),
        (described(np.zeros(2, "u2")), described(np.zeros(2, "i2"))),
    ],
)
def test_a_record_outside_the_sample_that_disagrees(write, monkeypatch, usual, odd):
    set_limits(monkeypatch, sampled_records=2)
    path = write(usual, odd, usual)
    with pytest.raises(fl.FeatureError) as caught:
        batch(path)
    assert caught.value.index == 1
    entry = remedy(caught.value)
    steps = "sequence_features" in str(caught.value)
    found = batch(path, {}, sequence_features=entry) if steps else batch(path, entry)
    assert [len(column) for column in found.values()] == [3]


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
)
def test_described_arrays(write, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    path = write(described(array), described(array))
    assert list(batch(path)) == ["x"]
    for features in (None, {"x": fl.Fixed((2, 3), dtype)}, {"x": fl.Raw((2, 3), dtype)}):
        np.testing.assert_array_equal(batch(path, features)["x"][1], array, strict=True)
    for flat in (fl.Fixed(6, dtype), fl.VarLen(dtype), fl.Fixed(6, "c16")):
        assert plain(batch(path, {"x": flat})["x"][1]) == array.ravel().tolist()
    with pytest.raises(fl.FeatureError, match=r"shape \(2, 3\)"):
        batch(path, {"x": fl.Fixed((3, 2), dtype)})

    arrays = [array, array.T, array[:0], array[0, 1]]
    path = write(*map(described, arrays))
    for features in (None, {"x": fl.VarLen(dtype, shaped=True)}):
        for found, expected in zip(batch(path, features)["x"], arrays, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def test_described_arrays_of_several_dtypes(write):
    arrays = [np.uint8([[1]]), np.float32([2, 3])]
    for found, expected in zip(batch(write(*map(described, arrays)))["x"], arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("text", [b"<f4[3]", b"<f8[2]", b"|O8[2]", b"<f4[2", b"<f3[2]"])
def test_a_description_that_is_wrong(write, text):
    path = write(example({"x": floats(1, 2), "x/.array": strings(text)}))
    with pytest.raises(fl.CorruptRecordError, match="describes"):
        batch(path)


def test_a_false_description_does_not_size_the_batch(write):
    path = write(*[example({"x": strings(b"a"), "x/.array": strings(b"|u1[17000000000]")})] * 999)
    with pytest.raises(fl.CorruptRecordError, match="describes"):
        batch(path)


@pytest.mark.parametrize("shape", [(1,) * 33, (1,) * 64, (0, 10**14)])
def test_described_shapes_that_fixed_refuses(write, shape):
    path = write(described(np.ones(shape, np.uint8)))
    assert batch(path)["x"][0].shape == shape
    with pytest.raises(fl.FeatureError, match=r'VarLen\("uint8", shaped=True\)'):
        batch(path, {"x": fl.Fixed(3, "int16")})


def test_sequences(write):
    lists = {"xy": [floats(1, 2), floats(3, 4)], "n": [ints(1), ints()], "word": [strings(b"a")]}
    path = write(example(n=ints(7), lists=lists), example(n=ints(8), lists={"xy": []}))
    found = batch(path)
    assert found["xy"][1].shape == (0, 2)
    assert {key: plain(column) for key, column in found.items()} == {
        "n": [7, 8],
        "n/steps": [[[1], []], []],
        "word": [[b"a"], []],
        "xy": [[[1, 2], [3, 4]], []],
    }
    asked = {"word": fl.Fixed((), str, default=""), "xy": fl.Fixed((2, 1), "f8")}
    found = batch(path, {}, sequence_features=asked)
    assert plain(found["word"]) == [["a"], []] and found["xy"][0].shape == (2, 2, 1)
    with pytest.raises(fl.FeatureError, match="at step 1"):
        batch(path, {}, sequence_features={"n": fl.Fixed((), int)})
    with pytest.raises(fl.FeatureError, match=r'record 1.*no key "word"'):
        batch(path, {}, sequence_features={"word": fl.Fixed((), bytes)})
    with pytest.raises(fl.FeatureError, match="sequence_features"):
        batch(path, {"xy": fl.Fixed(2, "f4")})


def test_payloads_that_are_not_examples(write):
    for payload in (b"\xff\xff", b"\x09" + bytes(8)):
        with pytest.raises(fl.FeatureError, match="read_records"):
            fl.read_tfrecord(write(payload))


def test_skipping_keeps_every_kind_of_column_in_step(write):
    def record(i):
        values = {
            "n": ints(i),
            "s": strings(b"%d" % i),
            "v": ints(*[i] * i),
            "w": strings(b"", b""),
        }
        return example(values, lists={"steps": [ints(i)]})

    path = write(record(0), b"\xff", record(2), record(3))
    flip(path, -5)
    found = {key: plain(column) for key, column in batch(path, on_error="skip").items()}
    assert found == {
        "n": [0, 2],
        "s": [b"0", b"2"],
        "v": [[], [2, 2]],
        "w": [[b"", b""]] * 2,
        "steps": [[0], [2]],
    }


def test_a_short_column_does_not_keep_the_records_alive(write):
    found = batch(write(example(image=strings(bytes(9999)), name=strings(b"cat"))))
    assert found["name"].buffer.nbytes == 3


SOUND = example(
    {"a": ints(1, 300), "b": floats(1), "c": strings(b"x", b"y"), "d": strings(b"z")},
    lists={"e": [ints(1), ints(2)], "f": [strings(b"s")]},
) + described(np.uint16([[1, 2]]))


@given(st.lists(st.tuples(st.integers(0, len(SOUND) - 1), st.integers(0, 255)), max_size=3))
def test_any_payload_gives_values_or_one_of_our_errors(tmp_path, changes):
    payload = bytearray(SOUND)
    for place, byte in changes:
        payload[place] = byte
    for payloads in ([bytes(payload)], [SOUND, bytes(payload)]):
        with contextlib.suppress(*[fl.FeedlineError] * bool(changes)):
            found = batch(shard(tmp_path / "a", payloads))
            assert all(len(plain(column)) == len(payloads) for column in found.values())


@pytest.mark.parametrize(
    "make",
    [
        lambda: fl.Fixed((), "text"),
        lambda: fl.Fixed((), None),
        lambda: fl.Fixed((), object),
        lambda: fl.Fixed(None, int),
        lambda: fl.Fixed((None,), int),
        lambda: fl.Fixed((1.5,), int),
        lambda: fl.Fixed((2**40,), int),
        lambda: fl.Fixed((), int, default=0.5),
        lambda: fl.Fixed((), "uint8", default=-1),
        lambda: fl.Fixed((), int, default="0"),
        lambda: fl.Fixed((), bytes, default=0),
        lambda: fl.Fixed((3,), int, default=[1, 2]),
        lambda: fl.VarLen(None),
        lambda: fl.Raw((), bytes),
        lambda: fl.Raw((-1, -1), int),
        lambda: fl.read_tfrecord("a", ["x"]),
        lambda: fl.read_tfrecord("a", {"x": "int64"}),
        lambda: fl.read_tfrecord("a", on_error="ignore"),
        lambda: fl.read_tfrecord(
            "a", {"x": fl.VarLen(int)}, sequence_features={"x": fl.VarLen(int)}
        ),
    ],
)
def test_wrong_arguments(make):
    with pytest.raises((TypeError, ValueError)):
        make()


@pytest.mark.parametrize(("given", "meant"), [("flaot32", "float32"), ("string", "str")])
def test_a_misspelt_dtype_gets_the_nearest_name(given, meant):
    with pytest.raises(TypeError, match=rf"Did you mean '{meant}'\?"):
        fl.Fixed((), given)
