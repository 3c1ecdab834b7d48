import dataclasses
import pickle

import numpy as np
import pytest

from feedline import _machine, mri
from feedline.mri.backends.opencl import _runtime, _transform
from feedline.mri.backends.opencl._devices import why_no_devices
from support import direct_sum
from support.direct_sum import noise, relative_error
from support.nufft_suite import NufftSuite, assert_matches_direct_sum, scattered
from support.peers import missing, peer
from support.processes import run_python
from support.recon_suite import ReconSuite

cl = peer("pyopencl")
if not mri.devices():
    missing(why_no_devices())


class TestTransforms(NufftSuite):
    device = "opencl"


class TestReconstructions(ReconSuite):
    device = "opencl"


def both(rng, shape=(24, 20), points=900, coils=5):
    om, maps = scattered(rng, points, shape), noise(rng, (coils, *shape))
    return [mri.Sense(mri.NUFFT(om, shape, device=device), maps) for device in ("cpu", "opencl")]


def test_devices_can_be_named_and_pickled():
    first = mri.devices()[0]
    assert why_no_devices() is None
    assert first.name in [d.name.strip() for p in cl.get_platforms() for d in p.get_devices()]
    for device in (first, "opencl:0"):
        plan = pickle.loads(pickle.dumps(mri.NUFFT([0.0], 4, device=device)))
        np.testing.assert_allclose(plan.forward(np.ones(4)), [4], 2e-5)
    for absent in ("opencl:99", dataclasses.replace(first, name="elsewhere")):
        with pytest.raises(ValueError, match=r"no device .* only: opencl:0"):
            mri.NUFFT([0.0], 4, device=absent)
    with pytest.raises(ValueError, match="no double precision"):
        _runtime.Runtime(dataclasses.replace(first, double=False), None, np.dtype(complex))


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_the_layout_of_each_kind_of_device(rng, monkeypatch, kind):
    here = mri.devices()[0].kind
    for table in (_transform._PACKS, _transform._LANES):
        monkeypatch.setitem(table, here, table[kind])
    for shape in [(30,), (25, 16), (6, 9, 10)]:
        nufft = mri.NUFFT(scattered(rng, 300, shape), shape, device="opencl")
        assert_matches_direct_sum(nufft, rng, (67,))


@pytest.mark.parametrize("limit", [1, 200_000])
def test_coils_go_in_groups_within_the_memory_bound(rng, monkeypatch, limit):
    host, device = both(rng, coils=11)
    x, grids, lanes = noise(rng, (2, *host.shape)), _transform.DeviceTransform._grids, []

    def noting(self, fft, group):
        lanes.append(group.capacity)
        return grids(self, fft, group)

    monkeypatch.setattr(_transform.DeviceTransform, "_grids", noting)
    monkeypatch.setattr(_transform, "WORKSPACE_BYTES", limit)
    y = device.forward(x)
    assert relative_error(y, host.forward(x)) < 2e-5
    assert relative_error(device.adjoint(y), host.adjoint(y)) < 2e-5
    cells = device.nufft._backend._transform._fft.cells
    assert max(lanes) == 1 or max(lanes) * 2 * (cells + 900) * 8 <= limit
    assert relative_error(device.normal(x), host.normal(x)) < 2e-5


def test_a_million_coincident_points_add_up(rng):
    om = np.full((1_000_000, 1), 0.3)
    found = mri.NUFFT(om, 8, device="opencl").adjoint(np.ones(len(om)))
    assert relative_error(found, direct_sum.adjoint(om[:1], (8,), [len(om)])) < 2e-5


def test_an_array_beyond_the_device_is_refused_and_the_plan_survives():
    nufft = mri.NUFFT([0.0], 4, device="opencl")
    nufft._backend.runtime.largest_buffer = 1000
    with pytest.raises(MemoryError, match=r"out of memory.*fewer images"):
        nufft.forward(np.ones((100, 4)))
    np.testing.assert_allclose(nufft.forward(np.ones((9, 4))), 4, 2e-5)


def test_a_solve_counts_against_the_host_only_on_a_device_that_shares_its_memory(monkeypatch):
    nufft, y = mri.NUFFT([0.0], 64, device="opencl"), np.ones((4096, 1))
    assert nufft._backend.has_own_memory == (mri.devices()[0].kind != "cpu")
    monkeypatch.setattr(_machine, "memory_limit", lambda: 12 << 20)  # six of its vectors
    nufft._backend.has_own_memory = False
    with pytest.raises(MemoryError, match="reconstructing 4,096 images"):
        mri.cg(nufft, y, 1)
    nufft._backend.has_own_memory = True
    np.testing.assert_allclose(mri.cg(nufft, y, 1), 1 / 64, 1e-4)


def no_platform():
    raise cl.LogicError("PLATFORM_NOT_FOUND_KHR")


@pytest.mark.parametrize(
    ("get_platforms", "cause"),
    [(no_platform, "No OpenCL driver was found"), (list, "No OpenCL driver has a usable device")],
)
def test_no_driver_is_explained(monkeypatch, get_platforms, cause):
    monkeypatch.setattr(cl, "get_platforms", get_platforms)
    assert mri.devices() == []
    assert cause in why_no_devices()
    with pytest.raises(RuntimeError, match=f"{cause}.*pyopencl\\[pocl\\]"):
        mri.NUFFT([0.0], 4, device="opencl")


def test_a_forked_child_gets_an_error_and_not_a_hang():
    printed = run_python("""
        import os
        from feedline import mri
        plan = mri.NUFFT([0.0], 4, device="opencl")
        if os.fork() == 0:
            try:
                plan.forward([1, 1, 1, 1])
            except RuntimeError as error:
                plan.release()
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(round(plan.forward([1, 1, 1, 1])[0].real))
    """)
    assert '"spawn"' in printed and printed.endswith("\n4\n")
