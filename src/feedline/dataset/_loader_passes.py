"""The passes of a `DataLoader` that reads a dataset by index, where nothing counts epochs."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from feedline.dataset._callers import callers
from feedline.dataset._info import PipelineInfo
from feedline.dataset._loader_checks import FETCHER, LOADERS, warn_user

_WRAP = "DataLoader(to_torch(dataset.shuffle().batch(size)), batch_size=None)"
_TRAINERS = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
_LOOK = 3  # A loop that leaves after so many batches has only looked at the data.


class BatchCount:
    """How many batches a loader's iterator has given. This does not keep the iterator alive."""

    def __init__(self, iterator: object) -> None:
        self._fields = vars(iterator)
        weakref.finalize(iterator, self._keep_only_the_count).atexit = False

    @property
    def given(self) -> int:
        return int(self._fields.get("_num_yielded", 0))

    def _keep_only_the_count(self) -> None:
        self._fields = {"_num_yielded": self.given}


class _IndexedPass(NamedTuple):
    """A loader's pass over a dataset by index."""

    iterator: weakref.ref[Any]
    epoch: tuple[int, int, int]  # the process, the dataset's epoch, and how often that was set
    batches: BatchCount
    enough: float  # batches, for this to be more than a look
    repeats: bool  # whether an earlier pass in this epoch was more than a look


_latest_pass: weakref.WeakKeyDictionary[Any, _IndexedPass] = weakref.WeakKeyDictionary()
_warned: weakref.WeakSet[Any] = weakref.WeakSet()


def note_index(dataset: Any) -> None:
    """Warn if a `DataLoader` is indexing a random dataset for a second pass in one epoch."""
    for frame in callers(FETCHER, depth=10) if FETCHER in sys.modules else ():
        # In a worker, no iterator calls the fetcher.
        iterator = frame.f_back and frame.f_back.f_locals.get("self")
        if hasattr(iterator, "_num_yielded"):
            ours = _pass_of(dataset, iterator)
            if ours.repeats and ours.batches.given + 1 >= ours.enough:
                _warn_of_second_pass(dataset)
            return


def starting_workers() -> tuple[Any, Any] | None:
    """Return the `DataLoader` that is starting workers and its iterator, if there is one."""
    for frame in callers(*LOADERS) if FETCHER in sys.modules else ():
        if frame.f_code.co_name == "__init__" and "loader" in frame.f_locals:
            return frame.f_locals["loader"], frame.f_locals["self"]
    return None


def note_new_workers() -> None:
    """Do the same as `note_index` if a `DataLoader` is starting workers, which remember no pass."""
    if (found := starting_workers()) is None:
        return
    loader, iterator = found
    # A sampler asks for the length only later. That settles what an index means after late ranks,
    # and the workers' copies must know it.
    sampler = getattr(loader._index_sampler, "sampler", loader._index_sampler)
    with suppress(AttributeError, TypeError):
        len(sampler.data_source)
    for dataset in _indexed_datasets(loader.dataset):
        if loader.persistent_workers:
            _warn_once(
                dataset,
                "the persistent workers of this DataLoader keep their own copy of an "
                "indexed dataset, which set_epoch does not reach, so its random steps give "
                f"the same crops and draws in every epoch. Write {_WRAP}.",
            )
        if _pass_of(dataset, iterator).repeats:
            _warn_of_second_pass(dataset)


def _indexed_datasets(dataset: Any) -> Iterator[Any]:
    """Yield our random datasets, also from within PyTorch's `Subset` and `ConcatDataset`."""
    data = sys.modules["torch.utils.data"]
    if isinstance(dataset, data.Subset):
        yield from _indexed_datasets(dataset.dataset)
    elif isinstance(dataset, data.ConcatDataset):
        for part in dataset.datasets:
            yield from _indexed_datasets(part)
    else:
        info = getattr(getattr(dataset, "_node", None), "info", None)
        if isinstance(info, PipelineInfo) and info.is_random:
            yield dataset


def _pass_of(dataset: Any, iterator: Any) -> _IndexedPass:
    latest = _latest_pass.get(dataset)
    if latest is not None and latest.iterator() is iterator:
        return latest
    info = dataset._node.info
    epoch = os.getpid(), info.epoch, sum(counter.times_set for counter in info.counters)
    repeats = (
        latest is not None
        and latest.epoch == epoch
        and (latest.repeats or latest.batches.given >= latest.enough)
    )
    enough: float = _LOOK + 1
    with suppress(TypeError, NotImplementedError):  # A sampler need not have a length.
        enough = min(enough, len(iterator._index_sampler))
    if any(frame.f_code.co_name == "_run_sanity_check" for frame in callers(*_TRAINERS, depth=60)):
        enough = float("inf")
    ours = _IndexedPass(weakref.ref(iterator), epoch, BatchCount(iterator), enough, repeats)
    _latest_pass[dataset] = ours
    return ours


def _warn_of_second_pass(dataset: Any) -> None:
    _warn_once(
        dataset,
        "a DataLoader is reading this dataset by index for a second pass in the same epoch, "
        "so its random steps give the same crops and draws again. Call "
        f"dataset.set_epoch(epoch) before each pass, or write {_WRAP}. To keep the draws fixed "
        "on purpose, call dataset.set_epoch(0) before each pass.",
    )


def _warn_once(dataset: Any, text: str) -> None:
    if dataset not in _warned:
        _warned.add(dataset)
        warn_user(text)


os.register_at_fork(before=note_new_workers)
