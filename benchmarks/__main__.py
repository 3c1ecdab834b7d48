"""Run the suites, each in a process of its own so that one's peers cannot slow the next."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Options

SUITES = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
ON_REQUEST = ("scale", "soak")  # each takes about ten minutes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    choices = f"any of {', '.join(SUITES)}; by default all but {' and '.join(ON_REQUEST)}"
    parser.add_argument("suites", nargs="*", help=choices)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender")
    arguments = parser.parse_args()
    suites = arguments.suites or [suite for suite in SUITES if suite not in ON_REQUEST]
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if len(suites) > 1:
        flags = [f"--rounds={arguments.rounds}"]
        flags += [f"--photos={arguments.photos}"] if arguments.photos else []
        command = [sys.executable, "-m", "benchmarks", *flags]
        return max(abs(subprocess.run([*command, suite]).returncode) for suite in suites)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as cache:
        os.environ["FEEDLINE_CACHE"] = cache
        suite = importlib.import_module(f"benchmarks.bench_{suites[0]}")
        suite.run(Options(Path(scratch), arguments.photos, arguments.rounds))
    return 0


if __name__ == "__main__":
    sys.exit(main())
