"""Exact checkpoints under Lightning, which a loader's two methods for states cannot give alone.

Lightning loads no loader's state from a checkpoint at an epoch's end, takes none from a plain
`DataLoader`, and fetches a batch ahead of a stream. So the wrapper reads the counts of the fit loop
that is calling it: when the loop asks for its length before the first pass, and for its state.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from feedline.dataset._callers import callers
from feedline.dataset._loader_checks import warn_user
from feedline.integrations._pass_log import PassLog, State
from feedline.integrations._shared_epochs import PassStart

if TYPE_CHECKING:
    from feedline.integrations._torch_dataset import TorchDataset

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_FIT_LOOP = tuple(f"{package}.loops.fit_loop" for package in _PACKAGES)
_DATA = tuple(f"{package}.utilities.data" for package in _PACKAGES)
KEY = "lightning"  # of what a state holds beyond an iterator's


class _FirstPass(NamedTuple):
    """A loader's first pass, which may begin where the loop's count for the epoch is not 0."""

    loader: Any
    serial: int
    batches_before: int  # in the whole job


# By Lightning's combined loader, and then by the wrapper's id.
_first_passes: weakref.WeakKeyDictionary[Any, dict[int, _FirstPass]] = weakref.WeakKeyDictionary()


class _Progress(NamedTuple):
    """The counts that a fit loop goes on from. `batches` is the loop's own dict, not a copy."""

    states: list[State]
    epochs: dict[str, int]
    batches: dict[str, int]  # in this epoch
    all_batches: dict[str, int]
    last_batch: bool
    resumes: bool

    @classmethod
    def of(cls, loop: Any) -> _Progress:
        # `estimated_stepping_batches` starts the first pass before the loop has been restored.
        loaded = loop.trainer._checkpoint_connector._loaded_checkpoint
        if saved := loaded.get("loops", {}).get("fit_loop"):
            batches = saved["epoch_loop.batch_progress"]
            states = saved["state_dict"].get("combined_loader", [])
            counts = saved["epoch_progress"]["current"], batches["current"], batches["total"]
            return cls(states, *counts, batches["is_last_batch"], True)
        batches = loop.epoch_loop.batch_progress
        resumes = loop._data_fetcher is None and loop.trainer.ckpt_path is not None
        states = getattr(loop, "_combined_loader_states_to_load", []) if resumes else []
        counts = vars(loop.epoch_progress.current), vars(batches.current), vars(batches.total)
        return cls(states, *counts, batches.is_last_batch, resumes)

    def stays_in_epoch(self, loop: Any) -> bool:
        """Whether the loop goes back into the checkpoint's epoch, if only to close it."""
        unfinished = {self.epochs["ready"], self.epochs["started"]} != {self.epochs["processed"]}
        after_batch = self.all_batches["completed"] < self.all_batches["processed"]
        restarts = self.resumes and (unfinished or loop.trainer.max_steps != -1)
        return restarts and not (after_batch and self.pass_is_over)

    @property
    def pass_is_over(self) -> bool:
        return self.last_batch and self.batches["processed"] == self.batches["ready"]


def note_length_call(wrapper: TorchDataset) -> None:
    """If a fit loop is about to start its first pass, set where that pass begins."""
    frames = list(callers(*_FIT_LOOP, *_DATA, depth=8))[:2]
    if [frame.f_code.co_name for frame in frames] != ["has_len_all_ranks", "setup_data"]:
        return
    loader, loop = frames[0].f_locals["dataloader"], frames[1].f_locals["self"]
    known = _first_passes.setdefault(loop._combined_loader, {})
    if id(wrapper) in known or getattr(loader, "dataset", loader) is not wrapper:
        return
    if loop.trainer.num_devices > 1:  # as torchrun does, so that the ranks share the cores
        os.environ.setdefault("LOCAL_WORLD_SIZE", str(loop.trainer.num_devices))
    if not hasattr(loader, "state_dict"):
        loader.state_dict, loader.load_state_dict = wrapper.state_dict, wrapper.load_state_dict
    progress = _Progress.of(loop)
    serial = wrapper._epochs.coming().serial
    known[id(wrapper)] = _FirstPass(loader, serial, progress.all_batches["processed"])
    _restore(wrapper, loader, loop, progress)


def _restore(wrapper: TorchDataset, loader: Any, loop: Any, progress: _Progress) -> None:
    loaders = loop._combined_loader.flattened
    place = [one for one in loaders if hasattr(one, "state_dict")].index(loader)
    state = progress.states[place] if place < len(progress.states) else None
    stays = progress.stays_in_epoch(loop)
    if not (isinstance(state, Mapping) and KEY in state):
        # There is no checkpoint, or it is from before the wrapper had a state.
        if loader.state_dict != wrapper.state_dict and state is not None and stays:
            return  # The loader has a state of its own, which Lightning loads.
        state = _state_from_counts(wrapper, loader, progress, stays)
        if state is None:
            return
    if not stays or progress.pass_is_over:
        wrapper._dataset.set_epoch(state[KEY]["following_epoch"])
        wrapper._epochs.start_next(None, empty=stays)
        return
    wrapper.resume(state)
    wrapper._epochs.start_next(wrapper._epochs.coming().state, may_peek=False)
    if not state[KEY]["exact"]:
        warn_user(
            "some examples of the checkpoint's epoch come again, since the DataLoader's workers "
            "gave them out of order. For exact checkpoints, write "
            "DataLoader(to_torch(dataset.batch(size)), batch_size=None)."
        )
    left = _length(wrapper, wrapper._epochs.coming())
    if left is not None and len(loaders) == 1:
        # The loop ends an epoch by its count of batches, which is another on other ranks.
        done = _batches(loader, len(wrapper._dataset)) - _batches(loader, left)  # type: ignore[arg-type]
        shift = done - progress.batches["processed"]
        for name in progress.batches:
            progress.batches[name] += shift


def _state_from_counts(
    wrapper: TorchDataset, loader: Any, progress: _Progress, stays: bool
) -> State | None:
    """Return a state from the loop's counts alone, unless the program has set a later one."""
    coming, span = wrapper._epochs.coming(), wrapper._dataset._info.span
    within = stays and not progress.pass_is_over
    passes = progress.epochs["started" if progress.resumes else "processed"] - within
    if coming.state is not None or passes * span + within <= coming.epoch:
        return None
    start, log = PassStart(passes * span), PassLog(getattr(loader, "num_workers", 0) or 1)
    state = _state(wrapper, loader, start, log, progress.batches["processed"] * within)
    state[KEY]["following_epoch"] = start.epoch
    return state


def state_for_checkpoint(wrapper: TorchDataset) -> State | None:
    """If a fit loop is saving, return the state after the batches that it has trained on."""
    for frame in callers(*_FIT_LOOP, depth=6):
        loop = frame.f_locals["self"]
        if (first := _first_passes.get(loop._combined_loader, {}).get(id(wrapper))) is None:
            return None
        (start, log), batches = wrapper._latest_pass(), loop.epoch_loop.batch_progress
        steps = batches.current.processed
        if start.serial == first.serial:
            steps = batches.total.processed - first.batches_before
        elif loop._combined_loader._mode == "max_size_cycle" and (size := _length(wrapper, start)):
            # A loader that is shorter than another starts again within the epoch.
            size = _batches(first.loader, size) or 1
            steps -= max(batches.current.ready - 1, 0) // size * size
        return _state(wrapper, first.loader, start, log, steps)
    return None


def is_loading(state: Mapping[str, Any]) -> bool:
    """Whether a fit loop is loading a state that `note_length_call` has loaded already."""
    return isinstance(state, Mapping) and KEY in state and any(callers(*_FIT_LOOP, depth=6))


def _state(wrapper: TorchDataset, loader: Any, start: PassStart, log: PassLog, steps: int) -> State:
    size, length = getattr(loader, "batch_size", None) or 1, _length(wrapper, start)
    # Workers that stack their own examples are level only after each whole round.
    ahead = steps % log.workers if size > 1 else 0
    elements = (steps - ahead) * size
    if length is not None:
        elements = min(elements, length - len(log.gaps))
    try:
        state, exact = wrapper._state_after(start, log, elements), not ahead
    except ValueError:  # A job must not fail on a checkpoint that it may never load.
        state, exact = wrapper._state_after(start, log, 0), False
    return {**state, KEY: {"following_epoch": wrapper._dataset._info.epoch, "exact": exact}}


def _length(wrapper: TorchDataset, start: PassStart) -> int | None:
    """Return the number of elements in a pass, if that is known."""
    return wrapper._iterator_at(start)._length


def _batches(loader: Any, elements: int) -> int:
    size: int = getattr(loader, "batch_size", None) or 1
    return elements // size if getattr(loader, "drop_last", False) else -(-elements // size)
