"""How many cores this process should use, and how much memory it may have."""

import functools
import math
import os
import resource
import sys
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
    share = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share, ranks = share or 1, local_ranks()
    # A launcher that pins each rank to at most its share has divided the cores already.
    if ranks > 1 and share * ranks > (os.cpu_count() or 1):
        share //= ranks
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
    # Lightning sets none of these. Ranks that meet at a loopback address are all on this machine.
    torch = sys.modules.get("torch.distributed")
    if torch is not None and os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1"):
        return int(torch.get_world_size()) if torch.is_available() and torch.is_initialized() else 1
    return 1


def memory_limit() -> int:
    """The bytes that the machine has, or fewer if a cgroup or `ulimit` says so."""
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits = [limit for limit in ulimits if limit != resource.RLIM_INFINITY]
    return min([_memory(_CGROUPS, _MEMBERSHIP), *limits])


def memory_shortage(needed: int) -> str:
    """The end of a sentence about what needs more bytes than there are; "" if they fit."""
    if needed <= (limit := memory_limit()):
        return ""
    return (
        f"needs at least {needed / 2**30:,.1f} GiB of memory, and this process may have "
        f"{limit / 2**30:,.1f} GiB"
    )


@functools.cache
def _memory(cgroups: Path, membership: Path) -> int:
    """The machine's, or the tightest limit on this process's cgroup or any above it."""
    texts = (
        _read(folder / name).strip()
        for folder in _cgroup_folders(cgroups, membership, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine, *(int(text) for text in texts if text.isdecimal())])


@functools.cache  # reading the files takes as long as a small transform
def _cgroup_quota(cgroups: Path, membership: Path) -> float | None:
    """The tightest CPU limit, in cores, on this process's cgroup or any above it."""
    quotas = []
    for folder in _cgroup_folders(cgroups, membership, "cpu"):
        fields = _read(folder / "cpu.max").split() or [
            _read(folder / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")
        ]
        if len(fields) == 2 and all(field.isdecimal() for field in fields):
            quotas.append(int(fields[0]) / int(fields[1]))
    return min(quotas, default=None)


def _cgroup_folders(cgroups: Path, membership: Path, controller: str) -> set[Path]:
    folders = {cgroups, cgroups / controller}
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, path = cgroups / (controller if controllers else ""), Path(group.lstrip("/"))
            folders.update(root / part for part in (path, *path.parents))
    return folders


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
