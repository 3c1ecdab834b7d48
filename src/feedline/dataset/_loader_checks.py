"""Mistakes with other libraries' loaders that would lose or repeat data in silence."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from feedline._errors import warn
from feedline.dataset._callers import callers, stacklevel_outside
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ranks import find_rank

ACCELERATE = "accelerate.data_loader"
_SAMPLER = "torch.utils.data.distributed"
FETCHER = "torch.utils.data._utils.fetch"
LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_LIBRARIES = ("feedline", "torch", "torchdata", "accelerate", "multiprocessing")
_WRAP = "DataLoader(to_torch(dataset.shuffle().batch(size)), batch_size=None)"


def warn_user(text: str) -> None:
    """Warn at the user's line, above all frames of ours and of the loaders."""
    warn(text, stacklevel=stacklevel_outside(*_LIBRARIES))


def sampler_ranks() -> int:
    """Return the ranks of the `DistributedSampler` that is calling; 1 if none is."""
    if _SAMPLER not in sys.modules:
        return 1
    samplers = (frame.f_locals.get("self") for frame in callers(_SAMPLER, depth=8))
    return max((getattr(sampler, "num_replicas", 1) for sampler in samplers), default=1)


def refuse_second_division(world_sizes: Collection[int]) -> None:
    """Refuse a caller that divides among the ranks what `shard` has divided among them already."""
    if (ranks := sampler_ranks()) in world_sizes:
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
        if ranks > 1 and (ranks in world_sizes or find_rank()[1] in world_sizes):
            raise ValueError(
                f"Accelerate divides a prepared loader among its {ranks} processes, and shard() "
                f"has divided this dataset already, so only 1/{ranks} of it would be seen. Keep "
                "the loader out of prepare, as in `model, optimizer = accelerator.prepare(model, "
                "optimizer)`. Or leave out shard(), as Hugging Face's Trainer needs: "
                "`to_torch(dataset.shuffle())`."
            )


class _IndexedPass(NamedTuple):
    """A loader's pass over a dataset by index."""

    reader: weakref.ref[Any]  # an object that the loader makes anew for each pass
    process: int
    epoch: tuple[int, int]  # the dataset's epoch, and how often it had been set


_latest_pass: weakref.WeakKeyDictionary[Any, _IndexedPass] = weakref.WeakKeyDictionary()
_warned: weakref.WeakSet[Any] = weakref.WeakSet()


def note_index(dataset: Any) -> None:
    """Warn if a `DataLoader` is indexing a random dataset for a second pass in one epoch."""
    if FETCHER in sys.modules:
        for frame in callers(FETCHER, depth=10):
            if (fetcher := frame.f_locals.get("self")) is not None:
                return _note_pass(dataset, fetcher)
    return None


def note_new_workers() -> None:
    """Do the same if a `DataLoader` is starting workers, which remember no earlier pass."""
    for frame in callers(*LOADERS) if FETCHER in sys.modules else ():
        if (
            frame.f_code.co_name == "__init__"
            and (loader := frame.f_locals.get("loader")) is not None
        ):
            for dataset in _indexed_datasets(loader.dataset):
                if loader.persistent_workers:
                    _warn_once(
                        dataset,
                        "the persistent workers of this DataLoader keep their own copy of an "
                        "indexed dataset, which set_epoch does not reach, so its random steps give "
                        f"the same crops and draws in every epoch. Write {_WRAP}.",
                    )
                _note_pass(dataset, frame.f_locals["self"])
            return


def _indexed_datasets(dataset: Any) -> Iterator[Any]:
    """Yield our random datasets, also from within PyTorch's `Subset` and `ConcatDataset`."""
    data = sys.modules["torch.utils.data"]
    if isinstance(dataset, data.Subset):
        yield from _indexed_datasets(dataset.dataset)
    elif isinstance(dataset, data.ConcatDataset):
        for part in dataset.datasets:
            yield from _indexed_datasets(part)
    elif isinstance(info := getattr(dataset, "_info", None), PipelineInfo) and info.random_maps:
        yield dataset


def _note_pass(dataset: Any, reader: object) -> None:
    latest = _latest_pass.get(dataset)
    if latest is not None and latest.reader() is reader:
        return
    info = dataset._info
    epoch = info.epoch, sum(counter.times_set for counter in info.counters)
    _latest_pass[dataset] = _IndexedPass(weakref.ref(reader), os.getpid(), epoch)
    if latest is not None and (latest.process, latest.epoch) == (os.getpid(), epoch):
        _warn_once(
            dataset,
            "a DataLoader is reading this dataset by index for a second pass in the same epoch, "
            "so its random steps give the same crops and draws again. Call "
            f"dataset.set_epoch(epoch) before each pass, or write {_WRAP}.",
        )


def _warn_once(dataset: Any, text: str) -> None:
    if dataset not in _warned:
        _warned.add(dataset)
        warn_user(text)


os.register_at_fork(before=note_new_workers)
