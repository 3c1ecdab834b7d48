"""The work of `feedline recon`: from a dataset of k-space to a file of images."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from feedline._errors import FeatureError, FeedlineWarning, Location, printable
from feedline._progress import Progress, tracked
from feedline.dataset._dataset import Dataset
from feedline.formats.hdf5._detect import is_hdf5
from feedline.formats.hdf5._file import Hdf5File
from feedline.formats.hdf5._writer import write_hdf5
from feedline.mri import Reconstruct
from feedline.mri._arrays import Array
from feedline.mri._per_example import NotFiniteError
from feedline.storage._file import LocalFile
from feedline.storage._patterns import PathLike
from feedline.storage._publish import destination, publishing, writing
from feedline.tools._contact_sheet import contact_sheet

_SUFFIXES = (".png", ".npy", ".h5", ".hdf5")
# A few bright pixels, as at an edge or in a vessel, should not darken the whole picture.
_WHITE_PERCENTILE = 99.9


def checked_output(path: PathLike, inputs: Iterable[PathLike | None], phase: bool) -> Path:
    """The absolute path to write to. It may replace an earlier result, but never raw data."""
    target, name = destination(path, "the output"), printable(os.fspath(path))
    suffix = target.suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"the output must end in {', '.join(_SUFFIXES)}, not be {name}")
    if phase and suffix == ".png":
        raise ValueError("a PNG cannot hold complex values: write to .npy or .h5")
    if target.exists():
        if any(other and os.path.exists(other) and target.samefile(other) for other in inputs):
            raise ValueError(f"{name} is one of the inputs: choose another output")
        if is_hdf5(file := LocalFile(target)):
            with Hdf5File(file).opened() as handle:
                foreign = set(handle) - {"image"}
            if foreign:
                raise ValueError(f"{name} holds other data than images: choose another output")
    return target


def with_columns(read: Callable[..., Dataset], crop: bool, noise: bool) -> Dataset:
    """Return `read()`, with the header's crop, and with the noise scan if the file has one."""
    dataset = read()
    columns = [*(dataset._info.keys or ()), *["crop"] * crop]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FeedlineWarning)  # They have just been given.
        if noise:
            with contextlib.suppress(FeatureError):
                return read(columns=[*columns, "noise"])
        try:
            return read(columns=columns) if crop else dataset
        except FeatureError as error:
            error.remedy = "Give --crop sizes, such as 320x320."
            raise


def scans_used(dataset: Dataset, transform: Reconstruct) -> list[str]:
    """Sentences on the noise and calibration scans that went into the images."""
    keys, notes = dataset._info.keys or (), []
    if "noise" in keys and len(noise := dataset.select("noise")[0]["noise"]) > 1 and noise.any():
        notes.append("The coils were whitened with the file's noise scan.")
    if "calibration" in keys and not transform._method.sums_squares:
        is_lowpass = transform._method.estimator == "lowpass"
        unless = ", except where the centre is fully sampled" if is_lowpass else ""
        notes.append(f"The coil maps came from the file's separate calibration scan{unless}.")
    elif "calibration" in keys:
        notes.append("The file has a separate calibration scan. To unfold with it, pass -m cg.")
    return notes


def reconstruct_all(dataset: Dataset, transform: Reconstruct, path: str) -> list[Array]:
    """Several images take a core each. A single one takes all, and reports its iterations."""
    if len(dataset) > 1:
        examples = tracked("Reconstructing", dataset.map(transform), len(dataset))
        return [example["image"] for example in examples]
    example = dataset[0]
    with Progress("Reconstructing", transform._method.iterations or None) as progress:
        try:
            return [transform._example(example, lambda _: progress.advance())["image"]]
        except NotFiniteError:
            raise FeatureError(
                "the samples hold a NaN or an infinity.", "", Location(path)
            ) from None


def save_images(images: list[Array], target: Path) -> None:
    """HDF5 has a row for each image. A .npy has such an axis only if there are several."""
    suffix, ragged = target.suffix.lower(), len({image.shape for image in images}) > 1
    if suffix not in (".png", ".npy"):
        rows = ({"image": image} for image in images)
        write_hdf5(rows, target, overwrite=True, ragged=["image"] if ragged else [])
        return
    if suffix == ".npy" and ragged:
        raise ValueError("images of different sizes do not fit a .npy: crop them, or write to .h5")
    with publishing(target, overwrite=True) as path, writing(target), open(path, "wb") as file:
        if suffix == ".npy":
            np.save(file, images[0] if len(images) == 1 else np.stack(images))
        else:
            _picture(images).save(file, "PNG")


def _picture(images: list[Array]) -> Image.Image:
    """One image pixel for pixel, or several on a sheet. A volume shows its three middle planes."""
    planes = {}
    for number, image in enumerate(images):
        if image.ndim < 3:
            planes[str(number)] = np.atleast_2d(image)
            continue
        for axis, size in enumerate(image.shape):
            planes[f"{number}, axis {axis}"] = image.take(size // 2, axis)
    values = np.concatenate([plane.ravel() for plane in planes.values()])
    white = np.percentile(values, _WHITE_PERCENTILE) or values.max() or 1
    pictures = [
        Image.fromarray(np.rint(255 * np.minimum(plane / white, 1)).astype(np.uint8))
        for plane in planes.values()
    ]
    if len(pictures) == 1:
        return pictures[0]
    return contact_sheet(pictures, list(planes), max(96, *(max(p.size) for p in pictures)))
