"""TensorFlow reads everything that we write."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.compat import tfrecord_lib as lib
from support.commands import report
from support.hdf5_files import make
from support.peers import peer

tf = peer("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

LISTS = {
    "int64_list": st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1),
    "float_list": st.lists(st.floats(-1e38, 1e38), min_size=1),
    "bytes_list": st.lists(st.binary(max_size=200), min_size=1),
}


def records(paths, compression=""):
    return list(tf.data.TFRecordDataset(list(map(str, paths)), compression).as_numpy_iterator())


@given(st.text(), st.one_of(st.tuples(st.just(kind), LISTS[kind]) for kind in LISTS))
def test_the_same_bytes_as_protobuf(key, drawn):
    kind, values = drawn
    theirs = tf.train.Example(features={"feature": {key: {kind: {"value": values}}}})
    ours = lib.Example(lib.Features({key: values}))
    assert ours.SerializeToString() == theirs.SerializeToString()


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_shards_of_arrays(tmp_path, compression):
    rng = np.random.default_rng(0)
    columns = {
        "floats": rng.random((40, 180, 180), np.float32),
        "ints": rng.integers(-(2**63), 2**63, (40, 2000)),
        "shorts": rng.integers(0, 2**15, (40, 3)).astype(">i2"),
        "label": np.arange(40),
    }
    examples = ({key: c[n] for key, c in columns.items()} | {"none": []} for n in range(40))
    report = fl.write_tfrecord(examples, tmp_path / "t", compression=compression)
    features = {
        "floats": tf.io.FixedLenFeature((180, 180), tf.float32),
        "ints": tf.io.FixedLenFeature((2000,), tf.int64),
        "shorts": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
        "none": tf.io.VarLenFeature(tf.float32),
    }
    parsed = tf.io.parse_example(records(report.paths, compression), features)
    parsed["shorts"] = tf.io.decode_raw(parsed["shorts"], tf.int16)
    for key, column in columns.items():
        np.testing.assert_array_equal(parsed[key], column)
    assert parsed["none"].values.shape == (0,)
    empty = fl.write_tfrecord([], tmp_path / "empty", compression=compression)
    assert records(empty.paths, compression) == []


def test_sequence_examples(tmp_path):
    frames = np.arange(6, dtype=np.float32).reshape(3, 2)
    with fl.TFRecordWriter(tmp_path / "a", sequence_features=["frames", "words", "no"]) as writer:
        writer.write({"id": 7, "frames": frames, "words": [["a", "b"], [], "c"], "no": []})
    context, lists = tf.io.parse_single_sequence_example(
        records([tmp_path / "a"])[0],
        {"id": tf.io.FixedLenFeature((), tf.int64)},
        {
            "frames": tf.io.FixedLenSequenceFeature((2,), tf.float32),
            "words": tf.io.RaggedFeature(tf.string),
            "no": tf.io.FixedLenSequenceFeature((), tf.int64),
        },
    )
    assert context["id"] == 7 and lists["no"].shape == (0,)
    np.testing.assert_array_equal(lists["frames"], frames)
    assert lists["words"].to_list() == [[b"a", b"b"], [], [b"c"]]


def test_arrays_as_steps(tmp_path):
    clip = {
        "video": np.arange(72, dtype=np.uint8).reshape(2, 3, 4, 3),
        "time": np.array([0.1, 0.2]),
        "pose": np.arange(12, dtype=np.float32).reshape(2, 2, 3),
        "label": np.uint8([3, 250]),
        "hash": np.uint64([1, 2**64 - 1]),
        "points": [np.int16([[1, 2]]), np.int16([[3, 4], [5, 6]])],
    }
    (record,) = records(fl.write_tfrecord([clip], tmp_path / "t", sequence_features=clip).paths)
    steps = tf.io.FixedLenSequenceFeature
    wanted = dict.fromkeys(clip, steps((), tf.string))
    wanted |= {"pose": steps((2, 3), tf.float32), "label": steps((), tf.int64)}
    context, lists = tf.io.parse_single_sequence_example(
        record, {"video/.array": tf.io.FixedLenFeature((), tf.string)}, wanted
    )
    assert context["video/.array"] == b"|u1[2,3,4,3]"
    for key in "pose", "label":
        np.testing.assert_array_equal(lists[key], clip[key])
    for key in "video", "time", "points":
        for found, step in zip(lists[key], clip[key], strict=True):
            np.testing.assert_array_equal(tf.io.decode_raw(found, step.dtype), step.ravel())
    assert b"".join(lists["hash"].numpy()) == clip["hash"].tobytes()


def test_no_shard_pattern_matches_work_in_progress(tmp_path):
    def examples():
        yield bytes(2 << 20)
        for pattern in "train*", "*train*", "*-of-*", "*.tfrecord", "*/*-of-*":
            assert tf.io.gfile.glob(f"{tmp_path}/{pattern}") == []

    assert fl.write_tfrecord(examples(), tmp_path / "train").records == 1


def real_example(number):
    features = lib.image_info_to_feature_dict(2, 3, "é.jpg", number, b"abc", "jpg")
    features["area"] = lib.convert_to_feature([1, 2.5])
    features["none"] = lib.convert_to_feature([], "int64_list")
    return tf.train.Example(features=tf.train.Features(feature=features)), 1


@pytest.mark.filterwarnings("ignore:.*fork")  # other tests leave JAX's threads in this process
@pytest.mark.parametrize("processes", [0, 2])
def test_tfrecord_lib_with_real_examples(tmp_path, processes):
    assert (
        lib.write_tf_record_dataset(tmp_path / "t", range(5), real_example, 2, processes, False)
        == 5
    )
    found = list(map(tf.train.Example.FromString, records(sorted(tmp_path.iterdir()))))
    assert found == [real_example(number)[0] for number in (0, 2, 4, 1, 3)]
    stand_in = lib.Example(features=lib.Features(feature=found[0].features.feature))
    assert tf.train.Example.FromString(stand_in.SerializeToString()) == found[0]


def test_what_convert_makes_of_hdf5(tmp_path, capsys):
    numbers = np.arange(5)
    columns = {
        "int32": -numbers.astype(">i4"),
        "column": numbers.astype("u1")[:, None],
        "flag": numbers > 2,
        "weight": numbers / 10,
    }
    made = report(capsys, "convert", make(tmp_path / "a.h5", columns), tmp_path / "b")
    features = {key: tf.io.FixedLenFeature((), tf.int64) for key in columns}
    features["weight"] = tf.io.FixedLenFeature((), tf.string)
    parsed = tf.io.parse_example(records(made["files"]), features)
    parsed["weight"] = tf.io.decode_raw(parsed["weight"], tf.float64)
    for key, column in columns.items():
        np.testing.assert_array_equal(np.ravel(parsed[key]), column.ravel())
    assert made["notes"][0].endswith("weight (float64).")
