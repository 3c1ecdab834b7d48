"""`to_torch`: a dataset as an `IterableDataset`, alone or in a loader's workers."""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Mapping
from typing import Any

import cloudpickle
import torch
from torch.utils.data import IterableDataset, get_worker_info

from feedline._arguments import integer
from feedline._errors import CheckpointError
from feedline.dataset._callers import callers
from feedline.dataset._dataset import Dataset, length_of
from feedline.dataset._iterator import DataIterator
from feedline.dataset._loader_checks import LOADERS
from feedline.dataset._pipeline import check_pipeline
from feedline.dataset._stream import Stream
from feedline.integrations import _accelerate, _lightning
from feedline.integrations._loader_length import check_loader_length
from feedline.integrations._pass_log import PassLog, State, begin_pass, loaded
from feedline.integrations._shared_epochs import PassStart, SharedEpochs
from feedline.integrations._tensors import ToTensors
from feedline.integrations._torch_iterators import LocalPass, TorchIterator, WorkerIterator


def to_torch(
    dataset: Dataset | Stream, *, pin_memory: bool = False, device: Any = None
) -> TorchDataset:
    """Wrap a dataset so that it gives PyTorch tensors. This needs the extra `torch`.

    Loop over the result directly, or give it to Lightning or to `DataLoader(..., batch_size=None)`.
    The tensors share the memory of the arrays. An array is copied only if PyTorch cannot share it,
    as when it is read-only or big-endian. A `Ragged` becomes a list, and so does an array of
    strings.

    `pin_memory` and `device` have never run on a GPU. They are tested only against a mock and
    PyTorch's `meta` device. A `DataLoader` with workers refuses them.

    Args:
        dataset: A `Dataset` or a `Stream`, usually of batches.
        pin_memory: Whether to copy the tensors to page-locked memory, on the pipeline's threads.
            Without an accelerator, it is ignored with a warning.
        device: Where to move the tensors, such as "cuda". With `pin_memory`, the loop does not
            wait for the transfer. None leaves them on the CPU.

    Returns:
        A `TorchDataset`, whose elements have the columns, shapes and dtypes of the dataset's.

    Example:
        >>> from feedline.integrations.torch import to_torch
        >>> examples = fl.from_arrays({"image": np.zeros((6, 3, 8, 8), "float32")})
        >>> for batch in to_torch(examples.batch(4)):
        ...     print(batch["image"].shape, batch["image"].dtype)
        torch.Size([4, 3, 8, 8]) torch.float32
        torch.Size([2, 3, 8, 8]) torch.float32
    """
    return TorchDataset(dataset, pin_memory=pin_memory, device=device)


class TorchDataset(IterableDataset):  # type: ignore[misc]
    """A dataset as a PyTorch `IterableDataset`. Make one with `to_torch`.

    Each loop over it is a new epoch, and it shares that count with the dataset that it wraps.
    It has a length if that dataset has one.

    Example:
        >>> from feedline.integrations.torch import to_torch
        >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).batch(2))
        >>> len(train)
        3
        >>> [batch["x"].tolist() for batch in train]
        [[0, 1], [2, 3], [4, 5]]
    """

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
            dataset = dataset._counted()
        self._dataset = dataset
        self._epochs = SharedEpochs(dataset._info)
        self._worker_passes = 0
        self._local_pass: LocalPass | None = None

    def __len__(self) -> int:
        _lightning.note_length_call(self)
        if isinstance(self._dataset, Stream):
            raise TypeError("a stream has no length")
        self._dataset._check_caller()
        length = length_of(self._dataset._current)
        check_loader_length(length, self._epochs)
        return length

    def __bool__(self) -> bool:
        return bool(self._dataset)

    def __repr__(self) -> str:
        return f"to_torch({self._dataset!r})"

    def __iter__(self) -> TorchIterator | WorkerIterator:
        self._dataset._check_ranks()
        worker = get_worker_info()
        if worker is None:
            start = self._epochs.coming()
            stage = ToTensors(self._dataset._info, self._pin, self._device)
            inner = begin_pass(self._dataset._with_stage(stage), start.epoch, start.state)
            return TorchIterator(inner, self, start)
        if self._pin or (self._device is not None and self._device.type != "cpu"):
            raise ValueError(
                "to_torch cannot pin tensors or move them inside a DataLoader's workers: "
                "use num_workers=0, or leave both out and pass pin_memory=True to the DataLoader"
            )
        self._worker_passes += 1
        name = f"{worker.seed - worker.id} {worker.num_workers} {self._worker_passes}"
        return WorkerIterator(self._dataset, self._epochs, name, worker.id, worker.num_workers)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop. This reaches a loader's persistent workers too.

        Args:
            epoch: The number of the epoch, from 0. It decides the order and the random draws.

        Example:
            >>> from feedline.integrations.torch import to_torch
            >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).shuffle(seed=0).batch(6))
            >>> for epoch in (0, 1, 0):
            ...     train.set_epoch(epoch)
            ...     print([batch["x"].tolist() for batch in train])
            [[1, 2, 0, 4, 5, 3]]
            [[4, 1, 2, 3, 0, 5]]
            [[1, 2, 0, 4, 5, 3]]
        """
        self._epochs.take_ownership()
        if not _accelerate.took_set_epoch(self, integer("epoch", epoch)):
            self._dataset.set_epoch(epoch)

    def checkpoint(self, steps: int) -> dict[str, Any]:
        """Return the state after a number of steps of the latest loop.

        Use this with a `DataLoader`, whose workers read ahead of your loop. The loader must have
        `batch_size=None`, so that one step is one element of the dataset.

        Args:
            steps: How many elements your loop has received since it began. After `resume`, count
                from where it resumed.

        Returns:
            A plain dict for `resume`, the same as an iterator's `state_dict()` at that step.
            Its key "epoch" holds the number of the epoch in which the loop began.

        Example:
            >>> from feedline.integrations.torch import to_torch
            >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).batch(2))
            >>> for step, batch in enumerate(train, 1):
            ...     if step == 2:
            ...         state = train.checkpoint(step)
            >>> train.resume(state)
            >>> [batch["x"].tolist() for batch in train]
            [[4, 5]]
        """
        return self._state_after(*self._latest_pass(), integer("steps", steps))

    def resume(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved state, with any number of loader workers.

        Calling `set_epoch` with another epoch than `state["epoch"]` cancels this.

        Args:
            state: What `checkpoint` or `state_dict` returned.

        Example:
            >>> from feedline.integrations.torch import to_torch
            >>> examples = fl.from_arrays({"x": np.arange(6)})
            >>> state = to_torch(examples.batch(2)).checkpoint(1)
            >>> train = to_torch(examples.batch(4))  # after a restart, with another batch size
            >>> train.resume(state)
            >>> [batch["x"].tolist() for batch in train]
            [[2, 3, 4, 5]]
        """
        self._epochs.take_ownership()
        self._epochs.start_next(loaded(self._dataset, state))

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the latest loop, or the start of the next if that one has ended.

        Returns:
            A plain dict for `load_state_dict` or `resume`. Its key "epoch" holds the number of the
            epoch in which that loop begins, which is where a resumed job's loop over epochs starts.

        Raises:
            CheckpointError: A loader reads ahead of your loop, so call `checkpoint` instead.
                This does not happen under Lightning.

        Example:
            >>> from feedline.integrations.torch import to_torch
            >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).batch(2))
            >>> for batch in train:
            ...     state = train.state_dict()  # Save this beside the model's weights.
            >>> train.state_dict()["epoch"]  # The loop has ended, so this is the next epoch.
            1
        """
        if get_worker_info() is not None:
            return {}  # torchdata asks each worker's iterator too, which knows its own share.
        if (state := _lightning.state_for_checkpoint(self)) is not None:
            return state
        (start, worker_log), local = self._epochs.latest(), self._latest_local_pass()
        moved_on = self._epochs.was_set_since(start)
        if local is not None and not (local.finished or (local.left and moved_on)):
            if not _accelerate.is_prepared(self) or any(callers(*LOADERS, depth=5)):
                return local.inner.state_dict()
        elif worker_log is None or moved_on:
            return self._state_after(self._epochs.coming(), PassLog(), 0)
        raise CheckpointError(
            "the loader fetches ahead of your loop, so the dataset cannot tell where that stands.",
            "Call checkpoint(steps) with the number of elements that the loop has had.",
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Do the same as `resume`, under the name that trainers look for.

        Args:
            state: What `checkpoint` or `state_dict` returned.

        Example:
            >>> from feedline.integrations.torch import to_torch
            >>> train = to_torch(fl.from_arrays({"x": np.arange(6)}).batch(2))
            >>> states = [train.state_dict() for batch in train]
            >>> train.load_state_dict(states[0])
            >>> [batch["x"].tolist() for batch in train]
            [[2, 3], [4, 5]]
        """
        if get_worker_info() is None and not _lightning.is_loading(state):
            self.resume(state)

    def _latest_local_pass(self) -> LocalPass | None:
        """Return the latest pass, if it runs in this process."""
        local, latest = self._local_pass, (os.getpid(), self._epochs.latest()[0].serial)
        return local if local and (local.process, local.start.serial) == latest else None

    def _latest_pass(self) -> tuple[PassStart, PassLog]:
        """Return the start and the log of the latest pass, wherever it runs."""
        if (local := self._latest_local_pass()) is None:
            start, log = self._epochs.latest()
            return start, log or PassLog()
        if isinstance(self._dataset, Stream):
            local.log.add_mark(local.taken, local.inner.state_dict())
        return local.start, local.log

    def _iterator_at(self, start: PassStart) -> DataIterator:
        return self._dataset._uncounted()._iterate(start.epoch, start.state)

    def _state_after(self, start: PassStart, log: PassLog, steps: int) -> State:
        return log.state_after(self._iterator_at(start), start.state, steps)

    def __getstate__(self) -> dict[str, Any]:
        _accelerate.note_new_workers()
        # Spawned workers get their dataset through pickle, which cannot carry a lambda.
        dataset = cloudpickle.dumps(self._dataset)
        epochs = self._epochs.for_copy()
        return {**self.__dict__, "_dataset": dataset, "_epochs": epochs, "_local_pass": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _dataset=pickle.loads(state["_dataset"]))
        self._epochs = SharedEpochs(self._dataset._info, *state["_epochs"])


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
