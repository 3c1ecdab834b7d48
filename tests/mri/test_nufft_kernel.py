"""The kernel, used as its module's docstring says, with NumPy's FFT."""

import numpy as np
import pytest

from feedline.mri.backends._kernel import choose_kernel, fast_size
from support import direct_sum


@pytest.mark.parametrize("size", [1, 2, 31, 100])
@pytest.mark.parametrize("eps", [1e-2, 1e-6, 1e-12])
def test_every_entry_is_within_eps_in_one_dimension(size, eps):
    kernel = choose_kernel((size,), 1000, eps, np.dtype("complex128"))
    om = np.linspace(-4, 4, 1001)[:, None]
    padded = np.zeros((size, *kernel.grid))
    padded[np.arange(size), np.arange(size) - size // 2] = kernel.apodisation[0]
    first, t = kernel.locate(om, 0)
    taps = np.fft.fft(padded).take(first[:, None] + np.arange(kernel.width), axis=1, mode="wrap")
    found = (taps * kernel.weights(t, 0)).sum(axis=-1)
    assert np.abs(found - direct_sum.forward(om, (size,), np.eye(size))).max() <= 1.1 * eps


def test_more_points_buy_a_larger_grid_and_a_narrower_kernel():
    few, many = (choose_kernel((256, 256), m, 1e-4, np.dtype("c8")) for m in (100, 10**7))
    assert many.width < few.width
    assert many.grid > few.grid


def test_fast_size():
    assert [fast_size(n) for n in (1, 7, 8, 8.1, 4097, 10**9)] == [1, 8, 8, 9, 4320, 10**9]
