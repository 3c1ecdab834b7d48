import itertools

import numpy as np
import pytest

import feedline as fl
from support.peers import corpus, peer
from support.wire import example, field, floats, ints, payloads_of, shard, strings

tf = peer("tensorflow")
DecodeError = peer("google.protobuf.message").DecodeError

FILES = sorted(
    path
    for path in corpus("tfrecord").rglob("*")
    if path.is_file() and path.suffix != ".json" and "damaged" not in path.parts
)


def their_payloads(path):
    compression = "GZIP" if path.read_bytes()[:2] == b"\x1f\x8b" else ""
    batches = tf.data.TFRecordDataset(str(path), compression).batch(1000).as_numpy_iterator()
    return [payload for batch in batches for payload in batch]


def their_values(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def our_values(value):
    return [value] if isinstance(value, bytes) else np.asarray(value).ravel().tolist()


def assert_same(found, payload):
    message = tf.train.SequenceExample.FromString(payload)
    features, lists = message.context.feature, message.feature_lists.feature_list
    assert set(found) >= set(features) | set(lists)
    for key, value in found.items():
        if key in lists:
            ours, theirs = list(map(our_values, value)), list(map(their_values, lists[key].feature))
        else:
            ours, theirs = our_values(value), their_values(features[key])
        assert repr(ours) == repr(theirs), key  # tells 1 from 1.0, and lets NaN equal itself


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_corpus(path):
    payloads = their_payloads(path)
    assert payloads and payloads_of(fl.read_records(path)) == payloads
    if path.name.startswith("nucleus"):
        with pytest.raises(fl.FeatureError, match="read_records"):
            fl.read_tfrecord(path)
        return
    for found, payload in zip(fl.read_tfrecord(path), payloads, strict=True):
        assert_same(found, payload)


def test_the_file_that_was_damaged_in_the_wild():
    path = corpus("tfrecord", "damaged", "tfmodels_pets_examples.record")
    with pytest.raises(tf.errors.DataLossError):
        their_payloads(path)
    with pytest.raises(fl.CorruptRecordError):
        payloads_of(fl.read_records(path))
    for payload in payloads_of(fl.read_records(path, on_error="skip")):
        assert "image/encoded" in tf.train.Example.FromString(payload).features.feature


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_what_tensorflow_writes(tmp_path, compression):
    payloads = [np.random.default_rng(size).bytes(size) for size in (0, 1, 900, 3_000_000)]
    with tf.io.TFRecordWriter(str(tmp_path / "a"), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    assert payloads_of(fl.read_records(tmp_path / "a")) == payloads


PAYLOADS = [
    example(),
    *(example(x=stored) for stored in (b"", ints(), ints(1), ints(1, 2), floats(), floats(1))),
    example(x=strings(b"a")),
    example(x=field(3, b"\x08\x05")),
    example(x=ints(1)) + example(x=ints(2)),
]
FEATURES = [
    (fl.Fixed((), "int64"), tf.io.FixedLenFeature((), tf.int64)),
    (fl.Fixed((2,), "int64"), tf.io.FixedLenFeature((2,), tf.int64)),
    (fl.Fixed((), "int64", default=9), tf.io.FixedLenFeature((), tf.int64, 9)),
    (fl.Fixed((), bytes, default=b"d"), tf.io.FixedLenFeature((), tf.string, b"d")),
    (fl.VarLen("int64"), tf.io.RaggedFeature(tf.int64)),
    (fl.VarLen("float32"), tf.io.RaggedFeature(tf.float32)),
]


def test_the_rules_of_parse_example(tmp_path):
    for payload, (ours, theirs) in itertools.product(PAYLOADS, FEATURES):
        dataset = fl.read_tfrecord(shard(tmp_path / "a", [payload]), {"x": ours})
        try:
            expected = tf.io.parse_example([payload], {"x": theirs})["x"][0].numpy()
        except tf.errors.InvalidArgumentError:
            with pytest.raises(fl.FeatureError):
                dataset[0]
        else:
            assert our_values(dataset[0]["x"]) == our_values(expected), (payload, ours)


def test_altered_payloads_that_both_accept_have_the_same_values(tmp_path):
    values = {"a": ints(1, 300, -1), "b": floats(1, 2), "c": strings(b"x", b"yz")}
    sound, compared = example(values, lists={"d": [ints(1), ints(2, 3)]}), 0
    for place, bits in itertools.product(range(len(sound)), (1, 2, 8, 16, 128)):
        payload = sound[:place] + bytes([sound[place] ^ bits]) + sound[place + 1 :]
        try:
            found = fl.read_tfrecord(shard(tmp_path / "a", [payload]))[0]
            assert_same(found, payload)
        except (fl.FeedlineError, DecodeError):
            continue
        compared += 1
    assert compared > 50
