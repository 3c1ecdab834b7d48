"""K-space for the commands. The readers are imported only for such a file."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from feedline._arguments import OnError
from feedline._errors import FeatureError, FeedlineError
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._format import DataFiles, Example, Format, OpenedDataset, StoredArray
from feedline.formats.hdf5._format import Hdf5Format
from feedline.storage._file import File
from feedline.storage._folders import DiskFolder

if TYPE_CHECKING:
    from feedline.formats.kspace._source import KspaceSource


class KspaceFormat(Hdf5Format):
    name, title = "kspace", "MRI k-space"
    has_own_keys = True

    def matches(self, file: File) -> bool:
        if not super().matches(file):
            return False
        from feedline.formats.kspace._open import is_scanner_layout

        return is_scanner_layout(file)

    def describe(self, found: DataFiles) -> list[StoredArray]:
        first = next(filter(self.matches, found.files))
        return super().describe(found._replace(files=[first]))

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.kspace._source import KspaceSource
        from feedline.formats.kspace._trajectory import ScanOptions

        names = {file.name for file in found.files}
        try:
            source = KspaceSource(found.files, names, ScanOptions(), None, on_error)
        except ValueError as error:  # The file does not say where its samples lie.
            remedy = "`feedline recon` and fl.read_kspace take that argument."
            raise FeatureError(f"{error}.", remedy) from error
        python = found.python("read_kspace")
        return OpenedDataset(
            from_source(source),
            python,
            other_keys=[key for key in source.available() if key not in source.keys],
            images=partial(_images, source),
        )


class BartFormat(Format):
    """It is read only where it is named, since coil maps of BART's often lie beside other scans."""

    name, title, unit, takes_urls = "bart", "BART k-space", "file", True

    def matches(self, file: File) -> bool:
        if not file.name.lower().endswith((".cfl", ".hdr")):
            return False
        with suppress(FeedlineError):
            return min(_partner(file, ".cfl").size, _partner(file, ".hdr").size) >= 0
        return False

    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        from feedline.formats.kspace._source import KspaceSource
        from feedline.formats.kspace._trajectory import ScanOptions, load_trajectory

        file = _partner(found.files[0], ".cfl")
        if name := _trajectory_beside(file):
            options = ScanOptions(load_trajectory(file.sibling(name).name))
            trajectory = os.path.join(os.path.dirname(found.pattern), name)
            guess = f"{name} fits them as a trajectory. If it is not theirs"
        else:
            options, trajectory = ScanOptions(cartesian=True), "cartesian"
            guess = "they are taken as a Cartesian grid. If they are radial or spiral"
        note = (
            f"BART's files do not say where the samples lie, and {guess}, pass their own as "
            "trajectory=, or to `feedline recon` as --trajectory."
        )
        source = KspaceSource([file], (), options, None, on_error)
        python = found.python("read_kspace", trajectory=trajectory)
        return OpenedDataset(from_source(source), python, [note], images=partial(_images, source))


def _partner(file: File, suffix: str) -> File:
    """The file of a pair that has this suffix."""
    name = os.path.basename(file.name)
    return file.sibling(name[:-4] + (suffix.upper() if name[-4:].isupper() else suffix))


def _trajectory_beside(file: File) -> str:
    """The name of the one array in a local file's folder that has a position for each sample."""
    from feedline.formats.kspace._cfl import CflArray

    if file.needs_copy:
        return ""
    sizes = CflArray(file).dims
    readouts = sizes[1:3] if sizes[0] == 1 else (sizes[0], sizes[1] * sizes[2])
    fitting = []
    for name in DiskFolder(os.path.dirname(file.name)).files:
        if name.lower().endswith(".cfl") and name != os.path.basename(file.name):
            with suppress(FeedlineError):
                fitting += [name] * (CflArray(file.sibling(name)).dims[:3] == (3, *readouts))
    return fitting[0] if len(fitting) == 1 else ""


def _images(source: KspaceSource) -> Dataset:
    """The root sum of squares of each example's coils, cropped as its file says."""
    from feedline.mri import Reconstruct

    crop = ["crop"] * ("crop" in source.available())
    source = source.with_columns("kspace", "om", "shape", "file", "slice", *crop)
    return from_source(source).map(Reconstruct()).map(_captioned)


def _captioned(example: Example) -> Example:
    from feedline.mri._crop import cut_target

    image = example["image"]
    image = cut_target(image, tuple(map(min, image.shape, example.get("crop", image.shape))))
    return {"image": image, "name": f"{example['file']}, slice {example['slice']}"}
