"""What reconstructions must do on every back end. Subclass `ReconSuite` and set `device`."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize

from feedline import mri
from support import direct_sum
from support.direct_sum import noise, relative_error

SHAPES = [(13,), (6, 7), (3, 4, 3)]


def dense(sense):
    """The operator's matrix by the direct sum: (coils * M, pixels)."""
    basis = np.eye(np.prod(sense.shape)).reshape(-1, 1, *sense.shape)
    columns = direct_sum.forward(sense.nufft.om, sense.shape, basis * sense.maps)
    return columns.reshape(len(basis), -1).T


def differences(shape):
    """Forward differences along each axis, zero at the far edge: (axes, pixels, pixels)."""
    basis = np.eye(np.prod(shape)).reshape(*shape, -1)
    steps = [np.diff(basis, axis=k, append=basis.take([-1], k)) for k in range(len(shape))]
    return np.reshape(steps, (len(shape), basis.shape[-1], -1))


def tv_objective(matrix, y, weights, factor, edges, loss, smoothing, parts):
    """The documented objective and its gradient, with corners rounded by `smoothing`."""
    x = parts.view(complex)
    residual, slopes = matrix @ x - y, edges @ x
    lengths = np.sqrt((abs(slopes) ** 2).sum(axis=0) + smoothing**2)
    if loss == "l2":
        value, pull = (weights * abs(residual) ** 2).sum() / 2, weights * residual
    else:
        sizes = np.sqrt(abs(residual) ** 2 + smoothing**2)
        value, pull = (weights * sizes).sum(), weights * residual / sizes
    gradient = pull @ matrix.conj() + factor * np.tensordot(slopes / lengths, edges, 2)
    return value + factor * lengths.sum(), gradient.view(float)


class ReconSuite:
    device = "cpu"

    @pytest.fixture
    def rng(self):
        return np.random.default_rng(0)

    def plan(self, om, shape, *arguments):
        return mri.NUFFT(om, shape, *arguments, device=self.device)

    def random_sense(self, rng, shape, points=60, coils=3, precision=(1e-5, "complex64")):
        om = rng.uniform(-np.pi, np.pi, (points, len(shape)))
        return mri.Sense(self.plan(om, shape, *precision), noise(rng, (coils, *shape)))

    def scan(self, om, shape=(32, 32), coils=4):
        sense = mri.Sense(self.plan(om, shape), mri.simulate_maps(shape, coils))
        image = mri.phantom(shape)
        return sense, image, sense.forward(image)

    @pytest.mark.parametrize("shape", [*SHAPES, (1,), (5, 1), (1, 2, 1)], ids=str)
    @pytest.mark.parametrize("points", [20, 3000])
    def test_sense_equals_its_matrix(self, rng, shape, points):
        sense = self.random_sense(rng, shape, points)
        matrix, x, y = dense(sense), noise(rng, (2, *shape)), noise(rng, (2, 3, points))
        samples = (x.reshape(2, -1) @ matrix.T).reshape(y.shape)

        def adjoint(data):
            return (data.reshape(2, -1) @ matrix.conj()).reshape(x.shape)

        assert relative_error(sense.forward(x), samples) < 1e-5
        assert relative_error(sense.adjoint(y), adjoint(y)) < 2e-5
        assert np.vdot(y, sense.forward(x)) == pytest.approx(np.vdot(sense.adjoint(y), x), 1e-4)
        weights = rng.random(points)
        for given in (None, weights, weights, None):
            weights[0] += 50  # a change in place must not meet a stale preparation
            expected = adjoint(samples * (1 if given is None else given))
            assert relative_error(sense.normal(x, weights=given), expected) < 2e-5
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(sense)).normal(x), sense.normal(x))

    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    @pytest.mark.parametrize(("l2", "limit"), [(0, 1e-4), (0.05, 5e-3)])
    def test_cg_solves_weighted_least_squares(self, rng, shape, l2, limit):
        sense = self.random_sense(rng, shape)
        y, weights = noise(rng, (3, 60)), rng.uniform(100, 900, 60)
        matrix = dense(sense)
        back = matrix.conj().T * np.tile(weights, 3)
        normal = back @ matrix
        normal += l2 * np.linalg.norm(normal, 2) * np.eye(len(normal))
        expected = np.linalg.solve(normal, back @ y.ravel()).reshape(shape)
        found = mri.cg(sense, y, 200, l2, weights)
        assert found.dtype == np.complex64
        assert relative_error(found, expected) < limit

    def test_cg_reaches_double_precision(self, rng):
        sense = self.random_sense(rng, (6, 7), precision=(1e-12, "complex128"))
        x = noise(rng, (6, 7), complex)
        y = (dense(sense) @ x.ravel()).reshape(3, -1)
        assert relative_error(mri.cg(sense, y, 200, tolerance=1e-13), x) < 1e-10

    @pytest.mark.parametrize("with_maps", [False, True])
    @pytest.mark.parametrize("solve", [mri.cg, functools.partial(mri.tv, strength=0.01)])
    def test_leading_axes_are_solved_one_by_one_at_any_scale(self, rng, with_maps, solve):
        sense = self.random_sense(rng, (6, 7), 200)
        operator = sense if with_maps else sense.nufft
        y = operator.forward(noise(rng, (4, 6, 7)))
        scales = np.array([1e-6, 1e6, 0, 1e-25], np.float32)
        together = solve(operator, (y.T * scales).T[None], iterations=25)[0]
        assert not together[2].any()
        for k in (0, 1, 3):
            alone = solve(operator, y[k], iterations=25)
            assert relative_error(together[k] / scales[k], alone) < 1e-4

    @pytest.mark.parametrize("scale", [1e-12, 1e12])
    def test_scale_of_maps_and_weights_does_not_matter(self, rng, scale):
        sense = self.random_sense(rng, (6, 7))
        scaled, y, weights = (
            mri.Sense(sense.nufft, sense.maps * scale),
            noise(rng, (3, 60)),
            rng.random(60),
        )
        for solve in (functools.partial(mri.cg, l2=0.01), functools.partial(mri.tv, strength=0.01)):
            found = solve(scaled, y, iterations=30, weights=weights / scale)
            assert (
                relative_error(found * scale, solve(sense, y, iterations=30, weights=weights))
                < 1e-4
            )

    def test_cg_stops_at_its_tolerance_and_reports_each_iteration(self, rng):
        sense, y, seen = self.random_sense(rng, (6, 7)), noise(rng, (3, 60)), []
        image = mri.cg(sense, y, 500, tolerance=1e-3, callback=seen.append)
        assert [step.number for step in seen] == list(range(1, len(seen) + 1))
        assert seen[-1].residual <= 1e-3 < seen[-2].residual
        residual = relative_error(sense.normal(image), sense.adjoint(y))
        assert residual == pytest.approx(seen[-1].residual, rel=0.05)
        np.testing.assert_array_equal(seen[2].image, mri.cg(sense, y, 3))
        np.testing.assert_array_equal(mri.cg(sense, y, len(seen) + 30, tolerance=1e-3), image)

    @pytest.mark.parametrize("points", [10, 2000])
    def test_cg_does_not_blow_up_on_a_singular_problem(self, rng, points):
        om = rng.uniform(-np.pi, np.pi, (10, 2)).repeat(points // 10, axis=0)
        nufft, y = self.plan(om, (8, 8)), noise(rng, 10).repeat(points // 10)
        matrix = dense(mri.Sense(nufft, np.ones((1, 8, 8))))
        least_norm = (np.linalg.pinv(matrix, 1e-9) @ y).reshape(8, 8)
        assert relative_error(mri.cg(nufft, y, 300, tolerance=0), least_norm) < 1e-2

    @pytest.mark.parametrize("eps", [1e-5, 1e-3])
    def test_cg_stays_put_after_converging_in_one_step(self, rng, eps):
        cycles = np.argwhere(rng.random((16, 16)) < 0.5).repeat(8, axis=0) - 8
        nufft = self.plan(cycles * np.pi / 8, (16, 16), eps)
        y = nufft.forward(noise(rng, (3, 16, 16)))
        assert relative_error(mri.cg(nufft, y, 100), nufft.adjoint(y) / (8 * 256)) < 10 * eps

    def test_nothing_to_solve_gives_zeros(self, rng):
        sense, y = self.random_sense(rng, (6, 7)), noise(rng, (3, 60))
        for solve in (mri.gridding, mri.cg, functools.partial(mri.tv, strength=0.01)):
            for found in (
                solve(sense, 0 * y),
                solve(sense, y, weights=np.zeros(60)),
                solve(mri.Sense(sense.nufft, 0 * sense.maps), y),
                solve(self.plan(np.empty((0, 2)), (6, 7)), np.empty(0)),
            ):
                np.testing.assert_array_equal(found, np.zeros((6, 7)))
            assert solve(sense, np.empty((0, 3, 60))).shape == (0, 6, 7)

    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    @pytest.mark.parametrize(("loss", "strength"), [("l2", 0.05), ("l1", 0.7)])
    def test_tv_minimises_the_documented_objective(self, rng, shape, loss, strength):
        sense = self.random_sense(rng, shape, 40, 2)
        y = sense.forward(rng.random(shape).round()) + noise(rng, (2, 40))
        weights, power = rng.uniform(1, 3, 40), np.mean(mri.rss(sense.maps) ** 2)
        factor = strength * np.sqrt(power * np.sum(weights**2))
        if loss == "l2":
            factor = strength * power * weights.sum() * abs(mri.gridding(sense, y)).max()
        objective = functools.partial(
            tv_objective,
            dense(sense),
            y.ravel(),
            np.tile(weights, 2),
            factor,
            differences(shape),
            loss,
        )
        best = np.zeros(2 * np.prod(shape))
        for smoothing in (1e-2, 1e-4):
            smooth = functools.partial(objective, smoothing)
            best = scipy.optimize.minimize(smooth, best, jac=True, method="L-BFGS-B", tol=1e-10).x
        found = mri.tv(sense, y, strength, loss, iterations=400, weights=weights)
        parts = found.astype(complex).ravel().view(float)
        assert objective(1e-12, parts)[0] <= objective(1e-12, best)[0] * 1.001
        assert relative_error(parts, best) < 0.01

    @pytest.mark.parametrize("loss", ["l2", "l1"])
    @pytest.mark.parametrize(
        "om",
        [
            mri.radial(9, 32),
            mri.spiral(3, 90, 2),
            mri.propeller(4, 4, 16),
            mri.radial(9, 32) / 20,
            mri.radial(9, 32)[np.hypot(*mri.radial(9, 32).T) > 1],
            np.concatenate([np.zeros((900, 2)), mri.radial(3, 32)]),
        ],
        ids=["radial", "spiral", "propeller", "centre only", "no centre", "coincident"],
    )
    def test_tv_converges_on_any_trajectory(self, om, loss):
        (sense, _, y), seen = self.scan(om, (16, 16)), []
        mri.tv(sense, y, 0.01 if loss == "l2" else 0.3, loss, iterations=300, callback=seen.append)
        assert len(seen) == 300
        assert seen[-1].residual < 1e-3
        assert relative_error(sense.forward(seen[-1].image), y) < 0.15

    def test_tv_beats_least_squares_and_the_absolute_loss_ignores_spikes(self, rng):
        sense, image, y = self.scan(mri.golden_angle(14, 64))
        squared = relative_error(mri.tv(sense, y, 0.001), image)
        assert squared < relative_error(mri.cg(sense, y), image) / 2
        y.flat[rng.choice(y.size, 20)] = abs(y).max()
        assert relative_error(mri.tv(sense, y, 0.2, "l1"), image) < 0.15
        assert relative_error(mri.tv(sense, y, 0.001), image) > 1

    @pytest.mark.parametrize(
        ("om", "shape", "limit"),
        [
            (mri.radial(52, 64), (32, 32), 0.02),
            (mri.golden_angle(55, 64), (32, 27), 0.02),
            (mri.spiral(6, 600, 4), (32, 32), 0.05),
            (mri.propeller(8, 8, 32), (32, 32), 0.1),
            (mri.radial(400, 24, ndim=3), (12, 12, 12), 0.05),
            (np.sin(np.linspace(-1.5, 1.5, 200))[:, None] * np.pi, (40,), 0.02),
        ],
        ids=["radial", "golden", "spiral", "propeller", "3-D", "1-D"],
    )
    def test_density_gives_gridding_a_gain_of_one(self, om, shape, limit):
        nufft = self.plan(om, shape)
        axes = np.ix_(*(np.linspace(-1, 1, size) for size in shape))
        image = np.exp(-6 * sum((axis - 0.1) ** 2 for axis in axes) + 2j * axes[0])
        weights = mri.density(nufft)
        assert weights.dtype == np.float32 and (weights > 0).all()
        found = nufft.adjoint(weights * nufft.forward(image))
        assert np.vdot(image, found).real / np.vdot(image, image).real == pytest.approx(1, abs=0.03)
        assert relative_error(found, image) < limit
        weights[:] = 0  # the caller's own array
        assert relative_error(mri.gridding(nufft, nufft.forward(image)), found) < 1e-5

    def test_estimated_maps_match_the_true_ones(self):
        sense, image, y = self.scan(mri.radial(76, 96), (48, 48))
        maps = mri.estimate_maps(sense.nufft, y * 1e-6)
        np.testing.assert_allclose(mri.rss(maps), 1, atol=1e-5)
        assert (maps.conj() * sense.maps).sum(axis=0).real[image > 0].min() > 0.98
        found = mri.cg(mri.Sense(sense.nufft, maps), y)
        assert relative_error(found, mri.cg(sense, y)) < 0.08
        cropped = mri.rss(mri.estimate_maps(sense.nufft, y, threshold=0.1))
        assert cropped[0, 0] == 0 and cropped[image > 0.5].min() > 0.999
        np.testing.assert_allclose(mri.rss(mri.estimate_maps(sense.nufft, 0 * y)), 1, atol=1e-5)

    def test_solves_in_several_threads_give_the_same_bits(self, rng):
        sense, data = self.random_sense(rng, (12, 12), 500), noise(rng, (6, 3, 500))
        solve = functools.partial(mri.cg, sense, iterations=8, l2=0.01)
        with ThreadPoolExecutor(3) as pool:
            np.testing.assert_array_equal(list(pool.map(solve, data)), list(map(solve, data)))
