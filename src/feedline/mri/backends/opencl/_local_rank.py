"""This process's rank among those on its machine."""

import os

from feedline.dataset._ranks import find_rank

# torchrun and its kin, Open MPI, MPICH and Intel MPI, MVAPICH, Slurm. Slurm is last because its
# variables stay set when it starts one of the others.
_VARIABLES = (
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)


def local_rank() -> int:
    """The launcher's number for it. Failing that, its rank in the whole job, or 0."""
    for name in _VARIABLES:
        value = os.environ.get(name, "").strip()
        # A batch script, or a step of one task, has local ID 0 whatever it goes on to start.
        if name == "SLURM_LOCALID" and os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1":
            continue
        # Some launchers write -1 for a process that is on its own.
        if value not in ("", "-1"):
            if not value.isdecimal():
                raise ValueError(f"{name} must be a number, not {value!r}")
            return int(value)
    return find_rank()[0]
