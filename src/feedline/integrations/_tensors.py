"""NumPy elements as PyTorch tensors."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from feedline.dataset._chunk import Chunk
from feedline.dataset._context import Execution, Origin
from feedline.dataset._elements import map_values
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged
from feedline.dataset._stages import Stage, Wanted

_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQefdFD"))  # those that PyTorch has


class ToTensors(Stage):
    """Runs on the pipeline's threads, so that the copy to pinned memory costs the loop nothing."""

    def __init__(self, info: PipelineInfo, pin: bool, device: torch.device | None) -> None:
        self.info, self.costly = info, pin
        self._pin = pin
        # A new thread is on the first GPU, where every rank would otherwise open a context.
        self._gpu = None
        if pin and torch.cuda.is_available():
            named = device is not None and device.type == "cuda" and device.index is not None
            self._gpu = device if named else torch.cuda.current_device()

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        with execution.timed("to_torch"):
            elements = [as_tensors(element) for element in chunk.items()]
            if self._pin:
                with nullcontext() if self._gpu is None else torch.cuda.device(self._gpu):
                    elements = [map_tensors(lambda t: t.pin_memory(), e) for e in elements]
        return replace(chunk, data=elements)


def as_tensors(element: Any) -> Any:
    """The element with tensors for its numbers, and lists for its ragged values and strings."""
    return map_values(_convert, element)


def map_tensors(function: Any, element: Any) -> Any:
    """Apply `function` to each tensor of an element."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [map_values(visit, item) for item in value]
        return function(value) if isinstance(value, torch.Tensor) else value

    return map_values(visit, element)


def _convert(value: Any) -> Any:
    if isinstance(value, Ragged | list):
        return list(map(as_tensors, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    array = np.asarray(value)
    native = array.dtype.newbyteorder("=")
    if native not in _DTYPES:
        return as_tensors(array.tolist())
    shareable = (
        array.dtype.isnative
        and array.flags.writeable
        and array.flags.aligned
        and all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    )
    # NumPy has two C types for some sizes, and PyTorch knows one of them.
    kind = np.dtype(native.str)
    return torch.from_numpy(array.view(kind) if shareable else array.astype(kind, order="C"))
