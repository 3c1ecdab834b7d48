"""`blend`: the predictions for a grid of patches, put together as whole volumes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, Literal, get_args

import numpy as np

from feedline._arguments import one_of
from feedline._buffers import allocate
from feedline._errors import FeatureError
from feedline._strided import copy_into
from feedline.volume._predictions import GRID_KEYS, Prediction, predictions
from feedline.volume._step import Array, Shape

Weights = Literal["gaussian", "uniform"]
ChannelAxis = Literal["last", "first"]

# These two are MONAI's, so that the results agree.
_SIGMA = 1 / 8  # of the patch's side
_LEAST_WEIGHT = 1e-3

_KEEP_THE_GRID = (
    "blend needs each case's patches once and in a row: do not shuffle, shard or repeat the grid, "
    'drop its last batch, or let on_error="skip" leave out damaged patches.'
)


def blend(
    batches: Iterable[Mapping[str, Any]],
    key: str,
    *,
    weights: Weights = "gaussian",
    channels: ChannelAxis = "last",
) -> Iterator[dict[str, Any]]:
    """Join the predictions for a grid of patches into whole volumes.

    Where patches overlap, their predictions are averaged. Only one case is held at a time, in
    `4 * (channels + 1)` bytes for each voxel.

    Args:
        batches: Batches or single examples from `read_patches` with a `stride`, in their order.
            They must still have `name`, `corner`, `shape`, `grid` and `affine`. Rows whose `valid`
            is false are ignored.
        key: The column that you have added, with a prediction of the patch's size. It may be a
            NumPy, PyTorch or JAX array.
        weights: "gaussian" trusts a patch's centre most, and "uniform" takes the plain mean.
        channels: Where the prediction has its channels, if it has any.

    Returns:
        An iterator with a dict for each case, which holds `name`, `affine` and the volume under
        `key`. The volume is float32, in the case's own shape, with any channels last.

    Raises:
        FeatureError: A patch of a case is missing or repeated, or cases are mixed.

    Example:
        >>> np.save("scan.npy", np.ones((24, 20, 16), np.float32))
        >>> grid = fl.read_patches({"image": "scan.npy"}, 16, stride=8).batch(2)
        >>> predicted = (batch | {"score": 3 * batch["image"]} for batch in grid)
        >>> (case,) = fl.volume.blend(predicted, "score")
        >>> case["name"], case["score"].shape, float(case["score"].mean())
        ('scan', (24, 20, 16), 3.0)
    """
    if isinstance(batches, Mapping) or not isinstance(batches, Iterable):
        raise TypeError(f"batches must be an iterable of dicts, not a {type(batches).__name__}")
    if not isinstance(key, str):
        raise TypeError(f"key must be the name of one column, not {key!r}")
    if key in GRID_KEYS:
        raise ValueError(f"key must name the prediction, but {key!r} is a column of the grid")
    gaussian = one_of("weights", weights, get_args(Weights)) == "gaussian"
    channels_first = one_of("channels", channels, get_args(ChannelAxis)) == "first"
    return _cases(predictions(batches, key, channels_first), key, gaussian)


def _cases(patches: Iterator[Prediction], key: str, gaussian: bool) -> Iterator[dict[str, Any]]:
    seen: set[str] = set()
    case: _Case | None = None
    for patch in patches:
        if case is not None and patch.name != case.name:
            yield case.finish(key)
            case = None  # This frees it before the next one is allocated.
        if case is None:
            if patch.name in seen:
                raise FeatureError(
                    f"the case {patch.name!r} comes back after another one.", _KEEP_THE_GRID
                )
            seen.add(patch.name)
            case = _Case(patch, gaussian)
        case.add(patch)
    if case is not None:
        yield case.finish(key)


class _Case:
    """The weighted mean of one case's patches so far."""

    def __init__(self, first: Prediction, gaussian: bool) -> None:
        self.name, self._affine, self._shape = first.name, first.affine, first.shape
        self._patch_shape, self._total = first.values.shape, first.total
        spatial = len(first.shape)
        self._patch_weights = _patch_weights(self._patch_shape[:spatial], gaussian)
        self._mean = np.zeros((*first.shape, *self._patch_shape[spatial:]), np.float32)
        self._weights = np.zeros(first.shape, np.float32)
        self._corners: set[Shape] = set()

    def add(self, patch: Prediction) -> None:
        if patch.corner in self._corners or patch.shape != self._shape:
            raise FeatureError(
                f"the case {self.name!r} comes back, with a patch at {patch.corner}.",
                _KEEP_THE_GRID,
            )
        if patch.values.shape != self._patch_shape:
            raise FeatureError(
                f"the predictions for the case {self.name!r} have different shapes: "
                f"{self._patch_shape} and {patch.values.shape}, with any channels last."
            )
        self._corners.add(patch.corner)
        in_volume, in_patch = _overlap(patch.corner, self._patch_weights.shape, self._shape)
        mean, values = self._mean[in_volume], patch.values[in_patch]
        self._weights[in_volume] += self._patch_weights[in_patch]
        share = self._patch_weights[in_patch] / self._weights[in_volume]
        share = share[..., None] if mean.ndim > share.ndim else share
        # Unlike a sum that is divided at the end, a running mean is exact where patches agree.
        with np.errstate(all="ignore"):
            change = allocate(mean.shape, np.float32)
            copy_into(change, values)
            change -= mean
            change *= share
            if np.isfinite(change).all():
                mean += change
            else:  # The difference of two infinities, as in masked logits, would be NaN.
                mean[...] = mean * (1 - share) + values * share

    def finish(self, key: str) -> dict[str, Any]:
        if (count := len(self._corners)) != self._total:
            raise FeatureError(
                f"the case {self.name!r} has {count:,} of its {self._total:,} patches.",
                _KEEP_THE_GRID,
            )
        return {"name": self.name, "affine": self._affine, key: self._mean}


def _overlap(corner: Shape, size: Shape, shape: Shape) -> tuple[tuple[slice, ...], ...]:
    """Return the part of a patch that is not padding, as slices of the volume and of the patch."""
    start = np.clip(corner, 0, shape)
    stop = np.clip(np.add(corner, size), 0, shape)
    return tuple(map(slice, start, stop)), tuple(map(slice, start - corner, stop - corner))


def _patch_weights(size: Shape, gaussian: bool) -> Array:
    if not gaussian:
        return np.ones(size, np.float32)
    distances = [(np.arange(side) - (side - 1) / 2) / (side * _SIGMA) for side in size]
    curves = [np.exp(-0.5 * distance**2).astype(np.float32) for distance in distances]
    weights: Array = np.maximum(reduce(np.multiply.outer, curves), _LEAST_WEIGHT)
    return weights
