import importlib.util
import json
import re
import socket

import numpy as np
import pytest

import feedline as fl
from support.pages import ROOT
from support.peers import missing
from support.processes import run_script

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    if not all(map(importlib.util.find_spec, ("accelerate", "transformers"))):
        missing("the peers accelerate and transformers are not installed")
    folder = tmp_path_factory.mktemp("accelerate")
    printed = run_script(
        ROOT / "tests/support/accelerate_job.py",
        cwd=folder,
        timeout=800,
        GLOO_SOCKET_IFNAME=socket.if_indextoname(1),
        OMP_NUM_THREADS="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    return printed, *(json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))


def shuffled(epoch):
    data = fl.from_arrays({"x": np.arange(64)}).shuffle(seed=1)
    data.set_epoch(epoch)
    return [int(example["x"]) for example in data]


def dealt(first, second, size=4):
    """The order of the examples that two ranks got in batches of `size`."""
    return (
        np.stack([np.reshape(share, (-1, size)) for share in (first, second)], 1).ravel().tolist()
    )


def test_every_mode_sees_each_example_once_or_is_refused(job):
    _, zero, one = job
    assert len(zero["modes"]) == 32
    for (*mode, first), (*_, second) in zip(zero["modes"], one["modes"], strict=True):
        sharded, form, dispatch, split = mode
        if form == "batches" and split:
            assert "split_batches" in first and first == second  # Accelerate's own refusal
        elif sharded or (form == "batches" and not dispatch):
            assert re.search(r"Accelerate.*accelerator.prepare\(model, optimizer\)", first), mode
            assert first == second
        else:
            epochs = [a + b for a, b in zip(first, second, strict=True)]
            assert list(map(sorted, epochs)) == [list(range(64))] * 2, mode
            assert epochs[0] != epochs[1], mode


@pytest.mark.parametrize("dispatch", [False, True])
def test_accelerates_count_cancels_no_resume_and_repeats_no_epoch(job, dispatch):
    zero, one = (rank["epochs"][dispatch] for rank in job[1:])
    for case, expected in {
        "set": [shuffled(3), shuffled(4)],
        "resumed": [shuffled(3)[24:], shuffled(4)],
        "left early": [shuffled(0)[:24], shuffled(1)],
        "repeated": [shuffled(0) + shuffled(1), shuffled(2) + shuffled(3)],
        "skipped": [shuffled(3)[24:], shuffled(4)],
    }.items():
        assert list(map(dealt, zero[case], one[case])) == expected, case
    assert "cancels the resume from epoch 3" in zero["cancelled"]


def test_save_state_holds_a_sharded_wrapper(job):
    zero, one = (rank["unprepared"] for rank in job[1:])
    assert [dealt(a, b, 1) for a, b in zip(zero, one, strict=True)] == [shuffled(0), shuffled(1)]


@pytest.mark.parametrize("case", ["dispatched", "divided", "workers", "endless"])
def test_the_trainer_sees_each_epoch_once_and_resumes(job, case):
    whole, from_end, from_middle = map(dealt, *(rank["trainer"][case] for rank in job[1:]))
    assert whole == shuffled(0) + shuffled(1) + shuffled(2)
    assert (from_end, from_middle) == (whole[64:], whole[96:])


def test_the_trainer_refuses_a_sharded_dataset(job):
    assert all(re.search("Accelerate.*Trainer", rank["trainer"]["sharded"]) for rank in job[1:])


def test_the_examples_reach_their_stated_accuracy_on_two_ranks(job):
    reached = re.findall(r"accuracy ([\d.]+)% on 500 held-out", job[0])
    assert len(reached) == 2 and min(map(float, reached)) >= 95
