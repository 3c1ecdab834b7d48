"""How much each pipeline needs the GIL: the cores that it can fill, and a busy thread's harm.

The share is that of the process's CPU time in which a thread holds the GIL, with one thread in the
pipeline. It includes the loop that takes the batches. One process can fill no more cores than the
inverse of that share, however many the machine has.
"""

import ctypes
import shutil
import statistics
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.gil_rows import ROWS, Files, Row
from benchmarks.harness import Options, jpeg_photos

# Linux takes a sample every 1 to 4 ms. At 4 ms, a share of 1.5% is then known within 0.2 points.
SAMPLED_SECONDS, SAMPLED_WITHOUT_TARGET = 15, 4
TIMED_SECONDS, WARMING_SECONDS = 2, 0.5
LEAST_BESIDE = 0.25


def run(options: Options) -> None:
    if sys.platform != "linux" or not shutil.which("cc"):
        print("\nThe GIL: left out, because it needs Linux and a C compiler")
        return
    if not (photos := jpeg_photos(options, 1000, "The GIL")):
        return
    files, probe = Files(options.scratch, photos), build_probe(options.scratch)
    print(f"\n{'The GIL':<46} batch   held  cores         alone  beside a busy thread")
    for row in ROWS:
        print(measure(row, files, probe, min(options.rounds, 3 if row.most else 1)), flush=True)


def measure(row: Row, files: Files, probe: ctypes.PyDLL, rounds: int) -> str:
    dataset = (epoch := row.make(files)).repeat()
    share = gil_share(dataset, probe, SAMPLED_SECONDS if row.most else SAMPLED_WITHOUT_TARGET)
    expected, alone, beside = checksum(epoch), [], []
    with busy_thread():
        if checksum(epoch) != expected:
            sys.exit(f"{row.title}: the batches differ beside a busy thread")
    for _ in range(rounds):
        alone.append(rate(dataset))
        with busy_thread():
            beside.append(rate(dataset))
    speed = statistics.median(alone)
    kept, cores = statistics.median(beside) / speed, 1 / max(share, 1e-3)
    line = (
        f"  {row.title:<44}{row.batch:>6}{share:>7.1%}{cores:>7.0f}{speed:>12,.0f}/s{kept:>22.0%}"
    )
    if row.most:
        verdicts = ["met" if met else "MISSED" for met in (share <= row.most, kept >= LEAST_BESIDE)]
        line += f"  (targets {row.most:.1%}: {verdicts[0]}, {LEAST_BESIDE:.0%}: {verdicts[1]})"
    return line


def build_probe(folder: Path) -> ctypes.PyDLL:
    source, library = Path(__file__).with_name("gil_probe.c"), folder / "gil_probe.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
    probe = ctypes.PyDLL(str(library))
    probe.stop.restype = ctypes.c_double
    return probe


def gil_share(dataset, probe: ctypes.PyDLL, seconds: float) -> float:
    with iter(dataset.prefetch(threads=1)) as batches:
        take(batches, WARMING_SECONDS)
        probe.start()
        take(batches, seconds)
        return probe.stop()


def rate(dataset) -> float:
    """Examples a second on all cores."""
    with iter(dataset) as batches:
        take(batches, WARMING_SECONDS)
        began = time.perf_counter()
        return take(batches, TIMED_SECONDS) / (time.perf_counter() - began)


def take(batches, seconds: float) -> int:
    """Take batches for that long, and count their examples."""
    column = next(iter(next(batches)))
    count, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        count += len(next(batches)[column])
    return count


def checksum(dataset) -> int:
    """Of the first epoch."""
    dataset.set_epoch(0)
    crc = 0
    for column in (column for batch in dataset for column in batch.values()):
        for value in column if isinstance(column, fl.Ragged) else [column]:
            crc = zlib.crc32(np.asarray(value).tobytes(), crc)
    return crc


@contextmanager
def busy_thread() -> Iterator[None]:
    """Run Python beside the block, in a thread that never lets go of the GIL unless it must."""
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            sum(range(300))

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
