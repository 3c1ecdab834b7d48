"""Reading all of a dataset, to list everything that is wrong with it."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline._errors import FeatureError, FeedlineError, FeedlineWarning, Location
from feedline._progress import Progress
from feedline._wording import for_command_line
from feedline.dataset._dataset import Dataset
from feedline.formats.coco._reader import CocoSource, describe_left_out
from feedline.formats.hdf5._describe import describe
from feedline.formats.hdf5._group import read_hdf5_group
from feedline.formats.hdf5._table import read_hdf5
from feedline.storage._background import waiting_for_threads
from feedline.storage._listing import as_paths
from feedline.storage._objects import File, name_of
from feedline.tools._image_check import COUNTS, ImageCheck
from feedline.tools._locate import Format, Located, locate
from feedline.tools._open_data import Reading, check_reading, open_located

_MOST_NOTES = 20  # of one kind, for one file


class Fault(NamedTuple):
    location: Location
    cause: str
    #: How many examples in a row, from this one on, have the same fault.
    examples: int = 1


@dataclass
class Findings:
    #: These three count what is sound.
    examples: int = 0
    images: int = 0
    turned: int = 0  # by their EXIF orientation
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, other: Findings) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


Mapper = Callable[[Callable[[File], Findings], list[File]], Iterable[Findings]]


def verify(path: str, reading: Reading, map_files: Mapper = map) -> Findings:
    """`map_files` runs a function, which can be pickled, on each file, and keeps their order."""
    located = locate(path, reading.storage_options)
    check_reading(located, reading)
    total = Findings(faults=[Fault(Location(f), "this shard is missing.") for f in located.missing])
    with Progress("Verifying", len(located.files)) as progress:
        for findings in map_files(partial(verify_file, located.format, reading), located.files):
            total.add(findings)
            progress.advance()
    return total


def verify_file(format: Format, reading: Reading, file: File) -> Findings:
    """One shard, HDF5 file, COCO file or image folder, on all cores. Faults are never raised."""
    findings, path = Findings(), name_of(file)
    if format == "hdf5":
        # What the readers warn of is among the faults, or is advice on shuffling.
        with (
            _noting(findings, path),
            _empty_cache(),
            warnings.catch_warnings(action="ignore", category=FeedlineWarning),
        ):
            _verify_hdf5(file, findings)
        return findings
    with _noting(findings, path), _empty_cache():
        data = open_located(Located(path, format, [file], []), reading, skip=True, payloads=True)
        if isinstance(data.source, CocoSource):
            findings.notes += describe_left_out(data.source.left_out)
        findings.examples = _read_all(data.dataset, path, findings, format == "tfrecord")
    return findings


def _verify_hdf5(file: File, findings: Findings) -> None:
    info, path, paths = describe(file), name_of(file), as_paths([file])
    findings.faults += [Fault(Location(path), cause) for cause in info.faults]
    findings.notes += [f"{path}: {d.name!r}: {d.unwritten}" for d in info.datasets if d.unwritten][
        :_MOST_NOTES
    ]
    lengths = {each.shape[0]: each.name for each in info.datasets if each.name in info.columns}
    if len(lengths) > 1 and not info.group:
        listed = ", ".join(f"{name!r} has {rows:,} rows" for rows, name in lengths.items())
        findings.notes.append(f"{path}: the datasets differ in length: {listed}.")
    for name in info.hollow[:_MOST_NOTES]:
        findings.notes.append(f"not checked: {path}: {name!r} is nearly all fill values.")
    if info.group:
        with _noting(findings, path):
            examples = read_hdf5_group(paths, info.group, on_error="skip")
            findings.examples = _read_all(examples, path, findings)
    rows = []
    for name in (each.name for each in info.datasets):
        if f"/{name.rpartition('/')[0]}" == info.group or name in info.hollow:
            continue
        with _noting(findings, path):
            try:
                dataset = read_hdf5(paths, [name], on_error="skip")
            except FeatureError as error:  # such as references, which are not values
                findings.notes.append(f"not checked: {error}".partition("\n")[0])
                continue
            sound = _read_all(dataset, path, findings)
            rows += [sound] * (name in info.columns)
    findings.examples = findings.examples if info.group else min(rows, default=0)


def _read_all(dataset: Dataset, path: str, findings: Findings, payloads: bool = False) -> int:
    """Adds images and faults to `findings`, and gives the number of sound examples."""
    batches = dataset.map(ImageCheck(dataset, payloads)).select(COUNTS).batch(256)
    sound = 0
    with iter(batches) as iterator, Progress(os.path.basename(path), len(batches)) as progress:
        before = len(findings.faults)
        with _noting(findings, path):
            for batch in iterator:
                images, turned = np.sum(batch[COUNTS], axis=0).tolist()
                findings.images += images
                findings.turned += turned
                sound += len(batch[COUNTS])
                progress.advance()
        if len(iterator.skipped) >= len(dataset) > 0:
            del findings.faults[before:]  # with nothing sound, a pass raises what it has skipped
        findings.faults += _runs(_fault(error, path) for error in iterator.skipped)
    return sound


def _fault(error: FeedlineError, path: str) -> Fault:
    return Fault(error._location or Location(path), error.cause)


def _runs(faults: Iterable[Fault]) -> list[Fault]:
    """In the file's order. The rows that one damaged chunk takes with it are one fault."""
    runs: list[Fault] = []
    for fault in sorted(faults, key=lambda fault: fault.location.index_in_file or 0):
        if runs and fault.location.noun == "row" and fault.cause == runs[-1].cause:
            first, _, count = runs[-1]
            if (first.index_in_file or 0) + count == fault.location.index_in_file:
                runs[-1] = runs[-1]._replace(examples=count + 1)
                continue
        runs.append(fault)
    return runs


@contextmanager
def _noting(findings: Findings, path: str) -> Iterator[None]:
    try:
        yield
    except FeedlineError as error:
        # What stops a whole file is often not damage, and then the remedy is the news.
        cause = f"{error.cause} {for_command_line(error.remedy)}".strip()
        findings.faults.append(_fault(error, path)._replace(cause=cause))


@contextmanager
def _empty_cache() -> Iterator[None]:
    """An index or an inflated copy from earlier would vouch for bytes that have since rotted."""
    earlier = os.environ.get("FEEDLINE_CACHE")
    with tempfile.TemporaryDirectory(
        prefix="feedline-verify-", ignore_cleanup_errors=True
    ) as folder:
        os.environ["FEEDLINE_CACHE"] = folder
        try:
            # A fetch ahead that comes late would fill the folder again while it is removed.
            with waiting_for_threads(5):
                yield
        finally:
            del os.environ["FEEDLINE_CACHE"]
            os.environ.update({} if earlier is None else {"FEEDLINE_CACHE": earlier})
