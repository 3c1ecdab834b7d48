"""What `NUFFT` and `Cartesian` share: a plan on a device, and how long it lives."""

from abc import abstractmethod
from typing import Any, Self

from feedline._arguments import integer
from feedline.mri._arrays import Array
from feedline.mri.backends._backend import Backend
from feedline.mri.backends.opencl._backend import OpenClBackend
from feedline.mri.operators._operator import Operator


class PlannedOperator(Operator):
    """An operator whose work a back end does."""

    def _start(self, device: Any, threads: int | None) -> None:
        self.device = device
        self.threads = None if threads is None else integer("threads", threads, 1)
        self._released = False
        self._planned: Backend | None = self._plan()

    @abstractmethod
    def _plan(self) -> Backend: ...

    @property
    @abstractmethod
    def _data_shape(self) -> tuple[int, ...]:
        """The shape of one image's k-space."""

    def _to_samples(self, data: Array) -> Array:
        """A stack of k-spaces as the back end's `(count, M)`, which holds only what is measured."""
        return data

    def _to_data(self, samples: Array) -> Array:
        """The reverse of `_to_samples`."""
        return samples

    @property
    def _on_processor(self) -> bool:
        return isinstance(self.device, str) and self.device == "cpu"

    @property
    def _backend(self) -> Backend:
        planned = self._planned
        if self._released:
            raise ValueError(f"this {type(self).__name__} has been released; make a new one")
        if planned is None:
            planned = self._planned = self._plan()
        return planned

    def release(self) -> None:
        """Free the plan's memory now, on the host and the device. It cannot be used again."""
        planned, self._planned, self._released = self._planned, None, True
        # A plan on the processor is freed with its last user, so another thread can still finish.
        if isinstance(planned, OpenClBackend):
            planned.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __getstate__(self) -> dict[str, Any]:
        # The copy plans again on first use, in the process that uses it.
        return {**self.__dict__, "_planned": None}
