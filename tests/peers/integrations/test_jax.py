import numpy as np

import feedline as fl
from support.peers import peer

jax = peer("jax")


def test_numeric_batches_go_to_the_device_as_they_are(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "image": rng.random((12, 128, 128), np.float32),
        "mask": rng.integers(0, 255, (12, 5), np.uint8),
        "kspace": rng.random((12, 3)).astype(np.complex64),
        "label": np.arange(12),
    }
    shards = fl.write_tfrecord(fl.from_arrays(columns), tmp_path / "part").paths
    batches = fl.read_tfrecord(shards).shuffle().shard(0, 1, even="pad").batch(4)
    # JAX may keep a batch's memory as its own, so later passes must leave it alone.
    kept = [jax.device_put(batch) for _ in range(3) for batch in batches]
    assert len(kept) == 9
    for batch in kept:
        assert all(isinstance(value, jax.Array) for value in batch.values())
        for key, values in columns.items():
            np.testing.assert_array_equal(batch[key], values[np.asarray(batch["label"])])
