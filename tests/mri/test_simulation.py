import numpy as np
import pytest

from feedline import mri


def angles(om, samples):
    ends = om.reshape(-1, samples, 2)[:, -1]
    return np.degrees(np.arctan2(ends[:, 1], ends[:, 0]))


def test_spokes_pass_through_the_centre_at_their_angles():
    om = mri.radial(4, 8)
    np.testing.assert_allclose(angles(om, 8), [0, 45, 90, 135])
    np.testing.assert_allclose(om[:8, 0], np.fft.fftshift(np.fft.fftfreq(8)) * 2 * np.pi)
    golden = mri.golden_angle(9, 8)
    np.testing.assert_allclose(np.diff(angles(golden, 8)) % 360, 111.246, atol=1e-3)
    np.testing.assert_array_equal(mri.golden_angle(4, 8, first=5), golden[40:])


@pytest.mark.parametrize("trajectory", [mri.radial, mri.golden_angle])
def test_spokes_in_three_dimensions_leave_no_gap(trajectory):
    directions = trajectory(500, 4, ndim=3)[::4] / np.pi
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1)
    probes = np.random.default_rng(0).normal(size=(3, 2000))
    nearest = abs(directions @ probes).max(axis=0) / np.linalg.norm(probes, axis=0)
    assert np.degrees(np.arccos(nearest.min())) < 8


def test_spiral_winds_outwards_in_even_steps():
    arms = mri.spiral(4, 500, 3) @ [1, 1j]
    first, second = arms[:500], arms[500:1000]
    np.testing.assert_allclose(second, 1j * first, atol=1e-12)
    np.testing.assert_allclose(np.unwrap(np.angle(first)), 6 * abs(first), atol=1e-9)
    assert first[0] == 0 and 3.13 < abs(first[-1]) < np.pi
    assert abs(np.diff(first)).max() < 1.5 * abs(np.diff(first)).min()


def test_propeller_defaults():
    om = mri.propeller()
    assert om.shape == (122_880, 2)
    z = ((200 - 127.5) + 1j * (11.5 - 3)) * np.exp(1j * np.pi * 7 / 20) * 2 * np.pi / 256
    np.testing.assert_allclose(om.reshape(20, 24, 256, 2)[7, 3, 200], [z.real, z.imag])


def test_phantom_has_the_same_middle_in_every_dimension():
    volume = mri.phantom((9, 64, 50))
    assert volume.dtype == np.float32 and (volume.min(), volume.max()) == (0, 1)
    np.testing.assert_array_equal(volume[4], mri.phantom((64, 50)))
    np.testing.assert_array_equal(volume[4, 32], mri.phantom((50,)))
    np.testing.assert_allclose(volume[4, [21, 32], 25], [0.3, 0.2], 1e-6)


@pytest.mark.parametrize("shape", [(40,), (32, 31), (20, 21, 22)], ids=str)
def test_simulated_maps_are_smooth_complex_and_distinct(shape):
    maps = mri.simulate_maps(shape, 4)
    assert maps.shape == (4, *shape) and maps.dtype == np.complex64
    np.testing.assert_allclose(mri.rss(maps), 1, atol=1e-6)
    assert abs(np.diff(maps)).max() < 0.2 < abs(maps.imag).max()
    assert np.linalg.matrix_rank(maps.reshape(4, -1)) == 4
