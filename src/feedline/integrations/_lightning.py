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
from feedline.dataset._checkpoint import VERSION
from feedline.dataset._loader_checks import warn_user
from feedline.dataset._stream import Stream
from feedline.integrations._loader_length import count_batches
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
# By fit loop, and then by the loader's place: the signature of the latest pipeline there.
_signatures: weakref.WeakKeyDictionary[Any, dict[int, list[str]]] = weakref.WeakKeyDictionary()
# The fit loops that begin an epoch without counting it, with their count of batches before that.
_lagging: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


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
        restarts = self.resumes and (unfinished or loop.trainer.max_steps != -1)
        return restarts and not self.after_last_batch

    def reopened(self, loop: Any) -> _Progress:
        """Make the loop forget that the checkpoint's batch was its epoch's last."""
        loaded = loop.trainer._checkpoint_connector._loaded_checkpoint
        if saved := loaded.get("loops", {}).get("fit_loop"):
            saved["epoch_loop.batch_progress"]["is_last_batch"] = False
        loop.epoch_loop.batch_progress.is_last_batch = False
        return self._replace(last_batch=False)

    @property
    def after_last_batch(self) -> bool:
        """Whether the checkpoint is from the hook that ends an epoch's last batch."""
        return self.pass_is_over and self.all_batches["completed"] < self.all_batches["processed"]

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
    place = loop._combined_loader.flattened.index(loader)
    signatures, signature = _signatures.setdefault(loop, {}), _signature(wrapper)
    # A reloaded pipeline that differs from the one before, as by its seed, repeats nothing.
    if progress.resumes or signatures.get(place) == signature:
        _restore(wrapper, loader, loop, progress)
    signatures[place] = signature
    if loop.restarting and not progress.resumes and progress.after_last_batch:
        # The loop is reloading after a resume, and clears its count only if that fills an epoch.
        whole = _batches(loader, _length(wrapper, PassStart(0)) or 0)
        progress.batches["completed"] = max(progress.batches["completed"], whole)


def _restore(wrapper: TorchDataset, loader: Any, loop: Any, progress: _Progress) -> None:
    loaders = loop._combined_loader.flattened
    place = [one for one in loaders if hasattr(one, "state_dict")].index(loader)
    state = progress.states[place] if place < len(progress.states) else None
    saved = state if isinstance(state, Mapping) and KEY in state else None
    if saved is not None and progress.pass_is_over and _take_grew(wrapper, loop, saved):
        progress = progress.reopened(loop)
    if progress.resumes:
        _lagging.pop(loop, None)
        if progress.after_last_batch:
            _lagging[loop] = progress.all_batches["ready"]
    stays = progress.stays_in_epoch(loop)
    if state is None or saved is None:
        # There is no checkpoint, or it is from before the wrapper had a state.
        if loader.state_dict != wrapper.state_dict and state is not None and stays:
            return  # The loader has a state of its own, which Lightning loads.
        state = _state_from_counts(wrapper, loader, progress, stays)
        if state is None:
            return
    if not stays or progress.pass_is_over:
        if not _starts_afresh(wrapper, loop, state):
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
        done = _batches(loader, wrapper._dataset._current.length) - _batches(loader, left)
        shift = done - progress.batches["processed"]
        for name in progress.batches:
            progress.batches[name] += shift


def _take_grew(wrapper: TorchDataset, loop: Any, state: State) -> bool:
    """Whether a `take` ended the checkpoint's pass, and now allows it more steps."""
    trainer, takes = loop.trainer, _takes(wrapper)
    limited = isinstance(trainer.limit_train_batches, int) or trainer.limit_train_batches < 1
    if limited or trainer.reload_dataloaders_every_n_epochs:
        return False
    if len(loop._combined_loader.flattened) > 1 or state[KEY].get("takes", takes) == takes:
        return False
    fits = state["pipeline"] == _signature(wrapper)
    return fits and _length(wrapper, PassStart(state["epoch"], state)) != 0


def _starts_afresh(wrapper: TorchDataset, loop: Any, state: State) -> bool:
    """Whether the job reloads other pipelines, each of which counts its epochs from 0."""
    epochs: int = loop.trainer.reload_dataloaders_every_n_epochs * wrapper._dataset._info.span
    return bool(state["epoch"] < epochs and state["pipeline"] != _signature(wrapper))


def _state_from_counts(
    wrapper: TorchDataset, loader: Any, progress: _Progress, stays: bool
) -> State | None:
    """Return a state from the loop's counts alone, in the epoch that the program set, if any."""
    coming, info = wrapper._epochs.coming(), wrapper._dataset._info
    within = stays and not progress.pass_is_over
    passes = progress.epochs["started" if progress.resumes else "processed"] - within
    was_set = any(counter.times_set for counter in info.counters)
    epoch = coming.epoch if was_set else passes * info.span
    if coming.state is not None or min(epoch, passes * info.span) + within <= coming.epoch:
        return None
    start, log = PassStart(epoch), PassLog(getattr(loader, "num_workers", 0) or 1)
    state = _state(wrapper, loader, start, log, progress.batches["processed"] * within)
    state[KEY]["following_epoch"] = start.epoch
    return state


def state_for_checkpoint(wrapper: TorchDataset) -> State | None:
    """If a fit loop is saving, return the state after the batches that it has trained on."""
    for frame in callers(*_FIT_LOOP, depth=6):
        loop = frame.f_locals["self"]
        if (first := _first_passes.get(loop._combined_loader, {}).get(id(wrapper))) is None:
            return None
        _count_begun_epoch(loop)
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


def _count_begun_epoch(loop: Any) -> None:
    """Correct the counts of a loop that resumed after an epoch's last batch, before it saves them.

    It began the next epoch uncounted, and would take each later checkpoint for an epoch's end.
    """
    if loop in _lagging and loop.epoch_loop.batch_progress.total.ready > _lagging[loop]:
        del _lagging[loop]
        loop.epoch_progress.increment_ready()
        loop.epoch_progress.increment_started()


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
    following = wrapper._dataset._info.epoch
    return {**state, KEY: {"following_epoch": following, "exact": exact, "takes": _takes(wrapper)}}


def _takes(wrapper: TorchDataset) -> list[str]:
    """Return the steps that cut a pass short, with the counts that a signature leaves out."""
    data = wrapper._dataset
    steps = data._current.signature() if isinstance(data, Stream) else data._info.layout
    return [step for step in steps if step.startswith(("take", "slice"))]


def _signature(wrapper: TorchDataset) -> list[str]:
    return list(wrapper._iterator_at(PassStart(0))._signature(VERSION)[0])


def _length(wrapper: TorchDataset, start: PassStart) -> int | None:
    """Return the number of elements in a pass, if that is known."""
    return wrapper._iterator_at(start)._length


def _batches(loader: Any, elements: int) -> int:
    size: int = getattr(loader, "batch_size", None) or 1
    return count_batches(elements, size, getattr(loader, "drop_last", False))
