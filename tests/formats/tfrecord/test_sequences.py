"""Arrays come back from feature lists with their dtypes, shapes and bits."""

import re

import numpy as np
import pytest

import feedline as fl
from support.commands import command, report
from support.limits import set_limits
from support.wire import example, floats, ints, shard, strings
from support.written import payloads

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def noise(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = np.random.default_rng(size).integers(0, 2 if dtype == "?" else 256, size, np.uint8)
    return data.view(dtype).reshape(shape)


def bits(value):
    if isinstance(value, list | fl.Ragged):
        return list(map(bits, value))
    return value.dtype, value.shape, value.tobytes()


@pytest.fixture
def write(tmp_path):
    def write(*values):
        examples = [{"x": value} for value in values]
        return fl.write_tfrecord(examples, tmp_path / "t", sequence_features=["x"]).paths[0]

    return write


def read(path, feature=None, reader=fl.read_tfrecord, **options):
    dataset = reader(path, sequence_features=feature and {"x": feature}, **options)
    (batch,) = dataset.batch(1000)
    assert list(batch) == ["x"]
    return batch["x"]


@pytest.mark.parametrize("step", [(), (1,), (2, 4, 3), (2, 0)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays(write, dtype, step):
    arrays = [noise((count, *step), dtype) for count in (3, 0, 1, 9)]
    path = write(*arrays)
    for reader in fl.read_tfrecord, fl.stream_tfrecord:
        for feature in None, fl.Fixed(step, dtype):
            assert bits(read(path, feature, reader)) == bits(arrays)
    assert bits([each["x"] for each in fl.read_tfrecord(path)]) == bits(arrays)


def test_the_stored_form(write):
    unlike = [np.uint8([1]), 5, np.float32([[2]])]
    with pytest.warns(fl.FeedlineWarning):
        path = write(np.uint8([[1, 2]]), unlike, [np.int64([1]), np.int64([2, 3])], np.float32([1]))
    assert payloads(path) == [
        example({"x/.array": strings(b"|u1[1,2]")}, {"x": [strings(b"\1\2")]}),
        example(
            {"x/.array": strings(b"|u1[1]", b"", b"<f4[1,1]")},
            {"x": [strings(b"\1"), ints(5), floats(2)]},
        ),
        example({}, {"x": [ints(1), ints(2, 3)]}),
        example({}, {"x": [floats(1)]}),
    ]


def test_other_features_read_the_steps(write):
    video = noise((2, 3, 4), "u1")
    path, flat = write(video, video), video.reshape(2, 12)
    for feature, expected in [
        (fl.Raw((3, 4), "u1"), video),
        (fl.Raw(12, "u1"), flat),
        (fl.Raw((-1, 4), "u1"), list(video)),
        (fl.Fixed((3, 4), "f4"), video.astype("f4")),
        (fl.VarLen("u1"), list(flat)),
        (fl.VarLen("i8"), list(flat.astype("i8"))),
        (fl.VarLen("i8", shaped=True), video.astype("i8")),
        (fl.VarLen(None, shaped=True), video),
    ]:
        assert bits(read(path, feature)[1]) == bits(expected)
    assert read(path, fl.Fixed((), bytes))[1].tolist() == [step.tobytes() for step in video]
    with pytest.raises(fl.FeatureError, match=r"at step 0.*uint8 with shape \(3, 4\)"):
        read(path, fl.Fixed((4, 3), "u1"))


@pytest.mark.parametrize(
    "values",
    [
        [noise((2, 3, 4), "u1"), noise((3, 5, 2), "u1"), noise((0, 99, 99), "u1")],
        [noise((2, 3), "u1"), noise((2, 3), "f8")],
        [[noise((2, 3), "u2"), noise((0, 3), "u2")], noise((2, 1, 3), "u2"), []],
        [[noise(2, "u1"), noise(2, "f8")]],
        [[noise(2, "f4"), noise(0, "f4")], [noise(3, "f4")], [noise(1, "f4")] * 2],
        [noise((2,) + (1,) * 63, "u1"), noise((0, 10**14), "u1")],
    ],
)
def test_shapes_and_dtypes_that_vary(write, values):
    assert bits(read(write(*values))) == bits(values)


def test_lists_of_equal_arrays_stack(write):
    video = noise((4, 2, 3), "f8")
    path = write(list(video), [], video.astype(">f8"), np.asfortranarray(video))
    assert bits(read(path)) == bits([video, video[:0], video, video])


def test_described_steps_beside_plain_ones(write):
    array = np.float32([[1, 2], [3, 4]])
    assert bits(read(write(array, array.tolist()))) == bits([array, array])


@pytest.mark.parametrize(
    "texts",
    [
        [b"|u1[3,4]"],
        [b"|u1[2,5]"],
        [b"|u1[2,2]"],
        [b"<f4[2,4]"],
        [b"|u1[]"],
        [b"|u1[2,4"],
        [b""],
        [],
        [b"|u1[4]", b"|u1[5]"],
        [b"|u1[4]"] * 3,
        [b"|u1[2,17000000000]"],
    ],
)
@pytest.mark.parametrize("feature", [None, fl.Fixed(4, "u1"), fl.Raw(4, "u1"), fl.VarLen("u1")])
def test_a_false_description(tmp_path, texts, feature):
    sound, false = (
        example({"x/.array": strings(*each)}, {"x": [strings(b"abcd")] * 2})
        for each in ([b"|u1[2,4]"], texts)
    )
    path = shard(tmp_path / "a", [sound, false, sound])
    with pytest.raises(fl.CorruptRecordError, match=r'record 1.*"x/.array" describes'):
        read(path, feature)
    found = read(path, feature, on_error="skip")
    assert [b"".join(map(bytes, steps)) for steps in found] == [b"abcdabcd"] * 2


@pytest.mark.parametrize("context", [{}, {"x/.array": strings(b"|u1[10000,100000]")}])
def test_a_description_does_not_size_the_batch(tmp_path, monkeypatch, context):
    set_limits(monkeypatch, sampled_records=2)
    sound = example({"x/.array": strings(b"|u1[1,100000]")}, {"x": [strings(bytes(100_000))]})
    path = shard(tmp_path / "a", [sound, example(context, {"x": [b""] * 10_000}), sound])
    sizes = []
    monkeypatch.setattr(
        "feedline.formats.tfrecord._columns.allocate",
        lambda shape, dtype: sizes.append(np.prod(shape)) or np.empty(shape, dtype),
    )
    with pytest.raises(fl.FeedlineError, match=r"record 1.*at step 0"):
        read(path)
    assert max(sizes) == 200_000


@pytest.mark.parametrize(
    ("usual", "dtype"),
    [
        ({"x": noise((2, 3), "u1")}, "u1"),
        ({"x": [b"a"]}, "f8"),
        ({"x": [[1], [2, 3]]}, "i8"),
        ({"y": 1}, "u1"),
    ],
)
def test_a_later_record_gives_the_entry_to_pass(tmp_path, monkeypatch, usual, dtype):
    set_limits(monkeypatch, sampled_records=2)
    odd = noise((2, 3, 2), dtype)
    with fl.TFRecordWriter(tmp_path / "a", sequence_features=["x"]) as writer:
        for each in usual, usual | {"x": odd}, usual:
            writer.write(each)
    with pytest.raises(fl.FeatureError, match="record 1") as caught:
        list(fl.read_tfrecord(tmp_path / "a"))
    entry = eval("{" + re.search(r"put (.*) in sequence_f", str(caught.value))[1] + "}", {"fl": fl})
    found = list(fl.read_tfrecord(tmp_path / "a", {}, sequence_features=entry))[1]["x"]
    assert bits(found) == bits(odd)


def test_a_feature_with_the_same_key_keeps_its_description(tmp_path):
    context = {"x": strings(b"ab"), "x/.array": strings(b"|u1[2]")}
    path = shard(tmp_path / "a", [example(context, {"x": [ints(1), ints(2), ints(300)]})])
    found = fl.read_tfrecord(path)[0]
    assert bits([found["x"], found["x/steps"]]) == bits([np.uint8([97, 98]), np.int64([1, 2, 300])])
    asked = fl.read_tfrecord(path, {}, sequence_features={"x": fl.Fixed((), "i8")})
    assert asked[0]["x"].tolist() == [1, 2, 300]


def test_steps_that_are_refused(tmp_path, write):
    with pytest.raises(fl.FeatureError, match="64 axes"):
        write([np.ones((1,) * 64)])
    with pytest.raises(fl.FeatureError, match="needed for its shape"):
        fl.write_tfrecord(
            [{"x": np.ones(2), "x/.array": 1}], tmp_path / "t", sequence_features=["x"]
        )


@pytest.mark.parametrize("width", [4, 5])
def test_the_command_line(tmp_path, capsys, write, width):
    videos = [noise((3, 2, 4, 3), "u1"), noise((2, 2, width, 3), "u1")]
    path = write(*videos)
    command(capsys, "verify", path)
    (feature,) = report(capsys, "inspect", path)["features"]
    assert feature["dtype"] == "uint8" and len(feature["shape"]) == 4
    command(capsys, "convert", path, tmp_path / "copy", "--compression", "gzip")
    assert bits(read(tmp_path / "copy@1")) == bits(videos)
    command(capsys, "convert", path, tmp_path / "copy.h5")
    assert bits([each["x"] for each in fl.read_hdf5(tmp_path / "copy.h5")]) == bits(videos)
