import numpy as np
import pytest

import feedline as fl
from feedline import mri
from support.direct_sum import relative_error


def normal(rng, *shape):
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0]


def covariance(samples):
    return np.cov(samples.reshape(len(samples), -1), bias=True)


@pytest.mark.parametrize("scale", [1, 1e-7])
def test_other_noise_of_the_same_coils_becomes_white(rng, scale):
    mixing = scale * normal(rng, 5, 5)
    scan, y = ((mixing @ normal(rng, 5, 40_000)).astype(np.complex64) for _ in range(2))
    white = mri.whiten(y.reshape(5, 200, 200), scan)
    assert white.shape == (5, 200, 200) and white.dtype == np.complex64
    np.testing.assert_allclose(covariance(white), np.eye(5), atol=0.03)


@pytest.mark.parametrize("sets", [(), (2,)])
def test_maps_are_mixed_so_that_they_still_explain_the_data(rng, sets):
    fourier, maps, image = (
        mri.Cartesian((8, 6)),
        normal(rng, *sets, 4, 8, 6),
        normal(rng, *sets, 8, 6),
    )
    noise = normal(rng, 4, 4) @ normal(rng, 4, 100)
    y, mixed = mri.whiten(mri.Sense(fourier, maps).forward(image), noise, maps=maps)
    assert relative_error(mri.Sense(fourier, mixed).forward(image), y) < 1e-5


def test_a_dead_coil_stays_zero_and_a_repeated_one_is_not_amplified(rng):
    noise = normal(rng, 4, 1000)
    noise[0], noise[3] = 0, noise[2]
    white = mri.whiten(noise, noise)
    assert not white[0].any()
    np.testing.assert_allclose(np.linalg.eigvalsh(covariance(white)), [0, 0, 1, 1], atol=0.02)
    with pytest.warns(fl.FeedlineWarning, match=r"empty for coils \[0\]"):
        mri.whiten(normal(rng, 4, 10), noise)


def test_a_short_noise_scan_draws_a_warning_and_amplifies_nothing(rng):
    with pytest.warns(fl.FeedlineWarning, match="3 noise samples.*at least 32"):
        white = mri.whiten(normal(rng, 8, 5000), normal(rng, 8, 3))
    assert np.linalg.eigvalsh(covariance(white)).max() < 3


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (np.ones((100, 4)), "coils on the first axis"),
        (np.zeros((4, 100)), "all zero"),
        (np.full((4, 100), np.nan), "noise"),
    ],
)
def test_a_noise_scan_that_cannot_be_used_is_refused(noise, message):
    with pytest.raises(ValueError, match=message):
        mri.whiten(np.ones((4, 10)), noise)


def test_two_sets_of_two_coils_are_told_apart_on_spokes(rng):
    nufft, maps = mri.NUFFT(mri.radial(5, 8), (8, 6)), normal(rng, 2, 2, 8, 6)
    image, noise = normal(rng, 2, 8, 6), normal(rng, 2, 2) @ normal(rng, 2, 100)
    y, mixed = mri.whiten(mri.Sense(nufft, maps).forward(image), noise, maps=maps)
    assert relative_error(mri.Sense(nufft, mixed).forward(image), y) < 1e-4
