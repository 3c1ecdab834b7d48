"""The operators that are built from others, and users' own."""

import numpy as np
import pytest
import scipy.ndimage

from feedline import mri
from support import direct_sum
from support.direct_sum import noise, relative_error
from support.operator_suite import POINTS, SHAPE, Matrix, OperatorSuite, Parts, Turned


class TestOnTheProcessor(OperatorSuite):
    device = "cpu"


@pytest.fixture
def parts():
    return Parts("cpu")


def test_frames_with_two_sets_equal_the_direct_sum(parts):
    frames, maps = parts.frames(parts.nufft), parts.maps(2)
    x = noise(parts.rng, (4, 2, 2, *SHAPE))  # batch, frames, sets
    seen = (x[:, :, :, None] * maps).sum(axis=2)
    expected = [
        direct_sum.forward(each.om, SHAPE, seen[:, k]) for k, each in enumerate(frames.operators)
    ]
    assert relative_error(mri.Sense(frames, maps).forward(x), np.stack(expected, axis=1)) < 1e-5


@pytest.mark.parametrize(("spread", "start"), [(0, 0), (50, 0), (400, 0.03), (3000, -0.005)])
@pytest.mark.parametrize(("eps", "dtype"), [(1e-5, "complex64"), (1e-10, "complex128")])
def test_off_resonance_equals_the_direct_sum(spread, start, eps, dtype):
    rng, shape, om = np.random.default_rng(0), (12, 9), mri.spiral(3, 80, 2)
    field, times = 220 + spread * rng.random(shape), np.tile(start + np.arange(80) * 1.25e-4, 3)
    basis = np.eye(field.size).reshape(-1, *shape)
    matrix = direct_sum.forward(om, shape, basis).T * np.exp(-2j * np.pi * np.outer(times, field))
    operator = mri.OffResonance(mri.NUFFT(om, shape, eps, dtype), field, times, eps=eps)
    x, y = noise(rng, shape, dtype), noise(rng, len(om), dtype)
    assert relative_error(operator.forward(x), matrix @ x.ravel()) < 2 * eps
    assert relative_error(operator.adjoint(y).ravel(), y @ matrix.conj()) < 2 * eps
    assert (operator.segments == 1) == (spread == 0)


def test_off_resonance_removes_a_spiral_s_blur_with_few_segments():
    image, om = scipy.ndimage.gaussian_filter(mri.phantom((32, 32)), 1), mri.spiral(4, 600, 5)
    field, times = np.linspace(-80, 80, 32) * np.ones((32, 1)), np.tile(np.arange(600) * 2e-5, 4)
    nufft, maps = mri.NUFFT(om, (32, 32)), mri.simulate_maps((32, 32), 4)
    exact = mri.Sense(mri.OffResonance(nufft, field, times), maps)
    y = exact.forward(image)
    sharp = mri.cg(exact, y)
    assert relative_error(sharp, image) < 0.05
    rough = mri.OffResonance(nufft, field, times, segments=6)
    assert rough.segments == 6
    assert relative_error(mri.cg(mri.Sense(rough, maps), y), sharp) < 0.01
    assert relative_error(mri.cg(mri.Sense(nufft, maps), y), sharp) > 0.1


SOLVERS = {
    "gridding": mri.gridding,
    "cg": lambda operator, y: mri.cg(operator, y, 10, 0.01),
    "tv": lambda operator, y: mri.tv(operator, y, 0.02, iterations=20),
    "tv, l1": lambda operator, y: mri.tv(operator, y, 0.3, "l1", iterations=20),
    "wavelet": lambda operator, y: mri.wavelet(operator, y, 0.02, iterations=20),
}


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize("inner", [Parts.nufft, Parts.grid])
def test_solvers_call_the_methods_of_a_subclass(parts, inner, solve):
    sense = parts.sense(inner(parts))
    y = sense.forward(noise(parts.rng, SHAPE))
    found = solve(Turned(sense.nufft, sense.maps), y)
    assert relative_error(found, solve(sense, y) / 20j) < 1e-4


@pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
def test_a_user_s_scale_does_not_matter(parts, solve):
    own = parts.own()
    y = own.forward(noise(parts.rng, SHAPE))
    for scale in (1e-12, 1e12):
        found = solve(Matrix(own.matrix * np.float32(scale), SHAPE), y)
        assert relative_error(found * scale, solve(own, y)) < 1e-4


def test_cg_uses_a_user_s_normal_unless_it_cannot_take_the_weights(parts):
    class WithNormal(Matrix):
        calls = 0

        def normal(self, x):
            self.calls += 1
            return self.adjoint(self.forward(x))

    plain, y = parts.own(), noise(parts.rng, POINTS)
    own = WithNormal(plain.matrix, SHAPE)
    assert relative_error(mri.cg(own, y, 7), mri.cg(plain, y, 7)) < 1e-5
    assert own.calls == 7
    weights = parts.rng.random(POINTS)
    np.testing.assert_array_equal(mri.cg(own, y, weights=weights), mri.cg(plain, y, 30, 0, weights))
    assert own.calls == 7


def test_a_user_s_operator_may_reuse_memory_and_have_double_precision():
    class Careless(mri.Operator):
        shape, dtype = (5,), np.dtype(complex)
        buffer = np.empty(5, complex)

        def forward(self, x):
            x *= np.arange(1, 6)
            self.buffer[:] = x
            return self.buffer

        adjoint = forward

    y = noise(np.random.default_rng(0), (3, 5), complex)
    assert relative_error(mri.cg(Careless(), y, tolerance=0), y / np.arange(1, 6)) < 1e-12


@pytest.mark.parametrize("mistake", [np.conj, lambda image: image / 42])
def test_a_wrong_adjoint_draws_a_warning(parts, mistake):
    class Wrong(Matrix):
        def adjoint(self, y):
            return mistake(super().adjoint(y))

    with pytest.warns(UserWarning, match="Wrong.adjoint is not the adjoint") as caught:
        mri.cg(Wrong(parts.own().matrix, SHAPE), np.ones(POINTS), 2)
    assert caught[0].filename == __file__


def own(**changes):
    """An operator on images of 4 pixels, with some attributes changed."""
    attributes = {"shape": (4,), "forward": lambda _, x: x, "adjoint": lambda _, y: y}
    return type("Own", (mri.Operator,), attributes | changes)()


NUFFT = mri.NUFFT(mri.radial(4, 10), (6, 5))
FIELD, TIMES = np.arange(30.0).reshape(6, 5), np.arange(40) * 1e-4
FRAMES = mri.Frames([NUFFT, NUFFT])
SENSE = mri.Sense(NUFFT, np.ones((2, 6, 5)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mri.Operator(), TypeError, "abstract"),
        (lambda: mri.cg(own(shape=None), np.ones(4)), TypeError, "Own must set `shape`"),
        (lambda: mri.cg(own(shape=(0,)), np.ones(4)), ValueError, "Own's shape"),
        (lambda: mri.cg(own(dtype=float), np.ones(4)), ValueError, "complex"),
        (lambda: mri.cg(own(), np.ones(5)), ValueError, r"\(\.\.\., 4\)"),
        (lambda: mri.cg(own(forward=lambda _, x: None), 1), TypeError, "Own.forward"),
        (
            lambda: mri.cg(own(forward=lambda _, x: x * np.nan), 1),
            ValueError,
            "Own.forward.*finite",
        ),
        (lambda: mri.cg(own(adjoint=lambda _, y: y[:3]), 1), ValueError, r"Own.adjoint.*\(3,\)"),
        (lambda: mri.density(own()), TypeError, "needs a trajectory"),
        (lambda: mri.Sense(NUFFT, np.ones((3, 2, 6, 5))), ValueError, "more sets than coils"),
        (lambda: mri.Frames(NUFFT), TypeError, "a list"),
        (lambda: mri.Frames([]), ValueError, "at least one"),
        (lambda: mri.Frames([NUFFT.om]), TypeError, "each frame"),
        (lambda: mri.Frames([NUFFT, mri.NUFFT(NUFFT.om, (5, 6))]), ValueError, "image shape"),
        (lambda: mri.Frames([NUFFT, mri.NUFFT(NUFFT.om[1:], (6, 5))]), ValueError, "weight of 0"),
        (lambda: FRAMES.adjoint(np.ones((3, 40))), ValueError, r"2, 40\), not \(3, 40\)"),
        (lambda: mri.tv(SENSE, np.ones((2, 40)), 0, temporal=1), ValueError, "see Frames"),
        (lambda: mri.tv(FRAMES, np.ones((2, 40)), 0, temporal=-1), ValueError, "temporal"),
        (lambda: mri.wavelet(SENSE, np.ones((2, 40)), -1), ValueError, "strength"),
        (lambda: mri.OffResonance(SENSE, FIELD, TIMES), TypeError, "put OffResonance in Sense"),
        (lambda: mri.OffResonance(NUFFT, FIELD.T, TIMES), ValueError, r"shape \(6, 5\)"),
        (lambda: mri.OffResonance(NUFFT, 1j * FIELD, TIMES), TypeError, "real"),
        (lambda: mri.OffResonance(NUFFT, FIELD * np.nan, TIMES), ValueError, "finite"),
        (lambda: mri.OffResonance(NUFFT, FIELD, TIMES[:10]), ValueError, "np.tile"),
        (lambda: mri.OffResonance(NUFFT, FIELD, np.arange(40)), ValueError, "Check the units"),
        (lambda: mri.OffResonance(NUFFT, FIELD, TIMES, segments=0), ValueError, "segments"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_released_plan_is_refused_inside_other_operators(parts):
    nufft = parts.nufft()
    operator = parts.sense(mri.Frames([parts.drifting(nufft)]))
    y = operator.forward(np.ones(operator.shape))
    nufft.release()
    with pytest.raises(ValueError, match="released"):
        mri.cg(operator, y)


def test_a_subclass_may_move_its_samples():
    class Cornered(mri.Cartesian):
        def forward(self, x):
            return np.fft.ifftshift(super().forward(x), (-2, -1))

        def adjoint(self, y):
            return super().adjoint(np.fft.fftshift(y, (-2, -1)))

    shape, lines = (32, 32), np.arange(32)
    image, maps = mri.phantom(shape), mri.simulate_maps(shape, 4)
    mask = (lines % 2 == 0) | (abs(lines - 16) < 7)
    plain, moved = mri.Cartesian(shape, mask), Cornered(shape, mask)
    sense = mri.Sense(moved, maps)
    assert relative_error(mri.cg(sense, sense.forward(image), 100), image) < 1e-3
    found, expected = (mri.estimate_maps(A, A.forward(maps * image)) for A in (moved, plain))
    assert relative_error(found, expected) < 1e-3


def test_a_normal_with_any_keywords_gets_the_weights():
    class Recording(mri.Sense):
        def normal(self, x, **options):
            given.append(options["weights"])
            return super().normal(x, **options)

    given, nufft = [], mri.NUFFT(mri.radial(9, 16), (8, 8))
    sense = Recording(nufft, mri.simulate_maps((8, 8), 2))
    mri.cg(sense, sense.forward(mri.phantom((8, 8))), 3, weights=mri.density(nufft))
    assert len(given) == 3 and given[0].shape == (nufft.points,)
