"""`Operation`: a value that chooses steps for each image, and touches no pixels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from feedline.augment._amounts import Fill, as_number, check_fill
from feedline.augment._draws import Draws
from feedline.augment._steps import Kind, Steps, check_exact, one_step, sizes_after
from feedline.dataset._ragged import Indices

Size = tuple[int, int]
Layout = Literal["HWC", "CHW"]
LAYOUTS = get_args(Layout)
ImageFunction = Callable[[NDArray[Any], np.random.Generator], Any]


@dataclass(frozen=True)
class Setting:
    """What operations know of the images, besides their sizes."""

    channels: int
    dtype: np.dtype[Any]  # of the images that the operations get
    output: np.dtype[Any]  # of the normalised images
    interpolation: str  # the transform's: "nearest", "bilinear" or "bicubic"
    mean: tuple[float, ...] | None = None  # of `normalize`, in levels and in RGB order
    normalized: bool = False
    clipped: bool = False  # whether this operation or a later one clips to black and white
    #: The users' functions that the steps call, which a step names by their place here.
    functions: list[ImageFunction] = field(default_factory=list)

    @property
    def white(self) -> float | None:
        """The level of white, if the type has one."""
        if self.dtype.kind == "f":
            return 1.0
        return {np.uint8: 255.0, np.uint16: 65535.0}.get(self.dtype.type)

    def check_fill(self, name: str, fill: Fill) -> None:
        """Raise unless the fill is a pixel of these images."""
        check_exact(name, fill, self.dtype)
        check_fill(name, fill, self.dtype, self.channels)
        if self.clipped and self.dtype.kind == "f" and not 0 <= np.min(fill) <= np.max(fill) <= 1:
            raise ValueError(
                f"{name} must be from 0 to 1 for images of floats, since changes of colour follow"
            )


@dataclass(frozen=True, repr=False)
class Operation(ABC):
    """An entry of `augment`. It is applied to each image with the probability `p`."""

    _passed_as = "augment=[...]"

    p: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        self._set(p=as_number("p", self.p, 0, 1))

    def __repr__(self) -> str:
        shown = [
            repr(value) if each.default is MISSING else f"{each.name}={value!r}"
            for each in sorted(fields(self), key=lambda each: each.kw_only is True)
            if (value := getattr(self, each.name)) != each.default and each.repr
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _set(self, **values: object) -> None:
        """Replace fields with their checked forms."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _plan(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        """The steps for images of these sizes."""
        steps = self._choose(sizes, setting, draws.part(0))
        if self.p < 1:
            steps[draws.uniform(0) >= self.p, :, 0] = Kind.NOTHING
        return steps

    @abstractmethod
    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        """A new table of steps, as if `p` were 1."""

    @property
    def _is_random(self) -> bool:
        return 0 < self.p < 1 or self._draws_amounts

    @property
    def _draws_amounts(self) -> bool:
        """Whether `_choose` uses its draws."""
        return True

    @property
    def _needs_white(self) -> bool:
        """Whether it needs levels from black to white, and would clip any others."""
        return False

    @property
    def _needs_levels(self) -> bool:
        """Whether it cannot take a file of floats, whose type shows only as it is decoded."""
        return self._needs_white

    @property
    def _moves_pixels(self) -> bool:
        """Whether masks, boxes and points must follow it."""
        return False

    @property
    def _erases(self) -> bool:
        """Whether it acts on the normalised output, and so comes last."""
        return False

    def _keeps_bits(self, interpolation: str) -> bool:
        """Whether it does no arithmetic, and so takes values of any type."""
        return False

    def _sizes_after(self, size: Size) -> set[Size]:
        """The sizes that an image of this size may have afterwards, with `p` taken into account."""
        return {size}

    def _check(self, setting: Setting) -> None:
        """Raise a `ValueError` that names the operation, if it cannot work on such images."""
        if self._needs_white and setting.white is None:
            raise ValueError(
                f"{self!r} needs uint8, uint16, or floats from 0 to 1, not {setting.dtype}"
            )


@dataclass(frozen=True, repr=False)
class Function(Operation):
    """A user's `function(image, rng)`."""

    function: ImageFunction

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)

    def _choose(self, sizes: Indices, setting: Setting, draws: Draws) -> Steps:
        setting.functions.append(self.function)
        number = len(setting.functions) - 1
        return one_step(len(sizes), setting.channels, Kind.CALL, number, draws.seed(0))

    @property
    def _needs_levels(self) -> bool:
        return True

    def _keeps_bits(self, interpolation: str) -> bool:
        return True


def as_operation(name: str, entry: Any) -> Operation:
    """An entry of a list of operations."""
    if isinstance(entry, Operation):
        return entry
    if isinstance(entry, type):
        raise TypeError(f"{name} holds the class {entry.__name__}: write {entry.__name__}(...)")
    if hasattr(entry, "_feedline_stage"):
        raise TypeError(f"{type(entry).__name__} is a step of its own: pass it to map()")
    if not callable(entry) or not _takes_two_arguments(entry):
        raise TypeError(
            f"{name} takes operations of feedline.augment, and functions of (image, rng), "
            f"not {entry!r}"
        )
    return Function(entry)


def _takes_two_arguments(function: Callable[..., Any]) -> bool:
    import inspect

    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # Some compiled functions state no signature.
        pass
    return True


def plan_in_order(
    operations: Sequence[Operation], sizes: Indices, setting: Setting, draws: Draws
) -> list[Steps]:
    """The steps of each operation, where each works on the result of the one before."""
    tables = []
    for place, operation in enumerate(operations):
        tables.append(operation._plan(sizes, setting, draws.part(place)))
        if operation._moves_pixels:
            sizes = sizes_after(tables[-1], sizes)
    return tables
