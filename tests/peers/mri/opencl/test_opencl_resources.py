"""The work of each work-item, the launches and the memory, all found by counting."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline import mri
from feedline.mri.backends.opencl import _runtime
from feedline.mri.backends.opencl._devices import why_no_devices
from feedline.mri.backends.opencl._programs import RUN
from support import direct_sum
from support.direct_sum import noise, relative_error
from support.nufft_suite import scattered
from support.peers import missing, peer

cl = peer("pyopencl")
if not mri.devices():
    missing(why_no_devices())

CROWDED = {
    "radial": (mri.radial(400, 64) ** 3 / np.pi**2, (64, 64)),
    "radial in 3-D": (mri.radial(1500, 24, ndim=3), (24, 24, 24)),
    "one place in 1-D": (np.full((9000, 1), 0.3), (2001,)),
    "one place in 2-D": (np.full((30_000, 2), 0.01), (250, 251)),
    "one place in 3-D": (np.zeros((9000, 3)), (30, 31, 33)),
}


@pytest.fixture
def fresh_pool(monkeypatch):
    """Plans that other tests left behind do not count."""
    monkeypatch.setattr(_runtime, "_pools", weakref.WeakValueDictionary())


@pytest.fixture
def allocations(monkeypatch, fresh_pool):
    """The sizes of all buffers that the driver has been asked for."""
    sizes, allocate = [], cl.Buffer
    monkeypatch.setattr(cl, "Buffer", lambda *given: sizes.append(given[2]) or allocate(*given))
    return sizes


@pytest.mark.parametrize("name", CROWDED)
def test_no_work_item_gathers_over_32_times_the_mean(name):
    om, shape = CROWDED[name]
    transform = mri.NUFFT(om, shape, device="opencl")._backend._transform
    runtime, gridding = transform.runtime, transform._gridding
    # With ones for samples and weights, each work-item's result is its own count.
    gridding._tables[1:] = [runtime.put(np.ones(taps.shape)) for taps in gridding._tables[1:]]
    ones = runtime.put(np.ones(len(om), complex))

    def spread():
        grid, parts = runtime.zeros(*gridding._sizes), runtime.zeros(transform._fft.cells)
        gridding.spread(ones, grid, parts, 1, 1)
        parts = runtime.fetch(parts)()[: len(gridding._parts) * RUN : RUN]
        return np.concatenate([runtime.fetch(grid)()[..., ::RUN].ravel(), parts]).real

    merged, merges = spread()[: gridding._runs], gridding._merges
    gridding._merges = []
    counts = spread()
    assert counts.sum(dtype=float) == merged.sum(dtype=float)
    assert merged.max() > 32 * merged.mean()
    assert counts.max() <= 32 * counts.mean()
    assert max(runtime.fetch(sums)()[:, 1].max() for sums, _ in merges) <= 32 * counts.mean()


@pytest.mark.parametrize("name", CROWDED)
def test_split_cells_give_the_right_sum_and_the_same_bits(rng, name):
    om, shape = CROWDED[name]
    y = noise(rng, (3, len(om))) + 1
    first, second = (mri.NUFFT(om, shape, device="opencl").adjoint(y) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    if name.startswith("one place"):
        expected = direct_sum.adjoint(om[:1], shape, y.sum(axis=1, keepdims=True, dtype=complex))
    else:
        expected = mri.NUFFT(om, shape, 1e-9, "complex128").adjoint(y)
    assert relative_error(first, expected) < 2e-5


@pytest.mark.parametrize("cartesian", [False, True])
@pytest.mark.parametrize(
    "solve",
    [
        lambda sense, y, n: mri.cg(sense, y, n, 1e-4),
        lambda sense, y, n: mri.tv(sense, y, 0.01, iterations=n),
        lambda sense, y, n: mri.wavelet(sense, y, 0.01, iterations=n),
    ],
    ids=["cg", "tv", "wavelet"],
)
def test_iterations_agree_with_the_host_and_neither_copy_nor_allocate(
    rng, monkeypatch, allocations, solve, cartesian
):
    shape, moved, copy = (24, 23), [], cl.enqueue_copy
    om, mask, maps = scattered(rng, 200, shape), rng.random(23) < 0.5, noise(rng, (5, *shape))

    def sense(device):
        if cartesian:
            return mri.Sense(mri.Cartesian(shape, mask, device=device), maps)
        return mri.Sense(mri.NUFFT(om, shape, device=device), maps)

    def counting(queue, target, source, **options):
        moved.extend(side.nbytes for side in (target, source) if isinstance(side, np.ndarray))
        return copy(queue, target, source, **options)

    def cost(iterations):
        gc.collect()
        moved.clear()
        allocations.clear()
        solve(sense("opencl"), y, iterations)
        return sum(moved), len(allocations)

    y = sense("cpu").forward(noise(rng, shape))
    assert relative_error(solve(sense("opencl"), y, 15), solve(sense("cpu"), y, 15)) < 1e-3
    monkeypatch.setattr(cl, "enqueue_copy", counting)
    assert cost(80) == cost(40) > (0, 0)


def test_kernels_are_kept_from_plan_to_plan(rng, monkeypatch):
    def transform():
        return mri.NUFFT(mri.radial(5, 8), (8, 8), device="opencl").forward(np.ones((8, 8)))

    expected = transform()
    monkeypatch.delattr(cl, "Program")
    monkeypatch.delattr(cl, "Kernel")
    np.testing.assert_array_equal(transform(), expected)


def test_the_memory_held_is_about_what_a_call_needs(rng, monkeypatch, allocations):
    nufft = mri.NUFFT(mri.radial(60, 64), (32, 32), device="opencl")
    sense, runtime = mri.Sense(nufft, noise(rng, (8, 32, 32))), nufft._backend.runtime
    y, empty, needs = noise(rng, (8, nufft.points)), _runtime.Runtime.empty, []

    def measuring(self, *shape, **options):
        array = empty(self, *shape, **options)
        needs[-1] = max(needs[-1], sum(size for _, size, _ in self._pool._taken.values()))
        return array

    monkeypatch.setattr(_runtime.Runtime, "empty", measuring)
    calls = [lambda n=n: nufft.adjoint(noise(rng, (n, nufft.points))) for n in (40, 3, 9, 17, 1, 8)]
    calls += [lambda: mri.cg(sense, y, 5), lambda: mri.tv(sense, y, 0.01, iterations=5)]
    for call in [*calls, calls[1], calls[1], calls[1]]:
        needs.append(0)
        call()
        assert runtime.allocated <= 1.25 * max(needs[-2:])
    allocations.clear()
    nufft.forward(nufft.adjoint(y[:3]))
    assert not allocations


def test_plans_share_their_scratch_memory(rng, fresh_pool):
    plans = [mri.NUFFT(scattered(rng, 50, (48, 48)), (48, 48), device="opencl") for _ in range(8)]
    runtime, x = plans[0]._backend.runtime, noise(rng, (8, 48, 48))
    expected = plans[0].forward(x)
    for_one = runtime.allocated
    for plan in plans[1:]:
        plan.forward(x)
        assert runtime.allocated == for_one
    for plan in plans[1:]:
        plan.release()
    assert runtime.allocated < for_one / 8
    np.testing.assert_array_equal(plans[0].forward(x), expected)


def test_memory_is_freed_on_release_and_with_the_last_plan(rng, fresh_pool):
    with mri.NUFFT(mri.radial(20, 32), (16, 16), device="opencl") as nufft:
        sense, runtime = mri.Sense(nufft, noise(rng, (3, 16, 16))), nufft._backend.runtime
        sense.normal(np.ones((16, 16)))
        assert runtime.allocated > 0
    assert runtime.allocated == 0
    for use in (lambda: mri.cg(sense, np.ones((3, 640))), lambda: sense.normal(np.ones((16, 16)))):
        with pytest.raises(ValueError, match="released"):
            use()
    assert len(_runtime._pools) == 1
    nufft = sense = runtime = None
    gc.collect()
    assert not _runtime._pools


def test_threads_make_use_and_release_plans_of_different_sizes(rng):
    def work(size):
        with mri.Cartesian((size, 12), np.arange(12) % 2, device="opencl") as plan:
            return mri.cg(plan, plan.forward(images[:, :size]), 4, 0.1)

    images, sizes = noise(rng, (3, 40, 12)), [*range(1, 41)] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, sizes))
    for size, found in zip(sizes, together, strict=True):
        np.testing.assert_array_equal(found, work(size))
