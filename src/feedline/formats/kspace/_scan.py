"""What each k-space format gives to `read_kspace`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from feedline._errors import FeatureError, Location, StorageError
from feedline.dataset._ragged import Indices
from feedline.mri._arrays import Array
from feedline.storage._background import BackgroundTasks

_ONLY_FROM = {
    "target": "only fastMRI's files hold an image",
    "max": "only fastMRI's files hold an image's maximum",
    "crop": "only fastMRI's and ISMRMRD's files give the size of the finished image",
    "mask": "its samples are not on a grid",
    "noise": "only ISMRMRD's files hold a noise scan",
    "calibration": "it has no separate calibration scan",
}


class NoKspaceError(StorageError):
    """A sound file holds no imaging data. In a folder it is passed over."""


class ExampleShapes(NamedTuple):
    """The shapes of one example's k-space and of its image."""

    kspace: tuple[int, ...]
    image: tuple[int, ...]


class Scan(ABC):
    """One measurement. It is shared by threads, and survives `fork` and pickling."""

    def __init__(self, path: str) -> None:
        self.path = path
        #: One entry for each example: a slice, a frame or a contrast.
        self.sizes: list[ExampleShapes] = []
        #: Sentences for the user. Files that have the same one share a warning.
        self.warnings: list[str] = []
        #: The kinds of warning that reading has given. The scans of one dataset share this set.
        self.warned: set[str] = set()
        self.has_calibration = False

    @abstractmethod
    def fill(self, index: int, out: dict[str, Array]) -> None:
        """Write an example's values into contiguous arrays of the shapes that `shape_of` gives."""

    def shape_of(self, key: str, index: int) -> tuple[int, ...]:
        """The shape of an example's value in a column. It raises if the file has no such column."""
        kspace, image = self.sizes[index]
        if key == "calibration":  # Other files of the dataset have one.
            return (kspace[0], *[0] * len(image))
        if key not in ("kspace", "om"):
            raise self.lacks(key)
        return kspace if key == "kspace" else (math.prod(kspace[1:]), len(image))

    def crop(self, index: int) -> tuple[int, ...]:
        """The size of the finished image."""
        raise self.lacks("crop")

    def representatives(self) -> Iterable[int]:
        """Examples among which all the shapes and crops occur."""
        return [0]

    def prefetch(self, indices: Indices, keys: tuple[str, ...], tasks: BackgroundTasks) -> None:  # noqa: B027
        """Have `tasks` fetch these examples, if the file is remote and their places are known."""

    def lacks(self, key: str, why: str = "") -> FeatureError:
        cause = f"there is no column {key!r}: {why or _ONLY_FROM[key]}."
        return FeatureError(cause, "Leave it out of columns.", Location(self.path))
