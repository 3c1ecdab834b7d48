"""Keras 3, on any of its back ends. Importing this imports no framework."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._arguments import integer
from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import as_dict, check_keys
from feedline.dataset._pipeline import check_pipeline
from feedline.dataset._stream import Stream
from feedline.integrations._keras_input import KerasInput, check_arrays

__all__ = ["KerasDataset", "to_keras"]

_Key = str | int
_Keys = _Key | Sequence[_Key] | Mapping[str, _Key] | None


def to_keras(
    dataset: Dataset | Stream,
    x: _Keys = None,
    y: _Keys = None,
    *,
    sample_weight: _Key | None = None,
    class_weight: Mapping[int, float] | None = None,
) -> KerasDataset:
    """Wrap a dataset for Keras's `fit`, `evaluate` and `predict`, on any back end.

    Each of Keras's epochs is one loop over the dataset, in the dataset's own order. Only the
    columns that you name are read. This needs Keras 3.7 or later, which the extra `keras` installs.

    Args:
        dataset: A `Dataset` or a `Stream` of batches.
        x: The column of the inputs. For a model with several, give a list of columns, or a dict
            from the model's names to columns. None means that the batches are already
            `(inputs, targets)`.
        y: The column or columns of the targets, in the same forms. None with `x` gives batches
            without targets, as for `predict`.
        sample_weight: The column of each example's weight, or None for no weights. The column
            "valid" of `shard(even="pad")` keeps padding out of `weighted_metrics`.
        class_weight: A weight for each label, or None for no weights. A label that is left out
            weighs 1. It cannot be combined with `sample_weight`.

    Returns:
        A `KerasDataset` of tuples: `(inputs,)`, `(inputs, targets)` or
        `(inputs, targets, weights)`.

    Example:
        >>> import keras
        >>> from feedline.integrations.keras import to_keras
        >>> examples = fl.from_arrays({"point": np.ones((8, 3), "float32"), "label": np.ones(8)})
        >>> train = to_keras(examples.batch(4), x="point", y="label")
        >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        >>> model.compile("sgd", "mse")
        >>> first, second = model.fit(train, epochs=2, verbose=0).history["loss"]
        >>> second < first
        True
    """
    check_pipeline(dataset, "to_keras")
    keys = [*_listed("x", x), *_listed("y", y), *_listed("sample_weight", sample_weight)]
    info = dataset._info
    if x is None and (keys or info.keys is not None):
        present = f" The keys present: {list(info.keys)}." if info.keys else ""
        raise ValueError(f'to_keras needs x, as in x="image", y="label".{present}')
    if sample_weight is not None and class_weight is not None:
        raise ValueError("to_keras takes sample_weight or class_weight, not both")
    if x is not None and y is None and (sample_weight is not None or class_weight is not None):
        raise ValueError("weights need targets: pass y")
    # A generator's elements may be batches already.
    if not info.batched and (isinstance(dataset, Dataset) or info.keys is not None):
        raise ValueError("to_keras needs batches: call .batch(size) first")
    if info.keys is not None:
        check_keys(keys, info.keys, "to_keras")
    named = keys and all(isinstance(key, str) for key in keys)
    batches = dataset.select(*map(str, keys)) if named else dataset
    weights = None
    if class_weight is not None:
        weights = {integer("each label", k): float(v) for k, v in class_weight.items()}
    return KerasDataset(batches.map(_ToKerasTuple(x, y, sample_weight, weights)), dataset)


class KerasDataset(KerasInput):
    """Batches in the form that Keras takes. Make one with `to_keras`.

    Each loop over it is a new epoch, and it shares that count with the dataset that it wraps.
    It has a length if that dataset has one.

    Example:
        >>> from feedline.integrations.keras import to_keras
        >>> examples = fl.from_arrays({"point": np.zeros((4, 3)), "label": [0, 1, 1, 0]})
        >>> train = to_keras(examples.batch(4), x="point", y="label", class_weight={1: 5})
        >>> train.set_epoch(3)
        >>> for inputs, targets, weights in train:
        ...     print(inputs.shape, targets.tolist(), weights.tolist())
        (4, 3) [0, 1, 1, 0] [1.0, 5.0, 5.0, 1.0]
    """

    def __init__(self, _batches: Dataset | Stream, _wrapped: Dataset | Stream) -> None:
        self._batches, self._wrapped = _batches, _wrapped

    def __len__(self) -> int:
        if isinstance(self._batches, Stream):
            raise TypeError("a stream has no length")
        return len(self._batches)

    def __bool__(self) -> bool:
        return True  # `fit` tests its validation data, which may have no length

    def __iter__(self) -> Iterator[Any]:
        return iter(self._batches)

    def __repr__(self) -> str:
        return f"to_keras({self._wrapped!r})"

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop. Call this before `fit(initial_epoch=epoch)`.

        Args:
            epoch: The number of the epoch, from 0. It decides the order and the random draws.
        """
        self._batches.set_epoch(epoch)

    def _keras_batches(self) -> Dataset | Stream:
        return self._batches


@dataclass(frozen=True)
class _ToKerasTuple:
    """Turns a batch into `(inputs,)`, `(inputs, targets)` or `(inputs, targets, weights)`."""

    x: _Keys
    y: _Keys
    sample_weight: _Key | None
    class_weight: dict[int, float] | None

    def __call__(self, batch: Any) -> tuple[Any, ...]:
        if self.x is not None:
            parts = [_pick(batch, keys) for keys in (self.x, self.y) if keys is not None]
        elif isinstance(batch, Mapping):
            raise ValueError(f"to_keras needs x and y for batches with the keys {list(batch)}")
        else:
            parts = list(as_dict(batch).values())
        if self.sample_weight is not None:
            parts.append(np.asarray(_pick(batch, self.sample_weight), np.float32))
        if self.class_weight is not None:
            if len(parts) != 2 or not isinstance(parts[1], np.ndarray):
                raise ValueError("class_weight needs batches of inputs and one array of labels")
            parts.append(_weigh(parts[1], self.class_weight))
        return tuple(parts)


def _listed(name: str, keys: _Keys) -> list[_Key]:
    if keys is None or isinstance(keys, _Key):
        return [] if keys is None else [keys]
    several = isinstance(keys, list | tuple | Mapping) and name != "sample_weight"
    listed = list(keys.values() if isinstance(keys, Mapping) else keys) if several else []
    if not listed or not all(isinstance(key, _Key) for key in listed):
        raise TypeError(f"{name} must name what to take from each batch, not be {keys!r:.80}")
    return listed


def _pick(batch: Any, keys: _Keys) -> Any:
    if isinstance(keys, Mapping):
        return {name: _pick(batch, key) for name, key in keys.items()}
    if isinstance(keys, list | tuple):
        return tuple(_pick(batch, key) for key in keys)
    columns = as_dict(batch)
    check_keys([keys], columns, "to_keras")
    check_arrays({keys: columns[keys]})
    return columns[keys]


def _weigh(targets: np.ndarray, class_weight: dict[int, float]) -> np.ndarray:
    labels = targets
    if targets.ndim > 1:  # one-hot, or a column of labels
        labels = targets.argmax(-1) if targets.shape[-1] > 1 else targets[..., 0]
    classes, places = np.unique(np.rint(labels.astype(float)), return_inverse=True)
    table = np.array([class_weight.get(int(label), 1.0) for label in classes], np.float32)
    return table[places].reshape(labels.shape)
