"""The wavelet prior against PyWavelets."""

import itertools

import numpy as np
import pytest

from feedline.mri.backends.cpu._space import HostSpace
from feedline.mri.solvers._regularisers import WaveletSparsity
from support.direct_sum import noise
from support.peers import peer

pywt = peer("pywt")


@pytest.mark.parametrize("shape", [(64,), (32, 48), (32, 32, 32)], ids=str)
def test_the_details_are_four_levels_of_daubechies_2_at_some_shifts(shape):
    image, axes = noise(np.random.default_rng(0), shape, complex), range(-len(shape), 0)
    prior = WaveletSparsity(HostSpace(None, shape, image.dtype, None), shape, axes, 1.0)
    parts = prior.forward(image.reshape(1, -1), 1.0, None)
    assert len(parts) == 4 * len(shape)

    back = np.zeros((1, image.size), complex)
    prior.adjoint(parts, back)
    assert np.vdot(image, back) == pytest.approx(sum(np.vdot(part, part) for part in parts))

    # One axis is halved at a time. Its details are transformed along the later axes too.
    for part, axis in zip(parts, itertools.cycle(axes)):
        later, matches = range(axis, 0), []
        for shift in itertools.product((0, 1), repeat=len(later)):
            bands = pywt.dwtn(np.roll(image, shift, later), "db2", "periodization", later)
            details = [band for name, band in bands.items() if name[0] == "d"]
            if np.allclose(np.sort(np.abs(details).ravel()), np.sort(abs(part[0]))):
                coarse, _ = pywt.dwt(np.roll(image, shift[0], axis), "db2", "periodization", axis)
                matches.append(coarse)
        (image,) = matches
