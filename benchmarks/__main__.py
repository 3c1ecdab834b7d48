"""Run the suites, each in a process of its own so that one's peers cannot slow the next."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import results
from benchmarks.harness import Options

SUITES = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
ON_REQUEST = ("scale", "soak")  # each takes ten to fifteen minutes
# torchvision needs another build of PyTorch than the other peers.
ON_TORCHVISION = ("augment", "formats", "small_images")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    choices = f"any of {', '.join(SUITES)}; by default all but {' and '.join(ON_REQUEST)}"
    parser.add_argument("suites", nargs="*", help=choices)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--scan", type=Path, help="fully sampled 2-D k-space in a .cfl file")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender")
    parser.add_argument("--vision-python", help="the Python for the suites that need torchvision")
    parser.add_argument("--release-python", type=Path, help="a Python with the last release")
    parser.add_argument("--save", action="store_true", help="keep the medians in results.json")
    arguments = parser.parse_args()
    suites = arguments.suites or [suite for suite in SUITES if suite not in ON_REQUEST]
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    pythons = dict.fromkeys(
        ON_TORCHVISION if arguments.vision_python else (), arguments.vision_python
    )
    if len(suites) > 1 or suites[0] in pythons:
        flags = [f"--rounds={arguments.rounds}"]
        flags += [f"--photos={arguments.photos}"] if arguments.photos else []
        flags += ["--save"] if arguments.save else []
        flags += [f"--scan={arguments.scan}"] if arguments.scan else []
        flags += (
            [f"--release-python={arguments.release_python}"] if arguments.release_python else []
        )
        commands = [[pythons.get(s, sys.executable), "-m", "benchmarks", *flags, s] for s in suites]
        return max(abs(subprocess.run(command).returncode) for command in commands)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as cache:
        os.environ["FEEDLINE_CACHE"] = cache
        suite = importlib.import_module(f"benchmarks.bench_{suites[0]}")
        given = arguments.photos, arguments.rounds, arguments.release_python, arguments.scan
        suite.run(Options(Path(scratch), *given))
    if arguments.save:
        results.save(suites[0])
    return 0


if __name__ == "__main__":
    sys.exit(main())
