"""Train a small network with plain JAX, to a held-out accuracy of at least 95%.

python examples/train_jax.py
"""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import shapes
from jax.example_libraries import optimizers

EPOCHS = 5
KERNELS = [(3, 3, 3, 16), (3, 3, 16, 32), (3, 3, 32, 32), (1, 1, 32, len(shapes.CLASSES))]
start, update, parameters = optimizers.adam(3e-3)


def predict(layers, images):
    for (kernel, bias), stride in zip(layers[:-1], (2, 1, 2), strict=True):
        axes = ("NHWC", "HWIO", "NHWC")
        images = jax.lax.conv_general_dilated(
            images, kernel, (stride, stride), "VALID", dimension_numbers=axes
        )
        images = jax.nn.relu(images + bias)
    kernel, bias = layers[-1]
    return images.max((1, 2)) @ kernel[0, 0] + bias


def loss(layers, batch):
    scores = jax.nn.log_softmax(predict(layers, batch["image"]))
    return -jnp.take_along_axis(scores, batch["label"][:, None], 1).mean()


@jax.jit
def step(count, state, batch):
    return update(count, jax.grad(loss)(parameters(state), batch), state)


@jax.jit
def count_right(state, batch):
    return (predict(parameters(state), batch["image"]).argmax(1) == batch["label"]).sum()


@jax.jit
def initial_state(key):
    draw, keys = jax.nn.initializers.he_uniform(), jax.random.split(key, len(KERNELS))
    return start([(draw(k, s), jnp.zeros(s[-1])) for k, s in zip(keys, KERNELS, strict=True)])


def main(folder: Path) -> None:
    train, held_out = shapes.load(folder)
    state = initial_state(jax.random.key(0))
    # Dropping the remainder keeps the shapes fixed, so that the step is compiled once.
    for count, batch in enumerate(train.batch(32, drop_remainder=True).repeat(EPOCHS)):
        state = step(count, state, jax.device_put(batch))
    right = sum(int(count_right(state, jax.device_put(batch))) for batch in held_out.batch(100))
    print(f"accuracy {right / len(held_out):.1%} on {len(held_out)} held-out pictures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
