"""The centre of k-space that coil maps come from: pooling it, and finding what is fully sampled."""

import itertools
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.mri._arrays import Array, as_stack, coil_stack, image_shape, precision
from feedline.mri._checks import finite
from feedline.mri._density import density
from feedline.mri._fft import fft, ifft
from feedline.mri.operators._calls import checked_operator, data_shape, is_unchanged
from feedline.mri.operators._cartesian import Cartesian
from feedline.mri.operators._frames import Frames
from feedline.mri.operators._nufft import NUFFT
from feedline.mri.operators._off_resonance import OffResonance
from feedline.mri.operators._operator import Operator
from feedline.mri.operators._sense import Sense
from feedline.mri.solvers._least_squares import cg

Fourier: TypeAlias = NUFFT | Cartesian
Box: TypeAlias = tuple[slice, ...]

# A fit reaches this many cells past each side of the centre, since its own edge is inexact.
_MARGIN = 4
_FIT_ITERATIONS = 20
# A sample this near to a cell, in cells, lies on the grid.
_ON_GRID = 1e-2


def checked_data(operator: Operator, y: ArrayLike) -> Array:
    """`y` as finite `(coils, ...)`, or `(frames, coils, ...)` for `Frames`."""
    checked_operator(operator, "nufft")
    first = operator.operators[0] if isinstance(operator, Frames) else operator
    if isinstance(first, Sense):
        raise TypeError("maps come from one coil's operator, not Sense: pass its `nufft`")
    image_shape(first.shape)
    tail, dtype = data_shape(first), precision(operator.dtype)
    if not isinstance(operator, Frames):
        return finite("y", coil_stack("y", y, tail, dtype))
    stack, leading = as_stack("y", y, tail, dtype)
    if len(leading) != 2 or leading[0] != len(operator.operators) or leading[1] == 0:
        sizes = ", ".join(map(str, (len(operator.operators), "coils", *tail)))
        raise ValueError(f"y must have shape ({sizes}), with frames first, not {(*leading, *tail)}")
    return finite("y", stack.reshape(*leading, *tail))


def as_fourier(operator: Operator, data: Array, width: int) -> tuple[Fourier, Array]:
    """A plain transform and its data, which agree with those given in the central `width`."""
    if not isinstance(operator, Frames):
        plain = _plain(operator)
        return (plain, data) if plain else _probed(operator, data, width)
    frames = [plain for each in operator.operators if (plain := _plain(each))]
    if len(frames) < len(data) or not is_unchanged(operator, Frames):
        return _probed(_StillFrames(operator), data.swapaxes(0, 1), width)
    shape = frames[0].shape
    parts = [_central(*pair, width + 2 * _MARGIN) for pair in zip(frames, data, strict=True)]
    cycles = np.concatenate([cycles for cycles, _ in parts])
    values = np.concatenate([values for _, values in parts], axis=1)
    if _on_grid(cycles):
        grid, measured = _averaged(cycles, values, shape, shape)
        return Cartesian(shape, measured, dtype=data.dtype), grid
    return NUFFT(cycles, shape, dtype=data.dtype, units="cycles/fov"), values


class Centre:
    """The central `width` cells of each axis of k-space.

    `box` is the largest block of them that is fully sampled, and `sizes` are its sizes.
    """

    def __init__(self, fourier: Fourier, data: Array, width: int) -> None:
        self._shape = fourier.shape
        self._window = tuple(min(width, size) for size in self._shape)
        self._cycles, self._values = _central(fourier, data, width + 2 * _MARGIN)
        self.on_grid = _on_grid(self._cycles)
        self.box = _largest_box(_covered(self._cycles, self._window, self._shape, self.on_grid))
        self.sizes = tuple(side.stop - side.start for side in self.box)

    def block(self) -> Array:
        """K-space on the grid in `box`, at any scale: `(coils, *sizes)`."""
        if self.on_grid:
            grid = _averaged(self._cycles, self._values, self._window, self._shape)[0]
        else:
            grid = self._fitted()
        return grid[:, *self.box]

    def _fitted(self) -> Array:
        """The spectra of the small coil images that explain the samples best."""
        small = tuple(map(min, self._shape, (size + 2 * _MARGIN + 2 for size in self._window)))
        values = _at_unit_scale(self._values)
        with NUFFT(self._cycles, small, 1e-4, values.dtype, units="cycles/fov") as nufft:
            images = cg(nufft, values, _FIT_ITERATIONS, weights=density(nufft))
        return fft(images, ndim=len(small))[:, *_middle(self._window, small)]


class _StillFrames(Operator):
    """One image to the data of all frames."""

    def __init__(self, frames: Frames) -> None:
        self._frames, self.shape, self.dtype = frames, frames.shape[1:], frames.dtype

    def forward(self, x: ArrayLike) -> Array:
        return self._frames.forward(np.stack([x] * self._frames.shape[0]))

    def adjoint(self, y: ArrayLike) -> Array:
        return np.asarray(self._frames.adjoint(y).sum(axis=0))


def _plain(operator: Operator) -> Fourier | None:
    """The transform whose samples are the operator's, if that is known."""
    if is_unchanged(operator, OffResonance):
        # What the field does to the blurred images, it does to all coils alike.
        return _plain(operator.nufft)
    if is_unchanged(operator, NUFFT) or is_unchanged(operator, Cartesian):
        return operator
    return None


def _probed(operator: Operator, data: Array, width: int) -> tuple[Cartesian, Array]:
    """The k-space of coil images that are fitted through any operator.

    A known image goes through the same fit, which shows the cells that the operator measures.
    """
    shape = tuple(operator.shape)
    window = _middle(tuple(min(width + 2 * _MARGIN, size) for size in shape), shape)
    probe = np.zeros(shape, data.dtype)
    probe[window] = np.exp(2j * np.pi * np.random.default_rng(0).random(probe[window].shape))
    known = np.asarray(operator.forward(ifft(probe, ndim=len(shape))), data.dtype)
    images = [cg(operator, each, 2 * _FIT_ITERATIONS) for each in (known, *_at_unit_scale(data))]
    spectra = fft(images, ndim=len(shape))
    measured = (probe != 0) & (np.abs(spectra[0] - probe) < 0.7)
    return Cartesian(shape, measured, dtype=data.dtype), spectra[1:] * measured


def _central(fourier: Fourier, data: Array, width: int) -> tuple[Array, Array]:
    """The measured samples within `width`: `(M, ndim)` in cycles per field of view, and data."""
    shape = fourier.shape
    if isinstance(fourier, Cartesian):
        window = _middle(tuple(min(width, size) for size in shape), shape)
        mask = fourier.mask[window]
        cycles = np.argwhere(mask) - np.array(mask.shape) // 2
        values = data[:, *window][:, mask]
    else:
        near = np.arange(fourier.points)
        for axis, size in enumerate(shape):
            turns = fourier.om[near, axis] / (2 * np.pi)
            near = near[np.abs(turns - turns.round()) * size <= width / 2]
        turns = fourier.om[near] / (2 * np.pi)
        cycles, values = (turns - turns.round()) * shape, data[:, near]
    # Files hold zeros for what was not measured.
    measured = values.any(axis=0) if values.any() else slice(None)
    return cycles[measured], values[:, measured]


def _on_grid(cycles: Array) -> bool:
    return bool((np.abs(cycles - cycles.round()) < _ON_GRID).all())


def _cells(cycles: Array, window: tuple[int, ...], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Which of the whole `cycles` lie in the central `window`, and their flat indices there."""
    places = (cycles.astype(np.intp) + np.array(window) // 2) % shape
    inside = (places < window).all(axis=1)
    return inside, np.asarray(np.ravel_multi_index(tuple(places[inside].T), window))


def _averaged(
    cycles: Array, values: Array, window: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """The mean of the samples in each cell of the central `window`, and which cells have any."""
    inside, cells = _cells(cycles.round(), window, shape)
    counts = np.bincount(cells, minlength=math.prod(window))
    grid = np.zeros((len(values), len(counts)), values.dtype)
    for row, samples in zip(grid, values[:, inside], strict=True):
        np.add.at(row, cells, (samples / counts[cells]).astype(grid.dtype))
    return grid.reshape(-1, *window), counts.reshape(window) > 0


def _covered(
    cycles: Array, window: tuple[int, ...], shape: tuple[int, ...], on_grid: bool
) -> Array:
    """Which cells of the central `window` have a sample near enough to be known."""
    covered = np.zeros(window, bool)
    if on_grid:
        covered.flat[_cells(cycles.round(), window, shape)[1]] = True
        return covered
    # A full grid that is shifted by half a cell along each axis just reaches.
    reach = max(len(shape), 2) / 4 + 0.05
    below = np.floor(cycles)
    for corner in itertools.product((0, 1), repeat=len(shape)):
        cells = below + corner
        near = np.vecdot(cells - cycles, cells - cycles) <= reach
        covered.flat[_cells(cells[near], window, shape)[1]] = True
    return covered


def _largest_box(covered: Array) -> Box:
    """Grow a box from the centre, one side after another, while all of it is `covered`."""
    centre = tuple(size // 2 for size in covered.shape)
    box = [slice(place, place + int(covered[centre])) for place in centre]
    growing = [(axis, side) for axis in range(covered.ndim) for side in (-1, 1) if covered[centre]]
    while growing:
        axis, side = growing.pop(0)
        start, stop = box[axis].start, box[axis].stop
        place = start - 1 if side < 0 else stop
        if 0 <= place < covered.shape[axis] and covered[*box[:axis], place, *box[axis + 1 :]].all():
            box[axis] = slice(min(start, place), max(stop, place + 1))
            growing.append((axis, side))
    return tuple(box)


def _middle(sizes: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    starts = [whole // 2 - size // 2 for size, whole in zip(sizes, shape, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _at_unit_scale(values: Array) -> Array:
    return np.asarray(values / max(np.abs(values).max(), np.finfo(values.dtype).tiny))
