"""The solvers' arithmetic on the device."""

import math
from collections.abc import Sequence
from functools import partial

from feedline.mri._arrays import Array
from feedline.mri.backends._space import StoppingRule, Taps
from feedline.mri.backends.opencl._nufft import OpenClNUFFT
from feedline.mri.backends.opencl._runtime import GROUP, INDEX, OpenClArray

# Entries that a work-group sums: enough groups to fill a GPU, and short sums that stay exact.
_ENTRIES_PER_GROUP = 16 * GROUP


class DeviceSpace:
    """A `Space` whose vectors and scalars stay in the device's memory."""

    on_host = False

    def __init__(self, nufft: OpenClNUFFT, maps: Array | None) -> None:
        self._runtime = runtime = nufft.runtime
        on_device = None if maps is None else runtime.put(maps)
        self.forward = partial(nufft.forward, maps=on_device)
        self.adjoint = partial(nufft.adjoint, maps=on_device)
        self.normal = partial(nufft.normal, on_device)
        self._run, self.zeros, self.copy = runtime.run, runtime.zeros, runtime.copy
        self.put, self.fetch = runtime.put, runtime.fetch
        shape = nufft.shape
        self._geometry = (*(1,) * (3 - len(shape)), *shape, len(shape))

    def inner(self, a: OpenClArray, b: OpenClArray) -> OpenClArray:
        problems, length = a.shape
        parts = math.ceil(length / _ENTRIES_PER_GROUP)
        sums, totals = self._reals(problems * parts), self._reals(problems)
        self._run("inner_parts", sums.size * GROUP, a, b, sums, length, parts)
        self._run("inner_total", problems, sums, totals, parts)
        return totals

    def ratio(self, above: OpenClArray, below: OpenClArray) -> OpenClArray:
        out = self._reals(above.size)
        self._run("ratio", out.size, above, below, out)
        return out

    def review(
        self, energy: OpenClArray, steps: OpenClArray, kept: OpenClArray, rule: StoppingRule
    ) -> OpenClArray:
        out = self._reals(energy.size)
        self._run("review", out.size, energy, steps, kept, out, *rule)
        return out

    def keep(
        self, target: OpenClArray, source: OpenClArray, kept: OpenClArray, energy: OpenClArray
    ) -> None:
        self._run("keep", target.size, target, source, kept, energy, target.shape[1])

    def add(
        self,
        target: OpenClArray,
        source: OpenClArray,
        factor: float,
        scalars: OpenClArray | None = None,
    ) -> None:
        self._run("add", target.size, target, source, float(factor), scalars, target.shape[1])

    def multiply(self, vector: OpenClArray, factors: OpenClArray) -> OpenClArray:
        out = self._runtime.empty(*vector.shape)
        self._run("multiply", out.size, vector, factors, out, factors.size)
        return out

    def scale_and_add(self, target: OpenClArray, scalars: OpenClArray, source: OpenClArray) -> None:
        self._run("scale_and_add", target.size, target, scalars, source, target.shape[1])

    def ascend_data(
        self,
        dual: OpenClArray,
        predicted: OpenClArray,
        measured: OpenClArray,
        steps: OpenClArray,
        limits: OpenClArray,
        absolute: bool,
    ) -> None:
        arguments = (dual, predicted, measured, steps, limits, steps.size, absolute)
        self._run("ascend_data", dual.size, *arguments)

    def put_taps(self, taps: Taps) -> Taps:
        return Taps(self.put(taps.columns, INDEX), self.put(taps.weights), taps.length)

    def along_axis(
        self,
        taps: Taps,
        inner: int,
        source: OpenClArray,
        factor: float,
        onto: OpenClArray | None = None,
    ) -> OpenClArray:
        (problems, entries), (rows, each) = source.shape, taps.columns.shape
        out = self._runtime.empty(problems, entries // taps.length * rows) if onto is None else onto
        geometry = (rows, each, taps.length, inner, float(factor), onto is not None)
        self._run("along_axis", out.size, source, out, taps.columns, taps.weights, *geometry)
        return out

    def clip(self, parts: Sequence[OpenClArray], limit: float) -> None:
        self._run("clip", parts[0].size, *parts, *[None] * (3 - len(parts)), float(limit))

    def ascend_edges(
        self, field: OpenClArray, image: OpenClArray, step: float, limit: float
    ) -> None:
        arguments = (field, image, float(step), float(limit), *self._geometry)
        self._run("ascend_edges", image.size, *arguments)

    def descend(
        self,
        image: OpenClArray,
        ahead: OpenClArray,
        pull: OpenClArray,
        field: OpenClArray,
        step: float,
    ) -> None:
        self._run("descend", image.size, image, ahead, pull, field, float(step), *self._geometry)

    def _reals(self, count: int) -> OpenClArray:
        return self._runtime.empty(count, dtype=self._runtime.real)
