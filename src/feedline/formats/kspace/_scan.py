"""What each k-space format gives to `read_kspace`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from feedline.mri._arrays import Array


class ExampleShapes(NamedTuple):
    """The shapes of one example's k-space and of its image."""

    kspace: tuple[int, ...]
    image: tuple[int, ...]


class Scan(ABC):
    """One file. It is shared by threads, and survives `fork` and pickling."""

    path: str
    #: One entry for each example: a slice, a frame or a contrast.
    sizes: list[ExampleShapes]

    @abstractmethod
    def read(self, index: int) -> tuple[Array, Array]:
        """An example's `kspace`, and its `om` in radians per pixel. Neither need be a copy."""
