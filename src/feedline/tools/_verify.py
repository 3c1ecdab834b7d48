"""Reading all of a dataset, to list everything that is wrong with it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from feedline._errors import Location
from feedline._progress import Progress, tracked
from feedline.formats._format import DataFiles, DataProblem, OpenedDataset, VerifyReport
from feedline.storage._background import waiting_for_threads
from feedline.storage._file import File
from feedline.tools._image_check import COUNTS, ImageCheck


def verify(
    found: DataFiles, map_files: Callable[..., Iterable[VerifyReport]] = map
) -> VerifyReport:
    """`map_files` runs a function, which can be pickled, on each file, and keeps their order."""
    total = VerifyReport()
    total.problems += [
        DataProblem(Location(path), "this shard is missing.") for path in found.missing
    ]
    check = partial(_verify_file, found._replace(files=[], missing=[]))
    for report in tracked("Verifying", map_files(check, found.files), len(found.files)):
        total.add(report)
    return total


def _verify_file(found: DataFiles, file: File) -> VerifyReport:
    """Check one file on all cores. Damage goes into the report, and is never raised."""
    report, alone = VerifyReport(), found._replace(path=file.name, files=[file])
    with report.catching(file.name), _empty_cache():
        found.format.verify(alone, report, partial(_read_all, file.name, report))
    return report


def _read_all(path: str, report: VerifyReport, opened: OpenedDataset) -> int:
    """Add a dataset's images and problems to `report`, and count its sound examples."""
    batches = opened.dataset.map(ImageCheck(opened)).select(COUNTS).batch(256)
    sound = 0
    with iter(batches) as iterator, Progress(os.path.basename(path), len(batches)) as progress:
        before = len(report.problems)
        with report.catching(path):
            for batch in iterator:
                images, turned = np.sum(batch[COUNTS], axis=0).tolist()
                report.images += images
                report.turned += turned
                sound += len(batch[COUNTS])
                progress.advance()
        if len(iterator.skipped) >= len(opened.dataset) > 0:
            del report.problems[before:]  # With nothing sound, a pass raises what it skipped.
        report.problems += _merged(DataProblem.of(error, path) for error in iterator.skipped)
    return sound


def _merged(problems: Iterable[DataProblem]) -> list[DataProblem]:
    """Sort problems by their place. The rows that one damaged chunk takes with it become one."""
    merged: list[DataProblem] = []
    for problem in sorted(problems, key=lambda each: each.location.index_in_file or 0):
        if merged and problem.location.noun == "row" and problem.cause == merged[-1].cause:
            first, _, count = merged[-1]
            if (first.index_in_file or 0) + count == problem.location.index_in_file:
                merged[-1] = merged[-1]._replace(examples=count + 1)
                continue
        merged.append(problem)
    return merged


@contextmanager
def _empty_cache() -> Iterator[None]:
    """Use a new cache, since an earlier index or copy would hide damage that came after it."""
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
