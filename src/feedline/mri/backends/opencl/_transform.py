"""What the NUFFT and the Cartesian transform share: groups of coils, maps and convolution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._fft import FFT
from feedline.mri.backends.opencl._runtime import OpenClArray, Runtime

# Coils that one work-item takes: up to a cache line on a processor, a 16-byte load on a GPU.
# Each size is a program to compile, so there are few.
_PACKS = {"cpu": (1, 4, 8), "gpu": (1, 2), "accelerator": (1, 2)}
# Coils that go through together: what suits a processor's cache, or fills a GPU's warp.
_LANES = {"cpu": 8, "gpu": 64, "accelerator": 64}
# Scratch memory stays within this and a quarter of the device's, unless one coil needs more.
WORKSPACE_BYTES = 1 << 30


class CoilGroup(NamedTuple):
    """Coils that go through together. The first three are rows of the caller's arrays."""

    image: int
    map: int
    data: int
    coils: int
    lanes: int  # `coils`, rounded up to whole packs
    pack: int
    capacity: int  # the lanes of the widest group, so that all can use the same buffers


class DeviceTransform(ABC):
    """A Fourier transform, and SENSE with it, between arrays that are on the device.

    Images are `(count, pixels)`. Data is `(count, coils * M)` with maps, else `(count, M)`.
    """

    def __init__(self, runtime: Runtime, shape: tuple[int, ...], points: int) -> None:
        self.runtime, self.shape = runtime, shape
        self.pixels, self.points = math.prod(shape), points

    @abstractmethod
    def forward(self, images: OpenClArray, maps: OpenClArray | None) -> OpenClArray: ...

    @abstractmethod
    def adjoint(self, data: OpenClArray, maps: OpenClArray | None) -> OpenClArray: ...

    @abstractmethod
    def normal(
        self, maps: OpenClArray | None, weights: Array | None
    ) -> Callable[[OpenClArray], OpenClArray]: ...

    def _convolve(
        self, fft: FFT, spectrum: OpenClArray, maps: OpenClArray | None, images: OpenClArray
    ) -> OpenClArray:
        out = self.runtime.empty(*images.shape)
        for group in self._groups(len(images), maps, fft):
            grid, other = self._grids(fft, group)
            self._mix("expand", images, maps, None, grid, group)
            grid, other = fft.transform(grid, other, group.lanes, group.pack)
            self._weigh(grid, spectrum, group)
            grid, other = fft.transform(grid, other, group.lanes, group.pack, adjoint=True)
            self._mix("combine", out, maps, None, grid, group)
            del grid, other  # so that the next group uses the same memory
        return out

    def _empty_data(self, images: OpenClArray, maps: OpenClArray | None) -> OpenClArray:
        return self.runtime.empty(len(images), self.points * (1 if maps is None else len(maps)))

    def _grids(self, fft: FFT, group: CoilGroup) -> tuple[OpenClArray, OpenClArray]:
        size = fft.cells * group.capacity
        return self.runtime.empty(size), self.runtime.empty(size)

    def _mix(
        self,
        kernel: str,
        images: OpenClArray,
        maps: OpenClArray | None,
        scale: OpenClArray | None,
        grid: OpenClArray,
        group: CoilGroup,
    ) -> None:
        arguments = (images, group.image, maps, group.map, scale, grid, group.coils, group.lanes)
        self.runtime.run(kernel, self.pixels, *arguments)

    def _reorder(
        self,
        kernel: str,
        data: OpenClArray,
        places: OpenClArray,
        values: OpenClArray,
        group: CoilGroup,
    ) -> None:
        arguments = (data, group.data, places, values, group.coils, group.lanes)
        self.runtime.run(kernel, self.points, *arguments)

    def _weigh(self, values: OpenClArray, factors: OpenClArray, group: CoilGroup) -> None:
        packs = group.lanes // group.pack
        self.runtime.run("weigh", factors.size * packs, values, factors, packs, pack=group.pack)

    def _room(self, cells: int) -> int:
        """How many coils' grids and samples fit the scratch memory."""
        runtime = self.runtime
        budget = min(WORKSPACE_BYTES, runtime.device.memory // 4, runtime.largest_buffer)
        return budget // (2 * (cells + self.points) * runtime.dtype.itemsize)

    def _groups(self, count: int, maps: OpenClArray | None, fft: FFT) -> Iterator[CoilGroup]:
        kind, total = self.runtime.device.kind, count if maps is None else len(maps)
        room = max(1, min(_LANES[kind], self._room(fft.cells)))
        packs = [pack for pack in _PACKS[kind] if pack <= room]
        most = room - room % packs[-1]
        for image in range(1 if maps is None else count):
            capacity = 0
            for first in range(0, total, most):
                coils = min(most, total - first)
                pack = next((pack for pack in packs if pack >= coils), packs[-1])
                lanes = coils + -coils % pack
                capacity = max(capacity, lanes)
                rows = (first, 0) if maps is None else (image, first)
                yield CoilGroup(*rows, image * total + first, coils, lanes, pack, capacity)
