"""`to_torch`: a dataset as an `IterableDataset`, alone or in a loader's workers."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Mapping
from typing import Any, Self

import cloudpickle
import torch
from torch.utils.data import IterableDataset, get_worker_info

from feedline._arguments import integer
from feedline._errors import FeedlineError
from feedline._machine import usable_cores
from feedline.dataset._dataset import Dataset
from feedline.dataset._iterator import DataIterator, DatasetIterator
from feedline.dataset._pipeline import check_pipeline
from feedline.dataset._stream import Stream
from feedline.dataset.indexed._node import Range
from feedline.integrations._shared_epochs import PassStart, SharedEpochs
from feedline.integrations._tensors import ToTensors, map_tensors

_END = object()


def to_torch(
    dataset: Dataset | Stream, *, pin_memory: bool = False, device: Any = None
) -> TorchDataset:
    """An `IterableDataset` whose tensors share the batches' memory. A `Ragged` becomes a list.

    Iterate over it directly, or give it to `DataLoader(..., batch_size=None)`.

    Args:
        pin_memory: copy tensors to page-locked memory, on the pipeline's threads.
        device: move tensors there; from pinned memory, without waiting for the copy.
    """
    return TorchDataset(dataset, pin_memory=pin_memory, device=device)


class TorchDataset(IterableDataset):  # type: ignore[misc]
    """What `to_torch` gives. It shares its count of epochs with the dataset that it wraps."""

    def __init__(
        self, dataset: Dataset | Stream, *, pin_memory: bool = False, device: Any = None
    ) -> None:
        check_pipeline(dataset, "to_torch")
        self._device = _usable(device)
        self._pin = bool(pin_memory)
        if self._pin and not _can_pin():
            warnings.warn("pin_memory=True is ignored: there is no accelerator", stacklevel=3)
            self._pin = False
        if not dataset._info.counters:  # so that a checkpoint still knows its epoch
            dataset = dataset._with_info(dataset._info.with_epoch_counter())
        self._dataset = dataset
        self._epochs = SharedEpochs(dataset._info)
        self._worker_passes = 0

    def __len__(self) -> int:
        if isinstance(self._dataset, Stream):
            raise TypeError("a stream has no length")
        return len(self._dataset)

    def __bool__(self) -> bool:
        return bool(self._dataset)

    def __repr__(self) -> str:
        return f"to_torch({self._dataset!r})"

    def __iter__(self) -> TorchIterator | _WorkerIterator:
        worker = get_worker_info()
        if worker is None:
            start = self._epochs.coming()
            stage = ToTensors(self._dataset._info, self._pin, self._device)
            inner = self._dataset._with_stage(stage)._iterate(start.epoch, start.state)
            self._epochs.began(start, peeking=True)
            return TorchIterator(inner, self, start)
        if self._pin or (self._device is not None and self._device.type != "cpu"):
            raise ValueError(
                "to_torch cannot pin tensors or move them inside a DataLoader's workers: "
                "use num_workers=0, or leave both out and pass pin_memory=True to the DataLoader"
            )
        self._worker_passes += 1
        name = f"{worker.seed - worker.id} {worker.num_workers} {self._worker_passes}"
        start = self._epochs.join(name, worker.id, worker.num_workers)
        return _WorkerIterator(self._dataset, self._epochs, start, worker.id, worker.num_workers)

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the epoch of the next pass, in persistent workers too."""
        self._epochs.take_ownership()
        self._dataset.set_epoch(epoch)

    def checkpoint(self, steps: int) -> dict[str, Any]:
        """An iterator's `state_dict()`, for when your loop has had `steps` of the latest pass.

        This serves a `DataLoader`, whose workers run ahead and whose iterator has no state.
        """
        steps, start = integer("steps", steps), self._epochs.latest()
        iterator = self._dataset._uncounted()._iterate(start.epoch, start.state)
        iterator._pass_over(steps)
        return iterator.state_dict()

    def resume(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a checkpoint, with any number of workers.

        `set_epoch` with another epoch than `state["epoch"]` cancels this.
        """
        iterator = iter(self._dataset)
        iterator.load_state_dict(state)
        self._epochs.resume_from(iterator.state_dict())

    def __getstate__(self) -> dict[str, Any]:
        # Spawned workers get their dataset through pickle, which cannot carry a lambda.
        dataset = cloudpickle.dumps(self._dataset)
        return {**self.__dict__, "_dataset": dataset, "_epochs": self._epochs.for_copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _dataset=pickle.loads(state["_dataset"]))
        self._epochs = SharedEpochs(self._dataset._info, *state["_epochs"])


class TorchIterator:
    """One pass, with the methods of a dataset's own iterator."""

    def __init__(self, _inner: DataIterator, _owner: TorchDataset, _start: PassStart) -> None:
        self._inner, self._start, self._epochs = _inner, _start, _owner._epochs
        self._device, self._pinned = _owner._device, _owner._pin
        self._asked = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        element = next(self._inner, _END)
        self._asked += 1
        if self._start.state and (self._asked == 2 or (self._asked == 1 and element is _END)):
            self._epochs.began(self._start, peeking=False)
        if element is _END:
            raise StopIteration
        if self._device is None:
            return element
        return map_tensors(lambda t: t.to(self._device, non_blocking=self._pinned), element)

    @property
    def skipped(self) -> list[FeedlineError]:
        """The damaged examples that `on_error="skip"` has passed over so far."""
        return self._inner.skipped

    def stats(self) -> dict[str, Any]:
        """Where the time of this pass has gone."""
        return self._inner.stats()

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint, which the unwrapped dataset's iterator takes too."""
        return self._inner.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a checkpoint."""
        self._inner.load_state_dict(state)
        self._start = self._start._replace(epoch=state["epoch"], state=self.state_dict())
        self._epochs.began(self._start, peeking=False)

    def close(self) -> None:
        """End the pass and its threads now."""
        self._inner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _WorkerIterator:
    """One worker's share of a pass. The loader takes from its workers in turn."""

    def __init__(
        self,
        dataset: Dataset | Stream,
        epochs: SharedEpochs,
        start: PassStart,
        worker: int,
        workers: int,
    ) -> None:
        # A stream cannot leave out the others' elements without making them, so one worker runs it.
        self._workers = workers if isinstance(dataset, Dataset) else 1
        self._worker, self._epochs = worker, epochs
        info = dataset._info
        threads = max(1, (info.threads or usable_cores()) // self._workers)
        info = info.but(threads=threads, counters=(), processes=0)
        self._dataset = dataset._with_stage(ToTensors(info, False, None))
        self._begin(start, 0)

    def _begin(self, start: PassStart, taken: int) -> None:
        self._start, self._taken, self._reported = start, taken, start.epoch + 1
        self._inner = self._dataset._iterate(start.epoch, start.state)
        if isinstance(self._inner, DatasetIterator):
            first = self._worker + taken * self._workers
            share = Range(self._inner._node, first, step=self._workers)
            self._inner = DatasetIterator(share, start.epoch)
        elif self._worker:
            self._inner.close()
        else:
            self._inner._pass_over(taken)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        element = next(self._inner)
        self._taken += 1
        if self._inner._next_epoch > self._reported:
            self._reported = self._inner._next_epoch
            self._epochs.use_up(self._start, self._reported)
        return element

    # torchdata's StatefulDataLoader keeps one such state for each worker.
    def state_dict(self) -> dict[str, Any]:
        start = self._dataset._iterate(self._start.epoch, self._start.state).state_dict()
        return {"start": start, "taken": self._taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start = self._dataset._iterate(0, state["start"]).state_dict()
        self._begin(self._epochs.move(self._start, start), state["taken"])


def _usable(device: Any) -> torch.device | None:
    if device is None:
        return None
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"the device {device!r} cannot be used: {error}") from error


def _can_pin() -> bool:
    try:
        torch.empty(1).pin_memory()
    except RuntimeError:
        return False
    return True
