"""An MNIST-style HDF5 file to shuffled float32 batches, channels last, with one-hot labels.

python examples/mnist_hdf5.py [FILE]     # by default the file that sample_data.py makes
"""

import sys

import feedline as fl
from feedline.transforms import Cast, ChannelsLast, OneHot

path = sys.argv[1] if len(sys.argv) > 1 else "sample-data/mnist.h5"
batches = (
    fl.read_hdf5(path, {"image": "features", "label": "targets"})
    .shuffle(seed=0)
    .map(ChannelsLast("image"))
    .map(Cast("image", "float32"))
    .map(OneHot("label", 10, "uint8"))
    .batch(11)
    .prefetch(10)
)
for batch in batches:
    print(batch["image"].shape, batch["image"].dtype, batch["label"].argmax(axis=1))
