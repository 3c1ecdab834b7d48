"""The batches of mnist_hdf5.py, from a generator that yields whole (images, labels) batches.

python examples/mnist_generator.py [FILE]     # by default the file that sample_data.py makes
"""

import sys

import h5py

import feedline as fl
from feedline.transforms import Cast, ChannelsLast, OneHot

path = sys.argv[1] if len(sys.argv) > 1 else "sample-data/mnist.h5"


def read_batches():
    with h5py.File(path) as file:
        for start in range(0, len(file["features"]), 11):
            yield file["features"][start : start + 11], file["targets"][start : start + 11]


batches = (
    fl.from_generator(read_batches)
    .map(ChannelsLast(0))  # in a tuple, a column's key is its place
    .map(Cast(0, "float32"))
    .map(OneHot(1, 10, "uint8"))
    .prefetch(10)
    .shuffle(seed=0, window=10)
)
for images, labels in batches:
    print(images.shape, images.dtype, labels.argmax(axis=1))
