"""`to_keras` needs no Keras until a model takes its result."""

import numpy as np
import pytest

import feedline as fl
from feedline.integrations.keras import to_keras
from support.processes import run_python
from support.sources import Numbers, numbers
from support.wire import flip


def test_keys_become_inputs_targets_and_weights():
    batches = numbers(3).shard(0, 2, even="pad").with_index().batch(2)
    ((inputs, targets, weights),) = to_keras(
        batches, ["x", "y"], {"out": "y"}, sample_weight="valid"
    )
    assert [value.tolist() for value in inputs] == [[0, 2], [0, 4]]
    assert targets["out"].tolist() == [0, 4]
    assert weights.dtype == np.float32 and weights.tolist() == [1, 1]


def test_only_the_columns_named_are_read():
    source = Numbers(4)
    assert [len(batch) for batch in to_keras(fl.from_source(source).batch(2), x="y")] == [1, 1]
    assert {keys for _, keys in source.reads} == {("y",)}


def test_a_sequence_that_can_leave_out_columns_is_asked_to():
    class Table:
        """It has the methods with which a Hugging Face dataset is narrowed."""

        format = property(lambda _: {"type": None})

        def __init__(self, column_names):
            self.column_names = column_names

        def select_columns(self, names):
            return Table(names)

        def __len__(self):
            return 4

        def __getitem__(self, index):
            assert "video" not in self.column_names
            return dict.fromkeys(self.column_names, index)

    batches = fl.from_sequence(Table(["x", "video"])).batch(2)
    assert [inputs.tolist() for (inputs,) in to_keras(batches, x="x")] == [[0, 1], [2, 3]]


def test_a_sequence_of_pairs_needs_no_keys():
    pairs = fl.from_sequence([(n, -n) for n in range(2)]).batch(2)
    for arguments in {}, {"x": 0, "y": 1}:
        assert np.array(list(to_keras(pairs, **arguments))).tolist() == [[[0, 1], [0, -1]]]


@pytest.mark.parametrize("labels", [np.arange(3), np.arange(3.0)[:, None], np.eye(3)])
def test_class_weights_for_each_form_of_label(labels):
    pairs = fl.from_generator(lambda: [(np.zeros(3), labels)])
    ((_, _, weights),) = to_keras(pairs, class_weight={0: 5, 2: 0.5})
    assert weights.tolist() == [5, 1, 0.5]


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({}, ValueError, r"needs x.*\['x', 'y'\]"),
        ({"x": "image"}, ValueError, "needs the key 'image'"),
        ({"x": np.zeros(3)}, TypeError, "x must name"),
        ({"x": "x", "y": []}, TypeError, "y must name"),
        ({"x": "x", "sample_weight": "y"}, ValueError, "need targets"),
        ({"x": "x", "y": "y", "sample_weight": "y", "class_weight": {}}, ValueError, "not both"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        to_keras(numbers(4).batch(2), **arguments)


def test_a_batch_that_skipping_has_emptied(tmp_path):
    (path,) = fl.write_tfrecord(({"x": n} for n in range(5)), tmp_path / "a").paths
    flip(path, path.stat().st_size - 1)
    examples = fl.read_tfrecord(path, on_error="skip")
    with pytest.raises(ValueError, match=r"empty batch.*drop_remainder=True"):
        list(to_keras(examples.batch(2), x="x"))
    assert len(list(to_keras(examples.batch(2, drop_remainder=True), x="x"))) == 2


def test_elements_that_keras_cannot_take():
    with pytest.raises(ValueError, match=r"call \.batch"):
        to_keras(numbers(4), x="x")
    with pytest.raises(ValueError, match="'y' is a Ragged"):
        list(to_keras(numbers(4).batch(2, ragged=["y"]), x="x", y="y"))
    with pytest.raises(ValueError, match="needs x and y"):
        list(to_keras(numbers(4).map(dict).batch(2)))


def test_no_framework_is_imported_and_a_missing_one_names_its_extra():
    printed = run_python("""
        import sys
        sys.modules.update(torch=None, keras=None, jax=None, tensorflow=None)
        import feedline.compat.imagenet, feedline.integrations.keras
        try:
            import feedline.integrations.torch
        except ModuleNotFoundError as error:
            print(error)
    """)
    assert "feedline[torch]" in printed


def test_the_repr_shows_the_dataset_as_it_was_given():
    batches = fl.from_arrays({"a": np.arange(4), "b": np.arange(4), "c": np.arange(4)}).batch(2)
    assert repr(to_keras(batches, x="a", y="b")) == f"to_keras({batches!r})"
