"""What RandAugment and TrivialAugment share: steps for changes that are drawn from a list."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._arguments import one_of
from feedline.augment._amounts import Fill, as_fill
from feedline.augment._color import check_gray_or_rgb
from feedline.augment._draws import Draws
from feedline.augment._operation import Operation, Setting
from feedline.augment._steps import RESAMPLINGS, Kind, Resampling, Steps, one_step, warp_step
from feedline.dataset._ragged import Indices

Numbers = NDArray[np.float64]

#: The most changes in a row. A slip such as "n2000000" would otherwise fill the memory.
MOST_OPS = 100
_SOLARIZE_ADD_BELOW = 128


class Motion(IntEnum):
    """The warps of a policy. Their numbers differ from those of `Kind`."""

    ROTATE = -1  # by degrees, anticlockwise about the centre
    SHEAR_X = -2  # by a slope, about the top left corner
    SHEAR_Y = -3
    SHIFT_X = -4  # by pixels, to the left
    SHIFT_Y = -5  # by pixels, upwards


_MOTIONS = np.array(list(Motion))[:, None]


class Choices(NamedTuple):
    """A policy's draws. Each has the shape `(examples, steps)`."""

    places: Indices  # in the list of changes, or -1 for no change
    magnitudes: Numbers
    coins: Numbers  # from 0 to 1, for the signs


class Drawn(NamedTuple):
    """What the amount of a change depends on. Each is a column, with a row for each step."""

    magnitude: Numbers  # on the policy's own scale
    sign: Numbers
    height: Indices
    width: Indices


class Change(NamedTuple):
    """One entry of a policy's list. An amount of levels is in those of 8 bits."""

    kind: Kind | Motion
    amount: Callable[[Drawn], ArrayLike] = lambda drawn: 0


@dataclass(frozen=True, repr=False)
class Policy(Operation):
    """Draws changes of colour and geometry from a list."""

    _: KW_ONLY
    interpolation: Resampling | None = None
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("interpolation", self.interpolation, (None, *RESAMPLINGS))
        if self.fill is not None:
            self._set(fill=as_fill("fill", self.fill))

    @property
    @abstractmethod
    def _changes(self) -> Sequence[Change]:
        """The list to draw from. Users' results depend on its order."""

    @abstractmethod
    def _draw(self, draws: Draws) -> Choices:
        """What to do to each example."""

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        choices = self._draw(draws)
        shape, places = choices.places.shape, choices.places.ravel()
        signs = np.where(choices.coins < 0.5, -1.0, 1.0)
        sizes = sizes.repeat(shape[1], axis=0)
        drawn = Drawn(choices.magnitudes.ravel(), signs.ravel(), *sizes.T)
        # Working out every amount for every step takes fewer calls than sorting the steps.
        changes = (*self._changes, Change(Kind.NOTHING))
        every = np.empty((len(changes), len(places)))
        for place, change in enumerate(changes):
            every[place] = change.amount(drawn)
        amounts = every[places, np.arange(len(places))]
        kinds = np.array([change.kind for change in changes], np.int64)[places]

        resampling = self.interpolation or setting.interpolation
        matrix = _matrix(kinds, amounts, sizes)
        steps = warp_step(matrix, sizes, setting.channels, resampling, self._fill_for(setting))
        recolors = kinds >= 0
        steps[recolors] = _color_steps(kinds[recolors], amounts[recolors], setting)
        return steps.reshape(*shape, steps.shape[2])

    def _fill_for(self, setting: Setting) -> Fill:
        return 0 if self.fill is None else self.fill

    @property
    def _needs_white(self) -> bool:
        return True

    @property
    def _moves_pixels(self) -> bool:
        return True

    def _check(self, setting: Setting) -> None:
        super()._check(setting)
        check_gray_or_rgb(self, setting)
        setting.check_fill(f"in {self!r}, fill", self._fill_for(setting))


def columns_of(draws: Draws, count: int, steps: int) -> Numbers:
    """`count` arrays of numbers in [0, 1), each `(examples, steps)`. One call draws them all."""
    return draws.several(0, steps * count).reshape(-1, steps, count).transpose(2, 0, 1)


def _matrix(kinds: Indices, amounts: Numbers, sizes: Indices) -> Sequence[Numbers]:
    """The six numbers of each warp, worked out as Pillow does, so that ties fall alike."""
    degrees, shear_x, shear_y, shift_x, shift_y = amounts * (kinds == _MOTIONS)
    angle = -np.radians(degrees % 360)
    cos, sin = np.round((np.cos(angle), np.sin(angle)), 15)
    y, x = sizes.T / 2
    left, top = x - (cos * x + sin * y), y + (sin * x - cos * y)
    return cos, sin + shear_x, left + shift_x, shear_y - sin, cos, top + shift_y


def _color_steps(kinds: Indices, amounts: Numbers, setting: Setting) -> Steps:
    assert setting.white is not None
    adds = kinds == Kind.SOLARIZE_ADD
    levels = np.where(adds | (kinds == Kind.SOLARIZE), amounts * setting.white / 255, amounts)
    below = adds * (_SOLARIZE_ADD_BELOW * setting.white / 255)
    return one_step(len(kinds), setting.channels, kinds, levels, below)
