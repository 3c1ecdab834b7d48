"""Train a small network with Keras 3, to a held-out accuracy of at least 95%.

KERAS_BACKEND=jax python examples/train_keras.py     # or torch, or tensorflow
"""

import tempfile
from pathlib import Path

import keras
import shapes

from feedline.integrations.keras import to_keras

EPOCHS = 5


def main(folder: Path) -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((shapes.SIZE, shapes.SIZE, 3)),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(len(shapes.CLASSES), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["acc"])

    train, held_out = shapes.load(folder)
    batches = to_keras(train.batch(32, drop_remainder=True), x="image", y="label")
    model.fit(batches, epochs=EPOCHS, verbose=2)
    _, accuracy = model.evaluate(to_keras(held_out.batch(100), x="image", y="label"), verbose=0)
    print(f"accuracy {accuracy:.1%} on {len(held_out)} held-out pictures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
