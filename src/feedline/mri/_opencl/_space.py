"""The solvers' arithmetic on the device."""

import math
from collections.abc import Callable

from feedline.mri._backend import Array
from feedline.mri._opencl._runtime import GROUP, DeviceArray
from feedline.mri._opencl._transform import Transform
from feedline.mri._space import Limits

# Entries that a work-group sums: enough groups to fill a GPU, and short sums that stay exact.
_STRETCH = 16 * GROUP


class DeviceSpace:
    """A `Space` whose vectors and scalars stay in the device's memory."""

    on_host = False

    def __init__(self, transform: Transform, maps: Array | None) -> None:
        self._transform, self._runtime = transform, transform.runtime
        self._maps = None if maps is None else self._runtime.put(maps)
        self._run = self._runtime.run
        shape = transform.shape
        self._geometry = (*(1,) * (3 - len(shape)), *shape, len(shape))

    def put(self, array: Array) -> DeviceArray:
        return self._runtime.put(array)

    def fetch(self, values: DeviceArray) -> Callable[[], Array]:
        return self._runtime.fetch(values)

    def zeros(self, problems: int, entries: int) -> DeviceArray:
        return self._runtime.zeros(problems, entries)

    def copy(self, values: DeviceArray) -> DeviceArray:
        return self._runtime.copy(values)

    def forward(self, images: DeviceArray) -> DeviceArray:
        return self._transform.forward(images, self._maps)

    def adjoint(self, data: DeviceArray) -> DeviceArray:
        return self._transform.adjoint(data, self._maps)

    def normal(self, weights: Array | None) -> Callable[[DeviceArray], DeviceArray]:
        return self._transform.normal(self._maps, weights)

    def inner(self, a: DeviceArray, b: DeviceArray) -> DeviceArray:
        problems, length = a.shape
        parts = math.ceil(length / _STRETCH)
        sums, totals = self._reals(problems * parts), self._reals(problems)
        self._run("inner_parts", sums.size * GROUP, a, b, sums, length, parts)
        self._run("inner_total", problems, sums, totals, parts)
        return totals

    def ratio(self, above: DeviceArray, below: DeviceArray) -> DeviceArray:
        out = self._reals(above.size)
        self._run("ratio", out.size, above, below, out)
        return out

    def review(
        self, energy: DeviceArray, steps: DeviceArray, kept: DeviceArray, limits: Limits
    ) -> DeviceArray:
        out = self._reals(energy.size)
        self._run("review", out.size, energy, steps, kept, out, *limits)
        return out

    def keep(
        self, target: DeviceArray, source: DeviceArray, kept: DeviceArray, energy: DeviceArray
    ) -> None:
        self._run("keep", target.size, target, source, kept, energy, target.shape[1])

    def add(
        self,
        target: DeviceArray,
        source: DeviceArray,
        factor: float,
        scalars: DeviceArray | None = None,
    ) -> None:
        self._run("add", target.size, target, source, float(factor), scalars, target.shape[1])

    def shade(self, vector: DeviceArray, factors: DeviceArray) -> DeviceArray:
        out = self._runtime.empty(*vector.shape)
        self._run("shade", out.size, vector, factors, out, factors.size)
        return out

    def turn(self, target: DeviceArray, scalars: DeviceArray, source: DeviceArray) -> None:
        self._run("turn", target.size, target, scalars, source, target.shape[1])

    def ascend_data(
        self,
        dual: DeviceArray,
        predicted: DeviceArray,
        measured: DeviceArray,
        steps: DeviceArray,
        limits: DeviceArray,
        absolute: bool,
    ) -> None:
        arguments = (dual, predicted, measured, steps, limits, steps.size, absolute)
        self._run("ascend_data", dual.size, *arguments)

    def ascend_edges(
        self, field: DeviceArray, image: DeviceArray, step: float, limit: float
    ) -> None:
        arguments = (field, image, float(step), float(limit), *self._geometry)
        self._run("ascend_edges", image.size, *arguments)

    def descend(
        self,
        image: DeviceArray,
        ahead: DeviceArray,
        pull: DeviceArray,
        field: DeviceArray,
        step: float,
    ) -> None:
        self._run("descend", image.size, image, ahead, pull, field, float(step), *self._geometry)

    def _reals(self, count: int) -> DeviceArray:
        return self._runtime.empty(count, dtype=self._runtime.real)
