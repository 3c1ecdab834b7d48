"""What Keras must do with our datasets. A process has one back end, so each gets its own."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.compat import imagenet
from feedline.integrations.keras import KerasDataset, to_keras
from support import own_data

X = np.arange(24, dtype=np.float32)[:, None]
EXAMPLES = {"x": X, "y": 2 * X, "label": np.arange(24) % 2, "weight": X[:, 0] % 3}


def shuffled():
    return fl.from_arrays(EXAMPLES).shuffle(5).batch(4)


def means(*epochs):
    """The mean of each batch's inputs, for each of these epochs."""
    dataset, result = shuffled(), []
    for epoch in epochs:
        dataset.set_epoch(epoch)
        result.append([batch["x"].mean() for batch in dataset])
    return result


def identity(keras, **options):
    """A model that returns its input and learns nothing, so that its loss is the input's mean."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(keras.optimizers.SGD(0.0), "mae", **options)
    return model


def trained_on(keras, model, data, on_epoch=None, **options):
    """As `means`, for what the model was given."""
    losses = {}
    note = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, _: (losses.update({epoch: {}}), on_epoch and on_epoch(epoch)),
        on_train_batch_end=lambda step, logs: losses[max(losses)].update({step: logs["loss"]}),
    )
    model.fit(data, callbacks=[note], verbose=0, **options)
    # Keras reports the running mean.
    sums = [[0] + [(n + 1) * float(e[n]) for n in range(len(e))] for e in losses.values()]
    return [(np.round(np.diff(epoch) * 4) / 4).tolist() for epoch in sums]


def check_epochs(keras):
    model, data = identity(keras), to_keras(shuffled(), x="x", y="y")
    validation = to_keras(fl.from_arrays(EXAMPLES).batch(5), x="x", y="y")
    assert trained_on(keras, model, data, epochs=3, validation_data=validation) == means(0, 1, 2)
    assert model.history.params["steps"] == len(data) == 6
    np.testing.assert_allclose(model.history.history["val_loss"], [X.mean()] * 3, rtol=1e-6)
    assert trained_on(keras, model, data) == means(3)
    assert trained_on(keras, model, data, lambda e: data.set_epoch(9 - e), epochs=2) == means(9, 8)

    first, second = means(0, 1)
    data = to_keras(shuffled(), x="x", y="y")
    seen = trained_on(keras, model, data, epochs=3, steps_per_epoch=3)
    assert seen == [first[:3], first[3:], second[:3]]
    endless = to_keras(shuffled().repeat(), x="x", y="y")
    seen = trained_on(keras, model, endless, epochs=2, steps_per_epoch=4)
    assert seen == [first[:4], first[4:] + second[:2]]
    stream, validation = (to_keras(shuffled().filter(len), x="x", y="y") for _ in range(2))
    assert trained_on(keras, model, stream, epochs=2, validation_data=validation) == [first, second]
    np.testing.assert_allclose(model.history.history["val_loss"], [X.mean()] * 2, rtol=1e-6)


def two_steps_at_once(keras):
    """The options for that. Older releases of Keras refuse them on PyTorch."""
    older = tuple(map(int, keras.version().split(".")[:2])) < (3, 16)
    return {} if older and keras.backend.backend() == "torch" else {"steps_per_execution": 2}


def check_weights_and_predictions(keras):
    model, batches = identity(keras, **two_steps_at_once(keras)), fl.from_arrays(EXAMPLES).batch(5)
    np.testing.assert_array_equal(model.predict(to_keras(batches, x="x"), verbose=0), X)
    loss = model.evaluate(to_keras(batches, x="x", y="y", sample_weight="weight"), verbose=0)
    assert loss == pytest.approx((X * (X % 3)).mean())
    with pytest.raises(ValueError, match=r"use to_keras\(dataset, class_weight="):
        model.fit(to_keras(batches, x="x", y="label"), class_weight={0: 2.0})
    with pytest.raises(ValueError, match="cannot apply y="):
        model.evaluate(to_keras(batches, x="x"), X)
    with pytest.raises(ValueError, match="cannot apply sample_weight="):
        model.fit(to_keras(batches, x="x", y="y"), sample_weight=X[:, 0])
    with pytest.raises(ValueError, match="no batches"):
        model.fit(to_keras(batches.take(0), x="x", y="label"))


def check_building_uses_no_epoch(keras):
    """Taking a second batch, or the last, would count as an epoch in any other loop."""
    for count, options in (1, {}), (6, two_steps_at_once(keras)):
        dataset, twin = shuffled().take(count), shuffled().take(count)
        identity(keras, **options).fit(to_keras(dataset, x="x", y="y"), verbose=0)
        list(twin)
        assert [b["x"].tolist() for b in dataset] == [b["x"].tolist() for b in twin], options
        unbuilt = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
        unbuilt.compile(**options)
        predicted = unbuilt.predict(to_keras(dataset, x="x"), verbose=0)
        assert predicted.ravel().tolist() == [x for b in twin for x in b["x"].ravel()], options
        assert [b["x"].tolist() for b in dataset] == [b["x"].tolist() for b in twin], options


def check_own_data(keras):
    model = identity(keras)
    for name, make in own_data.PIPELINES.items():
        dataset, twin = (make().batch(4, drop_remainder=True) for _ in range(2))
        expected = [[batch["x"].mean() for batch in twin] for _ in range(2)]
        dataset = dataset.map(lambda b: {"x": b["x"][:, None], "y": 2.0 * b["x"][:, None]})
        assert trained_on(keras, model, to_keras(dataset, "x", "y"), epochs=2) == expected, name
        noise = model.predict(to_keras(make().batch(4), x="noise"), verbose=0)
        assert noise.ravel().tolist() == [example["noise"] for example in make()], name


def check_is_an_adapter(*inputs):
    from keras.src.trainers.data_adapters.data_adapter import DataAdapter

    for data in inputs:
        for each in data, pickle.loads(pickle.dumps(data)):
            assert issubclass(type(each), DataAdapter) and each.__class__ is type(data)


def imagenet_splits(folder):
    def example(index):
        file = io.BytesIO()
        Image.new("RGB", (30, 20), (20 * index, 0, 0)).save(file, "JPEG")
        return {"image/encoded": file.getvalue(), "image/class/label": 1 + index % 2}

    for split in ("train", "validation"):
        for path in fl.write_tfrecord(map(example, range(9)), folder / split, shards=2).paths:
            Path(path).rename(Path(path).with_suffix(""))
    return imagenet.load_data_tfrecord_tf(folder, 2, 2, 2, "mobilenet_v1")


def check_imagenet(keras, splits):
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2, activation="softmax")]
    model = keras.Sequential([keras.Input((224, 224, 3)), *layers])
    model.compile("sgd", "sparse_categorical_crossentropy")
    train, validation = splits["train"].take(3), splits["validation"]
    history = model.fit(train, validation_data=validation, epochs=2, verbose=0)
    assert history.params["steps"] == 3 and model.optimizer.iterations.numpy() == 6
    images, labels = map(np.concatenate, zip(*pickle.loads(pickle.dumps(validation)), strict=True))
    expected = model.evaluate(images, labels, batch_size=2, verbose=0)
    assert len(labels) == 8 and model.evaluate(validation, verbose=0) == pytest.approx(expected)


def main():
    splits = imagenet_splits(Path(sys.argv[1]))
    early = to_keras(shuffled(), x="x", y="y")
    assert not {"keras", "tensorflow", "torch", "jax"} & sys.modules.keys()
    import keras

    late = to_keras(shuffled(), x="x", y="y")
    assert type(early) is type(late) is KerasDataset
    check_is_an_adapter(early, late, splits["train"])
    assert trained_on(keras, identity(keras), early) == means(0)
    check_epochs(keras)
    check_building_uses_no_epoch(keras)
    check_own_data(keras)
    check_weights_and_predictions(keras)
    check_imagenet(keras, splits)
    print(keras.backend.backend())
