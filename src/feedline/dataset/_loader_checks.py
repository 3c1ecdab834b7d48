"""Mistakes with other libraries' loaders that would lose or repeat data in silence."""

from __future__ import annotations

import sys
from collections.abc import Collection

from feedline._errors import warn
from feedline.dataset._callers import callers, stacklevel_outside
from feedline.dataset._ranks import find_rank

ACCELERATE = "accelerate.data_loader"
_SAMPLER = "torch.utils.data.distributed"
_DATASETS = "torch.utils.data.dataset"
FETCHER = "torch.utils.data._utils.fetch"
LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_LIBRARIES = ("feedline", "torch", "torchdata", "accelerate", "multiprocessing")


def warn_user(text: str) -> None:
    """Warn at the user's line, above all frames of ours and of the loaders."""
    warn(text, stacklevel=stacklevel_outside(*_LIBRARIES))


def _sampler_ranks() -> int:
    """Return the ranks of the `DistributedSampler` that is calling; 1 if none is."""
    if _SAMPLER not in sys.modules:
        return 1
    samplers = (frame.f_locals.get("self") for frame in callers(_SAMPLER, depth=8))
    return max((getattr(sampler, "num_replicas", 1) for sampler in samplers), default=1)


def caller_keeps_indices() -> bool:
    """Whether a `DistributedSampler`, `random_split` or `ConcatDataset` is asking for a length."""
    return _SAMPLER in sys.modules and any(
        frame.f_code.co_name in ("random_split", "cumsum")
        or getattr(frame.f_locals.get("self"), "num_replicas", 1) > 1
        for frame in callers(_SAMPLER, _DATASETS, depth=8)
    )


def refuse_second_division(world_sizes: Collection[int]) -> None:
    """Refuse a caller that divides among the ranks what `shard` has divided among them already.

    A job with more ranks than either counts may divide by machine first, and then within each.
    """
    if (ranks := _sampler_ranks()) in world_sizes and find_rank()[1] in (1, ranks):
        raise ValueError(
            f"a DistributedSampler, which Lightning adds by itself, divides this dataset among "
            f"{ranks} ranks, and shard() has done so already, so only 1/{ranks} of it would be "
            "seen. Leave out shard(), or write "
            "DataLoader(to_torch(dataset.shuffle().shard().batch(size)), batch_size=None)."
        )
    for frame in callers(ACCELERATE) if ACCELERATE in sys.modules else ():
        caller = frame.f_locals.get("self")
        # The dispatcher keeps the count in its `state`, and the other dividers keep it themselves.
        own = getattr(caller, "__dict__", {})
        ranks = own.get("num_processes") or getattr(own.get("state"), "num_processes", 1)
        if ranks > 1 and (ranks if (found := find_rank()[1]) == 1 else found) in world_sizes:
            raise ValueError(
                f"Accelerate divides a prepared loader among its {ranks} processes, and shard() "
                f"has divided this dataset already, so only 1/{ranks} of it would be seen. Keep "
                "the loader out of prepare, as in `model, optimizer = accelerator.prepare(model, "
                "optimizer)`. Or leave out shard(), as Hugging Face's Trainer needs: "
                "`to_torch(dataset.shuffle())`."
            )
