"""The CPU back end: the common suite, and what only it does."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline import _machine
from feedline._native import nufft as native
from feedline.mri import NUFFT
from feedline.mri.backends.cpu import _nufft, _transform
from support import direct_sum
from support.direct_sum import noise, relative_error
from support.nufft_suite import NufftSuite, assert_matches_direct_sum, scattered
from support.processes import SIMD_LEVELS, run_python

SHAPES = [(300,), (45, 70), (9, 14, 25)]


class TestCpu(NufftSuite):
    device = "cpu"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@given(
    shape=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    points=st.integers(50, 400),
    coils=st.integers(1, 13),
    digits=st.floats(2, 12),
)
def test_any_problem_is_within_eps(shape, points, coils, digits):
    rng = np.random.default_rng(points)
    dtype = "complex64" if digits <= 5 else "complex128"
    nufft = NUFFT(scattered(rng, points, shape), shape, 10**-digits, dtype)
    # With a handful of pixels the result itself can be small by chance.
    assert_matches_direct_sum(nufft, rng, (coils,), slack=1 if math.prod(shape) > 30 else 2)


@pytest.mark.parametrize("shape", [(64,), (48, 50), (16, 20, 18)], ids=str)
@pytest.mark.parametrize("eps", [1e-2, 1e-3, 1e-4, 1e-5])
def test_no_entry_of_the_matrix_is_off_by_twice_eps(shape, eps):
    # Each row is the adjoint of one sample. On a diagonal the axes' errors add up.
    om = np.linspace(0, 0.5, 60)[:, None] * np.ones(len(shape))
    rows = NUFFT(om, shape, eps).adjoint(np.eye(60))
    assert np.abs(rows - direct_sum.adjoint(om, shape, np.eye(60))).max() <= 2 * eps


def test_long_axis_keeps_twelve_digits(rng):
    # These angles times any pixel's number are exact, so the reference is too.
    om = rng.integers(-3 << 30, 3 << 30, (20, 1)) / 2**30
    assert_matches_direct_sum(NUFFT(om, (100_000,), 1e-12, "complex128"), rng)


@pytest.mark.parametrize("shape", [(700, 3), (3, 700), (450, 2, 3), (2, 450, 3)], ids=str)
@pytest.mark.parametrize(("dtype", "eps"), [("complex64", 1e-5), ("complex128", 1e-11)])
def test_an_fft_longer_than_the_cache_on_each_axis(rng, shape, dtype, eps):
    # Groups of 8, 4 and 1 coils reach the FFT's first and last passes in different ways.
    assert_matches_direct_sum(NUFFT(scattered(rng, 150, shape), shape, eps, dtype), rng, (13,))


@pytest.mark.parametrize("shape", [(40, 6), (5, 40, 4)], ids=str)
@pytest.mark.parametrize("eps", [1e-2, 1e-4, 1e-5])
def test_many_points_in_one_plane(rng, shape, eps):
    # They span several blocks, with runs of crowded columns and gaps between them.
    om = scattered(rng, 700, shape)
    om[:, -1] = 0.3
    om[:, -2] = rng.choice([-3.1, -1, -0.7, 2, 3.1], 700) + rng.normal(0, 0.05, 700)
    for coils in (2, 13):
        assert_matches_direct_sum(NUFFT(om, shape, eps), rng, (coils,))


def test_huge_coordinates_wrap_exactly(rng):
    om = np.array([[1e3], [-(2.0**14)], [2.0**60], [-(2.0**1000)], [5e-324]])
    assert_matches_direct_sum(NUFFT(om, (16,), 1e-12, "complex128"), rng, (4,))


@pytest.mark.parametrize("shape", [(20,), (20, 20), (8, 8, 8)], ids=str)
@pytest.mark.parametrize("coils", [1, 8])
def test_a_crowd_of_equal_samples_loses_no_digits(shape, coils):
    om = np.full((100_000, len(shape)), 0.7)
    exact = len(om) * direct_sum.adjoint(om[:1], shape, np.ones((coils, 1)))
    assert relative_error(NUFFT(om, shape).adjoint(np.ones((coils, len(om)))), exact) <= 1e-5


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.usefixtures("eager_threads")
def test_any_number_of_threads_gives_the_same_bits(rng, shape, dtype):
    om = np.concatenate([scattered(rng, 1500, shape), scattered(rng, 1500, shape) ** 3 / 100])
    # Groups of 8, 4 and 1 coils, and of 2.
    x, y = noise(rng, (13, *shape), dtype), noise(rng, (13, len(om)), dtype)

    def results(threads):
        backend = NUFFT(om, shape, 1e-4, dtype, threads=threads)._backend
        return [
            backend.forward(x),
            backend.forward(x[:2]),
            backend.adjoint(y),
            backend.adjoint(y[:2]),
            backend.adjoint(y, x),
            backend.normal(x, None)(x[0]),
        ]

    alone = results(1)
    for threads in (2, 3, 16):
        for found, expected in zip(results(threads), alone, strict=True):
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("coils", [1, 2, 3, 7, 9])
def test_stale_memory_does_not_show(rng, monkeypatch, shape, coils):
    def stale(shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8).fill(255)  # NaN, in either precision
        return array

    monkeypatch.setattr(_nufft, "allocate", stale)
    monkeypatch.setattr(_transform, "allocate", stale)
    nufft = NUFFT(scattered(rng, 2000, shape), shape)
    assert_matches_direct_sum(nufft, rng, (coils,))
    x = noise(rng, (coils, *shape))
    assert (
        relative_error(nufft._backend.normal(None, None)(x), nufft.adjoint(nufft.forward(x))) < 2e-5
    )


@pytest.mark.parametrize("coils", [2, 3, 8])
def test_a_bad_coil_spoils_no_other(rng, coils):
    nufft = NUFFT(scattered(rng, 500, (20, 21)), (20, 21))
    for apply, shape in [(nufft.forward, (20, 21)), (nufft.adjoint, (500,))]:
        data = noise(rng, (coils, *shape))
        clean = apply(data)
        data[0].flat[7] = np.nan
        spoilt = apply(data)
        assert np.isnan(spoilt[0]).all()
        np.testing.assert_array_equal(spoilt[1:], clean[1:])


@pytest.mark.parametrize("shape", [(50,), (1, 1), (12, 1, 17), (6, 7, 8)], ids=str)
def test_toeplitz_form_keeps_double_precision(rng, shape):
    om, weights = scattered(rng, 5000, shape), rng.random(5000)
    x = noise(rng, (3, *shape), complex)
    exact = direct_sum.adjoint(om, shape, weights * direct_sum.forward(om, shape, x))
    normal = NUFFT(om, shape, 1e-3, "complex128")._backend.normal(None, weights)
    # Far better than eps, as only the Toeplitz form is.
    assert relative_error(normal(x), exact) < 1e-11


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_every_instruction_set(level, pytestconfig):
    run_python(
        """
        import numpy as np
        from feedline.mri import NUFFT
        from support.direct_sum import noise, relative_error
        from support.nufft_suite import assert_matches_direct_sum, scattered

        rng = np.random.default_rng(0)
        for shape in [(75,), (30, 27), (6, 9, 10)]:
            om = np.concatenate([scattered(rng, 200, shape), np.zeros((40, len(shape)))])
            for digits in range(1, 13):
                nufft = NUFFT(om, shape, 10.0**-digits, "c8" if digits <= 5 else "c16")
                for coils in (2, 7, 13):
                    assert_matches_direct_sum(nufft, rng, (coils,))
            for coils in (2, 13):
                nufft = NUFFT(np.tile(om, (10, 1)), shape)
                x = noise(rng, (coils, *shape))
                found = nufft._backend.normal(None, None)(x)
                assert relative_error(found, nufft.adjoint(nufft.forward(x))) < 2e-5
        """,
        cwd=pytestconfig.rootpath / "tests",
        FEEDLINE_SIMD=level,
        OPENBLAS_NUM_THREADS="1",
    )


def test_plan_works_on_both_sides_of_a_fork():
    run_python(
        """
        import os, signal, threading
        import numpy as np
        from feedline.mri import NUFFT

        rng = np.random.default_rng(0)
        nufft = NUFFT(rng.uniform(-3, 3, (20_000, 2)), (64, 64), threads=3)
        x = rng.random((8, 64, 64))
        expected, stop = nufft.forward(x), threading.Event()

        def keep_busy():
            while not stop.is_set():
                nufft.forward(x)

        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(nufft.forward(x), expected) else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        for thread in threading.enumerate()[1:]:
            thread.join()
        """
    )


@pytest.mark.usefixtures("eager_threads")
def test_threads_are_chosen_at_each_call(rng, monkeypatch):
    used = []
    forward = native.Plan32.forward
    monkeypatch.setattr(native.Plan32, "forward", lambda *a: used.append(a[-1]) or forward(*a))
    monkeypatch.setattr(_machine, "usable_cores", lambda: 5)
    om, x = scattered(rng, 100, (32, 32)), np.ones((32, 32))
    nufft = NUFFT(om, (32, 32))
    nufft.forward(x)
    NUFFT(om, (32, 32), threads=3).forward(x)
    monkeypatch.setattr(_machine._thread, "in_pipeline", True, raising=False)
    nufft.forward(x)
    assert used == [5, 3, 1]


def test_workspace_does_not_grow_with_the_coils(rng):
    shape = (48, 48, 48)
    plan = NUFFT(scattered(rng, 10_000, shape), shape)._backend._plan
    assert plan.workspace_bytes(64, 1) == plan.workspace_bytes(8, 1)
    assert plan.workspace_bytes(8, 1) < 64 * (3 * math.prod(shape) + 10_000)


def test_too_large_a_problem_is_refused(rng, monkeypatch):
    with pytest.raises(MemoryError, match=r"shape \(100000, 100000, 100000\) needs .* GiB"):
        NUFFT(np.zeros((1, 3)), (100_000,) * 3)
    nufft = NUFFT(scattered(rng, 10_000, (8, 8)), (8, 8))
    monkeypatch.setattr(_machine, "memory_limit", lambda: 1 << 20)
    with pytest.raises(MemoryError, match="Check the shape"):
        NUFFT([0.0], 20_000)
    with pytest.raises(MemoryError, match=r"100 images .* fewer at a time"):
        nufft.forward(np.ones((100, 8, 8)))
    assert nufft.forward(np.ones((8, 8))).shape == (10_000,)


def test_native_code_checks_its_buffers(rng):
    plan = NUFFT(scattered(rng, 10, (8, 8)), (8, 8))._backend._plan
    x, y = np.ones((2, 8, 8), "c8"), np.empty((2, 10), "c8")
    memory = np.empty(plan.workspace_bytes(2, 1), np.uint8)
    for arguments, message in [
        ((x[:1], None, y, 2, memory, 1), "images"),
        ((x[0], x[:1], y, 2, memory, 1), "images"),
        ((x, None, y[:1], 2, memory, 1), "samples"),
        ((x, None, y, 2, memory[:100], 1), "workspace"),
        ((x, None, y, 2, memory, 0), "thread"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan.forward(*arguments)
