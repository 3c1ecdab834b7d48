import numpy as np
import pytest

from feedline import mri
from support.direct_sum import noise, relative_error
from support.recon_suite import ReconSuite


class TestOnTheProcessor(ReconSuite):
    device = "cpu"


NUFFT = mri.NUFFT(mri.radial(4, 10), (6, 5))
SENSE = mri.Sense(NUFFT, mri.simulate_maps((6, 5), 3))
Y = np.ones((3, 40))
HOLED = np.where(np.arange(120).reshape(3, 40) == 47, np.nan, Y)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mri.Sense(NUFFT, np.ones((6, 5, 3))), ValueError, "last axis"),
        (lambda: mri.Sense(NUFFT, np.ones((6, 5))), ValueError, r"\(coils, 6, 5\)"),
        (lambda: mri.Sense(NUFFT, np.full((1, 6, 5), np.inf)), ValueError, "maps must be finite"),
        (lambda: mri.Sense(SENSE, SENSE.maps), TypeError, "not Sense"),
        (lambda: SENSE.adjoint(Y.T), ValueError, r"\(\.\.\., 3, 40\).*last axis"),
        (lambda: SENSE.adjoint(Y[:2]), ValueError, r"\(\.\.\., 3, 40\), not \(2, 40\)"),
        (lambda: SENSE.forward(np.ones((5, 6))), ValueError, r"6, 5\), not \(5, 6\)\.$"),
        (lambda: mri.cg(SENSE, Y.T), ValueError, "last axis"),
        (lambda: mri.cg(NUFFT, Y.T), ValueError, "last axis"),
        (lambda: mri.cg(Y, SENSE), TypeError, "operator must be"),
        (lambda: mri.cg(SENSE, HOLED), ValueError, r"nan.* at index \(1, 7\)"),
        (lambda: mri.cg(SENSE, Y, -1), ValueError, "iterations"),
        (lambda: mri.cg(SENSE, Y, l2=-1), ValueError, "l2"),
        (lambda: mri.cg(SENSE, Y, tolerance=np.nan), ValueError, "tolerance"),
        (lambda: mri.cg(SENSE, Y, weights=-Y[0]), ValueError, "negative"),
        (lambda: mri.cg(SENSE, Y, weights=Y), ValueError, r"shape \(40,\)"),
        (lambda: mri.cg(SENSE, Y, weights=1j * Y[0]), TypeError, "real"),
        (lambda: mri.cg(SENSE, Y, callback=True), TypeError, "callback"),
        (lambda: mri.tv(SENSE, Y, "l1"), TypeError, "strength"),
        (lambda: mri.tv(SENSE, Y, 0.1, "huber"), ValueError, "'l2', 'l1'"),
        (lambda: mri.density(SENSE), TypeError, "not Sense"),
        (lambda: mri.estimate_maps(NUFFT, Y.T), ValueError, "last axis"),
        (lambda: mri.estimate_maps(NUFFT, Y[0]), ValueError, r"\(coils, 40\)"),
        (lambda: mri.estimate_maps(NUFFT, HOLED), ValueError, "finite"),
        (lambda: mri.estimate_maps(NUFFT, Y, threshold=5), ValueError, "fraction"),
        (lambda: mri.estimate_maps(mri.NUFFT([3.0], 64), [[1]]), ValueError, "no sample"),
        (lambda: mri.compress_coils(Y, 4), ValueError, "y has 3"),
        (lambda: mri.compress_coils(Y.T, 2), ValueError, "last axis"),
        (lambda: mri.compress_coils(Y, 2, maps=SENSE.maps[:2]), ValueError, "3 coils"),
        (lambda: mri.Cartesian((4, 4), np.ones(3)), ValueError, "broadcast"),
        (lambda: mri.Cartesian((4, 4), np.full(4, 0.5)), ValueError, "only 0 and 1"),
        (lambda: mri.ifft(np.ones(4)), ValueError, "2 axes"),
        (lambda: mri.radial(4, 4, ndim=4), ValueError, "ndim"),
        (lambda: mri.spiral(4, 4, 0), ValueError, "turns"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(9,), (6, 7), (4, 5, 2)], ids=str)
def test_cartesian_is_the_nufft_on_the_grid(shape):
    rng = np.random.default_rng(0)
    mask, maps = rng.random(shape) < 0.7, noise(rng, (3, *shape))
    mask[tuple(slice(n // 2 - 1, n // 2 + 2) for n in shape)] = True
    cycles = np.argwhere(mask) - np.array(shape) // 2
    plain = mri.Sense(mri.Cartesian(shape, mask), maps)
    general = mri.Sense(mri.NUFFT(cycles, shape, units="cycles/fov"), maps)
    x, y, weights = noise(rng, shape), noise(rng, (3, *shape)), rng.random(shape)
    samples = plain.forward(x)
    assert samples.dtype == np.complex64 and not samples[:, ~mask].any()
    assert relative_error(samples[:, mask], general.forward(x)) < 2e-5
    assert relative_error(plain.adjoint(y), general.adjoint(y[:, mask])) < 2e-5
    assert (
        relative_error(plain.normal(x, weights=weights), general.normal(x, weights=weights[mask]))
        < 2e-5
    )
    assert relative_error(mri.cg(plain, y, 99), mri.cg(general, y[:, mask], 99)) < 1e-3
    np.testing.assert_allclose(mri.density(general.nufft), mri.density(plain.nufft)[mask], 0.03)
    assert relative_error(mri.tv(plain, y, 0.05), mri.tv(general, y[:, mask], 0.05)) < 0.02


def test_fft_is_centred_and_orthonormal():
    x = noise(np.random.default_rng(0), (2, 5, 6))
    assert relative_error(mri.fft(x), mri.Cartesian((5, 6)).forward(x) / np.sqrt(30)) < 1e-6
    assert relative_error(mri.ifft(mri.fft(x, ndim=3), ndim=3), x) < 1e-6


def test_undersampled_cartesian_scan_is_unfolded_with_estimated_maps():
    image, lines = mri.phantom((64, 64)), np.arange(64)
    fourier = mri.Cartesian((64, 64), (lines % 2 == 0) | (abs(lines - 32) <= 12))
    y = fourier.forward(mri.simulate_maps((64, 64)) * image)
    sense = mri.Sense(fourier, mri.estimate_maps(fourier, y))
    assert relative_error(abs(mri.gridding(sense, y)), image) > 0.2
    assert relative_error(abs(mri.cg(sense, y)), image) < 0.05


def test_rss_keeps_extreme_values():
    for scale in (1e-30, 1e30):
        found = mri.rss(np.array([[3j, 4]], np.complex64) * scale, axis=-1)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, [5 * scale], 1e-6)


def test_compression_keeps_the_leading_singular_values_and_the_model():
    sense = mri.Sense(mri.NUFFT(mri.radial(20, 32), (16, 16)), mri.simulate_maps((16, 16), 12))
    image = mri.phantom((16, 16))
    y = sense.forward(image)
    fewer, maps = mri.compress_coils(y, 4, maps=sense.maps)
    assert fewer.dtype == maps.dtype == np.complex64
    np.testing.assert_allclose(mri.rss(fewer, axis=1), np.linalg.svd(y, compute_uv=False)[:4], 1e-4)
    assert relative_error(mri.Sense(sense.nufft, maps).forward(image), fewer) < 2e-5
    np.testing.assert_array_equal(mri.compress_coils(y, 4), fewer)
