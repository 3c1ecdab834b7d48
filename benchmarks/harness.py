"""Timing contenders in turn, and printing medians and ratios."""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmarks import results


@dataclass(frozen=True)
class Options:
    """What every suite's `run(options)` is given."""

    scratch: Path  # an empty folder, removed afterwards
    photos: Path | None
    rounds: int
    release_python: Path | None = None  # a Python that has the last release
    scan: Path | None = None  # fully sampled k-space in BART's format


def jpeg_photos(options: Options, most: int, suite: str) -> list[Path]:
    """The first JPEG files under --photos. Without that option there are none, and it says so."""
    if options.photos is None:
        print(f"\n{suite}: left out, because it needs --photos, a folder of JPEG photos")
        return []
    files = (path for path in sorted(options.photos.resolve().rglob("*")) if path.is_file())
    photos = list(islice((p for p in files if p.read_bytes().startswith(b"\xff\xd8")), most))
    if not photos:
        sys.exit(f"{options.photos} holds no JPEG photos")
    return photos


def linked_photos(folder: Path, photos: list[Path], count: int) -> list[Path]:
    """`count` links to the photos, repeated as needed, in the order of their names."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:06d}.jpg" for number in range(count)]
    for path, photo in zip(paths, cycle(photos)):
        path.symlink_to(photo)
    return paths


def race(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds of each contender. They take turns, after one run each that is not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def process_status(field: str) -> int:
    """Bytes of this process's memory, such as VmRSS now or VmHWM at its peak.

    Not from getrusage, whose peak includes the process that this one was forked from.
    """
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024


def report(
    title: str, seconds: Mapping[str, float], items: int | None = None, target: float | None = None
) -> None:
    """Print rates (or times, without `items`), and feedline's speed over the fastest peer's.

    `target` is the ratio that the first of our contenders should reach.
    """
    results.races[title] = dict(seconds)
    ratios = results.ratios(seconds)
    print(f"\n{title}")
    for name, taken in seconds.items():
        figure = f"{items / taken:,.0f}/s" if items else f"{taken * 1e3:,.2f} ms"
        line = f"  {name:<48}{figure:>12}"
        if ratio := ratios.get(name):
            line += f"  {ratio:.2f}x"
            if target is not None:
                line += f"  (target {target:.3g}x: {'met' if ratio >= target else 'MISSED'})"
                target = None
        print(line, flush=True)


def empty_cache() -> None:
    shutil.rmtree(os.environ["FEEDLINE_CACHE"], ignore_errors=True)
    os.mkdir(os.environ["FEEDLINE_CACHE"])


def in_other_cache(function) -> None:
    usual = os.environ["FEEDLINE_CACHE"]
    os.environ["FEEDLINE_CACHE"] = os.path.join(usual, "other")
    try:
        function()
    finally:
        os.environ["FEEDLINE_CACHE"] = usual
