"""Copies give back any box of what was written to them."""

import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.formats.volumes._copy_layouts import BrickLayout, OpenCopy, copy_layout
from feedline.formats.volumes._stored import boxes, region
from feedline.storage._cache import Appender

sides = st.integers(16, 70)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.lists(st.integers(1, 3), max_size=2), sides, st.integers(16, 20), sides),
    dtype=st.sampled_from(["?", "u1", "i2", "f2", "f4", "f8", "c8"]),
    is_reversed=st.booleans(),
    items=st.sampled_from([1, 50_000, 1 << 20]),
    seed=st.integers(0, 99),
)
def test_any_box_of_bricks_equals_numpys(tmp_path, shape, dtype, is_reversed, items, seed):
    rng, shape = np.random.default_rng(seed), (*shape[0], *shape[1:])
    array = rng.integers(0, 2 if dtype == "?" else 200, shape).astype(dtype)
    layout = copy_layout(shape, array.dtype, is_reversed)
    assert isinstance(layout, BrickLayout)
    with open(tmp_path / "copy", "w+b") as file:
        blocks = (array[region(*box)].copy() for box in boxes(shape, items, layout.steps))
        layout.write(blocks, Appender(file.fileno(), 7, 1 << 30))
        assert os.fstat(file.fileno()).st_size == 7 + layout.nbytes
        for order, kind in ("C", dtype), ("F", dtype), ("C", "c16"):
            start = tuple(rng.integers(0, shape).tolist())
            sizes = tuple(rng.integers(1, np.subtract(shape, start) + 1).tolist())
            out = np.zeros(sizes, kind, order)
            layout.read(OpenCopy(file.fileno(), 7, ""), start, out)
            np.testing.assert_array_equal(out, array[region(start, sizes)])
