"""What makes Keras 3 take a dataset in `fit`, `evaluate` and `predict`.

Of the kinds of input that Keras takes, `PyDataset` is asked for batches by index and in an order
of Keras's own, which defeats prefetching and windowed shuffles; a generator has no length and
lasts one epoch. So this speaks the protocol of Keras's `DataAdapter`, which is one pass at a time.
"""

from __future__ import annotations

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import as_dict, map_values
from feedline.dataset._ragged import Ragged
from feedline.dataset._stream import Stream
from feedline.integrations._passes import begin, detached

_ADAPTERS = "keras.src.trainers.data_adapters"
_REMEDIES = {
    "y": "to_keras(dataset, x=..., y=...)",
    "sample_weight": "to_keras(dataset, x=..., y=..., sample_weight=...)",
    "class_weight": "to_keras(dataset, class_weight=...)",
}


class KerasInput(ABC):
    """Passes for a `DataAdapter` without importing Keras, which may come later or never."""

    batch_size = has_partial_batch = partial_batch_size = None
    builtin_prefetch = True
    _building = False

    @abstractmethod
    def _keras_batches(self) -> Dataset | Stream:
        """The batches, in the form that Keras takes."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # isinstance() asks this. Only the function with which Keras picks an adapter is misled.
        caller = sys._getframe().f_back
        if caller is None or caller.f_globals.get("__name__") != _ADAPTERS:
            return type(self)
        # Keras would pass over these arguments without a word.
        for name, remedy in _REMEDIES.items():
            if caller.f_locals.get(name) is not None:
                raise ValueError(f"Keras cannot apply {name}= to a feedline dataset: use {remedy}")
        adapter: type = import_module(f"{_ADAPTERS}.data_adapter").DataAdapter
        return adapter

    @property
    def num_batches(self) -> int | None:
        batches = self._keras_batches()
        length = batches._node.length if isinstance(batches, Dataset) else None
        if length == 0:
            raise ValueError("the dataset has no batches: is it smaller than one batch?")
        return length

    def on_epoch_begin(self) -> None:
        # Keras reads a few batches to build the model, and they must not use up an epoch.
        frame = sys._getframe().f_back
        while frame is not None and not frame.f_code.co_name.endswith("symbolic_build"):
            frame = frame.f_back
        self._building = frame is not None

    def on_epoch_end(self) -> None:
        self._building = False

    def get_numpy_iterator(self) -> Iterator[Any]:
        return self._keras_pass(self._building)

    def get_native_iterator(self) -> Iterator[Any]:
        return self.get_numpy_iterator()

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
        # A generator reads the epoch when Keras takes the first batch, after the user's callbacks.
        batches = self._keras_batches()
        with begin(detached(batches) if peek else batches, batches._info.epoch) as iterator:
            for batch in iterator:
                check_arrays(batch)
                yield batch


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
