"""A source and a transform that tests can watch and break."""

import numpy as np

import feedline as fl
from feedline._errors import Location
from feedline.dataset._source import BuiltinSource


class Numbers(BuiltinSource):
    """`x` is the index and `y` is twice that, stored in blocks; `damaged` rows fail.

    The engine treats it as it does the package's own sources, with their hooks for slow storage.
    """

    keys = ("x", "y")

    def __init__(self, count, block=10, damaged=(), skip=False):
        self.count, self.block, self.damaged, self.skips_errors = count, block, damaged, skip
        self.reads = []

    def __len__(self):
        return self.count

    def read(self, indices, keys, context):
        self.reads.append((indices.tolist(), keys))
        for row in np.flatnonzero(np.isin(indices, self.damaged)):
            context.fail(row, fl.CorruptRecordError("is damaged."))
        return {key: indices * (1 + self.keys.index(key)) for key in keys}

    def locate(self, index):
        return Location("numbers", index)

    def fingerprint(self):
        return "numbers"

    def blocks(self):
        return np.append(np.arange(0, self.count, self.block), self.count)


class Noise(fl.Transform):
    """Adds the random column `noise`, and fails where `x` is in `damaged`."""

    inputs, outputs, random = ("x",), ("x", "noise"), True

    def __init__(self, damaged=()):
        self.damaged = damaged

    def apply(self, columns, context):
        for row in np.flatnonzero(np.isin(columns["x"], self.damaged)):
            context.fail(row, fl.ImageError("cannot be decoded."))
        return {"x": columns["x"], "noise": context.uniform("noise")}


def numbers(count, **options):
    return fl.from_source(Numbers(count, **options))


def column(elements, key="x"):
    """One key of each element, as plain lists and numbers."""
    return [element[key].tolist() for element in elements]


def flat(batches, key="x"):
    return [value for batch in column(batches, key) for value in batch]


def plain(elements):
    return [{key: np.asarray(value).tolist() for key, value in e.items()} for e in elements]


def read_at_once(dataset, indices, key="x"):
    """One column of the examples at `indices`, from one read that gets them in this order."""
    indices = np.array(indices, np.int64)
    if not len(indices):  # An empty subset has no batch, so the source itself is asked.
        return dataset._node.origin.read(indices, (key,), fl.Context(0))[key]
    return dataset.subset(indices).batch(len(indices))[0][key]
