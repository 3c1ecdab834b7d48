"""What every NUFFT back end must do. Subclass `NufftSuite` as `Test...` and set `device`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.mri import NUFFT, Sense
from support import direct_sum
from support.direct_sum import noise, relative_error

PRECISIONS = [("complex64", eps) for eps in (1e-2, 1e-3, 1e-4, 1e-5)] + [
    ("complex128", eps) for eps in (1e-3, 1e-7, 1e-10, 1e-12)
]


def scattered(rng, points, shape):
    return rng.uniform(-np.pi, np.pi, (points, len(shape)))


def assert_matches_direct_sum(nufft, rng, leading=(), slack=1):
    x = noise(rng, (*leading, *nufft.shape), nufft.dtype)
    y = noise(rng, (*leading, nufft.points), nufft.dtype)
    samples, images = nufft.forward(x), nufft.adjoint(y)
    assert samples.dtype == images.dtype == nufft.dtype
    limit = slack * nufft.eps
    assert relative_error(samples, direct_sum.forward(nufft.om, nufft.shape, x)) <= limit
    assert relative_error(images, direct_sum.adjoint(nufft.om, nufft.shape, y)) <= limit


class NufftSuite:
    device = "cpu"

    def plan(self, om, shape, *arguments, **options):
        return NUFFT(om, shape, *arguments, device=self.device, **options)

    @pytest.fixture
    def rng(self):
        return np.random.default_rng(0)

    @pytest.mark.parametrize("shape", [(101,), (32, 27), (12, 9, 14)], ids=str)
    @pytest.mark.parametrize(("dtype", "eps"), PRECISIONS)
    def test_error_is_within_eps(self, rng, shape, dtype, eps):
        nufft = self.plan(scattered(rng, 700, shape), shape, eps, dtype)
        assert_matches_direct_sum(nufft, rng, (3,))
        # A corner pixel is the worst case: the apodisation is largest there.
        corner = np.zeros(shape)
        corner.flat[0] = 1
        exact = direct_sum.forward(nufft.om, shape, corner)
        assert np.abs(nufft.forward(corner) - exact).max() <= 2 * eps

    @pytest.mark.parametrize(
        "shape", [(1,), (2,), (2, 2), (1, 9), (37, 2), (2, 3, 2), (5, 1, 16), (1, 1, 1)], ids=str
    )
    def test_small_odd_and_mixed_sizes(self, rng, shape):
        assert_matches_direct_sum(self.plan(scattered(rng, 200, shape), shape), rng, (2,))

    @pytest.mark.parametrize("leading", [(), (1,), (5,), (8,), (2, 3), (19,)], ids=str)
    def test_leading_axes(self, rng, leading):
        assert_matches_direct_sum(self.plan(scattered(rng, 300, (20, 17)), (20, 17)), rng, leading)

    @pytest.mark.parametrize(("dtype", "eps"), [("complex64", 1e-5), ("complex128", 1e-12)])
    def test_points_on_grid_lines_and_beyond_pi(self, rng, dtype, eps):
        # Whole and half cells of every grid that a plan might choose.
        lines = np.concatenate([np.arange(-k, k + 1) * np.pi / k for k in range(16, 55)])
        values = np.concatenate(
            [lines, np.nextafter(lines, 9), np.nextafter(lines, -9), 2 * lines, lines + 20 * np.pi]
        )
        om = np.stack([values, rng.permutation(values)], axis=1)
        assert_matches_direct_sum(self.plan(om, (16, 15), eps, dtype), rng)

    def test_no_points_and_no_images(self, rng):
        nufft = self.plan(np.empty((0, 2)), (6, 5))
        assert nufft.forward(np.ones((3, 6, 5))).shape == (3, 0)
        np.testing.assert_array_equal(nufft.adjoint(np.ones((3, 0))), np.zeros((3, 6, 5)))
        nufft = self.plan(scattered(rng, 7, (6, 5)), (6, 5))
        assert nufft.forward(np.ones((0, 6, 5))).shape == (0, 7)
        assert nufft.adjoint(np.ones((2, 0, 7))).shape == (2, 0, 6, 5)

    def test_memory_layout_and_real_input_do_not_matter(self, rng):
        om = scattered(rng, 90, (10, 12))
        nufft = self.plan(om, (10, 12))
        for apply, shape in [(nufft.forward, (3, 10, 12)), (nufft.adjoint, (3, 90))]:
            real = rng.integers(-9, 9, shape)
            plain = real.astype(np.complex64)
            plain.flags.writeable = False
            strided = np.repeat(plain, 2, axis=-1)[..., ::2]
            for other in (real, real.tolist(), strided, plain.copy("F"), plain.astype(">c16")):
                np.testing.assert_array_equal(apply(other), apply(plain))
        x = noise(rng, (10, 12))
        np.testing.assert_array_equal(
            self.plan(om.copy("F"), (10, 12)).forward(x), nufft.forward(x)
        )

    @pytest.mark.parametrize("peak", [1e-6, 1e6])
    def test_scale_does_not_matter(self, rng, peak):
        nufft = self.plan(scattered(rng, 400, (16, 16)), (16, 16))
        x, y = noise(rng, (16, 16)), noise(rng, 400)
        assert relative_error(nufft.forward(x * peak) / peak, nufft.forward(x)) < 5e-6
        assert relative_error(nufft.adjoint(y * peak) / peak, nufft.adjoint(y)) < 5e-6

    def test_coincident_points_give_the_same_adjoint_every_time(self, rng):
        om = np.concatenate([np.full((4000, 2), 0.3), scattered(rng, 500, (24, 24))])
        y = noise(rng, (3, len(om)))
        first = self.plan(om, (24, 24)).adjoint(y)
        assert relative_error(first, direct_sum.adjoint(om, (24, 24), y)) <= 2e-5
        for threads in (1, 2, 7):
            nufft = self.plan(om, (24, 24), threads=threads)
            for _ in range(3):
                np.testing.assert_array_equal(nufft.adjoint(y), first)

    @pytest.mark.parametrize("shape", [(40,), (15, 18), (7, 8, 9)], ids=str)
    def test_adjoint_is_exact_even_when_eps_is_loose(self, rng, shape):
        nufft = self.plan(scattered(rng, 300, shape), shape, 1e-3, "complex128")
        x, y = noise(rng, (2, *shape), complex), noise(rng, (2, 300), complex)
        assert np.vdot(y, nufft.forward(x)) == pytest.approx(np.vdot(nufft.adjoint(y), x), 1e-11)

    @pytest.mark.parametrize("shape", [(40,), (15, 18), (7, 8, 9)], ids=str)
    @pytest.mark.parametrize(("coils", "points"), [(1, 30), (3, 2000), (11, 30), (11, 2000)])
    def test_fused_forms(self, rng, shape, coils, points):
        om = scattered(rng, points, shape)
        nufft = self.plan(om, shape)
        x, maps, y = noise(rng, shape), noise(rng, (coils, *shape)), noise(rng, (coils, points))
        sense, backend = Sense(nufft, maps), nufft._backend
        samples = direct_sum.forward(om, shape, maps * x)
        image = (maps.conj() * direct_sum.adjoint(om, shape, y)).sum(axis=0)
        assert relative_error(sense.forward(x), samples) <= 1e-5
        assert relative_error(sense.adjoint(y), image) <= 1e-5
        for weights in (None, rng.random(points, np.float32)):
            images = direct_sum.adjoint(om, shape, samples * (1 if weights is None else weights))
            assert relative_error(backend.normal(None, weights)(maps * x), images) <= 2e-5
            image = (maps.conj() * images).sum(axis=0)
            assert relative_error(sense.normal(x, weights=weights), image) <= 2e-5

    def test_pickled_plan_gives_the_same_bits(self, rng):
        nufft = self.plan(scattered(rng, 100, (9, 12)), (9, 12), 1e-3, units="cycles/fov")
        x = noise(rng, (9, 12))
        copy = pickle.loads(pickle.dumps(nufft))
        np.testing.assert_array_equal(copy.forward(x), nufft.forward(x))

    def test_one_plan_serves_several_threads(self, rng):
        nufft = self.plan(scattered(rng, 3000, (32, 32)), (32, 32))
        images = noise(rng, (12, 3, 32, 32))

        def there_and_back(x):
            return nufft.adjoint(nufft.forward(x))

        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(there_and_back, images))
        np.testing.assert_array_equal(together, [there_and_back(x) for x in images])

    def test_released_plan_says_so(self, rng):
        with self.plan(scattered(rng, 10, (4, 4)), (4, 4)) as nufft:
            nufft.forward(np.ones((4, 4)))
        nufft.release()
        with pytest.raises(ValueError, match="released"):
            nufft.forward(np.ones((4, 4)))
