"""The subclass of Keras's `DataAdapter` through which `fit`, `evaluate` and `predict` get batches.

Keras's public kinds of input do not fit. A `PyDataset` is asked for batches by index, in an order
of Keras's own, and cannot end without a length. A generator has no length and lasts one epoch.
An adapter is asked for one pass at a time, which is how a dataset works.
"""

from __future__ import annotations

import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib import import_module
from types import FrameType
from typing import Any

from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import as_dict, map_values
from feedline.dataset._iterator import DataIterator
from feedline.dataset._ragged import Ragged
from feedline.dataset._stream import Stream

_ADAPTERS = "keras.src.trainers.data_adapters"
_EPOCH_ITERATOR = "keras.src.trainers.epoch_iterator"
_REMEDIES = {
    "y": "to_keras(dataset, x=..., y=...)",
    "sample_weight": "to_keras(dataset, x=..., y=..., sample_weight=...)",
    "class_weight": "to_keras(dataset, class_weight=...)",
}


class _KerasNotImported:
    """The base of `KerasInput` until Keras is imported. Python cannot swap `object` for it."""


class KerasInput(_KerasNotImported):
    """Gives Keras a dataset's batches. Its base is `DataAdapter` once the program imports Keras."""

    batch_size = has_partial_batch = partial_batch_size = None
    builtin_prefetch = True
    _building = False

    def _keras_batches(self) -> Dataset | Stream:
        """Return the batches, in the form that Keras takes."""
        raise NotImplementedError

    @property
    def num_batches(self) -> int | None:
        _refuse_ignored_arguments(sys._getframe().f_back)
        batches = self._keras_batches()
        length = batches._current.length if isinstance(batches, Dataset) else None
        if length == 0:
            raise ValueError("the dataset has no batches: is it smaller than one batch?")
        return length

    def on_epoch_begin(self) -> None:
        # TensorFlow may ask for the iterator on another thread, so the answer is kept.
        self._building = _keras_is_building()

    def on_epoch_end(self) -> None:
        self._building = False

    def get_numpy_iterator(self) -> Iterator[Any]:
        return self._keras_pass(peek=self._building or _keras_is_building())

    def get_jax_iterator(self, super_batch: int | None = None) -> Any:
        batches = self.get_numpy_iterator()
        if not super_batch:
            return batches
        stack = import_module("jax.numpy").stack
        return _tools().super_batch_iterator(batches, super_batch, stack_fn=stack)

    def get_torch_dataloader(self) -> Any:
        return _tools().get_torch_dataloader(self.get_numpy_iterator())

    def get_tf_dataset(self) -> Any:
        # Keras asks for this only when it runs on TensorFlow, and has imported it.
        data = sys.modules["tensorflow"].data
        samples = list(itertools.islice(self._keras_pass(peek=True), 2))
        if not samples:
            raise ValueError("the stream has no batches: is it smaller than one batch?")
        signature = _tools().get_tensor_spec(samples)
        return data.Dataset.from_generator(self.get_numpy_iterator, output_signature=signature)

    def _keras_pass(self, peek: bool) -> Iterator[Any]:
        return _KerasPass(self._keras_batches, peek)


class _KerasPass(Iterator[Any]):
    """One pass. An error would end a generator, so that a retry would lose the rest."""

    def __init__(self, batches: Callable[[], Dataset | Stream], peek: bool) -> None:
        self._batches, self._peek = batches, peek
        self._inner: DataIterator | None = None

    def __next__(self) -> Any:
        # The epoch is read when Keras takes the first batch, after the user's callbacks.
        if self._inner is None:
            batches = self._batches()
            epoch = batches._info.epoch
            self._inner = (batches._uncounted() if self._peek else batches)._iterate(epoch)
        batch = next(self._inner)
        check_arrays(batch)
        return batch


class _KerasImportListener:
    """An entry of `sys.meta_path` that finds no module, and only notices that Keras is imported.

    Importing Keras here would fix its back end before the program has chosen one. The entry stays,
    because `keras.config.set_backend` imports Keras again and so makes a new `DataAdapter`.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith("keras."):
            _inherit_from_adapter()


def _inherit_from_adapter() -> None:
    adapter = getattr(sys.modules.get(f"{_ADAPTERS}.data_adapter"), "DataAdapter", None)
    if adapter is not None and not issubclass(KerasInput, adapter):
        KerasInput.__bases__ = (adapter,)


# The next two functions read Keras's frames, because nothing else can answer them. Keras passes an
# adapter none of `fit`'s arguments, and it begins a build with the same calls as a real epoch.


def _refuse_ignored_arguments(caller: FrameType | None) -> None:
    """Refuse the arguments of `fit` that Keras drops in silence when it is given an adapter."""
    if caller is not None and caller.f_globals.get("__name__") == _EPOCH_ITERATOR:
        for name, remedy in _REMEDIES.items():
            if caller.f_locals.get(name) is not None:
                raise ValueError(f"Keras cannot apply {name}= to a feedline dataset: use {remedy}")


def _keras_is_building() -> bool:
    """Whether Keras wants batches only to build the model, which must not use up an epoch."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__")
        if name.endswith("symbolic_build"):
            return True
        if (module, name) == ("keras.src.backend.jax.trainer", "predict"):
            # This one builds by itself, before it defines the function that gathers the results.
            return "append_to_outputs" not in frame.f_locals
    return False


def check_arrays(batch: Any) -> None:
    """Refuse what Keras would fail on with a message about something else."""
    for key, values in as_dict(batch).items():

        def check(value: Any, key: Any = key) -> None:
            if isinstance(value, Ragged):
                raise ValueError(
                    f"Keras takes arrays, but {key!r} is a Ragged: bring its values to one size, "
                    "or call .padded() on it in a map after batch()"
                )
            if getattr(value, "shape", ())[:1] == (0,):
                raise ValueError(
                    'Keras cannot take an empty batch, as on_error="skip" leaves when all of its '
                    "examples are damaged: pass drop_remainder=True to batch(), to fill it"
                )

        map_values(check, values)


def _tools() -> Any:
    return import_module(f"{_ADAPTERS}.data_adapter_utils")


sys.meta_path.insert(0, _KerasImportListener())
_inherit_from_adapter()
