"""`Mixup`: its arguments, and what it draws for a batch."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from feedline._arguments import integer, one_of
from feedline._errors import FeatureError
from feedline.augment._amounts import as_number
from feedline.augment._mixup_labels import mixed_labels, real_rows
from feedline.augment._mixup_pixels import Box, as_batch, blend, exchange, height_axis, room_for
from feedline.augment._mixup_stage import MixupStage, mix_one_batch
from feedline.augment._operation import LAYOUTS, Layout
from feedline.dataset._context import Context
from feedline.dataset._info import PipelineInfo
from feedline.dataset._transform import Key, Transform


class Choice(NamedTuple):
    """What is drawn for one batch."""

    share: float  # of an image that stays its own
    box: Box | None = None  # None if the images are blended


@dataclass(frozen=True, repr=False)
class Mixup(Transform):
    """Mix the images of a batch in pairs, and their labels too: timm's Mixup and CutMix.

    Pass it to `map` after `batch`, or call it on one batch. The first image is mixed with the
    last, the second with the last but one, and so on, all in the same proportion. The labels
    become `float32` of shape `(batch, classes)`, with the share of each class.

    Args:
        classes: The number of classes. Labels are from 0 to `classes - 1`, or already soft.
        mixup: Blends the two images, with a share drawn from Beta(mixup, mixup). 0 turns it off.
        cutmix: Exchanges a box between them, with a share drawn from Beta(cutmix, cutmix). 0 turns
            it off. If `mixup` is on too, each gets half of the batches.
        smoothing: The part of a label that is spread over all classes. Soft labels get none.
        p: The probability that a batch is mixed. Its labels become soft in any case.
        image: The column of the images, which are `uint8`, `uint16` or floats.
        label: The column of the labels.
        valid: The column, if there is one, that is false for padding rows. Those rows mix with
            nothing, and their labels are all 0.
        layout: "CHW" or "HWC", for CutMix. None takes an axis of at most four for the channels,
            and is an error if the shape does not tell.
        seed: The seed of the draws.

    Example:
        >>> images = np.array([[[0, 0]], [[100, 100]]], np.uint8)  # a black and a grey image
        >>> batch = {"image": images, "label": np.array([0, 1])}
        >>> mixed = fl.augment.Mixup(2, mixup=1.0)(batch, index=0)
        >>> mixed["image"].tolist()
        [[[76, 76]], [[24, 24]]]
        >>> mixed["label"].astype(float).round(2).tolist()
        [[0.24, 0.76], [0.76, 0.24]]
    """

    classes: int
    _: KW_ONLY
    mixup: float = 0.0
    cutmix: float = 0.0
    smoothing: float = 0.0
    p: float = 1.0
    image: Key = "image"
    label: Key = "label"
    valid: Key = "valid"
    layout: Layout | None = None
    seed: int = 0

    random = True
    scope = "batch"

    def __post_init__(self) -> None:
        keys = self.image, self.label, self.valid
        for name, key in zip(("image", "label", "valid"), keys, strict=True):
            if not isinstance(key, Key) or isinstance(key, bool):
                raise TypeError(f"{name} must be a key, or a position in a tuple, not {key!r}")
        if len(set(keys)) < len(keys):
            raise ValueError(f"image, label and valid must be three different keys, not {keys}")
        checked = {
            "classes": integer("classes", self.classes, 2),
            "mixup": as_number("mixup", self.mixup, 0),
            "cutmix": as_number("cutmix", self.cutmix, 0),
            "smoothing": as_number("smoothing", self.smoothing, 0, 1),
            "p": as_number("p", self.p, 0, 1),
            "layout": one_of("layout", self.layout, (None, *LAYOUTS)),
            "seed": integer("seed", self.seed),
            "inputs": keys[:2],
            "outputs": keys[:2],
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if not self.mixup and not self.cutmix:
            raise ValueError(
                "Mixup would mix nothing: pass mixup, cutmix or both, as in "
                f"Mixup({self.classes}, mixup=0.8, cutmix=1.0)"
            )

    def __repr__(self) -> str:
        given = [
            f"{each.name}={value!r}"
            for each in fields(self)[1:]
            if (value := getattr(self, each.name)) != each.default
        ]
        return f"{type(self).__name__}({self.classes}, {', '.join(given)})"

    def __call__(self, example: Any, *, index: int | None = None, epoch: int = 0) -> Any:
        """Mix one whole batch, a dict or a tuple, outside a pipeline.

        With `index`, the draws depend only on it, `epoch` and the seed. Without it they are new.
        """
        return mix_one_batch(self, example, index, epoch)

    def apply(self, columns: dict[Any, Any], context: Context) -> dict[Any, Any]:
        """Return the mixed images and the soft labels of one batch."""
        return self._mix(columns, context, in_place=False)

    def _run(self, columns: dict[Any, Any], context: Context, in_place: bool) -> dict[Any, Any]:
        if type(self).apply is not Mixup.apply:  # A subclass's own must be called.
            return self.apply(columns, context)
        return self._mix(columns, context, in_place)

    def _mix(self, columns: dict[Any, Any], context: Context, in_place: bool) -> dict[Any, Any]:
        images = as_batch(self.image, columns[self.image])
        if len(columns[self.label]) != len(images):
            raise FeatureError(
                f"Mixup got {len(images)} images, but {len(columns[self.label])} labels."
            )
        # The layout is checked whatever is drawn, so that the first batch shows a mistake.
        axis = height_axis(self.image, images.shape, self.layout) if self.cutmix else 0
        share, box = self._choose(context.rng(), images.shape[axis : axis + 2])
        real = real_rows(self.valid, columns.get(self.valid), len(images))
        partners = np.arange(len(images))
        partners[real] = real[::-1]
        labels = mixed_labels(self, columns[self.label], real, share, context)
        if share < 1:
            out = images if in_place and images.flags.writeable else room_for(images)
            if box is None:
                blend(images, partners, out, share, context)
            else:
                exchange(images, partners, out, axis, box, context)
            images = out
        return {self.image: images, self.label: labels}

    def _choose(self, rng: np.random.Generator, size: tuple[int, ...]) -> Choice:
        """`size` is the images' height and width, which only CutMix needs."""
        mixes, cuts, down, across, quantile = rng.random(5).tolist()
        if mixes >= self.p:
            return Choice(1.0)
        if not self.cutmix or (self.mixup and cuts >= 0.5):
            return Choice(_beta(self.mixup, quantile))
        side = math.sqrt(1 - _beta(self.cutmix, quantile))
        height, width = size
        box = Box(*_span(height, side, down), *_span(width, side, across))
        return Choice(1 - box.area / max(height * width, 1), box)

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MixupStage:
        return MixupStage(before, self, seed)


def _beta(alpha: float, quantile: float) -> float:
    """A quantile of Beta(alpha, alpha). NumPy's own draws may change from version to version."""
    from scipy.special import betaincinv

    return float(betaincinv(alpha, alpha, quantile))


def _span(length: int, part: float, place: float) -> tuple[int, int]:
    """A `part` of `length`, centred at the fraction `place` of it, and then clipped."""
    size = int(length * part)
    start = int(length * place) - size // 2
    return max(start, 0), min(start + size, length)
