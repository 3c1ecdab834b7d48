"""This checkout against the last release, which `make bench` passes as --release-python."""

import sys
from contextlib import ExitStack

from benchmarks.harness import Options, jpeg_photos, linked_photos, race, report
from benchmarks.release import Worker
from feedline._machine import usable_cores

BATCH, BATCHES_PER_CORE = 64, 12
# A title, a dataset of `fl` and `folder` that both versions can make, and the target.
ROWS = [
    (
        "The torchvision preset, evaluation",
        "fl.read_images(folder).map(fl.image.preset('torchvision'))",
        1.35,
    ),
    (
        "The torchvision preset, training",
        "fl.read_images(folder).shuffle().map(fl.image.preset('torchvision', augment=True))",
        1.35,
    ),
]


def run(options: Options) -> None:
    count = BATCH * BATCHES_PER_CORE * usable_cores()
    if not (photos := jpeg_photos(options, count, "The last release")):
        return
    if options.release_python is None:
        print("\nThe last release: left out, because it needs --release-python. `make bench`")
        print("installs the release and passes that, in a clone whose history has its commit.")
        return
    folder = linked_photos(options.scratch / "photos", photos, count)[0].parent
    with ExitStack() as stack:
        ours = stack.enter_context(Worker(sys.executable))
        release = stack.enter_context(Worker(options.release_python, isolated=True))
        if ours.package == release.package:
            sys.exit(f"--release-python imports this checkout's own {ours.package}")
        for title, examples, target in ROWS:
            dataset = f"{examples}.batch({BATCH})"
            if ours.load(dataset, folder) != release.load(dataset, folder):
                sys.exit(f"{title}: the batches differ from the last release's")
            seconds = race({"feedline": ours.run, "the last release": release.run}, options.rounds)
            report(f"{title}, batch {BATCH}, the same bits", seconds, count, target)
