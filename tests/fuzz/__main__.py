"""Runs fuzz targets from their seeds: for some seconds each, or a fixed number of seeded runs."""

import argparse
import importlib.util
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from feedline._native.order import simd_levels
from fuzz.seeds import SEEDS, photos

TESTS = Path(__file__).parents[1]
BUILD = TESTS.parent / "build" / "sanitized"
FINDINGS = TESTS.parent / "build" / "findings"
# A few seconds of each.
RUNS = {
    "framing": 5000,
    "example": 10000,
    "headers": 20000,
    "jpeg": 4000,
    "png": 20000,
    "files": 300,
    "resize": 2000,
    "augment": 10000,
    "chunks": 20000,
    "mix": 5000,
    "boxes": 20000,
    "strided": 3000,
    "gather": 5000,
    "description": 500,
    "columns": 500,
    "index": 20000,
    "counts": 500,
    "shard": 500,
    "tensor": 10000,
    "snappy": 2000,
    "tfds": 500,
    "tar": 400,
    "zip": 2000,
    "hdf5": 300,
    "volume": 500,
}
# The inputs of these are choices alone.
CHOICE_BYTES = {"resize": 40, "augment": 96, "files": 96}


def write_all(folder, inputs):
    folder.mkdir()
    for number, data in enumerate(inputs):
        (folder / str(number)).write_bytes(data)
    return folder


def run(name, command, digests=None, **environment):
    """Whether the command succeeded. Prints one line if so, and else the end of its output.

    A digest that the command prints is added to `digests`.
    """
    start, before = time.monotonic(), os.times()
    paths = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={
            **os.environ,
            "PYTHONPATH": paths,
            "UBSAN_OPTIONS": "print_stacktrace=1",
            **environment,
        },
    )
    output = done.stdout.decode(errors="replace")
    if digests is not None:
        digests.update(re.findall(r"digest of results: (\w+)", output))
    if done.returncode:
        print(re.sub(r"^(#\d+\t|INFO: ).*\n", "", output, flags=re.MULTILINE)[-30000:])
    runs = re.search(r"number_of_executed_units: (\d+)", output)
    count = f"{int(runs[1]):,} runs in " if runs else ""
    verdict = "FAILED" if done.returncode else "passed"
    took, used = time.monotonic() - start, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{name}: {verdict}, {count}{took:.0f} s ({used:.0f} s of CPU)", flush=True)
    return not done.returncode


def preloaded():
    """What lets Python load a sanitized extension. Python itself leaks, by design."""
    site = Path(importlib.util.find_spec("atheris").origin).parents[1]
    options = "detect_leaks=0:malloc_context_size=2"
    return {"LD_PRELOAD": str(site / "asan_with_fuzzer.so"), "ASAN_OPTIONS": options}


def fuzz(name, seconds):
    native = (TESTS / "fuzz" / f"{name}.cpp").exists()
    command = [BUILD / name] if native else [sys.executable, "-m", "fuzz.parsers", BUILD, name]
    command += ["-timeout=60", "-print_final_stats=1", f"-artifact_prefix={FINDINGS}/{name}-"]
    command += [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS[name]}"]
    if name in CHOICE_BYTES:
        command.append(f"-max_len={CHOICE_BYTES[name]}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEEDLINE_CACHE"] = os.path.join(folder, "cache")
        command.append(write_all(Path(folder, "corpus"), SEEDS[name]()))
        if name == "augment":
            return at_every_level(name, command)
        passed = run(name, command, TMPDIR=folder, **({} if native else preloaded()))
        # The run above took the fastest level. The others repeat the inputs that it kept.
        for level in simd_levels()[:-1] if native and not seconds else ():
            again = [*command, "-runs=0"]
            passed &= run(f"{name} at {level}", again, FEEDLINE_SIMD=level)
    return passed


def at_every_level(name, command):
    """Fuzz the code of each vector level. Then all must give the same results on all inputs."""
    levels, digests = simd_levels(), set()
    if not all(run(f"{name} at {level}", command, FEEDLINE_SIMD=level) for level in levels):
        return False
    again = [*command, "-runs=0"]
    passed = all(
        run(f"{name} again at {level}", again, digests, FEEDLINE_SIMD=level) for level in levels
    )
    if passed and len(digests) != 1:
        print(f"{name}: FAILED, the vector levels give different results")
    return passed and len(digests) == 1


def threads():
    with tempfile.TemporaryDirectory() as folder:
        files = write_all(Path(folder, "photos"), photos()).iterdir()
        passed = run("decode_threads", [BUILD / "decode_threads", *files])
        passed &= run("file_threads", [BUILD / "file_threads", *Path(folder, "photos").iterdir()])
    for name in ("nufft_threads", "nufft_memory"):
        for level in simd_levels():
            passed &= run(f"{name} at {level}", [BUILD / name], FEEDLINE_SIMD=level)
    return passed


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)} and threads")
    parser.add_argument("--seconds", type=int, help="for each target, with a new random seed")
    options = parser.parse_args()
    if unknown := set(options.targets) - {*SEEDS, "threads"}:
        parser.error(f"there is no target {min(unknown)}")
    logging.disable(logging.WARNING)  # some seeds are damaged on purpose
    FINDINGS.mkdir(parents=True, exist_ok=True)
    names = options.targets or [*SEEDS, *([] if options.seconds else ["threads"])]
    passed = [threads() if name == "threads" else fuzz(name, options.seconds) for name in names]
    sys.exit(not all(passed))


main()
