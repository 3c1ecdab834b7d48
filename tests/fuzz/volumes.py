"""The target for volumes in NumPy's format. What is read must be what NumPy reads."""

import contextlib
import tempfile
import warnings
from pathlib import Path

import numpy as np

import feedline as fl
import feedline.formats.volumes._reader


def volume(data):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(fl.FeedlineError):
        (path := Path(folder, "a.npy")).write_bytes(data)
        list(fl.read_patches({"x": path}, 3, foreground="x", share=1).prefetch(0))
        (case,) = fl.read_volumes({"x": path}, channels="last").prefetch(0)
        # NumPy is stricter about versions and encodings.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            assert np.array_equal(case["x"], np.load(path), equal_nan=True)
