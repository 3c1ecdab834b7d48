import numpy as np
import pytest

from feedline.mri import NUFFT

OM = np.random.default_rng(0).uniform(-3, 3, (30, 2))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_coordinate_that_is_not_finite_is_named(value):
    om = OM.copy()
    om[17, 1] = value
    with pytest.raises(ValueError, match=r"om\[17\]"):
        NUFFT(om, (8, 8))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"om": OM[:, :1]}, ValueError, r"\(M, 2\).*\(30, 1\)"),
        ({"om": OM[:, 0]}, ValueError, r"\(M, 2\)"),
        ({"om": OM.T}, ValueError, r"om\.T"),
        ({"om": OM.reshape(5, 6, 2)}, ValueError, r"reshape\(-1, 2\)"),
        ({"om": OM + 0j}, TypeError, "real numbers"),
        ({"shape": ()}, ValueError, "1, 2 or 3"),
        ({"shape": (2, 2, 2, 2)}, ValueError, "1, 2 or 3"),
        ({"shape": (8, 0)}, ValueError, "at least 1"),
        ({"shape": (8, 8.0)}, TypeError, "integer"),
        ({"eps": 1e-6}, ValueError, "complex128"),
        ({"eps": 1e-13, "dtype": "complex128"}, ValueError, "1e-12"),
        ({"eps": 1}, ValueError, "below 1"),
        ({"eps": np.nan}, ValueError, "eps"),
        ({"eps": "tight"}, TypeError, "eps"),
        ({"dtype": "float32"}, ValueError, "complex64"),
        ({"units": "degrees"}, ValueError, "cycles/fov"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_wrong_argument_is_refused_when_planning(changes, error, message):
    with pytest.raises(error, match=message):
        NUFFT(**{"om": OM, "shape": (8, 8), **changes})


def test_wrong_shape_gives_the_one_expected():
    nufft = NUFFT(OM, (8, 6))
    with pytest.raises(ValueError, match=r"\(\.\.\., 8, 6\), not \(6, 8\)\.$"):
        nufft.forward(np.ones((6, 8)))
    with pytest.raises(ValueError, match=r"\(\.\.\., 30\), not \(\)"):
        nufft.adjoint(1.0)
    with pytest.raises(ValueError, match=r"last axis.*moveaxis\(x, -1, -3\)"):
        nufft.forward(np.ones((8, 6, 4)))
    with pytest.raises(ValueError, match=r"last axis.*moveaxis\(y, -1, -2\)"):
        nufft.adjoint(np.ones((30, 4)))
    with pytest.raises(TypeError, match="numbers"):
        nufft.adjoint(["a"] * 30)


def test_units():
    cycles = OM / (2 * np.pi)
    np.testing.assert_allclose(NUFFT(cycles, (8, 6), units="cycles/pixel").om, OM)
    np.testing.assert_allclose(NUFFT(cycles * (8, 6), (8, 6), units="cycles/fov").om, OM)


def test_one_dimension_needs_no_tuples():
    x = np.arange(9)
    np.testing.assert_array_equal(NUFFT(OM[:, 0], 9).forward(x), NUFFT(OM[:, :1], (9,)).forward(x))


def test_plan_keeps_its_own_trajectory():
    om = OM.copy()
    nufft = NUFFT(om, (8, 8))
    om[:] = 0
    np.testing.assert_array_equal(nufft.om, OM)
    with pytest.raises(ValueError, match="read-only"):
        nufft.om[0] = 0


@pytest.mark.parametrize("eps", [0.9, np.float32(1e-5)])
def test_ends_of_the_range_of_eps(eps):
    assert abs(NUFFT([[0.0, 0.0]], (8, 8), eps).forward(np.ones((8, 8)))[0] - 64) <= 64 * eps
