"""The Cartesian operator's back end on the processor."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline import _machine
from feedline._native import nufft as native
from feedline.mri import Cartesian, Sense
from feedline.mri.backends.cpu import _transform
from support import direct_sum
from support.cartesian_checks import MASKS, assert_matches_numpy, make_mask
from support.direct_sum import noise, relative_error
from support.processes import SIMD_LEVELS, run_python

DTYPES = ["complex64", "complex128"]
SHAPES = [(300,), (46, 70), (9, 14, 25), (131, 6)]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@given(
    shape=st.lists(st.integers(1, 36), min_size=1, max_size=3),
    kind=st.sampled_from(MASKS),
    coils=st.integers(1, 5),
    dtype=st.sampled_from(DTYPES),
)
def test_any_problem_matches_numpy(shape, kind, coils, dtype):
    rng = np.random.default_rng(shape)
    assert_matches_numpy(rng, make_mask(rng, shape, kind), coils, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_size_of_an_axis(rng, dtype):
    # Beyond 127, a prime factor makes the FFT a convolution.
    for size in [*range(1, 140), 218, 262, 368, 372, 640, 11 * 11 * 13, 127 * 127, 4096, 10_007]:
        assert_matches_numpy(rng, np.ones(size, bool), 2, dtype)


@pytest.mark.parametrize("size", [1, 7, 23, 31, 109, 131, 514])
@pytest.mark.parametrize("axis", range(3))
def test_primes_on_every_axis(rng, size, axis):
    shape = np.roll([size, 3, 18], axis)
    for kind, dtype in zip(("random", "ball"), DTYPES, strict=True):
        assert_matches_numpy(rng, make_mask(rng, shape, kind), 2, dtype)


@pytest.mark.parametrize("shape", [(7,), (8,), (6, 9), (5, 1, 4), (3, 4, 5), (137, 2)], ids=str)
def test_samples_are_those_of_the_direct_sum(rng, shape):
    mask = make_mask(rng, shape, "random")
    om = 2 * np.pi * (np.argwhere(mask) - np.array(shape) // 2) / shape
    operator = Cartesian(shape, mask, dtype="complex128")
    x = noise(rng, (2, *shape), complex)
    assert relative_error(operator.forward(x)[:, mask], direct_sum.forward(om, shape, x)) < 1e-13
    assert relative_error(operator.adjoint(x), direct_sum.adjoint(om, shape, x[:, mask])) < 1e-13


@pytest.mark.parametrize(
    ("shape", "kind", "coils"), [((180, 230), "random", 15), ((70, 64, 64), "ball", 2)], ids=str
)
def test_coils_that_go_in_several_groups(rng, shape, kind, coils):
    assert_matches_numpy(rng, make_mask(rng, shape, kind), coils, "complex128")


@pytest.mark.parametrize("shape", [*SHAPES, (200, 230)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["random", "columns"])
@pytest.mark.usefixtures("eager_threads")
def test_any_number_of_threads_gives_the_same_bits(rng, shape, dtype, kind):
    mask = make_mask(rng, shape, kind)
    x, y = noise(rng, (13, *shape), dtype), noise(rng, (13, mask.sum()), dtype)

    def results(threads):
        backend = Cartesian(shape, mask, dtype=dtype, threads=threads)._backend
        return [
            backend.forward(x),
            backend.forward(x[0], x),
            backend.adjoint(y),
            backend.adjoint(y, x),
            backend.normal(None, None)(x),
            backend.normal(x, None)(x[0]),
        ]

    alone = results(1)
    for threads in (2, 5):
        for found, expected in zip(results(threads), alone, strict=True):
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_stale_memory_does_not_show(rng, monkeypatch, shape):
    def stale(shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8).fill(255)  # NaN, in either precision
        return array

    monkeypatch.setattr(_transform, "allocate", stale)
    for kind, coils in itertools.product(MASKS, (1, 7)):
        assert_matches_numpy(rng, make_mask(rng, shape, kind), coils, "complex64")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_bad_coil_spoils_no_other(rng, shape):
    mask = make_mask(rng, shape, "ball")
    operator = Cartesian(shape, mask)
    for apply in (operator.forward, operator.adjoint, operator.normal):
        data = noise(rng, (5, *shape))
        clean = apply(data)
        data[2][*(size // 2 for size in shape)] = np.nan
        spoilt = apply(data)
        assert np.isnan(spoilt[2]).any()
        np.testing.assert_array_equal(spoilt[[0, 1, 3, 4]], clean[[0, 1, 3, 4]])


def test_an_empty_stack_gives_an_empty_stack():
    operator = Cartesian((4, 6), [1, 0, 1, 1, 0, 0])
    for apply in (operator.forward, operator.adjoint, operator.normal):
        assert apply(np.zeros((0, 4, 6))).shape == (0, 4, 6)


@pytest.mark.parametrize("level", SIMD_LEVELS)
def test_every_instruction_set(level, pytestconfig):
    run_python(
        """
        import itertools
        import numpy as np
        from support.cartesian_checks import MASKS, assert_matches_numpy, make_mask

        rng = np.random.default_rng(0)
        shapes = [(1,), (960,), (262,), (23, 62), (109, 20), (7, 12, 35)]
        for shape, kind, dtype in itertools.product(shapes, MASKS, ["c8", "c16"]):
            assert_matches_numpy(rng, make_mask(rng, shape, kind), 4, dtype)
        """,
        cwd=pytestconfig.rootpath / "tests",
        FEEDLINE_SIMD=level,
    )


@pytest.mark.usefixtures("eager_threads")
def test_threads_can_share_an_operator(rng):
    shape = (46, 131)
    sense = Sense(Cartesian(shape, make_mask(rng, shape, "ball")), noise(rng, (6, *shape)))
    images = noise(rng, (24, *shape))

    def apply(image):
        return sense.adjoint(sense.forward(image)), sense.normal(image)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(apply, images)), list(map(apply, images)))


def test_plan_works_on_both_sides_of_a_fork():
    run_python(
        """
        import os, signal, threading
        import numpy as np
        from feedline.mri import Cartesian

        operator = Cartesian((256, 256), threads=3)
        x = np.random.default_rng(0).random((8, 256, 256)).astype("c8")
        expected, stop = operator.forward(x), threading.Event()

        def keep_busy():
            while not stop.is_set():
                operator.forward(x)

        busy = threading.Thread(target=keep_busy, daemon=True)
        busy.start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(operator.forward(x), expected) else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        busy.join()
        """
    )


def test_threads_follow_the_work_and_the_limit(monkeypatch):
    used, forward = [], native.Cartesian32.forward
    monkeypatch.setattr(native.Cartesian32, "forward", lambda *a: used.append(a[-1]) or forward(*a))
    monkeypatch.setattr(_machine, "usable_cores", lambda: 3)
    x = np.ones((8, 256, 256), "c8")
    Cartesian((256, 256)).forward(x)
    Cartesian((256, 256), threads=2).forward(x)
    Cartesian((16, 16)).forward(x[:, :16, :16])
    assert used == [3, 2, 1]


def test_workspace_holds_only_a_few_coils_and_the_sampled_columns():
    full = Cartesian((640, 368))._backend._plan
    assert full.workspace_bytes(64, 1) == full.workspace_bytes(8, 1)
    sparse = Cartesian((640, 368), np.arange(368) % 8 == 0)._backend._plan
    assert sparse.workspace_bytes(1, 1) < full.workspace_bytes(1, 1) / 4


def test_too_large_a_problem_is_refused(monkeypatch):
    operator = Cartesian((64, 64))
    monkeypatch.setattr(_machine, "memory_limit", lambda: 1 << 20)
    with pytest.raises(MemoryError, match="Check the shape"):
        Cartesian((512, 512))
    with pytest.raises(MemoryError, match=r"100 images .* fewer at a time"):
        operator.forward(np.ones((100, 64, 64), "c8"))


def test_native_code_checks_its_arguments():
    for shape, message in [((), "1 to 3 axes"), ((2, 2, 2, 2), "1 to 3 axes"), ((0, 2), "size")]:
        with pytest.raises(ValueError, match=message):
            native.Cartesian32(np.ones(shape, np.uint8), [])
    plan = native.Cartesian32(np.eye(8, dtype=np.uint8), [])
    x, y = np.ones((2, 8, 8), "c8"), np.empty((2, 8), "c8")
    memory, weights = np.empty(plan.workspace_bytes(2, 1), np.uint8), np.ones(8, "f4")
    for method, arguments, message in [
        (plan.forward, (x[:1], None, y, 2, memory, 1), "images"),
        (plan.forward, (x[0], x[:1], y, 2, memory, 1), "images"),
        (plan.forward, (x, None, y[:1], 2, memory, 1), "samples"),
        (plan.forward, (x, None, y, 2, memory[:100], 1), "workspace"),
        (plan.forward, (x, None, y, 2, memory, 0), "thread"),
        (plan.adjoint, (y[:1], None, x, 2, memory, 1), "samples"),
        (plan.adjoint, (y, x, x, 2, memory, 1), "images"),
        (plan.normal, (weights[:7], x, None, x.copy(), 2, memory, 1), "weights"),
        (plan.normal, (weights, x, None, x[:1].copy(), 2, memory, 1), "images"),
    ]:
        with pytest.raises(ValueError, match=message):
            method(*arguments)
