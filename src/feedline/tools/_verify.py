"""Reading all of a dataset, to list everything that is wrong with it."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from feedline._errors import Location
from feedline._progress import Progress, tracked
from feedline.formats._format import DataFiles, DataProblem, OpenedDataset, VerifyReport
from feedline.storage._background import waiting_for_threads
from feedline.tools._image_check import (
    COUNTS,
    REMARKS,
    SOUND,
    TURNED,
    UNCHECKED,
    ImageCheck,
    worded,
)

_MOST_AT_ONCE = 256
_BYTES_AT_ONCE = 8 << 20


@dataclass
class Verified(VerifyReport):
    #: The sound records and rows that were read, whether or not they belong to the examples.
    read: int = 0
    #: The images that no installed decoder takes. They are neither sound nor faults.
    unchecked: int = 0


def verify(found: DataFiles, map_files: Callable[..., Iterable[Verified]] = map) -> Verified:
    """`map_files` runs a function, which can be pickled, on each part, and keeps their order."""
    total = Verified(notes=list(found.notes))
    total.problems += [
        DataProblem(Location(path), "this shard is missing.") for path in found.missing
    ]
    parts = found.format.parts(found)
    for report in tracked("Verifying", map_files(_verify_part, parts), len(parts)):
        total.add(report)
    total.notes += worded(total.remarks)
    if not (total.examples or total.read or total.problems):
        cause = "nothing was checked, since it holds no example that can be read."
        total.problems.append(DataProblem(Location(found.path), cause))
    return total


def _verify_part(part: DataFiles) -> Verified:
    """Check one part on all cores. Damage goes into the report, and is never raised."""
    report = Verified()
    with report.catching(part.path), _empty_cache():
        part.format.verify(part, report, partial(_read_all, part.path, report))
    return report


def _read_all(path: str, report: Verified, opened: OpenedDataset) -> int:
    """Add a dataset's images and problems to `report`, and count its sound examples."""
    check = ImageCheck(opened)
    at_once = max(1, min(_MOST_AT_ONCE, _BYTES_AT_ONCE // max(check.example_bytes, 1)))
    batches = opened.dataset.map(check).select(COUNTS).batch(at_once)
    sound = 0
    with iter(batches) as iterator, Progress(os.path.basename(path), len(batches)) as progress:
        before = len(report.problems)
        with report.catching(path):
            for batch in iterator:
                sound += _add_counts(report, np.asarray(batch[COUNTS]))
                progress.advance()
        if len(iterator.skipped) >= len(opened.dataset) > 0:
            del report.problems[before:]  # With nothing sound, a pass raises what it skipped.
        report.problems += _merged(DataProblem.of(error, path) for error in iterator.skipped)
    return sound


def _add_counts(report: Verified, counts: NDArray[np.int64]) -> int:
    """Add a batch's images to the report, and give the number of examples known to be sound."""
    totals = counts.sum(axis=0).tolist()
    report.read += len(counts)
    report.images += totals[SOUND]
    report.turned += totals[TURNED]
    report.unchecked += totals[UNCHECKED]
    report.remarks += Counter({remark.value: totals[place] for remark, place in REMARKS.items()})
    return int(np.count_nonzero(counts[:, UNCHECKED] == 0))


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
