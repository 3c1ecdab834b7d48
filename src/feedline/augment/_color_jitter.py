"""`ColorJitter`: four colour steps in a random order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feedline._threading import cached_property
from feedline.augment._amounts import Amount, as_amount, as_number
from feedline.augment._color import check_gray_or_rgb
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting
from feedline.augment._steps import FIELDS, Kind, Steps
from feedline.dataset._ragged import Indices

#: For each argument: its step, the amount that changes nothing, and the least and most amount.
_ARGUMENTS = {
    "brightness": (Kind.BRIGHTNESS, 1, 0, np.inf),
    "contrast": (Kind.CONTRAST, 1, 0, np.inf),
    "saturation": (Kind.SATURATION, 1, 0, np.inf),
    "hue": (Kind.HUE, 0, -0.5, 0.5),
}


@dataclass(frozen=True, repr=False)
class ColorJitter(Operation):
    """Change brightness, contrast, saturation and hue, in a random order for each image.

    The arguments are torchvision's. So one number is a spread here, and not an exact amount as in
    the other operations. A pair is the range to draw from, and 0 leaves that change out.

    Args:
        brightness: The factor of `Brightness`. A number `x` means `(max(0, 1 - x), 1 + x)`.
        contrast: The factor of `Contrast`. A number `x` means `(max(0, 1 - x), 1 + x)`.
        saturation: The factor of `Saturation`. A number `x` means `(max(0, 1 - x), 1 + x)`.
        hue: The shift of `Hue`, in turns. A number `x`, up to 0.5, means `(-x, x)`.
        p: The probability that an image gets this operation.

    Example:
        >>> grey = np.array([[100]], np.uint8)
        >>> jitter = fl.image.Process(augment=[fl.augment.ColorJitter(brightness=0.4)])
        >>> [jitter(grey, index=n).item() for n in range(4)]  # each from 60 to 140
        [80, 69, 96, 133]
    """

    brightness: Amount = 0
    contrast: Amount = 0
    saturation: Amount = 0
    hue: Amount = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (_, _, least, most) in _ARGUMENTS.items():
            value, label = getattr(self, name), f"ColorJitter's {name}"
            if isinstance(value, tuple | list):
                self._set(**{name: as_amount(label, value, least, most)})
            else:
                self._set(**{name: as_number(label, 0 if value is None else value, 0, most)})

    @cached_property
    def _ranges(self) -> NDArray[np.float64]:
        """A row of the kind, the lowest and the highest amount, for each step that is used."""
        rows = []
        for name, (kind, neutral, least, _) in _ARGUMENTS.items():
            value = getattr(self, name)
            if not isinstance(value, tuple):
                value = max(neutral - value, least), neutral + value
            if value != (neutral, neutral):
                rows.append((kind, *value))
        return np.array(rows, np.float64).reshape(-1, 3)

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        count = len(self._ranges)
        steps = np.zeros((len(sizes), max(count, 1), FIELDS + setting.channels))
        if count:
            drawn = draws.several(0, 2 * count)
            chosen = self._ranges[drawn[:, :count].argsort(axis=1, kind="stable")]
            kind, low, high = chosen.transpose(2, 0, 1)
            steps[..., 0] = kind
            steps[..., 1] = low + (high - low) * drawn[:, count:]
        return steps

    @property
    def _draws_amounts(self) -> bool:
        return len(self._ranges) > 1 or any(low < high for _, low, high in self._ranges)

    @property
    def _needs_white(self) -> bool:
        return any(kind != Kind.HUE for kind in self._ranges[:, 0])

    def _check(self, setting: Setting) -> None:
        super()._check(setting)
        if any(kind != Kind.BRIGHTNESS for kind in self._ranges[:, 0]):
            check_gray_or_rgb(self, setting)
