"""The first examples of a pipeline, whatever the form of its elements."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from feedline.dataset._dataset import Dataset
from feedline.dataset._elements import to_numpy
from feedline.dataset._ragged import Ragged, nbytes
from feedline.dataset._stream import Stream
from feedline.tools._keys import is_annotation


def first_examples(
    dataset: Dataset | Stream, count: int, has_stacks: bool
) -> Generator[dict[str, Any], None, None]:
    """Up to `count` examples of the coming epoch, each as a flat dict.

    With `has_stacks`, one example may have four axes, as views and volumes do.
    """
    info = dataset._info
    # Working ahead would only make what is not shown.
    with dataset._uncounted().prefetch(0)._iterate(info.epoch) as iterator:
        for element in iterator:
            whole = element if isinstance(element, Mapping | tuple) else (element,)
            # Unless it is a batch, a list stands for a tuple, as in [image, label].
            whole = tuple(element) if isinstance(element, list) and not info.batched else whole
            for example in _unbatched(dict(_flattened(whole)), info.batched, has_stacks):
                yield example
                if not (count := count - 1):
                    return


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Give the values in nested dicts and tuples, under keys such as `1/boxes`."""
    if isinstance(value, Mapping | tuple):
        for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(inner, f"{key}/{name}" if key else str(name))
    else:  # Pillow images wait, since a palette means colours in one and classes in another.
        yield key, value if isinstance(value, Image.Image | list) else to_numpy(value)


def _unbatched(values: dict[str, Any], batched: bool, has_stacks: bool) -> Iterator[dict[str, Any]]:
    """Split a batch. One that a user's code made is known by four axes and equal lengths."""
    lengths = {
        key: len(value)
        for key, value in values.items()
        if isinstance(value, Ragged | list) or getattr(value, "ndim", 0) > 0
    }
    alike = len(lengths) == len(values) > 1 and len(set(lengths.values())) == 1
    stacked = (
        alike and not has_stacks and any(getattr(value, "ndim", 0) > 3 for value in values.values())
    )
    if not lengths or not (batched or stacked):
        yield _as_arrays(values)
        return
    # A map after `batch` may have added a value for the whole batch.
    rows = lengths[max(lengths, key=lambda key: nbytes(values[key]))]
    for row in range(rows):
        example = {k: v[row] if lengths.get(k) == rows else v for k, v in values.items()}
        yield from _unbatched(dict(_flattened(example)), False, has_stacks)


def _as_arrays(values: dict[str, Any]) -> dict[str, Any]:
    """Turn an example's lists of numbers and Pillow images into arrays."""
    for key in [key for key, value in values.items() if isinstance(value, list)]:
        if not all(isinstance(entry, bytes | str) for entry in values[key]):
            try:
                values[key] = np.array(values[key])
            except (ValueError, TypeError, RuntimeError):  # They do not form one array.
                values[key] = None
    pictures = [key for key, value in values.items() if isinstance(value, Image.Image)]
    for key in pictures:
        picture = values[key]
        # A palette's indices are colours in the first picture, and classes in any other.
        is_mask = picture.mode == "P" and (key != pictures[0] or is_annotation(key))
        if not is_mask and not picture.mode.startswith(("1", "I", "F")) and picture.mode != "L":
            picture = picture.convert("RGB")
        values[key] = np.asarray(picture)
    return values
