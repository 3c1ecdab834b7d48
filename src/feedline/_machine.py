"""How many cores this process should use."""

import functools
import math
import os
import threading
from pathlib import Path

# Ranks on this machine, as torchrun, Open MPI, MPICH and Slurm give them.
_LOCAL_RANKS = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_thread = threading.local()


def default_threads() -> int:
    """The cores for this thread's work: 1 inside a pipeline, whose workers fill them already."""
    return 1 if getattr(_thread, "in_pipeline", False) else usable_cores()


def mark_pipeline_thread() -> None:
    """Tell `default_threads` that the calling thread is one of many."""
    _thread.in_pipeline = True


def usable_cores() -> int:
    """This process's share, after CPU affinity, cgroup quotas and other ranks on the machine."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    ranks = local_ranks()
    # A launcher that pins each rank to at most its share has divided the cores already.
    share = allowed if allowed * ranks <= machine else allowed // ranks
    quota = _cgroup_quota(_CGROUPS, _MEMBERSHIP)
    if quota is not None:
        share = min(share, math.ceil(quota / ranks))
    return max(1, share)


def local_ranks() -> int:
    for name in _LOCAL_RANKS:
        # Slurm writes "4(x2),3" for four tasks on each of two nodes and three on another.
        count = os.environ.get(name, "").partition("(")[0].partition(",")[0]
        if count.isdecimal() and int(count) > 0:
            return int(count)
    return 1


@functools.cache  # reading the files takes as long as a small transform
def _cgroup_quota(cgroups: Path, membership: Path) -> float | None:
    """The tightest CPU limit, in cores, on this process's cgroup or any above it."""
    folders = {cgroups, cgroups / "cpu"}
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            root, path = cgroups / ("cpu" if controllers else ""), Path(group.lstrip("/"))
            folders.update(root / part for part in (path, *path.parents))
    quotas = []
    for folder in folders:
        fields = _read(folder / "cpu.max").split() or [
            _read(folder / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")
        ]
        if len(fields) == 2 and all(field.isdecimal() for field in fields):
            quotas.append(int(fields[0]) / int(fields[1]))
    return min(quotas, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
