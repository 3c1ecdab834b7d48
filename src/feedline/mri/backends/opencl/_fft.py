"""FFTs between an image and a larger grid, with coils innermost."""

import math

import numpy as np

from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime


class PaddedFFT:
    """Arrays are `(*shape, lanes)` and `(*grid, lanes)`. Pixel `shape // 2` goes to cell 0.

    Each call takes two arrays of the grid's size with the input in the first, and returns them
    with the result in the first.
    """

    def __init__(self, runtime: Runtime, shape: tuple[int, ...], grid: tuple[int, ...]) -> None:
        self._runtime, self._shape, self._grid = runtime, shape, grid
        self.cells = math.prod(grid)
        self._roots = [runtime.put(np.exp(2j * np.pi * np.arange(size) / size)) for size in grid]
        self._radices = [_radices(size) for size in grid]

    def transform(
        self, data: OpenClArray, other: OpenClArray, lanes: int, pack: int, adjoint: bool = False
    ) -> tuple[OpenClArray, OpenClArray]:
        """From the image to the grid, or with `adjoint` the other way."""
        sign, axes = 1.0 if adjoint else -1.0, range(len(self._grid))
        for axis in axes if adjoint else reversed(axes):
            length, pixels, done = self._grid[axis], self._shape[axis], 1
            inner = math.prod(self._grid[axis + 1 :]) * lanes // pack
            size = math.prod(self._shape[:axis]) * length * inner
            for radix in self._radices[axis]:
                stored_in = pixels if not adjoint and done == 1 else length
                stored_out = pixels if adjoint and done * radix == length else length
                geometry = (radix, done, length, stored_in, stored_out, inner, sign)
                self._runtime.run(
                    "fft_pass", size // radix, data, other, self._roots[axis], *geometry, pack=pack
                )
                data, other, done = other, data, done * radix
        return data, other


def _radices(length: int) -> list[int]:
    """Few factors of a product of 2, 3 and 5, since each is a pass over the device's memory."""
    radices = []
    for radix in (8, 9, 6, 4, 5, 3, 2):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices
