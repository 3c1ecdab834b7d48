"""The native loops of the solvers, against NumPy."""

import numpy as np
import pytest

from feedline._native import vectors
from feedline.mri.backends._space import Taps
from feedline.mri.backends.cpu._space import HostSpace
from support.direct_sum import noise


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("inner", [1, 5])
@pytest.mark.parametrize("width", [1, 2, 4, 7])
def test_along_axis_is_a_matrix_product(dtype, inner, width):
    rng, space = np.random.default_rng(0), HostSpace(None, (), np.dtype(dtype), None)
    taps = Taps(rng.integers(9, size=(6, width)), rng.random((6, width)), 9)
    matrix = np.zeros((6, 9))
    np.add.at(matrix, (np.arange(6)[:, None], taps.columns), taps.weights)
    source = noise(rng, (2, 3, 9, inner), dtype)
    expected = (matrix @ source).reshape(2, -1)
    arguments = space.put_taps(taps), inner, source.reshape(2, -1)
    found = space.along_axis(*arguments, 2.0)
    np.testing.assert_allclose(found, 2 * expected, atol=1e-5)
    np.testing.assert_allclose(space.along_axis(*arguments, -3.0, found), -expected, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_clip_shortens_only_what_is_too_long(count):
    parts = noise(np.random.default_rng(0), (count, 2, 33)) * np.float32(np.linspace(0, 2, 33))
    expected = parts / np.maximum(np.linalg.norm(parts, axis=0) / 1.5, 1)
    vectors.clip(list(parts), 1.5)
    np.testing.assert_allclose(parts, expected, 1e-6)


def test_sizes_that_do_not_agree_are_refused():
    six, four, real = np.ones(6, np.complex64), np.ones(4, np.complex64), np.ones(2, np.float32)
    columns = np.array([[0], [1]], np.int32)
    for call in (
        lambda: vectors.add(six, four, real),
        lambda: vectors.clip([six, four], 1.0),
        lambda: vectors.clip([], 1.0),
        lambda: vectors.ascend_data(six, six, four, real, real, False),
        lambda: vectors.along_axis(columns, real, 3, 1, six, 1.0, six.copy(), False),
        lambda: vectors.along_axis(columns + 2, real, 3, 1, six, 1.0, four, False),
        lambda: vectors.along_axis(columns - 1, real, 3, 1, six, 1.0, four, False),
    ):
        with pytest.raises(ValueError, match="do not agree"):
            call()
