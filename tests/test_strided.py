"""`copy_into` against NumPy's own assignment."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline._strided import copy_into

TYPES = ["?", "u1", "<i2", ">i2", "<f2", "<f4", ">f4", "<i8", "<f8"]


@st.composite
def views(draw, shape):
    """A function that makes an array, and a view of it with `shape` in any order and steps."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]

    def make(dtype, seed):
        sizes = [shape[axis] * abs(steps[axis]) + 2 for axis in order]
        base = np.asarray(np.random.default_rng(seed).integers(0, 100, sizes)).astype(dtype)
        inner = base[(..., *[slice(1, -1)] * len(shape))].transpose(np.argsort(order).tolist())
        return base, inner[(..., *(slice(None, None, step) for step in steps))]

    return make


@settings(max_examples=150)
@given(st.data(), st.lists(st.sampled_from([0, 1, 2, 3, 8, 17]), max_size=4))
def test_any_view_is_copied_and_nothing_else_is_written(data, shape):
    source_type = data.draw(st.sampled_from(TYPES))
    target_type = data.draw(st.sampled_from([source_type, "<f8", "<c16"]))
    _, source = data.draw(views(shape))(source_type, 0)
    make = data.draw(views(shape))
    (found, target), (expected, twin) = make(target_type, 1), make(target_type, 1)
    copy_into(target, source)
    twin[...] = source
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16"])
def test_every_order_of_axes_that_span_several_tiles(rng, dtype):
    values = rng.integers(0, 256, (67, 33, 130)).astype(dtype)
    for order in itertools.permutations(range(3)):
        source = values.transpose(order)
        copy_into(target := np.zeros(source.shape, dtype), source)
        assert np.array_equal(target, source)


def test_unaligned_repeated_and_read_only_sources(rng):
    data = rng.bytes(2000)
    for offset, strides in (1, (4, 80)), (0, (5, 100)), (0, (0, 4)):
        source = np.ndarray((20, 17), "u4", data, offset, strides)
        copy_into(target := np.zeros((20, 17), "u4"), source)
        assert np.array_equal(target, source)


def test_the_bits_of_floats_are_kept(rng):
    bits = rng.integers(0x7F800001, 0x7FFFFFFF, (20, 20), "u4")
    copy_into(target := np.zeros((20, 20), "f4"), bits.view("f4").T)
    assert np.array_equal(target.view("u4"), bits.T)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_a_few_channels_move_last(rng, dtype, channels):
    source = np.moveaxis(rng.integers(0, 256, (channels, 3, 77)).astype(dtype)[..., 1:], 0, -1)
    copy_into(target := np.zeros(source.shape, dtype), source)
    assert np.array_equal(target, source)
