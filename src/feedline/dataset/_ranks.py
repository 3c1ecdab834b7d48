"""Which rank this process is, and which share of the data it asks for."""

from __future__ import annotations

import os
import sys
from typing import Any, Literal, NamedTuple, get_args

from feedline._arguments import integer, one_of
from feedline.dataset._info import PipelineInfo
from feedline.dataset._stages import with_key

_EqualLengths = Literal["drop", "pad"]
Even = _EqualLengths | None

# torchrun and its kin, Open MPI, MPICH, Slurm's srun.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LIGHTNING = {"LOCAL_RANK", "NODE_RANK"}


class RankShare(NamedTuple):
    rank: int
    world_size: int
    even: Even

    def info(self, before: PipelineInfo) -> PipelineInfo:
        info = before.as_part(self).but(ranks=(*before.ranks, (self.rank, self.world_size)))
        info = info.laid_out(f"shard(world_size={self.world_size}, even={self.even!r})")
        if self.even == "pad":
            return with_key(info, "valid", 'shard(even="pad")').but(padded=True)
        return info


def share_of(rank: int | None, world_size: int | None, even: Even) -> RankShare:
    """Check the arguments of `shard`, and find those that were left out."""
    one_of("even", even, (*get_args(_EqualLengths), None))
    if (rank is None) != (world_size is None):
        raise TypeError("shard takes both rank and world_size, or neither")
    if rank is None:
        rank, world_size = find_rank()
        # Lightning sets one of these two, and runs the script before it sets up the ranks.
        if world_size == 1 and ranks_are_coming() and not os.environ.keys() & _LIGHTNING:
            raise ValueError(
                "WORLD_SIZE is set but RANK is not: call shard() after the process group is set "
                "up, or pass rank and world_size"
            )
    share = RankShare(integer("rank", rank), integer("world_size", world_size, 1), even)
    if share.rank >= share.world_size:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return share


def find_rank() -> tuple[int, int]:
    """Return this process's rank and the world size: 0 and 1 while nothing tells of others."""
    return _detect() or (0, 1)


def ranks_are_coming() -> bool:
    """Whether a launcher has announced several ranks, without saying which one this is."""
    return os.environ.get("WORLD_SIZE", "1").strip() not in ("", "1") and _detect() is None


def _detect() -> tuple[int, int] | None:
    # A framework that nobody has imported cannot have been set up.
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    jax = sys.modules.get("jax")
    # Asking JAX starts its back end, so ask only when it is known to span processes.
    if jax is not None and (_jax_is_distributed(jax) or "TPU_WORKER_ID" in os.environ):
        return jax.process_index(), jax.process_count()
    for names in _LAUNCHERS:
        rank = os.environ.get(names[0], "").strip()
        if rank and (size := os.environ.get(names[1], "").strip()):
            if not (rank.isdecimal() and size.isdecimal()):
                raise ValueError(f"{' and '.join(names)} must be numbers, not {rank!r}, {size!r}")
            return int(rank), int(size)
    return None


def _jax_is_distributed(jax: Any) -> bool:
    if hasattr(jax.distributed, "is_initialized"):
        return bool(jax.distributed.is_initialized())
    return jax._src.distributed.global_state.client is not None  # JAX 0.5.0 and earlier
