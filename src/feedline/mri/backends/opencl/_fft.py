"""FFTs of arrays whose coils are innermost."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from feedline.mri.backends._kernel import fast_size
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime

# Each of these has a butterfly of its own. Large ones come first, since a pass reads all memory.
_RADICES = (8, 9, 6, 4, 5, 3, 2)
# A pass for any other prime sums that many terms for each entry. Past this many in all,
# Bluestein's method is cheaper.
_MOST_TERMS = 64


class _Step(NamedTuple):
    """A launch of `kernel`, with `items` work-items for each line along the axis."""

    kernel: str
    items: int
    table: OpenClArray
    arguments: tuple[int | float, ...]


class _Window(NamedTuple):
    """The part of an axis that is in memory: `stored` entries, with entry 0 at `shift`."""

    stored: int
    shift: int


class FFT:
    """Between images `(*shape, lanes)` and their spectra `(*grid, lanes)`, unscaled.

    Pixel `shape // 2` is the origin. With a `grid` of products of 2, 3 and 5, images are padded to
    it and frequency 0 is in cell 0. Without one, any shape will do, and frequency 0 is in cell
    `shape // 2`. Only `axes` are transformed, by default all.

    Attributes:
        cells: the entries for each lane that the arrays of `transform` need.
    """

    def __init__(
        self,
        runtime: Runtime,
        shape: tuple[int, ...],
        grid: tuple[int, ...] | None = None,
        axes: Iterable[int] | None = None,
    ) -> None:
        self._runtime = runtime
        sizes = grid or shape
        self.cells = math.prod(sizes)
        # Each step, with the lines before and after its axis.
        self._forward: list[tuple[_Step, int, int]] = []
        self._adjoint: list[tuple[_Step, int, int]] = []
        for axis in range(len(shape)) if axes is None else axes:
            outer, inner = math.prod(shape[:axis]), math.prod(sizes[axis + 1 :])
            image = _Window(shape[axis], shape[axis] // 2)
            length, spectrum = sizes[axis], _Window(grid[axis], 0) if grid else image
            if _radices(length) is None:
                length = fast_size(2 * length - 1)
                self.cells = max(self.cells, outer * length * inner)
                forward, adjoint = self._bluestein(image, length)
            else:
                forward, adjoint = self._stockham(image, spectrum, length)
            self._forward[:0] = [(step, outer, inner) for step in forward]
            self._adjoint += [(step, outer, inner) for step in adjoint]

    def transform(
        self, data: OpenClArray, other: OpenClArray, lanes: int, pack: int, adjoint: bool = False
    ) -> tuple[OpenClArray, OpenClArray]:
        """From the image to the grid, or with `adjoint` the other way.

        The input is in `data`. Both arrays are returned, with the result in the first.
        """
        run, steps = self._runtime.run, self._adjoint if adjoint else self._forward
        for (kernel, items, table, arguments), outer, lines in steps:
            inner = lines * lanes // pack
            run(kernel, outer * items * inner, data, other, table, inner, *arguments, pack=pack)
            data, other = other, data
        return data, other

    def _stockham(
        self, image: _Window, spectrum: _Window, length: int
    ) -> tuple[list[_Step], list[_Step]]:
        """The passes of a forward transform along one axis, and those of its adjoint."""
        roots = self._runtime.put(np.exp(2j * np.pi * np.arange(length) / length))
        whole = _Window(length, 0)

        def passes(first: _Window, last: _Window, sign: float) -> list[_Step]:
            steps, done = [], 1
            for radix in _radices(length) or ():
                source = first if done == 1 else whole
                target = last if done * radix == length else whole
                arguments = (radix, done, length, *source, *target, sign)
                if radix in _RADICES:
                    steps.append(_Step("fft_pass", length // radix, roots, arguments))
                else:
                    steps.append(_Step("prime_pass", length, roots, arguments))
                done *= radix
            return steps

        return passes(image, spectrum, -1.0), passes(spectrum, image, 1.0)

    def _bluestein(self, image: _Window, length: int) -> tuple[list[_Step], list[_Step]]:
        """The same as a convolution with a chirp, since 2 n k = n^2 + k^2 - (k - n)^2."""
        size = image.stored
        lags = np.arange(1 - size, size)
        response = np.zeros(length, complex)
        # Reducing the squares as integers keeps the phases exact.
        response[lags] = np.exp(1j * np.pi / size * (lags**2 % (2 * size)))
        chirp = self._runtime.put(response[np.arange(size) - image.shift])
        spectrum = self._runtime.put(np.fft.fft(response, norm="forward"))
        there, back = self._stockham(image, _Window(length, 0), length)

        def steps(sign: float) -> list[_Step]:
            ends = _Step("modulate", size, chirp, (size, sign))
            return [ends, *there, _Step("modulate", length, spectrum, (length, -sign)), *back, ends]

        return steps(-1.0), steps(1.0)


def _radices(length: int) -> list[int] | None:
    """The factors for the passes of an FFT, or None if its prime factors are too large."""
    radices = []
    for radix in (*_RADICES, *range(7, _MOST_TERMS, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    terms = sum(radix for radix in radices if radix not in _RADICES)
    return radices if length == 1 and terms <= _MOST_TERMS else None
