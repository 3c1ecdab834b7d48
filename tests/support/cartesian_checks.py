"""The Cartesian back end against NumPy's FFT."""

import numpy as np

from feedline.mri import Cartesian
from support.direct_sum import noise

MASKS = ("full", "random", "columns", "rows", "planes", "ball", "one", "empty")


def make_mask(rng, shape, kind):
    if kind in ("columns", "rows", "planes"):
        axis = max(len(shape) - 1 - ("columns", "rows", "planes").index(kind), 0)
        sizes = [size if k == axis else 1 for k, size in enumerate(shape)]
        return np.broadcast_to(rng.random(sizes) < 0.6, shape)
    if kind == "ball":
        return sum((x / n - 0.5) ** 2 for x, n in zip(np.indices(shape), shape, strict=True)) < 0.2
    draws = rng.random(shape)
    return draws <= {"full": 1, "random": 0.3, "one": draws.min(), "empty": -1}[kind]


def assert_matches_numpy(rng, mask, coils, dtype, threads=None):
    """Check `forward`, `adjoint` and `normal`, with and without maps and weights."""
    backend = Cartesian(mask.shape, mask, dtype=dtype, threads=threads)._backend
    axes, points = tuple(range(1, mask.ndim + 1)), np.count_nonzero(mask)

    def forward(images):
        spectra = np.fft.fftn(np.fft.ifftshift(images.astype(complex), axes), axes=axes)
        return np.fft.fftshift(spectra, axes)[:, mask]

    def adjoint(samples):
        spectra = np.zeros((len(samples), *mask.shape), complex)
        spectra[:, mask] = samples
        images = np.fft.ifftn(np.fft.ifftshift(spectra, axes), axes=axes, norm="forward")
        return np.fft.fftshift(images, axes)

    def check(found, expected, typical):
        """A few values can be small by chance, so errors count against a `typical` size."""
        assert (found.shape, found.dtype) == (expected.shape, dtype)
        assert np.abs(found - expected).max(initial=0) <= 150 * np.finfo(dtype).eps * typical

    maps, x = noise(rng, (coils, *mask.shape), dtype), noise(rng, mask.shape, dtype)
    y = noise(rng, (coils, points), dtype)
    check(backend.forward(maps), forward(maps), mask.size**0.5)
    check(backend.forward(x, maps), forward(maps * x), mask.size**0.5)
    check(backend.adjoint(y), adjoint(y), points**0.5)
    check(backend.adjoint(y, maps), (maps.conj() * adjoint(y)).sum(0), (coils * points) ** 0.5)
    by_column = np.broadcast_to(rng.random(mask.shape[-1]), mask.shape)[mask]
    for weights in (None, rng.random(points), by_column):
        factors, typical = 1 if weights is None else weights, (mask.size * points) ** 0.5
        check(backend.normal(None, weights)(maps), adjoint(factors * forward(maps)), typical)
        expected = (maps.conj() * adjoint(factors * forward(maps * x))).sum(0)
        check(backend.normal(maps, weights)(x), expected, 3 * coils * typical)
