"""Pipelines made of a user's own classes, for the tests of PyTorch, Keras and Ray.

The classes are local to a function, where plain pickle cannot find them. Each pipeline has the
columns `x` and `noise`, differs from epoch to epoch, and skips the examples 4 and 17.
"""

import numpy as np

import feedline as fl

COUNT, DAMAGED = 24, (4, 17)


def _source():
    class Counting(fl.Source):
        keys = ("x",)

        def __len__(self):
            return COUNT

        def read(self, indices, keys, context):
            for row in np.flatnonzero(np.isin(indices, DAMAGED)):
                context.fail(row, OSError("the file is gone"))
            return dict.fromkeys(keys, indices)

    return fl.from_source(Counting(), on_error="skip")


def _sequence():
    class Items:
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            if index in DAMAGED:
                raise OSError("the file is gone")
            return {"x": index}

    return fl.from_sequence(Items(), on_error="skip")


def _noisy(dataset):
    class AddNoise(fl.Transform):
        inputs, outputs, random = ("x",), ("x", "noise"), True

        def apply(self, columns, context):
            return {"x": columns["x"], "noise": context.uniform("level").astype(np.float32)}

    return dataset.map(AddNoise())


def _merged():
    return fl.merge([_source(), fl.from_arrays({"twice": 2 * np.arange(COUNT)})])


PIPELINES = {
    "source": lambda: _noisy(_source().shuffle(1)),
    "sequence": lambda: _noisy(_sequence().shuffle(1)),
    "subset": lambda: _noisy(_source().subset(np.arange(COUNT) % 3 > 0).shuffle(1)),
    "sample": lambda: _noisy(_sequence().sample(np.arange(COUNT), seed=2)),
    "merge": lambda: _noisy(_merged().shuffle(1)),
}


def all_joined():
    """All of the pipelines in one, for workers that are slow to start."""
    return fl.concat([make().select("x", "noise") for make in PIPELINES.values()])


# The start of a script, whose classes no other process can import.
IN_MAIN = """
import numpy as np
import feedline as fl

class Squares(fl.Source):
    keys = ("x",)
    def __len__(self):
        return 12
    def read(self, indices, keys, context):
        return {key: indices**2 for key in keys}

class AddNoise(fl.Transform):
    inputs, outputs, random = ("x",), ("x",), True
    def apply(self, columns, context):
        return {"x": columns["x"] + context.uniform("level").astype(np.float32)}

def make():
    return fl.from_source(Squares()).shuffle(1).map(AddNoise())
"""
