"""Temporal total variation and wavelets."""

import functools

import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize

from feedline import mri
from support.direct_sum import noise, relative_error
from support.operator_suite import matrix_of
from support.recon_suite import differences, tv_objective


@pytest.mark.parametrize(("strength", "temporal"), [(0, 0.05), (0.02, 0.05), (0.05, 0)])
def test_temporal_tv_minimises_the_documented_objective(strength, temporal):
    rng, count = np.random.default_rng(0), 3
    frames = mri.Frames(mri.NUFFT(om, (3, 4)) for om in rng.uniform(-3, 3, (count, 14, 2)))
    sense = mri.Sense(frames, noise(rng, (2, 3, 4)))
    y = sense.forward(rng.random(sense.shape).round()) + noise(rng, (count, 2, 14))
    weights = rng.uniform(1, 3, (count, 14))
    power, peak = np.mean(mri.rss(sense.maps) ** 2), abs(mri.gridding(sense, y)).max()
    factor, edges = power * weights.sum() / count * peak, differences(sense.shape)
    term = functools.partial(tv_objective, matrix_of(sense), y.ravel())
    halves = weights.repeat(2, axis=0).ravel() / 2

    def objective(values, smoothing):
        in_time = term(halves, factor * temporal, edges[:1], "l2", smoothing, values)
        in_space = term(halves, factor * strength, edges[1:], "l2", smoothing, values)
        return in_time[0] + in_space[0], in_time[1] + in_space[1]

    best = np.zeros(2 * np.prod(sense.shape))
    for smoothing in (1e-2, 1e-4):
        best = scipy.optimize.minimize(objective, best, (smoothing,), "L-BFGS-B", True, tol=1e-10).x
    found = mri.tv(sense, y, strength, temporal=temporal, iterations=400, weights=weights)
    values = found.astype(complex).ravel().view(float)
    assert objective(values, 1e-12)[0] <= objective(best, 1e-12)[0] * 1.001
    assert relative_error(values, best) < 0.01


def test_temporal_tv_recovers_a_movie_from_few_spokes_a_frame():
    shape, count = (32, 32), 10
    movie = np.stack([scipy.ndimage.gaussian_filter(mri.phantom(shape), 0.7)] * count)
    movie[count // 2 :, 12:18, 12:18] += 0.5
    frames = mri.Frames(mri.NUFFT(mri.golden_angle(5, 64, first=5 * k), shape) for k in range(10))
    sense = mri.Sense(frames, mri.simulate_maps(shape, 4))
    y = sense.forward(movie)
    found = mri.tv(sense, y, 0.0, temporal=0.002)
    assert relative_error(found, movie) < relative_error(mri.cg(sense, y), movie) / 2.5
    rise = (found[5] - found[4])[12:18, 12:18].real.mean()
    assert rise == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("shape", [(201,), (47, 64), (16, 21, 18), (3, 60)], ids=str)
def test_wavelets_remove_noise_at_any_size_and_scale(shape):
    axes = np.ix_(*(np.linspace(-1, 1, size) for size in shape))
    image = np.exp(-3 * sum(axis**2 for axis in axes) + 1j * axes[-1])
    noisy, grid = image + 0.1 * noise(np.random.default_rng(0), shape), mri.Cartesian(shape)
    y = grid.forward(noisy)
    found = mri.wavelet(grid, y, 0.02)
    assert relative_error(found, image) < relative_error(noisy, image) / 2
    assert relative_error(mri.wavelet(grid, y, 0.0), noisy) < 1e-5
    small, nothing = mri.wavelet(grid, [y * 1e-5, y * 0], 0.02)
    assert relative_error(small * 1e5, found) < 1e-4 and not nothing.any()
    np.testing.assert_array_equal(mri.wavelet(grid, y, 0.02), found)


@pytest.mark.parametrize("solve", [mri.tv, mri.wavelet])
def test_with_its_density_a_user_s_radial_operator_does_as_well_as_sense(solve):
    nufft, image = mri.NUFFT(mri.golden_angle(20, 96), (48, 48)), mri.phantom((48, 48))
    sense = mri.Sense(nufft, mri.simulate_maps((48, 48), 4))

    class Own(mri.Operator):
        shape, forward, adjoint = sense.shape, sense.forward, sense.adjoint

    y, weights = sense.forward(image), mri.density(nufft)
    own, built_in = (solve(A, y, 0.002, iterations=50, weights=weights) for A in (Own(), sense))
    assert relative_error(own, image) < 1.15 * relative_error(built_in, image)
