"""Seeded random Examples and SequenceExamples, sound and mutated, against TensorFlow."""

import collections
import itertools
import random

import numpy as np
import pytest

import feedline as fl
from support.peers import peer
from support.wire import field, shard, varint

tf = peer("tensorflow")
DecodeError = peer("google.protobuf.message").DecodeError

KINDS = {"b": "bytes_list", "f": "float_list", "i": "int64_list"}
TYPES = {"b": (bytes, tf.string), "f": ("float32", tf.float32), "i": ("int64", tf.int64)}
KEYS = [kind + rest for kind in KINDS for rest in ("", "/é", "x" * 130)]
LISTS = [key + "s" for key in KEYS]
OURS, OUR_LISTS = ({key: fl.VarLen(TYPES[key[0]][0]) for key in keys} for keys in (KEYS, LISTS))
THEIRS, THEIR_LISTS = (
    {key: tf.io.RaggedFeature(TYPES[key[0]][1]) for key in keys} for keys in (KEYS, LISTS)
)


def some_values(rng, kind):
    count = rng.choice([0, 1, 1, 2, 5, 40])
    if kind == "b":
        return [rng.randbytes(rng.choice([0, 1, 3, 9])) for _ in range(count)]
    if kind == "f":
        special = [0.0, -0.0, 1e-45, float("inf"), float("nan")]
        return [rng.choice([*special, *[rng.gauss(0, 1e4)] * 5]) for _ in range(count)]
    return [rng.getrandbits(rng.randint(1, 63)) ^ -rng.getrandbits(1) for _ in range(count)]


def written_by_protobuf(rng):
    def feature(key):
        return {KINDS[key[0]]: {"value": some_values(rng, key[0])}}

    context = {key: feature(key) for key in rng.sample(KEYS, rng.randint(0, 4))}
    lists = {
        key: {"feature": [feature(key) for _ in range(rng.randint(0, 3))]}
        for key in rng.sample(LISTS, rng.randint(0, 2))
    }
    message = tf.train.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": lists} if lists else None
    )
    return message.SerializeToString(deterministic=True)


def written_oddly(rng):
    """With the freedoms of the encoding: unpacked and split lists, unknown and repeated fields."""

    def unknown():
        return rng.choice([*[b""] * 8, b"\x78\x81\x01", b"\x7d1234", b"\x7912345678", b"\x7a\x01a"])

    def run(kind):
        values = some_values(rng, kind)[:3]
        if kind == "b":
            return b"".join(field(1, value) for value in values)
        parts = [varint(v) if kind == "i" else np.float32(v).tobytes() for v in values]
        tag = b"\x08" if kind == "i" else b"\x0d"
        return rng.choice([field(1, b"".join(parts)), b"".join(tag + part for part in parts)])

    def feature(key):
        kinds = [*rng.choices("bfi", k=rng.choice([0, 0, 1, 2])), key[0]]
        lists = [field("bfi".index(k) + 1, run(k) + unknown() + run(k)) for k in kinds]
        return unknown().join(lists)

    def entry(sequence):
        key = rng.choice(LISTS if sequence else KEYS)
        steps = [field(1, feature(key)) + unknown() for _ in range(rng.randint(0, 2))]
        parts = [field(1, key.encode()), field(2, b"".join(steps) if sequence else feature(key))]
        return field(1, b"".join(rng.sample(parts, 2)))

    halves = rng.choices([1, 2], k=rng.randint(1, 3))
    return b"".join(field(n, entry(n == 2) + unknown() + entry(n == 2)) + unknown() for n in halves)


def mutated(rng, payload):
    data = bytearray(payload)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randint(0, len(data))
        near = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        data[at : at + rng.choice([1] * 9 + [0, 4])] = rng.choice([near, near, rng.randbytes(1)])
    return bytes(data)


def plain(values):
    """As text, which tells 1 from 1.0 and 0.0 from -0.0, and lets NaN equal itself."""
    return repr(values.tolist() if isinstance(values, np.ndarray) else list(values))


def as_text(found):
    return [plain(found[key]) for key in KEYS] + [list(map(plain, found[key])) for key in LISTS]


def ours(path):
    """For each record its values, or None if it is refused."""
    dataset = fl.read_tfrecord(path, OURS, sequence_features=OUR_LISTS)
    for number in range(len(dataset)):
        try:
            found = dataset[number]
        except (fl.CorruptRecordError, fl.FeatureError):
            yield None
        else:
            yield as_text(found)


def by_protobuf(payload):
    def values(feature, key):
        if feature.WhichOneof("kind") not in (None, KINDS[key[0]]):
            raise DecodeError("a list of another kind")
        return getattr(feature, KINDS[key[0]]).value

    try:
        message = tf.train.SequenceExample.FromString(payload)
        context, lists = message.context.feature, message.feature_lists.feature_list
        return as_text(
            {key: values(context[key], key) for key in KEYS}
            | {key: [values(step, key) for step in lists[key].feature] for key in LISTS}
        )
    except DecodeError:
        return None


def nested(ragged):
    """As `to_list`, which is slow for strings."""
    rows = ragged.flat_values.numpy()
    for splits in reversed(ragged.nested_row_splits):
        rows = [rows[start:end] for start, end in itertools.pairwise(splits.numpy())]
    return rows


def test_a_batch_equals_that_of_tensorflows_parsers(tmp_path):
    rng = random.Random(0)
    payloads = [written_by_protobuf(rng) for _ in range(500)]
    path = shard(tmp_path / "a", payloads)
    (batch,) = fl.read_tfrecord(path, OURS, sequence_features=OUR_LISTS).batch(500)
    context, lists, _ = tf.io.parse_sequence_example(payloads, THEIRS, THEIR_LISTS)
    features = tf.io.parse_example(payloads, THEIRS)
    for key in KEYS:
        for expected in (context[key], features[key]):
            assert list(map(plain, batch[key])) == list(map(plain, nested(expected)))
    for key in LISTS:
        for steps, expected in zip(batch[key], nested(lists[key]), strict=True):
            assert list(map(plain, steps)) == list(map(plain, expected))


def test_every_legal_encoding_reads_as_in_protobuf(tmp_path):
    rng = random.Random(0)
    payloads = [written_oddly(rng) for _ in range(500)]
    for payload, found in zip(payloads, ours(shard(tmp_path / "a", payloads)), strict=True):
        assert found and found == by_protobuf(payload), payload


@pytest.mark.parametrize("write", [written_by_protobuf, written_oddly])
def test_a_mutated_record_is_refused_or_reads_as_in_protobuf(tmp_path, write):
    rng = random.Random(0)
    payloads = [mutated(rng, write(rng)) for _ in range(1500)]
    verdicts = collections.Counter()
    for payload, found in zip(payloads, ours(shard(tmp_path / "a", payloads)), strict=True):
        expected = by_protobuf(payload)
        assert not (found and expected) or found == expected, payload
        verdicts[bool(found), bool(expected)] += 1
    # Only we accept damage to what is not read, and only protobuf a stray field in a map's entry.
    assert min(verdicts[True, True], verdicts[False, False]) > 300 and verdicts[False, True] < 30
