"""The `set_epoch` calls of Accelerate's loaders, which Hugging Face's Trainer uses too.

A prepared loader calls `set_epoch` before each pass with its own count of finished passes. That
count starts at 0 after a restart, stands still when a loop ends early, and knows nothing of
`repeat`. Taken as an epoch, it would cancel a resume or repeat epochs.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from feedline.dataset._callers import callers
from feedline.dataset._loader_checks import ACCELERATE, warn_user
from feedline.dataset._ranks import find_rank

if TYPE_CHECKING:
    from feedline.integrations._torch_dataset import TorchDataset

# For each wrapper that is in a prepared loader: that loader's id, and its count at the latest pass.
_counts: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()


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
    if epoch > coming.epoch:
        dataset.set_epoch(epoch)
    elif _counts.get(wrapper) == (id(loader), count):
        _undo_a_look(wrapper, loader)
    _counts[wrapper] = id(loader), count
    return True


def _undo_a_look(wrapper: TorchDataset, loader: Any) -> None:
    """A look at the first batch uses up no epoch, although the loader fetches two for it."""
    latest = wrapper._latest_local_pass()
    if latest is None or latest.finished or wrapper._epochs.was_set_since(latest.start):
        return
    if latest.taken <= 2 * (loader.batch_size or 1) * find_rank()[1]:
        if latest.start.state is None:
            wrapper._dataset.set_epoch(latest.start.epoch)
        else:
            wrapper.resume(latest.start.state)
