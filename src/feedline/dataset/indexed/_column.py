"""`column`: one key's values for all examples."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np

from feedline._errors import FeatureError
from feedline._machine import default_threads
from feedline.dataset._context import Execution
from feedline.dataset._elements import MismatchError, as_dict, check_keys, collate, copied
from feedline.dataset._ragged import Ragged, join_ragged
from feedline.dataset._source import Column
from feedline.dataset._stages import Select
from feedline.dataset._threads import ThreadPool
from feedline.dataset._transform import Key
from feedline.dataset.indexed._node import Apply, Node, count_examples
from feedline.dataset.indexed._prefetch import prefetched, prepare


def read_column(node: Node, key: Key) -> Column:
    """Return the values of `key` in the order of epoch 0, without using up an epoch."""
    count_examples(node, "column")
    if node.info.keys is not None:
        check_keys([key], node.info.keys, "column")
    if isinstance(key, str):
        node = Apply(node, Select(node.info, (key,), "column"))
    prepare(node)
    parts: list[Any] = []
    values: list[Any] = []
    ragged = True
    with (
        closing(ThreadPool(node.info.threads or default_threads())) as pool,
        closing(prefetched(node, 0, 0, Execution(pool))) as chunks,
    ):
        for chunk in chunks:
            if chunk.failures:
                error = min(chunk.failures, key=lambda failure: failure.slot).error
                if not isinstance(error, FeatureError):
                    error.add_note("column() never skips, since its rows must match the indices.")
                raise error
            # The copies let go of the buffers that hold whole records.
            if isinstance(chunk.data, dict):
                parts.append(copied(chunk.data[str(key)]))
                continue
            for example in map(as_dict, chunk.data):
                check_keys([key], example, "column")
                values.append(copied(example[key]))
            ragged = ragged and all(key in keys for keys in chunk.ragged_by_row())
    if parts:
        return join_ragged(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)
    if not values:
        return np.empty(0)
    try:
        column = None if ragged else collate(values, ())
    except MismatchError:
        column = None
    return column if isinstance(column, np.ndarray) else Ragged(values)
