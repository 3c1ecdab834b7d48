import functools
import itertools
import pickle
import sys
from unittest import mock

import pytest

from feedline import FeedlineWarning, mri
from feedline.cli._devices import devices as list_devices
from feedline.compat.pynufft import helper
from feedline.dataset import _ranks
from feedline.mri.backends.opencl import _backend, _devices, _local_rank

GPU, CPU = ("gpu", "maker"), ("cpu", "PoCL")
FOUR_GPUS = [*[GPU] * 4, CPU]


def test_without_pyopencl_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert mri.devices() == []
    with pytest.warns(FeedlineWarning, match=r"feedline\[opencl\]"):
        helper.device_list()
    with pytest.raises(ModuleNotFoundError, match=r"feedline\[opencl\]"):
        mri.NUFFT([0.0], 4, device="opencl")


@pytest.mark.parametrize(
    ("device", "error"), [("cuda", ValueError), ("opencl:-1", ValueError), (0, TypeError)]
)
def test_an_unknown_device_gets_the_choices(device, error):
    with pytest.raises(error, match='"cpu", "opencl"'):
        mri.NUFFT([0.0], 4, device=device)
    with pytest.raises(error, match='"opencl:local"'):
        mri.Cartesian(4, device=device)


@pytest.fixture
def machine(monkeypatch):
    """Sets the machine's devices, each a (kind, platform), and a launcher's variables."""
    for name in (*_local_rank._VARIABLES, *itertools.chain(*_ranks._LAUNCHERS)):
        monkeypatch.delenv(name, raising=False)

    def describe(kinds, **variables):
        found = [
            mri.Device(index=i, name=kind, platform=platform, kind=kind, memory=1, double=True)
            for i, (kind, platform) in enumerate(kinds)
        ]
        monkeypatch.setattr(_devices, "_search", lambda: [(device, None) for device in found])
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return describe


@pytest.mark.parametrize(
    ("variables", "index"),
    [
        ({}, 0),
        ({"LOCAL_RANK": 2, "RANK": 5, "WORLD_SIZE": 6}, 2),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": 3}, 3),
        ({"MPI_LOCALRANKID": 1}, 1),
        ({"MV2_COMM_WORLD_LOCAL_RANK": 1}, 1),
        ({"SLURM_LOCALID": 2, "SLURM_PROCID": 5, "SLURM_STEP_NUM_TASKS": 6}, 2),
        ({"SLURM_LOCALID": 0, "SLURM_STEP_NUM_TASKS": 2, "LOCAL_RANK": 3}, 3),
        ({"SLURM_LOCALID": 0, "RANK": 1, "WORLD_SIZE": 4}, 1),
        ({"RANK": 6, "WORLD_SIZE": 8}, 2),
        ({"LOCAL_RANK": 5}, 1),
        ({"LOCAL_RANK": -1}, 0),
        ({"LOCAL_RANK": ""}, 0),
    ],
    ids=str,
)
def test_the_local_device_follows_the_launcher(machine, variables, index):
    machine(FOUR_GPUS, **variables)
    assert _devices.find("opencl:local")[0].index == index
    assert _devices.find("opencl")[0].index == 0


@pytest.mark.parametrize(
    ("kinds", "indices"),
    [
        ([GPU, CPU], [0, 0, 0]),
        ([CPU, ("cpu", "another driver")], [0, 0, 0]),
        ([("gpu", "built in"), GPU, GPU, CPU], [1, 2, 1]),
        ([GPU, GPU, ("gpu", "another driver"), ("gpu", "another driver")], [0, 1, 0]),
        ([("accelerator", "maker"), ("accelerator", "maker"), CPU], [0, 1, 0]),
    ],
    ids=["one visible GPU", "no GPU", "built-in GPU", "two drivers", "accelerators"],
)
def test_ranks_share_the_best_devices_of_one_driver(machine, kinds, indices):
    for rank, index in enumerate(indices):
        machine(kinds, LOCAL_RANK=rank)
        assert _devices.find("opencl:local")[0].index == index


def test_a_rank_that_is_no_number_is_named(machine):
    machine(FOUR_GPUS, LOCAL_RANK="first")
    with pytest.raises(ValueError, match="LOCAL_RANK must be a number, not 'first'"):
        mri.Cartesian(4, device="opencl:local")


@pytest.mark.parametrize("make", [mri.Cartesian, functools.partial(mri.NUFFT, [0.0])])
def test_a_pickled_plan_takes_the_device_of_the_rank_that_uses_it(machine, monkeypatch, make):
    monkeypatch.setattr(_backend, "Runtime", lambda device, *_: mock.Mock(device=device))
    for name in ("OpenClNUFFT", "OpenClCartesian"):
        monkeypatch.setattr(_backend, name, lambda runtime, *_: mock.Mock(runtime=runtime))
    machine(FOUR_GPUS, LOCAL_RANK=1)
    plan = make(4, device="opencl:local")
    copy = pickle.loads(pickle.dumps(plan))
    machine(FOUR_GPUS, LOCAL_RANK=3)
    assert [each._backend.runtime.device.index for each in (plan, copy)] == [1, 3]


def test_the_command_names_the_local_device(machine, capsys):
    machine(FOUR_GPUS, LOCAL_RANK=2)
    list_devices()
    assert "opencl:local is opencl:2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("device", "meant"),
    [("CPU", "cpu"), ("opencl:locl", "opencl:local"), ("gpu", "opencl"), ("cuda:0", "opencl")],
)
def test_a_misspelt_device_gets_the_name_that_was_meant(device, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        mri.Cartesian(4, device=device)
