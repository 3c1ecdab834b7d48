"""What every operator must do on every back end. Subclass `OperatorSuite` and set `device`."""

import functools
import pickle

import numpy as np
import pytest

from feedline import mri
from support.direct_sum import noise, relative_error

SHAPE, POINTS, COILS, FRAMES = (6, 7), 90, 3, 2


class Matrix(mri.Operator):
    """A user's operator with no more than it must have."""

    def __init__(self, matrix, shape):
        self.matrix, self.shape = matrix, shape

    def forward(self, x):
        return self.matrix @ x.reshape(self.matrix.shape[1])

    def adjoint(self, y):
        return (y @ self.matrix.conj()).reshape(self.shape)


class Turned(mri.Sense):
    """A user's subclass, which changes its parent's scale and phase."""

    def forward(self, x):
        return 20j * super().forward(x)

    def adjoint(self, y):
        return -20j * super().adjoint(y)


class Parts:
    """Makes the parts of an operator, each time with new random values."""

    def __init__(self, device):
        self.device, self.rng = device, np.random.default_rng(0)

    def nufft(self):
        om = self.rng.uniform(-np.pi, np.pi, (POINTS, 2))
        return mri.NUFFT(om, SHAPE, device=self.device)

    def grid(self):
        return mri.Cartesian(SHAPE, self.rng.random(SHAPE) < 0.8, device=self.device)

    def own(self):
        return Matrix(noise(self.rng, (POINTS, np.prod(SHAPE))) / 1000, SHAPE)

    def maps(self, *sets):
        return noise(self.rng, (*sets, COILS, *SHAPE))

    def sense(self, inner, *sets):
        return mri.Sense(inner, self.maps(*sets))

    def frames(self, make):
        return mri.Frames(make() for _ in range(FRAMES))

    def drifting(self, inner, times=POINTS):
        field = self.rng.uniform(-60, 90, SHAPE)
        return mri.OffResonance(inner, field, np.linspace(0, 0.01, times))


OPERATORS = {
    "NUFFT": Parts.nufft,
    "Cartesian": Parts.grid,
    "own": Parts.own,
    "Sense": lambda p: p.sense(p.nufft()),
    "Sense of Cartesian": lambda p: p.sense(p.grid()),
    "Sense of own": lambda p: p.sense(p.own()),
    "subclass of Sense": lambda p: Turned(p.nufft(), p.maps()),
    "two sets": lambda p: p.sense(p.nufft(), 2),
    "two sets of Cartesian": lambda p: p.sense(p.grid(), 2),
    "Frames": lambda p: p.frames(p.nufft),
    "Frames of own": lambda p: p.frames(p.own),
    "Frames of Sense": lambda p: p.frames(lambda: p.sense(p.nufft())),
    "Sense of Frames": lambda p: p.sense(p.frames(p.nufft)),
    "Sense of Cartesian Frames": lambda p: p.sense(p.frames(p.grid)),
    "two sets of Frames": lambda p: p.sense(p.frames(p.nufft), 2),
    "OffResonance": lambda p: p.drifting(p.nufft()),
    "OffResonance of Cartesian": lambda p: p.drifting(p.grid(), SHAPE[1]),
    "Sense of OffResonance": lambda p: p.sense(p.drifting(p.nufft())),
    "all together": lambda p: p.sense(p.frames(lambda: p.drifting(p.nufft()))),
}


def matrix_of(operator):
    """(samples, pixels), from the operator's own `forward`."""
    basis = np.eye(np.prod(operator.shape), dtype=np.complex64).reshape(-1, *operator.shape)
    return np.array([operator.forward(image).ravel() for image in basis], complex).T


def random_weights(rng, operator, data_shape):
    """Weights as the operator takes them, and the same for each entry of its data."""
    axis = getattr(operator, "_coil_axis", None)
    weights = rng.uniform(1, 5, data_shape)
    if axis is None:
        return weights, weights
    return weights.take(0, axis), np.broadcast_to(weights.take([0], axis), data_shape)


class OperatorSuite:
    device = "cpu"

    @pytest.fixture
    def rng(self):
        return np.random.default_rng(1)

    @pytest.fixture(params=OPERATORS)
    def operator(self, request):
        return OPERATORS[request.param](Parts(self.device))

    def test_it_is_linear_and_has_its_adjoint_and_normal_and_pickles(self, rng, operator):
        assert isinstance(operator, mri.Operator)
        x, other = noise(rng, (2, *operator.shape))
        data = operator.forward(x)
        y = noise(rng, data.shape)
        x.flags.writeable = y.flags.writeable = False
        mixed = operator.forward((2 - 3j) * x + other)
        assert relative_error(mixed, (2 - 3j) * data + operator.forward(other)) < 1e-5

        back = operator.adjoint(y)
        assert back.shape == operator.shape and back.dtype == data.dtype == np.complex64
        size = np.linalg.norm(data) * np.linalg.norm(y)
        assert abs(np.vdot(y, data) - np.vdot(back, x)) < 1e-6 * size

        weights, spread = random_weights(rng, operator, data.shape)
        assert relative_error(operator.normal(x), operator.adjoint(data)) < 3e-5
        weighted = operator.normal(x, weights=weights)
        assert relative_error(weighted, operator.adjoint(spread * data)) < 3e-5

        copy = pickle.loads(pickle.dumps(operator))
        np.testing.assert_array_equal(copy.forward(x), data)
        np.testing.assert_array_equal(copy.adjoint(y), back)
        np.testing.assert_array_equal(copy.normal(x, weights=weights), weighted)

    def test_cg_solves_its_least_squares(self, rng, operator):
        matrix, shape = matrix_of(operator), operator.forward(np.ones(operator.shape)).shape
        y, (weights, spread) = noise(rng, (2, *shape)), random_weights(rng, operator, shape)
        back = matrix.conj().T * spread.ravel()
        normal = back @ matrix
        normal += 0.05 * np.linalg.norm(normal, 2) * np.eye(len(normal))
        expected = np.linalg.solve(normal, back @ y.reshape(2, -1).T).T
        found = mri.cg(operator, y, 40, 0.05, weights)
        assert relative_error(found, expected.reshape(2, *operator.shape)) < 0.01

    @pytest.mark.parametrize("solver", [mri.tv, mri.wavelet])
    def test_a_weak_prior_fits_the_data_and_a_strong_one_does_not(self, rng, operator, solver):
        y = operator.forward(noise(rng, operator.shape))
        solve = functools.partial(solver, operator, iterations=60)
        weak = solve(y, 1e-5)
        assert relative_error(operator.forward(weak), y) < 0.03
        assert relative_error(operator.forward(solve(y, 1.0)), y) > 0.5
