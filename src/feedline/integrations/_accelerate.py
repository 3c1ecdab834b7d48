"""The `set_epoch` calls of Accelerate's loaders, which Hugging Face's Trainer uses too.

A prepared loader calls `set_epoch` before each pass with its own count of finished passes. That
count starts at 0 after a restart, stands still when a loop ends early, and knows nothing of
`repeat`. Taken as an epoch, it would cancel a resume or repeat epochs.
"""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any

from feedline.dataset._callers import callers
from feedline.dataset._loader_checks import ACCELERATE, warn_user
from feedline.dataset._loader_passes import BatchCount, starting_workers
from feedline.dataset._ranks import find_rank

if TYPE_CHECKING:
    from feedline.integrations._torch_dataset import TorchDataset

# For each wrapper that is in a prepared loader: that loader's id, and its count at the latest pass.
_counts: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()
# By the `DataLoader` within a prepared loader: the batches of its latest pass in workers.
_from_workers: weakref.WeakKeyDictionary[Any, BatchCount] = weakref.WeakKeyDictionary()


def is_prepared(wrapper: TorchDataset) -> bool:
    return wrapper in _counts


def took_set_epoch(wrapper: TorchDataset, count: int) -> bool:
    """If Accelerate is calling `set_epoch(count)`, do what it means by that and return true."""
    frames = list(callers(ACCELERATE, depth=8))
    if not frames:
        return False
    loader, dataset = frames[-1].f_locals["self"], wrapper._dataset
    dataset._check_caller()
    if getattr(loader.dataset, "batch_size", 1) is None:
        raise ValueError(
            "Accelerate cannot divide a loader with batch_size=None unless it dispatches batches. "
            "Call shard() before batch() and keep the loader out of prepare, as in "
            "`model, optimizer = accelerator.prepare(model, optimizer)`."
        )
    epoch, coming = count * dataset._info.span, wrapper._epochs.coming()
    if frames[-1].f_code.co_name != "__iter__":  # The program or the Trainer has set the count.
        if coming.state is None:
            dataset.set_epoch(epoch)
        elif coming.epoch not in (count, epoch):
            warn_user(
                f"set_epoch({count}) on Accelerate's loader cancels the resume from epoch "
                f'{coming.epoch}. Start the loop at state["epoch"]. With Hugging Face\'s Trainer, '
                "write trainer.train(resume_from_checkpoint=...) in place of resume()."
            )
            dataset.set_epoch(epoch)
        return True
    if _counts.get(wrapper) == (id(loader), count):
        _undo_a_look(wrapper, loader)
    coming = wrapper._epochs.coming()
    epoch = max(epoch, coming.epoch if coming.state else _own_epoch(wrapper))
    if epoch != coming.epoch:
        wrapper._epochs.set_own_epoch(epoch)
    _counts[wrapper] = id(loader), count
    return True


def _own_epoch(wrapper: TorchDataset) -> int:
    """Return the epoch after this wrapper's latest pass, or the one that was set since."""
    local = wrapper._latest_local_pass()
    if local is None or wrapper._epochs.was_set_since(local.start):
        return wrapper._epochs.own_epoch()
    return local.inner._next_epoch


def _undo_a_look(wrapper: TorchDataset, loader: Any) -> None:
    """A look at the first batch uses up no epoch, although the loader fetches two for it."""
    start, worker_log = wrapper._epochs.latest()
    fetched = 2 * find_rank()[1]
    if (local := wrapper._latest_local_pass()) is not None:
        looked = not local.finished and local.taken <= fetched * (loader.batch_size or 1)
    elif worker_log is not None and (batches := _from_workers.get(loader.base_dataloader)):
        # Workers that divide the data themselves hand over only this rank's batches.
        looked = batches.given <= (2 if hasattr(loader.dataset, "num_processes") else fetched)
    else:
        return
    if looked and not wrapper._epochs.was_set_since(start):
        if start.state is None:
            wrapper._epochs.set_own_epoch(start.epoch)
        else:
            wrapper.resume(start.state)


def note_new_workers() -> None:
    """If a prepared loader is starting workers, count the batches that it takes from them."""
    if _counts and (found := starting_workers()) is not None and any(callers(ACCELERATE)):
        loader, iterator = found
        _from_workers[loader] = BatchCount(iterator)


os.register_at_fork(before=note_new_workers)
