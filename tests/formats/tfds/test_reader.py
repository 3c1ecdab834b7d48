"""`read_tfds` on folders made by hand: older forms, odd layouts and bad input."""

import json
import zlib

import numpy as np
import pytest

import feedline as fl
from support import wire
from support.tfds_files import (
    feature,
    features,
    old_feature,
    plain,
    png,
    sequence,
    tensor,
    write_folder,
)
from support.warned import warnings_of

DEPTH = np.linspace(-5, 5, 6, dtype=np.float32).reshape(2, 3, 1)
FLOAT_IMAGE = feature("Image", shape=[-1, -1, 1], dtype="float32")


def numbered(folder, start=0):
    def shards(*runs):
        return [[{"n": wire.ints(start + n)} for n in run] for run in runs]

    train = shards(range(4), range(4, 8), range(8, 10))
    return write_folder(folder, features(n=tensor([], "int32")), train=train, test=shards([50, 51]))


def numbers(dataset):
    return [int(example["n"]) for example in dataset]


def edit_info(folder, **changes):
    info = json.loads((folder / "dataset_info.json").read_text())
    (folder / "dataset_info.json").write_text(json.dumps(info | changes))


def test_the_oldest_form(tmp_path):
    box = old_feature("BBoxFeature", shape=[4], dtype="float32")
    described = old_feature(
        "FeaturesDict",
        type=old_feature("ClassLabel", num_classes=2),
        boxes=old_feature("Sequence", feature=box, length=None),
        depth=old_feature("Video", shape=[None, 2, 3, 1], dtype="float32"),
        tokens=old_feature("Text", use_encoder=True),
        sound=old_feature("Audio", shape=[None], dtype="int16", lazy_decode=True),
    )
    stored = {
        "type": wire.ints(1),
        "boxes": wire.floats(0, 0, 1, 1),
        "depth": wire.strings(png(DEPTH.view(np.uint8))),
        "tokens": wire.ints(7, 8),
        "sound": wire.strings(b"fLaC"),
    }
    write_folder(tmp_path, described, train=[[stored]])
    (tmp_path / "type.labels.txt").write_text("no\r\nyes\n\n")
    dataset = fl.read_tfds(tmp_path)
    expected = {"type": 1, "boxes": [[0, 0, 1, 1]], "tokens": [7, 8], "sound": b"fLaC"}
    assert plain(dataset[0]) == {**expected, "depth": [DEPTH.tolist()]}
    assert dataset.class_names() == ("no", "yes")
    (tmp_path / "type.labels.txt").write_text("maybe\n")
    with pytest.warns(fl.FeedlineWarning, match="1 name for 2 classes"):
        fl.read_tfds(tmp_path)


def test_the_latest_version_of_the_one_config(tmp_path):
    root = tmp_path / "toy[1]"
    for start, version in enumerate(["1.10.0", "1.9.0", "2.0.0.incompleteAB"]):
        numbered(root / "small" / version, 100 * start)
    assert numbers(fl.read_tfds(root, "test")) == numbers(fl.read_tfds(root / "small", "test"))
    assert numbers(fl.read_tfds(root, "test")) == [50, 51]
    numbered(root / "large" / "1.0.0")
    with pytest.raises(fl.StorageError, match=r"several .*: large/1\.0\.0, small/1\.10\.0"):
        fl.read_tfds(root)
    with pytest.raises(fl.StorageError, match="no such folder"):
        fl.read_tfds(root / "medium")


@pytest.mark.parametrize("has_info", [True, False])
@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[25%:35%]", [2, 3]),
        ("train[3:9]+test[-1:]", [3, 4, 5, 6, 7, 8, 51]),
        ("train[-1shard]+test", [8, 9, 50, 51]),
        ("train[5:5]", []),
        ("train[7:2]", []),
    ],
)
def test_slices(tmp_path, has_info, split, expected):
    numbered(tmp_path)
    if not has_info:
        (tmp_path / "dataset_info.json").unlink()
    assert numbers(dataset := fl.read_tfds(tmp_path, split)) == expected
    assert sorted(numbers(dataset.shuffle(1, window=3))) == expected


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("valid", "no split 'valid': the splits are train, test"),
        ("tset[:2]", r"train, test\. Did you mean 'test'\?"),
        ("train[:11]", "example 11, and train has 10"),
        *((f"train{end}", "must be like") for end in ("[3]", "[:101%]", "[1:50%:2]", "[", "+")),
        ("train[1.5:]", "must be like"),
        ("train[1shard:50%]", "must be like"),
    ],
)
def test_a_wrong_split(tmp_path, split, message):
    with pytest.raises(ValueError, match=message):
        fl.read_tfds(numbered(tmp_path), split)


def test_a_missing_shard_stops_only_the_splits_that_need_it(tmp_path):
    (numbered(tmp_path) / "toy-train.tfrecord-00002-of-00003").unlink()
    with pytest.raises(fl.StorageError, match=r"(?s)lacks 1 of its 3 shards: toy-.*there: test"):
        fl.read_tfds(tmp_path)
    assert numbers(fl.read_tfds(tmp_path, "train[:80%]")) == list(range(8))


def test_damage_moves_no_example_into_another_slice(tmp_path):
    wire.flip(numbered(tmp_path) / "toy-train.tfrecord-00001-of-00003", 0)
    with pytest.raises(fl.CorruptRecordError, match="00001-of-00003: record 0"):
        fl.read_tfds(tmp_path)
    assert numbers(fl.read_tfds(tmp_path, "train[:6]", on_error="skip")) == [0, 1, 2, 3, 5]
    assert numbers(fl.read_tfds(tmp_path, "train[6:]", on_error="skip")) == [6, 7, 8, 9]


def test_a_shard_that_was_cut_between_records(tmp_path):
    path = numbered(tmp_path) / "toy-test.tfrecord-00000-of-00001"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(fl.CorruptRecordError, match=r"1 record, where dataset_info\.json says 2"):
        fl.read_tfds(tmp_path, "test")
    iterator = iter(fl.read_tfds(tmp_path, "test", on_error="skip"))
    assert numbers(iterator) == [50] and len(iterator.skipped) == 1


def test_a_template_for_the_names_of_shards(tmp_path):
    (numbered(tmp_path) / "test").mkdir()
    (tmp_path / "toy-test.tfrecord-00000-of-00001").rename(tmp_path / "test" / "00000.tfrecord")
    split = {"name": "test", "shardLengths": ["2"]}
    edit_info(tmp_path, splits=[split | {"filepathTemplate": "{SPLIT}/{SHARD_INDEX}.{FILEFORMAT}"}])
    assert numbers(fl.read_tfds(tmp_path, "all")) == [50, 51]
    edit_info(tmp_path, splits=[split | {"filepathTemplate": "../{SHARD_INDEX}"}])
    with pytest.raises(fl.StorageError, match="within the folder"):
        fl.read_tfds(tmp_path, "all")


@pytest.mark.parametrize(("format", "name"), [("parquet", "Parquet"), ("array_record", "ArrayR")])
def test_other_file_formats(tmp_path, format, name):
    edit_info(numbered(tmp_path), fileFormat=format)
    with pytest.raises(fl.StorageError, match=f"as {name}"):
        fl.read_tfds(tmp_path)
    edit_info(tmp_path, alternativeFileFormats=["tfrecord"])
    assert len(fl.read_tfds(tmp_path)) == 10


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"pythonClassName": "mine.Tensor\33", "tensor": {}}, r'"x" is a "mine.Tensor\\x1b"'),
        (tensor([], "variant"), "unknown type 'variant'"),
        (tensor([], "int8", encoding="lz4"), "unknown encoding 'lz4'"),
        (sequence(tensor([-1], "int8")), "several axes of unknown length"),
        (tensor([1 << 40], "int8"), "past the limits"),
        (tensor([1 << 20], "int8"), "no shard is large enough"),
        (tensor([-2], "int8"), "an axis has the length -2"),
        (feature("Sequence"), "lacks 'feature'"),
        (tensor([2], "int8"), r"(?s)record 0 .*1 int64 value.*features\.json does not describe"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_features_that_cannot_be_read(tmp_path, described, message):
    write_folder(tmp_path, features(x=described), train=[[{"x": wire.ints(1)}]])
    with pytest.raises((fl.FeatureError, fl.StorageError), match=message):
        list(fl.read_tfds(tmp_path, on_error="skip"))


@pytest.mark.parametrize("name", ["features.json", "dataset_info.json"])
@pytest.mark.parametrize("text", ["", "[]", "[" * 99_999, '{"splits": 3}'], ids=range(4))
def test_damaged_json(tmp_path, name, text):
    (numbered(tmp_path) / name).write_text(text)
    with pytest.raises(fl.StorageError, match=f"{name}: this (is|does) not"):
        fl.read_tfds(tmp_path)
    assert len(fl.read_tfrecord(tmp_path / "toy-train.tfrecord@3")) == 10


ZLIB = tensor([2], "uint8", encoding="zlib")
DYNAMIC = tensor([-1, -1], "uint8", encoding="zlib")
TWO = wire.strings(zlib.compress(b"ab"))
NESTED = {"x/ragged_flat_values": wire.ints(1, 2), "x/ragged_row_lengths_0": wire.ints(2)}
SOUND = {
    "x": (ZLIB, {"x": TWO}),
    "x/shape": (DYNAMIC, {"x/value": TWO, "x/shape": wire.ints(1, 2)}),
    "x/ragged_row_lengths_0": (sequence(sequence(tensor([], "int8"))), NESTED),
    "pairs": (sequence(tensor([2], "int8")), {"x": wire.ints(1, 2)}),
    "image": (FLOAT_IMAGE, {"x": wire.strings(png(DEPTH.view(np.uint8)))}),
}
HUGE_PNG = png(DEPTH.view(np.uint8)).replace(b"\0\0\0\3\0\0\0\2", b"\0\1\0\0" * 2)


@pytest.mark.parametrize(
    ("case", "value", "message"),
    [
        ("x", wire.strings(b"ab"), "damaged zlib data"),
        ("x", wire.strings(zlib.compress(b"ab")[:-2]), "cut short"),
        ("x", wire.strings(zlib.compress(bytes(1 << 20))), r"not uint8 values in the shape \(2,\)"),
        ("x", wire.strings(), "0 byte strings"),
        ("x/shape", wire.ints(-1, 2), r"the shape \(-1, 2\)"),
        ("x/shape", wire.ints(1 << 20, 1 << 20), "more than 1 GiB"),
        ("x/ragged_row_lengths_0", wire.ints(3, -1), "row lengths do not count"),
        ("x/ragged_row_lengths_0", wire.ints(1 << 62), "2 values, which do not fill"),
        ("pairs", wire.ints(1, 2, 3), "3 values, which do not fill"),
        ("image", wire.strings(png(np.zeros((2, 2), np.uint8))), "no PNG of four"),
        ("image", wire.strings(png(DEPTH.view(np.uint8))[:50]), 'in "x", the image'),
        ("image", wire.strings(HUGE_PNG), "more than 1 GiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_value_costs_its_example(tmp_path, case, value, message):
    described, sound = SOUND[case]
    bad = sound | {case if case in sound else "x": value}
    write_folder(tmp_path, features(x=described), train=[[bad, sound]])
    with pytest.raises(fl.FeedlineError, match=f"record 0 .*{message}"):
        list(fl.read_tfds(tmp_path))
    (batch,) = fl.read_tfds(tmp_path, on_error="skip").batch(2)
    assert plain(batch["x"]) == [plain(fl.read_tfds(tmp_path)[1]["x"])]


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.stream_tfrecord])
def test_the_plain_readers_warn(tmp_path, read):
    shards = [[{"depth": wire.strings(png(DEPTH.view(np.uint8))), "n": wire.ints(1)}]]
    described = features(depth=FLOAT_IMAGE, n=feature("Unknown"))
    write_folder(tmp_path, described, train=shards, test=shards)
    mixed, floats = warnings_of(lambda: read(tmp_path))
    assert "mixes the splits train, test" in mixed and "float32 images of depth" in floats
    only = {"n": fl.Fixed((), "int64")}
    assert not warnings_of(lambda: read(tmp_path / "toy-test*", only))
    assert not warnings_of(lambda: read(sorted(tmp_path.glob("toy-*")), only))
