"""A `DataLoader` whose workers each stack their own batches has a length that is not true."""

from __future__ import annotations

from typing import Any

from feedline.dataset._callers import callers
from feedline.dataset._dataset import Dataset
from feedline.dataset._loader_checks import FETCHER, LOADERS, warn_user
from feedline.dataset._stream import Stream
from feedline.integrations._shared_epochs import SharedEpochs


def check_loader_length(length: int, epochs: SharedEpochs) -> None:
    """Warn if a loader is asking for the dataset's `length`, and will give other steps."""
    for frame in callers(*LOADERS, depth=4):
        loader: Any = frame.f_locals.get("self")
        if frame.f_code.co_name == "__len__" and loader.batch_size and loader.num_workers:
            # Accelerate's wrapper takes a batch for each process, and keeps one.
            size = loader.batch_size * getattr(loader.dataset, "num_processes", 1)
            _compare(length, size, loader.drop_last, loader.num_workers, epochs)


def check_dropped_batches(dataset: Dataset | Stream, workers: int, epochs: SharedEpochs) -> None:
    """Warn in a worker, since whole batches may be lost even if nobody asks for the length."""
    for frame in callers(FETCHER, depth=3):
        fetcher, length = frame.f_locals["self"], dataset._current.length
        if fetcher.auto_collation and fetcher.drop_last and length is not None:
            _compare(length, len(frame.f_locals["possibly_batched_index"]), True, workers, epochs)


def count_batches(elements: int, size: int, drop_last: bool) -> int:
    return elements // size if drop_last else -(-elements // size)


def _compare(length: int, size: int, drop_last: bool, workers: int, epochs: SharedEpochs) -> None:
    shares = (len(range(worker, length, workers)) for worker in range(workers))
    steps = sum(count_batches(share, size, drop_last) for share in shares)
    promised = count_batches(length, size, drop_last)
    if steps != promised and epochs.first_time(f"length {size} {drop_last} {workers}"):
        remainder = ", drop_remainder=True" if drop_last else ""
        warn_user(
            f"this DataLoader has a length of {promised} and gives {steps} steps, since "
            f"each of its {workers} workers stacks its own examples. A trainer that counts on the "
            "length skips validation or leaves examples out. Write "
            f"DataLoader(to_torch(dataset.batch({size}{remainder})), batch_size=None, "
            f"num_workers={workers}), or use no workers."
        )
