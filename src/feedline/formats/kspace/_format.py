"""K-space in HDF5, for `inspect` and `preview`. The readers are imported only for such a file."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from feedline._errors import FeatureError
from feedline.dataset._dataset import Dataset, from_source
from feedline.formats._format import DataFiles, Example, OpenedDataset, StoredArray
from feedline.formats.hdf5._format import Hdf5Format
from feedline.storage._file import File

if TYPE_CHECKING:
    from feedline.formats.kspace._source import KspaceSource


class KspaceFormat(Hdf5Format):
    name, title = "kspace", "MRI k-space"

    def matches(self, file: File) -> bool:
        if not super().matches(file):
            return False
        from feedline.formats.kspace._open import is_scanner_layout

        return is_scanner_layout(file)

    def describe(self, found: DataFiles) -> list[StoredArray]:
        first = next(filter(self.matches, found.files))
        return super().describe(found._replace(files=[first]))

    def open(self, found: DataFiles, on_error: str) -> OpenedDataset:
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
