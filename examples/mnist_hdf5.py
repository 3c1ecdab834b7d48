"""An MNIST-style HDF5 file to shuffled float32 batches, channels last, with one-hot labels.

python sample_data.py && python mnist_hdf5.py mnist.h5
"""

import sys

import feedline as fl
from feedline.transforms import Cast, ChannelsLast, OneHot

batches = (
    fl.read_hdf5(sys.argv[1], {"image": "features", "label": "targets"})
    .shuffle(seed=0)
    .map(ChannelsLast("image"))
    .map(Cast("image", "float32"))
    .map(OneHot("label", 10, "uint8"))
    .batch(11)
    .prefetch(10)
)
for batch in batches:
    print(batch["image"].shape, batch["image"].dtype, batch["label"].argmax(axis=1))
