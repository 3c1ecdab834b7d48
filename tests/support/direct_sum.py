"""The non-uniform Fourier transform from its definition, in double precision."""

import numpy as np


def _factors(om, shape):
    om = np.asarray(om, np.float64).reshape(-1, len(shape))
    return [np.exp(-1j * np.outer(om[:, k], np.arange(n) - n // 2)) for k, n in enumerate(shape)]


def forward(om, shape, x):
    """`(..., *shape)` to `(..., M)`."""
    *others, last = _factors(om, shape)
    y = np.asarray(x, np.complex128) @ last.T
    for factor in reversed(others):
        y = (y * factor.T).sum(axis=-2)
    return y


def adjoint(om, shape, y):
    """`(..., M)` to `(..., *shape)`."""
    *others, last = _factors(om, shape)
    x = np.asarray(y, np.complex128)
    for factor in others:
        x = x[..., None, :] * factor.T.conj()
    return x @ last.conj()


def relative_error(found, expected):
    """In the L2 norm."""
    assert np.shape(found) == np.shape(expected)
    return np.linalg.norm(np.ravel(found - expected)) / np.linalg.norm(np.ravel(expected))


def noise(rng, shape, dtype="complex64"):
    """Complex Gaussian values."""
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)
