import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.pages import ROOT
from support.peers import peer
from support.processes import run_python

LOOPBACK = socket.if_indextoname(1)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    peer("torch")
    folder = tmp_path_factory.mktemp("job")
    code = "from support import ddp_job; ddp_job.main()"
    # Only torch.distributed knows the ranks: the environment would have them all be rank 0.
    settings = {"GLOO_SOCKET_IFNAME": LOOPBACK, "RANK": "0", "WORLD_SIZE": "1"}
    printed = run_python(code, folder, cwd=ROOT / "tests", **settings)
    assert json.loads(printed.splitlines()[-1]) == {
        "whole": [0, 0],
        "killed": [-signal.SIGKILL] * 2,
        "restarted": [0, 0, 0],
    }
    return folder


def steps(job, name, epoch):
    """Each rank's batches of indices."""
    logs = [path.read_text().splitlines() for path in sorted(job.glob(f"{name}-*.log"))]
    return [[s["index"] for s in map(json.loads, log) if s["epoch"] == epoch] for log in logs]


def order(job, name, epoch):
    """The examples of all ranks, as they were dealt out."""
    return np.array([np.concatenate(rank) for rank in steps(job, name, epoch)]).T.ravel().tolist()


def test_two_ranks_share_101_examples_in_equal_steps(job):
    orders = [order(job, "whole", epoch) for epoch in range(3)]
    assert all(len(set(indices)) == len(indices) == 100 for indices in orders)
    assert orders[0] != orders[1] != orders[2]
    assert [len(rank) for rank in steps(job, "whole", 0)] == [10, 10]


@pytest.mark.parametrize("name", ["whole", "restarted"])
def test_the_ranks_learn_one_model_and_validate_exactly(job, name):
    first, *others = (json.loads(path.read_text()) for path in job.glob(f"{name}-*.json"))
    assert others and all(result == first for result in others)
    np.testing.assert_allclose(first["weight"], [[2, -3]], atol=0.1)
    assert first["total"] == [sum(range(101)), 101]


def test_a_killed_job_resumes_on_another_world_size_and_batch_size(job):
    assert order(job, "killed", 0) == order(job, "whole", 0)
    before, after = order(job, "killed", 1), order(job, "restarted", 1)
    # 61 were left, of which three ranks drop one.
    assert (len(before), len(after)) == (40, 60)
    assert before + after == order(job, "whole", 1)
    assert order(job, "restarted", 2) == order(job, "whole", 2)[:99]


def test_shard_takes_its_rank_from_jax():
    peer("jax")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    code = """
        import sys, jax, numpy as np, feedline as fl
        off = "none" if jax.__version_info__ <= (0, 5, 0) else None
        jax.config.update("jax_cpu_collectives_implementation", off)
        jax.distributed.initialize(
            sys.argv[1], 2, int(sys.argv[2]), cluster_detection_method="deactivate",
            coordinator_bind_address=sys.argv[1], initialization_timeout=100,
        )
        print(fl.from_arrays({"x": np.arange(7)}).shard().batch(9)[0]["x"].tolist())
    """
    with ThreadPoolExecutor(2) as pool:
        printed = pool.map(lambda r: run_python(code, address, r, JAX_PLATFORMS="cpu"), range(2))
    assert [json.loads(text.splitlines()[-1]) for text in printed] == [[0, 2, 4], [1, 3, 5]]
